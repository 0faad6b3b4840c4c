"""`python -m jobs compare`"""

import math
import shlex
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple

import tyro

from emu.command_line import split_arguments
from emu.machines.catalogue import load_machine, machine_names
from emu.machines.schema import HostMachine
from emu.options import Options
from emu.report.study_text import describe_study
from jobs.answers import Part, error_of, read_answer
from jobs.local import Workers
from jobs.orders import point_in
from jobs.sweep_files import as_flags
from jobs.targets import Target, flags_in
from jobs.trials import Trials
from precision.formats import F32, F32X2, FloatFormat, any_format, float_format
from waferio.errors import WaferbenchError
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
        out: The comparison's folder. By default runs/compare-NAME.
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
    folder, workers = out or Path("runs") / f"compare-{target.name}", Workers(at_once, ranks)
    trials = Trials(target, arguments, folder, workers)
    smaller = trials.stand_in(stand_in, most_flops)
    references = {
        problem: read_answer(trials.on_host([*problem, *smaller], "The f64 reference"))
        for problem in dict.fromkeys(each.problem for each in candidates)
    }
    notes = _notes(target, smaller, next(iter(references.values())))

    points = []
    for point in workers.each(
        lambda x: _tried(trials, x, smaller, references[x.problem]), candidates
    ):
        points.append(point)
        name = " ".join(map(str, point.options.values()))
        print(f"{len(points)} of {len(candidates)}, {name}: {point.status}", file=sys.stderr)
    title = shlex.join([target.name, *arguments])
    study = Study(title=title, points=points, notes=notes, tolerance=tolerance, baseline=baseline)
    study.points.sort(key=lambda x: (not study.is_eligible(x), study.time_of(x) or math.inf))
    write_study(folder, study)
    files = f"The runs are in {folder}, which `python -m emu report` takes."
    print(study.model_dump_json(indent=2) if json else f"{describe_study(study)}\n{files}")


def _notes(target: Target, smaller: list[str], reference: list[Part]) -> list[str]:
    if not reference:
        raise WaferbenchError(f"{target.name} sends no array to the host. Gather its result.")
    notes = []
    if smaller:
        notes.append(
            f"Errors are those of a smaller stand-in run ({' '.join(smaller)}), and may be larger "
            "at full size. Fit, time and energy are estimates at full size."
        )
    if target.script is not None and all(each.values.size == 1 for each in reference):
        notes.append(
            "The script sends only single numbers to the host, and each is judged by its own size. "
            "Gather its arrays to judge those."
        )
    return notes


def _tried(
    trials: Trials, candidate: _Candidate, smaller: list[str], reference: list[Part]
) -> Point:
    flags, most = as_flags(candidate.options), candidate.most_chips
    folder = trials.on_fewest_chips([*flags, *["--estimate"] * bool(smaller)], most)
    point = with_values = point_in(folder, options=candidate.options)
    if smaller and point.status == "done":
        folder = trials.on_fewest_chips([*flags, *smaller], most)
        with_values = point_in(folder, options=candidate.options)
    if with_values.status != "done":
        return with_values
    error = error_of(read_answer(folder), reference)
    message = "Its arrays are not finite, or not of the reference's shapes." * (error is None)
    return point.model_copy(update={"error": error, "message": message})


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
