"""Writing files so that a crash never spoils the last good one, and saying why a write failed."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from waferio.errors import WaferbenchError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    """FILE:NAME as its two parts. A colon may also be part of a file's own name."""
    text = os.path.expanduser(spec)  # noqa: PTH111
    splits = [(text[:n], text[n + 1 :]) for n, letter in enumerate(text) if letter == ":"]
    found = (each for each in [(text, ""), *splits] if os.path.isfile(each[0]))  # noqa: PTH113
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
