"""`python -m jobs compare`"""

import math
import os
import shlex
import sys
from collections.abc import Sequence
from itertools import count, product
from pathlib import Path
from typing import Annotated, NamedTuple

import tyro

from emu.command_line import split_arguments
from emu.machines.catalogue import load_machine, machine_names
from emu.machines.schema import HostMachine
from emu.options import Options
from emu.report.stored import read_summary
from emu.report.study_text import describe_study
from jobs.answers import Part, error_of, read_answer
from jobs.estimates import estimate_like
from jobs.local import Workers
from jobs.orders import point_in
from jobs.sweep_files import as_flags
from jobs.targets import Target, flags_in
from jobs.trials import Trials
from precision.formats import F32, F32X2, FloatFormat, any_format, float_format
from waferio import study_folder
from waferio.errors import WaferbenchError
from waferio.run_folder import claim
from waferio.studies import Baseline, Point, Study, Value
from waferio.study_tables import write_study

MOST_CANDIDATES = 1000

_CHOSEN_HERE = "machine set chips cores format estimate out force resumable resume config json"


class _Candidate(NamedTuple):
    options: dict[str, Value]
    most_chips: int

    @property
    def problem(self) -> tuple[str, ...]:
        """The flags that may change the f64 answer."""
        common = Options.model_fields.keys() - {"seed"}
        return tuple(as_flags({key: x for key, x in self.options.items() if key not in common}))


def compare(
    run: Annotated[str, tyro.conf.Positional],
    tolerance: float,
    machines: tuple[str, ...] = (),
    formats: tuple[str, ...] = (),
    vary: tuple[str, ...] = (),
    baseline_seconds: float | None = None,
    baseline_watts: float | None = None,
    stand_in: str | None = None,
    most_flops: float = 2e10,
    out: Path | None = None,
    force: bool = False,
    at_once: int | None = None,
    ranks: int = 1,
    json: bool = False,
) -> None:
    """Rank machines and formats for a problem. The run's own flags follow `--`.

    Args:
        run: An application, such as swe, or SCRIPT.py.
        tolerance: The largest error that is allowed, as a share of the f64 answer.
        machines: Names or files. By default every kind of chip.
        formats: By default, all that each machine has, and f32x2.
        vary: More to try, each as OPTION=A,B. For example form=classic,scaled.
        baseline_seconds: The time of this problem on your CPU or GPU.
        baseline_watts: What that draws.
        stand_in: Flags, in quotes, that make a smaller problem, on which the errors are taken.
        most_flops: An application's problem of more flops gets such a stand-in by itself.
        out: The comparison's folder. By default runs/compare-NAME, with a number if that is taken.
        force: Replace whatever that folder holds.
        at_once: How many runs go at a time. By default, as many as fill this machine.
        ranks: The MPI ranks of each.
        json: Print the study as JSON.
    """
    target, baseline = Target.named(run), _baseline(baseline_seconds, baseline_watts)
    if not 0 <= tolerance < math.inf:
        raise WaferbenchError(
            f"--tolerance is {tolerance}. Give a share of the answer, such as 1e-3."
        )
    arguments, varied = split_arguments()[1], dict(map(_variation, vary))
    _check_flags(target, [*arguments, *shlex.split(stand_in or ""), *(f"--{x}" for x in varied)])
    candidates = _candidates(machines, formats, varied)
    folder, workers = out or _default_folder(target, force), Workers(at_once, ranks)
    lock = claim(folder)
    try:
        if force:
            study_folder.clear(folder)
        study_folder.check_vacant(folder)
        trials = Trials(target, arguments, folder, workers)
        points, notes = _try_all(trials, workers, candidates, trials.stand_in(stand_in, most_flops))
        study = Study(
            title=shlex.join([target.name, *arguments]),
            points=points,
            notes=notes,
            tolerance=tolerance,
            baseline=baseline,
        )
        study.points.sort(key=lambda x: (not study.is_eligible(x), study.time_of(x) or math.inf))
        write_study(folder, study)
    finally:
        os.close(lock)
    files = f"The runs are in {folder}, which `python -m emu report` takes."
    print(study.model_dump_json(indent=2) if json else f"{describe_study(study)}\n{files}")


def _default_folder(target: Target, force: bool) -> Path:
    stem = f"runs/compare-{target.name}"
    folders = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(folder for folder in folders if force or not study_folder.occupant(folder))


def _try_all(
    trials: Trials, workers: Workers, candidates: list[_Candidate], smaller: list[str]
) -> tuple[list[Point], list[str]]:
    """The points, and the notes on them."""
    references = {
        problem: _reference(trials, [*problem, *smaller])
        for problem in dict.fromkeys(candidate.problem for candidate in candidates)
    }
    points, notes = [], _notes(trials, smaller, next(iter(references.values())))
    for point, remark in workers.each(
        lambda x: _tried(trials, x, smaller, references[x.problem]), candidates
    ):
        points.append(point)
        name = " ".join(map(str, point.options.values()))
        if remark:
            notes.append(f"{name}: {remark}")
        print(f"{len(points)} of {len(candidates)}, {name}: {point.status}", file=sys.stderr)
    return points, notes


def _reference(trials: Trials, flags: list[str]) -> list[Part] | None:
    """The f64 answer, or None for a script that measures its own error."""
    folder = trials.on_host(flags, "The f64 reference")
    if trials.is_script and read_summary(folder).error is not None:
        return None
    if not (answer := read_answer(folder)):
        raise WaferbenchError(
            "The run sends no array to the host. Gather its result, or give finish() an error."
        )
    return answer


def _notes(trials: Trials, smaller: list[str], reference: list[Part] | None) -> list[str]:
    notes = []
    if smaller:
        notes.append(
            f"Errors are those of a smaller stand-in run ({' '.join(smaller)}), and may be larger "
            "at full size. Fit, time and energy are estimates at full size."
        )
    if trials.is_numpy:
        notes.append("Errors are of the arrays that the script takes from the device, against f64.")
    elif reference is None:
        notes.append("Errors are the script's own, as it gives them to finish().")
    elif trials.is_script and all(part.values.size == 1 for part in reference):
        notes.append(
            "The script sends only single numbers to the host, and each is judged by its own size. "
            "Gather its arrays to judge those."
        )
    return notes


def _tried(
    trials: Trials, candidate: _Candidate, smaller: list[str], reference: list[Part] | None
) -> tuple[Point, str]:
    """The point, and any remark on how far its estimate holds."""
    flags, most = as_flags(candidate.options), candidate.most_chips
    folder = trials.on_fewest_chips([*flags, *smaller], most)
    point, remark = point_in(folder, options=candidate.options), ""
    if point.status != "done":
        return point, remark
    if trials.is_script and (point.error is not None or reference is None):
        error, fault = point.error and abs(point.error), "It gives finish() no finite error."
    else:
        error = error_of(read_answer(folder), reference or [])
        fault = "Its arrays are not finite, or not of the reference's shapes."
    if smaller:
        estimated, remark = estimate_like(folder, trials, flags, smaller, most)
        if estimated is None:
            place = point.model_dump(include={"options", "folder"})
            return Point(status="refused", message=remark, **place), ""
        real, point = point, point_in(estimated, options=candidate.options)
        if point.status != "done":
            return point, ""
        point.unconverged = real.unconverged  # Only values show that.
        point.fallbacks = list(dict.fromkeys([*real.fallbacks, *point.fallbacks]))
    return point.model_copy(
        update={"error": error, "message": fault if error is None else ""}
    ), remark


def _baseline(seconds: float | None, watts: float | None) -> Baseline | None:
    if seconds is None and watts is None:
        return None
    if seconds is None or not all(0 < x < math.inf for x in (seconds, watts) if x is not None):
        raise WaferbenchError("A baseline needs --baseline-seconds, and both figures above 0.")
    return Baseline(seconds=seconds, watts=watts)


def _variation(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    if not (key and values):
        raise WaferbenchError(f"--vary {text} has no values. Write it as form=classic,scaled.")
    return key, values.split(",")


def _check_flags(target: Target, arguments: list[str]) -> None:
    target.check(["--machine", *arguments])
    for flag in flags_in(arguments):
        if flag[2:] in _CHOSEN_HERE.split():
            raise WaferbenchError(
                f"The comparison chooses {flag} itself. Leave it out; --machines and --formats, "
                "before the --, narrow the choice."
            )


def _candidates(
    machines: Sequence[str], formats: Sequence[str], varied: dict[str, list[str]]
) -> list[_Candidate]:
    wanted, found = [float_format(each).name for each in _listed(formats)], list[_Candidate]()
    for name in _listed(machines) or machine_names():
        machine = load_machine(name)
        if isinstance(machine, HostMachine):
            if machines:
                raise WaferbenchError("host has no time to rank. Give --baseline-seconds instead.")
            continue
        if not machines and machine.parameters.chips.value > 1:
            continue  # A named system, whose chip is tried in any number.
        own = [x for x in machine.formats if isinstance(any_format(x), FloatFormat)]
        tried = wanted or own + [F32X2.name] * (F32.name in own)
        if len(found) + len(tried) * math.prod(map(len, varied.values())) > MOST_CANDIDATES:
            raise WaferbenchError(f"That is over {MOST_CANDIDATES:,} things to try. Vary fewer.")
        for values in product([name], tried, *varied.values()):
            options: dict[str, Value] = dict(
                zip(("machine", "format", *varied), values, strict=True)
            )
            found.append(_Candidate(options, machine.parameters.most_chips.value))
    return found


def _listed(names: Sequence[str]) -> list[str]:
    """They may be parted by spaces or commas."""
    return list(dict.fromkeys(name for each in names for name in each.split(",") if name))
