"""Opening and writing files, so that a failure is one message and spoils no good file."""

import bz2
import errno
import gzip
import lzma
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from waferio.errors import WaferbenchError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
COMPRESSIONS = {".gz": (b"\x1f\x8b", gzip), ".bz2": (b"BZh", bz2), ".xz": (b"\xfd7zX", lzma)}


@contextmanager
def explaining(verb: str, path: Path) -> Iterator[None]:
    """Turn an OSError, or the RuntimeError of netCDF or HDF5, into one message."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        code = getattr(error, "errno", None)
        reason = getattr(error, "strerror", None) or str(error)
        if isinstance(code, int) and code > 0:
            reason = os.strerror(code)
        if verb == "read":
            advice = "Check the name, and that the file is whole."
        elif code in _NO_ROOM:
            advice = "Free some space and resume, or choose another folder with --out."
        else:
            advice = "Choose a folder that you can write to with --out."
        raise WaferbenchError(f"Cannot {verb} {path}: {reason}. {advice}") from None


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises for a damaged file into one message."""
    try:
        with explaining("read", path):
            yield
    except (WaferbenchError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0][:150].rstrip(".") or type(error).__name__
        raise WaferbenchError(
            f"{path} is cut short or damaged ({reason}). Save it again."
        ) from None


def changed(origin: object) -> WaferbenchError:
    return WaferbenchError(f"{origin} changed while it was read. Run again once it is whole.")


def state_of(path: Path) -> object:
    """What keys a cache of a file's content."""
    with explaining("read", path):
        status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


def compression_of(path: Path) -> Any:
    """The module that unpacks a file, or None."""
    require_file(path)
    with explaining("read", path), path.open("rb") as file:
        head = file.read(4)
    return next((module for magic, module in COMPRESSIONS.values() if head.startswith(magic)), None)


@contextmanager
def open_unpacked(path: Path) -> Iterator[BinaryIO]:
    compression = compression_of(path)
    guard = parsing(path) if compression else explaining("read", path)
    with guard, compression.open(path) if compression else path.open("rb") as file:
        yield file


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which replaces `path` once it is whole and on the disk."""
    draft = draft_of(path)
    with explaining("write", path):
        try:
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()


def require_file(path: Path) -> None:
    with explaining("read", path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise WaferbenchError(f"{path} is a folder, a pipe or a device. Give a file.")


def require_vacant(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise WaferbenchError(f"{path} exists. Give --force to overwrite it, or another --out.")


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")


def split_name(spec: Path) -> tuple[Path, str]:
    """FILE:NAME[INDEX] as the file and the rest. A file's own name may have : and [ too."""
    text = os.path.expanduser(spec)  # noqa: PTH111
    splits = [(text[:n], text[n:].removeprefix(":")) for n, x in enumerate(text) if x in ":["]
    found = (split for split in [(text, ""), *splits[::-1]] if os.path.exists(split[0]))  # noqa: PTH110
    file, name = next(found, (text, ""))
    return Path(file), name


def reserve(path: Path, size: int) -> None:
    """Claim the disk space now, because netCDF and HDF5 do not survive running out of it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        present = os.fstat(descriptor).st_size
        if size > present and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, present, size - present)
    finally:
        os.close(descriptor)


def check_version(path: Path, found: object, supported: int) -> None:
    if isinstance(found, str):
        raise WaferbenchError(f"{path} has its version in quotes. Write it as a number.")
    if found not in range(1, supported + 1):
        raise WaferbenchError(
            f"{path} has format version {found!r}, and this waferbench reads up to {supported}. "
            "Upgrade waferbench, or correct the file."
        )
