"""From FILE:NAME[INDEX] to a store, by way of the file's own reader."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from waferio.errors import WaferbenchError
from waferio.files import explaining, split_name
from waferio.readers.formats import Format, formats, identify
from waferio.readers.selection import NoSuchColumnError, Selection, indexed
from waferio.readers.store import Store, Variable
from waferio.readers.variables import choose, with_columns

MAX_POINTS = 2**40


def open_store(spec: Path, selection: Selection, *, as_table: bool) -> Store:
    """With `as_table`, the rows are samples, so several variables may be taken as the columns."""
    path, name = split_name(spec)
    if not (name.endswith("]") and "[" in name):
        return _open(spec, path, name, None, selection, as_table)
    bare, _, index = name.removesuffix("]").rpartition("[")
    if bare:
        with suppress(NoSuchColumnError):  # The brackets may be the name's own, as in `T [K]`.
            return _open(spec, path, name, None, selection, as_table)
    return _open(spec, path, bare, index, selection, as_table)


def _open(
    spec: Path, path: Path, name: str, index: str | None, selection: Selection, as_table: bool
) -> Store:
    format = identify(path)
    if is_text := format.name == "text":
        from waferio.readers.text import text_store

        store = text_store(path, name, selection, as_table)
    else:
        variables = list_variables(path, format)
        store, selection = choose(path, variables, name, selection, as_table)
        if any(variable.is_netcdf for variable in variables.values()):  # netCDF-4 starts as HDF5.
            format = formats()["netCDF"]
    store = replace(store, origin=str(spec), format=format.name)
    if index is not None:
        store = indexed(path, store, index)
        store = replace(store, is_table=store.is_table and len(store.shape) == 2)
    if not is_text and selection.has_columns:
        store = with_columns(spec, store, selection)
    if math.prod(store.shape) > MAX_POINTS:
        raise WaferbenchError(
            f"{spec} declares shape {store.shape}; the limit is 2^40 points. Check the file, or "
            "choose a part with an index."
        )
    return store


def list_variables(path: Path, format: Format) -> Mapping[str, Variable]:
    """By their paths in the file. A format that holds one array gives it the empty name."""
    if format.name == "text":
        raise WaferbenchError(f"{path} is text, which has no variables. Give netCDF or the like.")
    if not format.arrays:
        raise format.refusal(path)
    try:
        reader = import_module(f"waferio.readers.{format.arrays}")
    except ModuleNotFoundError as error:
        raise WaferbenchError(
            f"{path} is {format.name}, which needs a library. Run: pip install {error.name}"
        ) from None
    with explaining("read", path):
        variables: Mapping[str, Variable] = reader.variables(path)
    return variables
