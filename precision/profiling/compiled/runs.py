"""Running an instrumented program under a policy, on any number of ranks."""

import filecmp
import os
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from precision.policy import Policy, short_path
from precision.profiling.compiled import toolchain
from precision.profiling.compiled.rules import Rules
from precision.profiling.compiled.tables import tables_of
from precision.profiling.compiled.tallies import Tallies, read_tallies
from precision.profiling.findings import Escape, Profile
from waferio.errors import WaferbenchError

_GENERAL_SLOWDOWN = (
    40  # The general version of a program takes up to so much longer than the quick.
)
_STACK_BYTES = 1 << 30
_REMOVED = ".removed-in-trial"  # As in files.c.
# What a launcher tells its own ranks. A second launcher would take it for its own.
_LAUNCHERS_OWN = ("PMI_", "PMIX_", "HYDRA_", "HYDI_", "MPI_LOCAL", "OMPI_", "PRTE_", "OPAL_")


@dataclass
class Run:
    """`files` has those that it wrote, by the paths that it meant. They last as long as the run."""

    profile: Profile
    seconds: float  # Of processor time, in the busiest process.
    failure: str | None
    files: dict[str, Path]


class Executable:
    """It keeps its own files in `scratch`. Calls of `wide` functions are declared escapes."""

    def __init__(
        self,
        path: Path,
        arguments: Sequence[str],
        scratch: Path,
        ranks: int = 1,
        wide: Collection[str] = (),
    ) -> None:
        self._path, self._arguments, self._scratch = path.absolute(), arguments, scratch
        self._ranks, self._wide = ranks, wide
        self._tables = tables_of(self._path)
        if not self._tables:
            raise WaferbenchError(
                f"{path} has no instrumented code. Build all of it again with CC=precision-cc "
                "CXX=precision-c++ FC=precision-fc, or give its source files."
            )
        self._diverting = toolchain.runtime_part("files.c", scratch / "files.so", "-shared", "-ldl")

    @contextmanager
    def run(
        self,
        policy: Policy,
        seed: int = 0,
        has_shadows: bool = False,
        most_seconds: float = 0,
        stdout: IO[Any] | None = None,
        stderr: IO[Any] | int | None = None,
        stdin: IO[Any] | int | None = None,
    ) -> Iterator[Run]:
        """`most_seconds` is a limit on the quick version's processor time, unless it is 0."""
        rules = Rules.of(policy, self._tables.values())
        limit = round(most_seconds * (_GENERAL_SLOWDOWN if rules.general else 1))
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder = Path(name).resolve()
            rules.write(folder, has_shadows, seed, limit)
            launcher, environment = self._launcher()
            preloaded = f"LD_PRELOAD={self._diverting} {os.environ.get('LD_PRELOAD', '')}"
            own = preloaded, f"PRECISION_RUN={folder}", f"PRECISION_FILES={folder / 'files'}"
            command = ["env", *own, str(self._path)]
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            status = _status_of([*launcher, *command, *self._arguments], env=environment, **streams)
            paths = sorted(folder.glob("tallies-*"))
            found = read_tallies(
                paths, self._tables, rules.formats, policy, has_shadows, self._wide
            )
            if not any("main" in table.symbols for table in self._tables.values()):
                is_declared = "main" in self._wide
                found.profile.escapes += [
                    Escape(str(self._path), 0, "main", 1, "call", is_declared)
                ]
            failure = _failure(status, found, len(paths) < self._ranks)
            yield Run(found.profile, found.seconds, failure, _written(folder / "files"))

    def _launcher(self) -> tuple[list[str], dict[str, str]]:
        is_launched = "OMPI_COMM_WORLD_SIZE" in os.environ
        environment = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(_LAUNCHERS_OWN)
            or key.startswith("OMPI_ALLOW_")
            or (key.startswith("OMPI_MCA_") and not is_launched)
        }
        if self._ranks == 1:
            return [], environment
        if not (mpirun := toolchain.mpi_program("mpirun")):
            raise WaferbenchError(f"{self._ranks} ranks need mpirun. Load your site's MPI.")
        return [mpirun, "-n", str(self._ranks)], environment


def _status_of(command: Sequence[str | Path], **options: Any) -> int:
    """On Ctrl-C the program writes its books, so there is a profile up to there."""
    sys.stdout.flush()
    with subprocess.Popen(command, preexec_fn=_widen_stack, **options) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.terminate()
            process.wait()
            if options["stdin"] is not None:  # A trial is one of many.
                raise
            return -signal.SIGINT


def _widen_stack() -> None:
    """flang puts automatic arrays on the stack, where gfortran has them on the heap."""
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if 0 <= soft < _STACK_BYTES:  # No limit is -1.
        wanted = _STACK_BYTES if hard < 0 else min(hard, _STACK_BYTES)
        resource.setrlimit(resource.RLIMIT_STACK, (wanted, hard))


def _failure(status: int, tallies: Tallies, lacks_books: bool) -> str | None:
    if place := tallies.unconverged:
        return (
            f"{short_path(place.file)}:{place.line}: this loop goes on long after f64 would have "
            "left it, so the program was stopped. Its tolerance may be beyond the format."
        )
    if status < 0:
        return f"The program was ended by {signal.Signals(-status).name}."
    if status:
        return f"The program exited with status {status}."
    return (
        "The program ended without its exit handlers, and left no tallies." if lacks_books else None
    )


def _written(root: Path) -> dict[str, Path]:
    """Fortran opens its inputs for writing too, so a copy that is as it was does not count."""
    found = {}
    for path in sorted(own for own in root.rglob("*") if own.is_file() and own.suffix != _REMOVED):
        meant = Path("/", path.relative_to(root))
        is_copy = os.access(path, os.X_OK)  # files.c gives its copies that mode.
        if not (is_copy and meant.is_file() and filecmp.cmp(path, meant, shallow=False)):
            found[os.path.relpath(meant)] = path
    return found
