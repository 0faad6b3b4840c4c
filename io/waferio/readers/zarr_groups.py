"""Zarr stores of version 2 or 3, with or without xarray's names for the dimensions."""

import base64
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from waferio.files import parsing
from waferio.readers.store import Box, Variable


def variables(path: Path) -> dict[str, Variable]:
    with parsing(path):
        root = zarr.open(path, mode="r")
        members = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("", root)]
        arrays = {name: x for name, x in members if isinstance(x, zarr.Array)}
        return {name: _variable(path, name, arrays[name]) for name in sorted(arrays)}


def _variable(path: Path, name: str, array: Any) -> Variable:
    attributes, group = dict(array.attrs), name[: name.rfind("/") + 1]
    axes = attributes.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    # xarray keeps its _FillValue as the array's own in version 2, and as base64 in version 3.
    if "_ARRAY_DIMENSIONS" in attributes and array.metadata.fill_value is not None:
        attributes.setdefault("_FillValue", array.metadata.fill_value)
    elif isinstance(mark := attributes.get("_FillValue"), str) and mark.endswith("="):
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(mark), "<f8")
    dimensions = tuple(group + axis if axis else "" for axis in axes or ())
    read = partial(_read, path, name)
    return Variable(array.shape, array.dtype, read, dimensions, attributes, array.chunks)


def _read(path: Path, name: str, box: Box) -> NDArray[Any]:
    with parsing(path):
        return np.asarray(zarr.open_array(path / name, mode="r")[box])
