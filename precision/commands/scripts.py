"""The commands that take a script. What follows `--` goes to the script."""

import contextlib
import json as json_format
import math
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import tyro

from emu.mpi.process import world
from precision.commands.array_programs import script_failure
from precision.commands.compiled_programs import CompiledProgram, Compiling, is_compiled
from precision.commands.device_programs import DeviceSubject
from precision.commands.outputs import picture_file
from precision.commands.programs import Program, error_function
from precision.policy import Kind, Policy
from precision.profiling import fastest, tuning
from precision.profiling.arrays.session import Manner
from precision.profiling.functions import policy_from
from precision.profiling.reports import json_number
from precision.profiling.subjects import ArraySubject, Subject
from waferio import run_folder
from waferio.errors import WaferbenchError
from waferio.files import explaining, require_vacant
from waferio.tables import print_table

SCHEMA = 1

Script = Annotated[tuple[str, ...], tyro.conf.Positional]


@dataclass(frozen=True)
class Judging:
    """How a run's error is taken."""

    result: tuple[str, ...] = ()
    """What counts: globals, attributes (model.u), locals (main.u) or files that it writes. By
    default its global arrays, and what it saves and prints."""
    error: str | None = None
    """FILE.py:FUNCTION of (result, reference); or, with a device, a key of the summary, such as
    result.errors.p.relative. By default, the largest error over the largest magnitude."""
    floats: bool = False
    """Follow arithmetic on Python's floats too, which are otherwise constants."""
    follow: tuple[str, ...] = ()
    """Installed Python packages to profile like the script's own code."""


Judged = Annotated[Judging, tyro.conf.OmitArgPrefixes]
Compiled = Annotated[Compiling, tyro.conf.OmitArgPrefixes]


class Commands:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments = arguments

    def profile(
        self,
        script: Script,
        format: str | None = None,
        rounding: str | None = None,
        storage: str | None = None,
        policy: Path | None = None,
        mode: Literal["shadow", "op"] = "shadow",
        floats: bool = False,
        follow: tuple[str, ...] = (),
        seed: int = 0,
        compiling: Compiled = Compiling(),
        out: Path | None = None,
        force: bool = False,
        json: bool = False,
    ) -> None:
        """Run a script in a narrow format, and rank its lines by their error.

        Args:
            script: FILE.py; an application, such as apps.swe; C, C++ or Fortran files; or an
                executable that precision-cc or precision-fc built. Its own flags follow `--`.
            format: Of the arithmetic. By default f16, or the policy's, or a device's own.
            rounding: nearest-even, nearest-away, toward-zero, up, down or stochastic.
            storage: The format of what is assigned. By default that of the arithmetic.
            policy: A file that gives functions, regions and lines their own formats.
            mode: With op, operations are only rounded and counted, which is quicker.
            floats: Follow arithmetic on Python's floats too, which are otherwise constants.
            follow: Installed Python packages to profile like the script's own code.
            seed: Seeds stochastic rounding.
            out: The folder for profile.html, .json and .h5. By default a new one under runs/.
            force: Overwrite the profile in --out.
            json: Print the profile as JSON. The script's own output then goes to stderr.
        """
        program = self._program(script, follow, compiling)
        if program.uses_devices and policy is None:
            chosen = Policy(format, rounding, storage)
        else:
            chosen = policy_from(policy, format, rounding, storage)
        if out:
            for name in run_folder.PROFILE_FILES:
                require_vacant(out / name, force)
        with contextlib.redirect_stdout(sys.stderr if json else sys.stdout):
            outcome = program.profile(Manner(chosen, seed, mode == "shadow", floats))
        if world().rank == 0:
            folder = out or run_folder.create_new(Path("runs"), "profile")
            outcome.profile.save(folder)
            _keep(outcome.written, folder / "files")
            is_in_summary = program.uses_devices and outcome.failure is None
            table = "" if is_in_summary else f"\n{outcome.profile}\n"
            print(outcome.profile.to_json() if json else f"{table}The profile is in {folder}")
        if isinstance(outcome.failure, WaferbenchError):
            raise outcome.failure
        if outcome.failure is not None:
            sys.exit(script_failure("The profile ends where the script failed", outcome.failure))

    def sweep(
        self,
        script: Script,
        bits: tuple[int, ...] = tuning.DEFAULT_BITS,
        by: Kind = "function",
        judging: Judged = Judging(),
        compiling: Compiled = Compiling(),
        out: Path | None = None,
        force: bool = False,
        json: bool = False,
    ) -> None:
        """Give the error against the bits of the significand, for all and for each scope alone.

        Args:
            script: FILE.py; an application, such as apps.swe; C, C++ or Fortran files; or an
                executable that precision-cc or precision-fc built. Its own flags follow `--`.
            bits: The significands to try, the hidden bit included. The range is f64's.
            by: The kind of scope.
            out: Also draw it, as .png, .svg or .pdf.
            force: Overwrite the picture.
            json: Print JSON.
        """
        with picture_file(out, force) if out else contextlib.nullcontext() as picture:
            subject = self._subject(script, judging, compiling)
            errors = tuning.sweep(subject, sorted(bits), by)
            if picture:
                from precision.profiling.page import draw_sweep  # Matplotlib.

                draw_sweep(errors, Path(script[0]).name, *picture)
        if json:
            rows = {name: _json_numbers(row) for name, row in errors.items()}
            _print_json({"errors": rows}, subject)
            return
        shown = [
            (name, *(f"{x:.1e}" if x < math.inf else "fails" for x in row.values()))
            for name, row in errors.items()
        ]
        print_table(("bits", *map(str, errors[tuning.EVERYTHING])), shown)
        _print_escapes(subject)

    def search(
        self,
        script: Script,
        tolerance: float,
        formats: tuple[str, ...] = (),
        by: Kind = "line",
        margin: float = 2.0,
        judging: Judged = Judging(),
        compiling: Compiled = Compiling(),
        out: Path = Path("policy.toml"),
        force: bool = False,
        json: bool = False,
    ) -> None:
        """Find the narrowest format for each scope that keeps the error within a tolerance.

        On an emulated machine, find the fastest formats and storage that do.

        Args:
            script: FILE.py; an application, such as apps.swe; C, C++ or Fortran files; or an
                executable that precision-cc or precision-fc built. Its own flags follow `--`.
            tolerance: The error that is allowed.
            formats: Those to choose from. By default bf16 f16 f32 f64, if a machine has them.
            by: The kind of scope.
            margin: The search keeps this far below the tolerance, to leave room for other inputs.
            out: The policy file, for --policy.
            force: Overwrite it.
            json: Print JSON.
        """
        require_vacant(out, force)
        subject = self._subject(script, judging, compiling)
        if isinstance(subject, DeviceSubject):
            found: tuning.Search = fastest.search(subject, tolerance, formats, by, margin)
        else:
            found = tuning.search(subject, tolerance, formats, by, margin)
        require_vacant(out, force)  # A search takes long enough for the file to have appeared.
        found.policy.save(out)
        if json:
            _print_json(asdict(found) | {"policy": str(out)}, subject)
            return
        print_table((by, "format"), list(found.formats.items()))
        print(f"A fresh run has an error of {found.error:.2g}, after {found.trials} runs in all.")
        if found.cost:
            print(
                f"It takes {found.cost:,.0f} {found.cost_unit}, conversions included: "
                f"a gain of {found.gain:.2f}x on the widest format."
            )
        if isinstance(found, fastest.FastestSearch):
            print(*found.remarks(), sep="\n")
        _print_escapes(subject)
        print(f"The policy is in {out}")

    def digits(
        self,
        script: Script,
        format: str = "f32",
        samples: int = 10,
        result: tuple[str, ...] = (),
        floats: bool = False,
        follow: tuple[str, ...] = (),
        compiling: Compiled = Compiling(),
        json: bool = False,
    ) -> None:
        """Count the decimal digits of the results that stochastic rounding leaves alone.

        Args:
            script: FILE.py; an application, such as apps.swe; C, C++ or Fortran files; or an
                executable that precision-cc or precision-fc built. Its own flags follow `--`.
            format: Of the arithmetic.
            samples: How many runs.
            result: The globals, attributes, locals or files that count. By default all globals.
            floats: Follow arithmetic on Python's floats too, which are otherwise constants.
            follow: Installed Python packages to profile like the script's own code.
            json: Print JSON.
        """
        subject = self._subject(script, Judging(result, None, floats, follow), compiling)
        digits = tuning.significant_digits(subject, format, samples)
        constants = subject.constants() if isinstance(subject, ArraySubject) else ()
        found = {
            name: {"least": float(np.min(x)), "median": float(np.median(x))}
            for name, x in digits.items()
            if np.size(x) and name not in constants
        }
        if json:
            _print_json({"digits": found}, subject)
            return
        rows = [(name, *(f"{each:.1f}" for each in row.values())) for name, row in found.items()]
        print_table(("result", "least digits", "median"), rows)
        _print_escapes(subject)

    def _program(
        self, files: Sequence[str], follow: tuple[str, ...], compiling: Compiling
    ) -> Program | CompiledProgram:
        if files and is_compiled(files[0]):
            return CompiledProgram(files, self._arguments, compiling)
        if len(files) != 1:
            raise WaferbenchError(
                "Name one script, or the source files of one program. Its own arguments follow --."
            )
        if compiling != Compiling():
            raise WaferbenchError("--flags, --ranks and --wide are for C, C++ and Fortran alone.")
        return Program.named(files[0], self._arguments, follow)

    def _subject(self, files: Sequence[str], judging: Judging, compiling: Compiling) -> Subject:
        if world().size > 1:
            raise WaferbenchError(
                "This command runs a program many times. Leave out mpirun; for compiled code, give "
                "--ranks."
            )
        program = self._program(files, judging.follow, compiling)
        if isinstance(program, CompiledProgram):
            return program.subject(judging.result, error_function(judging.error))
        return program.subject(judging.result, judging.error, judging.floats)


def _keep(written: dict[str, Path], folder: Path) -> None:
    """A file that was meant for a place outside the working folder keeps the end of its path."""
    for name, path in written.items():
        target = folder.joinpath(*(part for part in Path(name).parts if part != ".."))
        with explaining("write", target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)


def _json_numbers(row: dict[int, float]) -> dict[int, float | None]:
    return {key: json_number(number) for key, number in row.items()}


def _print_json(content: dict[str, Any], subject: Subject) -> None:
    followed = {"escapes": list(map(asdict, subject.escapes)), "floats": subject.follows_floats}
    print(json_format.dumps({"schema": SCHEMA, **content, **followed}, indent=2))


def _print_escapes(subject: Subject) -> None:
    for escape in subject.escapes:
        why = "as declared" if escape.is_declared else "which does not change the result"
        print(f"{escape}, {'the only one it has' if escape.kind == 'driver' else why}.")
