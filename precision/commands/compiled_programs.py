"""Source files in C, C++ or Fortran, or an executable that the wrappers have built."""

import atexit
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from emu.mpi.process import world
from precision.profiling.arrays.runs import Outcome
from precision.profiling.arrays.session import Manner
from precision.profiling.compiled.runs import Executable
from precision.profiling.compiled.sources import built
from precision.profiling.compiled.subject import CompiledSubject
from precision.profiling.compiled.toolchain import Language
from precision.profiling.findings import Profile, Split
from precision.profiling.subjects import ErrorMeasure
from waferio.errors import WaferbenchError
from waferio.files import explaining

_MOST_RANKS = 1 << 20
_MOST_NAMED = 8


@dataclass(frozen=True)
class Compiling:
    """For C, C++ and Fortran."""

    flags: str = ""
    """For the compiler and the linker of source files, as in --flags="-DN=64 -llapack"."""
    ranks: int | None = None
    """How many MPI ranks run the program. By default those of an mpirun round this command."""
    wide: tuple[str, ...] = ()
    """Libraries' functions that are to stay in full precision, or your own that call them."""


def is_compiled(name: str) -> bool:
    """Whether it is a source file, or an executable that is no script."""
    if Language.of(name) or not Path(name).is_file():
        return Language.of(name) is not None
    with explaining("read", Path(name)), Path(name).open("rb") as file:
        return file.read(4) == b"\x7fELF"


@dataclass(frozen=True)
class CompiledProgram:
    """Under mpirun, this command's first rank starts as many ranks of the program."""

    files: Sequence[str]
    arguments: Sequence[str]
    options: Compiling

    uses_devices = False

    def profile(self, manner: Manner) -> Outcome:
        """Run the program. The outcome's `written` files last as long as this process."""
        ranks = world()
        found = ranks.everywhere("run", lambda: None if ranks.rank else self._profile(manner))
        return found or Outcome(Profile([], Split(), Split()), 0)

    def subject(self, results: Sequence[str], error: ErrorMeasure | None) -> CompiledSubject:
        subject = CompiledSubject(self._executable(_scratch()), results, error)
        names = list(subject.reference)
        more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
        print(f"The result is {', '.join(names[:_MOST_NAMED])}{more}.", file=sys.stderr)
        return subject

    def _profile(self, manner: Manner) -> Outcome:
        scratch, how = _scratch(), (manner.policy, manner.seed, manner.has_shadows)
        with self._executable(scratch).run(*how, stdout=sys.stdout) as run:
            kept = {
                name: path.rename(scratch / f"written-{number}")
                for number, (name, path) in enumerate(run.files.items())
            }
        run.profile.notes += filter(None, [run.failure])
        failure = WaferbenchError(f"{run.failure} The profile ends there.") if run.failure else None
        return Outcome(run.profile, 0, failure, written=kept)

    def _executable(self, scratch: Path) -> Executable:
        ranks = world().size if self.options.ranks is None else self.options.ranks
        if not 0 < ranks <= _MOST_RANKS:
            raise WaferbenchError(f"--ranks {ranks} is no count of ranks. Give 1 or more.")
        if others := [name for name in self.files if not Language.of(name)]:
            if self.files[1:] or not os.access(others[0], os.X_OK):
                raise WaferbenchError(
                    f"{others[-1]} is no source file. Give C, C++ or Fortran files, or one "
                    "executable. The program's own arguments follow --."
                )
            path = Path(others[0])
        else:
            path = built(list(map(Path, self.files)), _words(self.options.flags), scratch)
        return Executable(path, self.arguments, scratch, ranks, self.options.wide)


def _words(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError as error:
        raise WaferbenchError(f"--flags cannot be read: {error}. Quote as in a shell.") from None


def _scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="precision-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
