"""Arrays in .npy, HDF5 and netCDF files. A store holds no open file, so ranks can share it."""

from pathlib import Path

import numpy as np

from waferio.errors import WaferbenchError
from waferio.files import explaining, require_file, split_name
from waferio.stores.hdf5 import hdf5_store, netcdf_store
from waferio.stores.npy import npy_store
from waferio.stores.store import BinaryStore, Store

__all__ = ["BinaryStore", "Store", "binary_store", "is_binary"]

_HDF5 = b"\x89HDF\r\n\x1a\n"
_USER_BLOCK = 512  # MATLAB puts a header of this size before the HDF5.
_BINARY_SUFFIXES = (".npy", ".h5", ".hdf5", ".nc", ".nc4")


def is_binary(spec: Path) -> bool:
    """Whether FILE or FILE:NAME states its shape, so that no value need be read to learn it."""
    return binary_store(*split_name(spec), max_coordinates=0) is not None


def binary_store(path: Path, name: str, max_coordinates: int) -> BinaryStore | None:
    """By the file's first bytes. None if it may be text."""
    require_file(path)
    with explaining("read", path), path.open("rb") as file:
        head = file.read(_USER_BLOCK + len(_HDF5))
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return npy_store(path, name)
    if head.startswith(_HDF5) or head[_USER_BLOCK:] == _HDF5:
        return hdf5_store(path, name, max_coordinates)
    if head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05")):
        return netcdf_store(path, name, max_coordinates)
    if path.suffix.lower() in _BINARY_SUFFIXES:
        raise WaferbenchError(f"{path} does not start as a {path.suffix} file does. Save it again.")
    return None
