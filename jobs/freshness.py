"""What a point's result depends on, as hashes of content, and whether any of that has changed."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from jobs.watching import Looks
from waferio.files import split_name
from waferio.overlay import Aspect
from waferio.trial_files import LIBRARIES, OWN_PACKAGES

_SYSTEM = tuple(
    map(Path, ("/sys", "/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share"))
)
_CHANGED = "changed during the run"

_Kind = Aspect | Literal["package", "build"]


class Inputs(BaseModel):
    """`files` has the digests of all that a run looked at, by aspect and path.

    Paths are relative to the run's working folder if they lie in it, so a project may be moved.
    """

    waferbench: str
    files: dict[_Kind, dict[str, str | None]]
    variables: dict[str, str] = {}  # Of the environment. Digests, for a value may be a secret.
    is_adopted: bool = False  # The run kept no such record: this one was taken afterwards.

    @classmethod
    def of(cls, looks: Looks, directory: Path) -> "Inputs":
        found: dict[_Kind, dict[str, str | None]] = {}
        for (seen, aspect), time in sorted(looks.files.items()):
            if (subject := _subject(seen, aspect, directory)) is not None:
                path, kind = subject
                name = path.relative_to(directory) if path.is_relative_to(directory) else path
                has_changed = kind == "content" and changed_since(path, time, "st_ctime_ns")
                digest = _CHANGED if has_changed else _digest(path, kind)
                found.setdefault(kind, {})[str(name)] = digest
        variables = {name: _of_text(value) for name, value in looks.variables.items()}
        return cls(waferbench=own_digest(), files=found, variables=variables)

    def first_change(self, directory: Path) -> str | None:
        """The name of something that differs by now."""
        for kind, digests in self.files.items():
            for name, digest in digests.items():
                if _digest(directory / name, kind) != digest:
                    return name
        for name, digest in self.variables.items():
            if _of_text(os.environ.get(name)) != digest:
                return f"${name}"
        return None if self.waferbench == own_digest() else "waferbench"


def named_files(arguments: Iterable[str], directory: Path) -> Iterator[Path]:
    """The files that flags name, as in `--input=t=FILE:NAME` or `--parts=FILE,FILE`."""
    for argument in arguments:
        for part in (argument, *argument.split(",")):
            words = part.split("=")
            for text in filter(None, ("=".join(words[first:]) for first in range(len(words)))):
                path = split_name(directory / os.path.expanduser(text))[0]  # noqa: PTH111
                if os.path.isfile(path):  # noqa: PTH113
                    yield path


def changed_since(path: Path, time: int, clock: str = "st_mtime_ns") -> bool:
    return os.path.isfile(path) and getattr(path.stat(), clock) > time  # noqa: PTH113


@cache
def own_digest() -> str:
    """The digest of waferbench's code and machines, which tells apart versions of one number."""
    return _of_text([_package_digest(Path(str(files(name)))) for name in OWN_PACKAGES])


def _subject(path: Path, aspect: Aspect, directory: Path) -> tuple[Path, _Kind] | None:
    """What to hash for a file that a run looked at; None for the system's and waferbench's own."""
    if path.parent.name == "__pycache__":
        if path.suffix != ".pyc" or sys.implementation.cache_tag not in path.name:
            return None
        path = path.parents[1] / f"{path.name.split('.')[0]}.py"
    if any(path.is_relative_to(str(files(name))) for name in OWN_PACKAGES):
        return None
    for library in LIBRARIES[::-1]:
        if path.is_relative_to(library):
            if library != LIBRARIES[0] and ".so" in path.suffixes:
                return path, "build"
            is_installed = library != LIBRARIES[0] and path.suffix == ".py"
            return (
                (library / path.relative_to(library).parts[0], "package") if is_installed else None
            )
    is_system = any(map(path.is_relative_to, _SYSTEM)) and not path.is_relative_to(directory)
    return (
        None
        if is_system or (aspect == "size" and directory.is_relative_to(path))
        else (path, aspect)
    )


def _digest(path: Path, kind: _Kind) -> str | None:
    """None for what cannot be read."""
    try:
        if kind == "names":
            return _of_text(sorted(entry.name for entry in path.iterdir()))
        if kind == "package" and path.is_dir():
            return _package_digest(path)
        status = path.stat()
        if not path.is_file():
            return "no plain file"
        if kind == "build":  # Installed libraries are too large to hash for every point.
            return f"{status.st_size} {status.st_mtime_ns}"
        if kind == "size":
            return str(status.st_size)
        return _content_digest(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@cache
def _content_digest(path: Path, *state: int) -> str:
    """`state` only lets a process read a file once, however many points depend on it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _package_digest(folder: Path) -> str:
    sources = sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".toml"))
    names = (path.relative_to(folder) for path in sources)
    return _of_text(
        [(str(x), _digest(folder / x, "content")) for x in names if "tests" not in x.parts]
    )


def _of_text(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
