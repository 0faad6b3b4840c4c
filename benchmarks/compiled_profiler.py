"""The profiler on C and Fortran, beside their native -O2 builds and beside MPFR, on one core."""

import resource
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measure import best_of, verdict
from precision import Policy
from precision.profiling.compiled import toolchain
from precision.profiling.compiled.runs import Executable
from precision.profiling.compiled.sources import built
from precision.profiling.compiled.toolchain import Language

EXAMPLES = Path(__file__).parents[1] / "examples" / "compiled"
SIDE, ROUNDS = 256, 3
STEPS = {"heat": 4000, "shallow_water": 400}
MPFR_SHARE = 100  # MPFR takes so many times fewer steps.

Runner = Callable[[int], object]  # Of a count of steps.


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        for program, steps in STEPS.items():
            for language in (Language.C, Language.FORTRAN):
                folder = Path(name, program, language.name)
                folder.mkdir(parents=True)
                _compare(program, language, steps, folder)


def _compare(program: str, language: Language, steps: int, folder: Path) -> None:
    sources, native = [EXAMPLES / f"{program}.c"], folder / "native"
    if language is Language.FORTRAN:
        sources = [EXAMPLES / "fortran" / own for own in ("grid.F90", f"{program}.f90", "ranks.c")]
        toolchain.run(Language.C, ["-O2", "-c", sources[-1], "-o", folder / "ranks.o"])
        words = [*sources[:-1], folder / "ranks.o", "-module-dir", folder]
    toolchain.run(language, ["-O2", *(sources if language is Language.C else words), "-o", native])
    profiled = partial(_profile, built(sources, [], folder), folder)
    runners: dict[str, Runner] = {
        "native": partial(_run, native),
        "op": partial(profiled, False),
        "shadow": partial(profiled, True),
    }
    rivals = {name: partial(_step_seconds, run, steps) for name, run in runners.items()}
    if language is Language.C:
        peer, header = folder / "mpfr", Path(__file__).with_name("mpfr_real.hpp")
        flags = ["-x", "c++", "-O2", "-w", "-include", header, *sources, "-lmpfr", "-o", peer]
        toolchain.run(Language.CXX, flags)
        rivals["mpfr"] = partial(_step_seconds, partial(_run, peer), steps // MPFR_SHARE)
    times, title = best_of(rivals, ROUNDS), f"  {program:<13} {language.value[0]:<7}"
    for mode, most in (("op", 10), ("shadow", 30)):
        print(
            f"{title} {mode:<6} over native {verdict(times[mode] / times['native'], at_most=most)}"
        )
        if "mpfr" in times:
            print(
                f"{title} MPFR over {mode:<6} {verdict(times['mpfr'] / times[mode], at_least=10)}"
            )


def _step_seconds(run: Runner, steps: int) -> float:
    """Processor time, less that of a run without steps."""

    def seconds(count: int) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run(count)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return (seconds(steps) - seconds(0)) / steps


def _run(path: Path, steps: int) -> None:
    subprocess.run([path, str(SIDE), str(steps)], check=True, stdout=subprocess.DEVNULL)


def _profile(path: Path, folder: Path, has_shadows: bool, steps: int) -> None:
    executable = Executable(path, [str(SIDE), str(steps)], folder)
    with executable.run(Policy("f16"), 0, has_shadows, stdout=subprocess.DEVNULL) as run:
        assert run.failure is None, run.failure
