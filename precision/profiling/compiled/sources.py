"""Building a program from source files alone, for a user who has no Makefile."""

import re
from collections.abc import Sequence
from contextlib import chdir
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from precision.profiling.compiled import wrappers
from precision.profiling.compiled.toolchain import Language
from waferio.errors import WaferbenchError
from waferio.files import explaining

_OPEN_MP = re.compile(rb"(?im)^\s*(?:#\s*pragma\s+omp|[!c*]\$omp|use\s+omp_lib)")
_MPI = re.compile(
    rb'(?im)^\s*(?:#\s*include\s*[<"]mpi\.h|use\s+mpi\b|use\s+mpi_f08|include\s*.mpif)'
)
_DEFINED = re.compile(rb"(?m)^\s*(?:module\s+|submodule\s*\(.*\)\s*)(\w+)")
_USED = re.compile(
    rb"(?m)^\s*(?:use\b(?:\s*,\s*non_intrinsic)?[\s:]*|submodule\s*\((?:.*:)?\s*)(\w+)"
)


def built(sources: Sequence[Path], flags: Sequence[str], folder: Path) -> Path:
    """The executable, in `folder`. OpenMP's and MPI's flags are added if a source needs them."""
    texts = {}
    for source in sources:
        with explaining("read", source):
            texts[source] = source.read_bytes()
    flags = [*flags, *(["-fopenmp"] if any(map(_OPEN_MP.search, texts.values())) else ())]
    flags += wrappers.mpi_flags() if any(map(_MPI.search, texts.values())) else ()
    languages, objects = set[Language](), list[str]()
    for source in _in_order(texts):
        languages.add(language := Language.of(source) or Language.C)
        objects.append(str(folder / f"{len(objects)}.o"))
        words = ["-c", str(source.absolute()), "-o", objects[-1]]
        if language is not Language.FORTRAN:
            wrappers.build(language, [*words, *flags])
            continue
        # flang looks for modules in the working folder first, where gfortran may have left its own.
        words += [*_with_whole_paths(flags), f"-I{Path.cwd()}"]
        with chdir(folder):
            wrappers.build(language, words)
    linker = max(languages, key=list(Language).index)
    flags += ["-lstdc++"] if {Language.CXX, Language.FORTRAN} <= languages else []
    program = folder / sources[0].stem
    wrappers.build(linker, [*objects, *(x for x in flags if x[:2] != "-I"), "-o", str(program)])
    return program


def _with_whole_paths(flags: Sequence[str]) -> list[str]:
    """Fortran's flags for another working folder. A folder for modules is only read."""
    words = []
    for item in wrappers.Command.of(flags).flags(Language.FORTRAN):
        found = re.fullmatch(r"(?:-I|-J|-module-dir)(.+)", "".join(item))
        words += [f"-I{Path(found[1]).absolute()}"] if found else item
    return words


def _in_order(texts: dict[Path, bytes]) -> list[Path]:
    """A Fortran module comes before the files that use it."""
    homes = {name: path for path, text in texts.items() for name in _DEFINED.findall(text.lower())}
    needs = {
        path: {homes[name] for name in _USED.findall(text.lower()) if name in homes} - {path}
        for path, text in texts.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        files = " and ".join(map(str, dict.fromkeys(error.args[1])))
        raise WaferbenchError(f"{files} use each other's modules. Split one of them.") from None
