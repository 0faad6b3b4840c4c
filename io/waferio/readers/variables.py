"""Choosing among a file's variables, and giving the chosen ones their meaning and their labels."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError, unknown_name
from waferio.labels import Dimension, Labels, table_labels
from waferio.readers.packing import Packing, as_text
from waferio.readers.selection import NoSuchColumnError, Selection, column_name, left_out
from waferio.readers.store import Box, Reader, Store, Variable, view

MAX_COORDINATES = 1 << 22  # Every rank holds them, so longer ones are left behind.

Variables = Mapping[str, Variable]

_REAL = "biuf"
_MAX_NAME = 1024
# The attributes by which CF marks other variables as descriptions, and not data.
_REFERENCES = ("bounds", "coordinates", "grid_mapping")
_COMPLEX_FIELDS = (("r", "i"), ("re", "im"), ("real", "imag"), ("real", "imaginary"))
_COMPLEX_AXES = ("complex", "ri", "_pfnc_complex")


def choose(
    path: Path, variables: Variables, name: str, selection: Selection, as_table: bool
) -> tuple[Store, Selection]:
    """The array that is named, or else the only one; and what is left to do of the selection."""
    data, name = _data(variables), name.strip("/")
    if name not in variables and name and data and (len(data) == 1 or "," in name):
        name, selection = "", replace(selection, columns=tuple(re.split(r"\s*,\s*", name)))
        if len(data) == 1 and data[0] and not variables[data[0]].dtype.names:
            name = ",".join(selection.columns)  # It is more likely a misspelt variable.
    if name and name not in variables:
        raise NoSuchColumnError(f"{path}: {unknown_name('array', name, list(variables)[:100])}")
    if not (name or data):
        raise WaferbenchError(f"{path} holds no array of numbers. Give a file that does.")
    if name or len(data) == 1:
        return store_of(path, variables, name or data[0]), selection
    are_columns = len({_axis_of(variables[key]) for key in data}) == 1
    if selection.has_columns or (as_table and are_columns and variables[data[0]].shape[1:] == ()):
        return _table(path, variables, data, selection), Selection()
    listed = ", ".join(data[:20]) + (", ..." if len(data) > 20 else "")
    raise WaferbenchError(
        f"{path} holds {listed}. Name one, as in {path}:{data[0]}, or several with --columns."
    )


def _data(variables: Variables) -> list[str]:
    described = (as_text(x.attributes.get(k, "")) for x in variables.values() for k in _REFERENCES)
    auxiliary = set(" ".join(described).split())
    coordinates = {axis for x in variables.values() for axis in x.dimensions}
    return [
        key
        for key, x in variables.items()
        if not key or (x.shape and (x.dtype.kind in _REAL + "c" or x.dtype.names))
        if not key or (key not in coordinates and _last(key) not in auxiliary)
    ]


def store_of(path: Path, variables: Variables, name: str) -> Store:
    variable, origin = variables[name], f"{path}:{name}".rstrip(":")
    fields, shape = variable.dtype.names or (), variable.shape
    dimensions = tuple(
        _dimension(path, variables, *x) for x in zip(variable.dimensions, shape, strict=False)
    )
    labels = Labels(dimensions, as_text(variable.attributes.get("units", "")))
    store = Store(_last(name), shape, variable.dtype, variable.read, labels)
    store = replace(
        store, chunks=variable.chunks, disk_bytes=variable.disk_bytes, load=variable.load
    )
    if tuple(map(str.lower, fields)) in _COMPLEX_FIELDS:
        return replace(store, dtype=np.dtype(complex), read=partial(_complex, store.read, fields))
    if fields and len(shape) == 1:
        return _of_records(store)
    if variable.dtype.kind not in _REAL + "c":
        kind = "bfloat16 or raw bytes" if variable.dtype == "V2" else variable.dtype
        raise WaferbenchError(f"{origin} holds {kind}, not numbers. Save it after astype(float).")
    packing = Packing.of(origin, variable.dtype, variable.attributes, variable.is_netcdf)
    store = replace(store, read=partial(_unpacked, store.read, packing), markers=packing.markers)
    store = replace(store, dtype=packing.dtype)
    if dimensions and dimensions[-1].name in _COMPLEX_AXES and shape[-1] == 2 and shape[:-1]:
        whole = view(store, {len(shape) - 1: range(1)}, range(len(shape) - 1))
        return replace(whole, dtype=np.dtype(complex), read=partial(_complex, store.read, ()))
    return store


def _unpacked(read: Reader, packing: Packing, box: Box) -> NDArray[Any]:
    return packing.unpack(read(box))


def _complex(read: Reader, fields: Sequence[str], box: Box) -> NDArray[Any]:
    """From two fields, or else from a last axis of two points."""
    parts = read(box if fields else (*box, slice(0, 2)))
    if parts.dtype.kind == "c":  # h5py has joined them.
        return parts
    real, imaginary = (parts[x] for x in fields) if fields else np.moveaxis(parts, -1, 0)
    return np.asarray(real + 1j * imaginary, complex)


def _dimension(path: Path, variables: Variables, key: str, extent: int) -> Dimension:
    scale = variables.get(key) if key else None
    if scale is None or scale.shape[:1] != (extent,) or extent > MAX_COORDINATES:
        return Dimension(_last(key))
    is_spelt_out = scale.dtype == "S1" and len(scale.shape) == 2 and scale.shape[1] <= _MAX_NAME
    if not (is_spelt_out or (len(scale.shape) == 1 and scale.dtype.kind in _REAL + "OSUT")):
        return Dimension(_last(key))
    values = scale.read(tuple(slice(0, n) for n in scale.shape))
    if scale.dtype.kind in _REAL:
        packing = {k: x for k, x in scale.attributes.items() if k in ("scale_factor", "add_offset")}
        values = Packing.of(f"{path}:{key}", scale.dtype, packing, False).unpack(values)
    else:
        texts = [row.tobytes().rstrip(b"\0 ") for row in values] if is_spelt_out else values
        values = np.array(list(map(as_text, texts)), object)
    units, calendar = (as_text(scale.attributes.get(k, "")) for k in ("units", "calendar"))
    return Dimension(_last(key), values, units, calendar)


def _of_records(store: Store) -> Store:
    """A table with a column for each field of real numbers."""
    names = store.dtype.names or ()
    fields = [name for name in names if store.dtype[name].kind in _REAL]
    others = [repr(name) for name in names if store.dtype[name].kind not in _REAL]
    read = partial(_read_fields, store.read, fields)
    return _as_table(store, fields, read, left_out("column", others, "not real numbers"))


def _read_fields(read: Reader, fields: Sequence[str], box: Box) -> NDArray[Any]:
    records = read(box[:1])
    return np.stack([records[name] for name in fields[box[1]]], axis=1, dtype=np.float64)


def _table(path: Path, variables: Variables, data: list[str], selection: Selection) -> Store:
    """A table with a column for each of several variables."""
    names = list(variables)
    vectors = [key for key in data if len(variables[key].shape) == 1]
    dates = [x for x in vectors if " since " in as_text(variables[x].attributes.get("units", ""))]
    usual = [names.index(key) for key in vectors if key not in dates or dates == vectors]
    keys = [names[n] for n in selection.choose(path, names, usual)]
    columns = [store_of(path, variables, key) for key in keys]
    are_vectors = all(x.dtype.kind in _REAL and _is_vector(x.shape) for x in columns)
    if not are_vectors or len({_axis_of(variables[key]) for key in keys}) > 1:
        shapes = (f"{key} {variables[key].dimensions or variables[key].shape}" for key in keys[:20])
        raise WaferbenchError(
            f"{path}: {', '.join(shapes)} are not real vectors along one dimension. Choose such "
            f"with --columns, or name one array, as in {path}:{keys[0]}."
        )
    columns = [view(x, {}, [int(np.argmax(x.shape))]) for x in columns]
    unread = [x for x in names if x not in (*keys, *variables[keys[0]].dimensions)]
    reason = "not chosen" if selection.has_columns else "text, dates, coordinates or scalars"
    others = left_out("variable", list(map(repr, unread)), reason)
    markers = tuple({marker: None for column in columns for marker in column.markers})
    first = replace(
        columns[0], name="", labels=Labels(columns[0].labels.dimensions), markers=markers
    )
    return _as_table(first, keys, partial(_read_columns, [x.read for x in columns]), others)


def _read_columns(reads: Sequence[Reader], box: Box) -> NDArray[Any]:
    return np.stack([read(box[:1]) for read in reads[box[1]]], axis=1, dtype=np.float64)


def _as_table(rows: Store, names: Sequence[str], read: Reader, notes: tuple[str, ...]) -> Store:
    return replace(
        rows,
        shape=(rows.shape[0], len(names)),
        dtype=np.dtype(np.float64),
        read=read,
        labels=table_labels(names, rows.labels.dimension(0)),
        notes=notes,
        chunks=(rows.chunks[0] if rows.chunks else 1, max(1, len(names))),
        is_table=True,
    )


def with_columns(spec: Path, store: Store, selection: Selection) -> Store:
    """The columns of a matrix that the user has chosen."""
    if len(store.shape) != 2:
        raise NoSuchColumnError(
            f"{spec} has shape {store.shape}, and so no columns to choose. Leave them out, or "
            "give an index, as in FILE:NAME[0]."
        )
    width, names = store.shape[1], store.labels.column_names
    chosen = selection.choose(spec, names or [""] * width, range(width))
    others = [column_name(names, n) for n in sorted(set(range(width)) - set(chosen))]
    notes = store.notes + left_out("column", others, "not chosen")
    return replace(view(store, {1: chosen}), notes=notes)


def _axis_of(variable: Variable) -> object:
    return variable.dimensions, math.prod(variable.shape)


def _is_vector(shape: tuple[int, ...]) -> bool:
    return len(shape) in (1, 2) and max(shape) == math.prod(shape)


def _last(path: str) -> str:
    return path.rpartition("/")[2]
