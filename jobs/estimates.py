"""A comparison's estimates at full size, each held to a real run at the stand-in's size."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from emu.report.stored import read_summary
from emu.report.summary import PlainSummary
from emu.report.text import with_prefix
from emu.runtime.summarizing import ALL_PASSES
from jobs.orders import Outcome
from jobs.trials import Trials

_AGREEMENT = 0.02  # A real run may be placed for its first part, and an estimate for the whole.


class Estimate(NamedTuple):
    """Without a `folder` no estimate can be trusted, and the `remark` says why."""

    folder: Path | None
    remark: str = ""


def estimate_like(
    real_run: Path, trials: Trials, flags: list[str], smaller: list[str], most_chips: int
) -> Estimate:
    """Estimate at full size, if that repeats `real_run` when given the `smaller` flags.

    A script gets a blank run. Under --estimate it may skip gathers, and the stand-in need not
    show that: it may be too short to reach them.
    """
    real, flags = read_summary(real_run), [*flags, "--estimate"]
    blank = Outcome.read(real_run).gathers if trials.is_script else None
    folder = trials.on_fewest_chips([*flags, *smaller], most_chips, blank)
    if (outcome := Outcome.read(folder)).status != "done":
        return _refusal(outcome.message)
    check = read_summary(folder)
    is_bound = ALL_PASSES in check.assumptions and _transfers(check) >= _transfers(real)
    has_transfers = math.isclose(_transfers(check), _transfers(real), rel_tol=_AGREEMENT)
    if trials.is_script and not (has_transfers or is_bound):
        return _refusal(_difference(check, real))
    folder = trials.on_fewest_chips(flags, most_chips, blank and replace(blank, most=None))
    if trials.is_script and (outcome := Outcome.read(folder)).status == "failed":
        return _refusal(outcome.message)
    return Estimate(folder, "" if _agree(check, real) else _difference(check, real))


def _refusal(cause: str) -> Estimate:
    return Estimate(None, f"The script needs its values, so leave out --stand-in. {cause}")


def _transfers(summary: PlainSummary) -> float:
    return summary.transfer_seconds or 0.0


def _agree(check: PlainSummary, real: PlainSummary) -> bool:
    pairs = (_transfers(check), _transfers(real)), (check.seconds or 0.0, real.seconds or 0.0)
    return all(math.isclose(*pair, rel_tol=_AGREEMENT) for pair in pairs)


def _difference(check: PlainSummary, real: PlainSummary) -> str:
    estimated, taken = (
        f"{with_prefix(run.seconds or 0, 's')} and {with_prefix(_transfers(run), 's')} of transfers"
        for run in (check, real)
    )
    cause = f" {ALL_PASSES}" if ALL_PASSES in check.assumptions else ""
    return f"On the stand-in, the estimate is {estimated}, but the real run takes {taken}.{cause}"
