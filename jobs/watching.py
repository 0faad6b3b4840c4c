"""Inputs that a run takes without opening a file in Python: variables, libraries, HDF5 links."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from waferio.hdf5_links import linked_files
from waferio.overlay import Aspect
from waferio.trial_files import LIBRARIES, OWN_PACKAGES

_OF_THE_LAUNCHER = ("SLURM", "PMI", "OMPI_", "MPI_LOCAL")  # These differ in every job.
_GO_BETWEENS = ("os", "collections.abc", "posixpath")  # As in getenv, get and expandvars.
_MAPS = Path("/proc/self/maps")


@dataclass
class Looks:
    """`files` has the time in ns of a run's first look at each. `variables` has their values."""

    files: dict[tuple[Path, Aspect], int] = field(default_factory=dict)
    variables: dict[str, str | None] = field(default_factory=dict)


@contextmanager
def watching(looks: Looks) -> Iterator[None]:
    """Add to `looks` however the run ends. For a process of one run: an audit hook stays."""
    began, loaded_before = time.time_ns(), _loaded_libraries()

    def note_library(event: str, details: tuple[Any, ...]) -> None:
        """By the name that was given, which may be a link, or not exist yet."""
        if event == "ctypes.dlopen" and "/" in (name := os.fsdecode(details[0] or "")):
            looks.files.setdefault((Path(name).absolute(), "content"), time.time_ns())

    sys.addaudithook(note_library)
    try:
        with _noting_variables(looks.variables):
            yield
    finally:
        read = [path for path, aspect in looks.files if aspect == "content"]
        linked = {other for path in read if not _is_code(path) for other in linked_files(path)}
        for path in linked | (_loaded_libraries() - loaded_before):
            looks.files.setdefault((path, "content"), began)


def _is_code(path: Path) -> bool:
    return path.suffix in (".py", ".pyc")


def _loaded_libraries() -> set[Path]:
    """Linux lists them all: extension modules, those of ctypes and cffi, and what they need."""
    lines = os.fsdecode(_MAPS.read_bytes()).splitlines() if _MAPS.exists() else []
    mappings = (line.removesuffix(" (deleted)").split(maxsplit=5) for line in lines)
    return {Path(name) for _, rights, *_, name in mappings if "x" in rights and name[0] == "/"}


@contextmanager
def _noting_variables(variables: dict[str, str | None]) -> Iterator[None]:
    """Note the environment variables that the user's own code reads, as they were at the start."""
    initial, plain = dict(os.environ), type(os.environ)

    def read(environment: Any, key: str) -> str:
        frame: Any = sys._getframe(1)
        while frame.f_globals.get("__name__") in _GO_BETWEENS:
            frame = frame.f_back
        file = frame.f_code.co_filename
        is_ours = frame.f_globals.get("__name__", "").partition(".")[0] in OWN_PACKAGES
        is_library = file.startswith("<frozen") or any(map(Path(file).is_relative_to, LIBRARIES))
        if not (is_ours or is_library or str(key).startswith(_OF_THE_LAUNCHER)):
            variables[str(key)] = initial.get(key)
        return plain.__getitem__(environment, key)

    os.environ.__class__ = type(plain.__name__, (plain,), {"__getitem__": read})
    try:
        yield
    finally:
        os.environ.__class__ = plain
