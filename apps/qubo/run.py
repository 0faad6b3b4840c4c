"""The run from start to summary."""

import sys
import time
from typing import Any

import numpy as np

import emu
from apps.common import save_arrays
from apps.qubo.options import Options
from apps.qubo.problems import DEFAULT_SIZE, largest_size, pose
from apps.qubo.solver import Search, Solution
from apps.qubo.tuning import Shape
from waferio.labels import NO_LABELS, Dimension, Labels
from waferio.quadratic import Terms

_NAMES = {"qubo": "a QUBO", "ising": "an Ising problem", "maxcut": "a max-cut"}
_ENDS = {
    "rounds": "All rounds were done",
    "target": "The target was reached",
    "time limit": "The time limit stopped it",
    "interrupt": "Ctrl-C stopped it",
}
_BITS_SHOWN = 80
_SECONDS_BETWEEN_LINES = 2.0


def run(options: Options) -> emu.Summary:
    if options.largest:
        options = options.model_copy(update={"estimate": True, "storage": "dense"})
    terms = pose(options)
    device = emu.Device.from_options(options, app="qubo")
    if terms is None:
        size = largest_size(device, options) if options.largest else options.size or DEFAULT_SIZE
        search = Search(device, Shape.complete(size), None, options)
    else:
        size, search = terms.size, Search.of(device, terms, options)
    solution = search.run(_Progress())
    result, remarks = _problem(options, size, terms)
    _add_method(search, options, solution, result, remarks)
    if solution is not None and terms is not None:
        _add_answer(solution, options, result, remarks)
        _save(device, solution, terms)
    return device.finish(result, remarks)


class _Progress:
    def __init__(self) -> None:
        self._shown = time.monotonic()

    def __call__(self, rounds: int, value: float) -> None:
        if time.monotonic() - self._shown >= _SECONDS_BETWEEN_LINES:
            self._shown = time.monotonic()
            print(f"qubo: round {rounds}, best {value:.15g}", file=sys.stderr, flush=True)


def _problem(
    options: Options, size: int, terms: Terms | None
) -> tuple[dict[str, Any], dict[str, str]]:
    kind, maximize = (terms.kind, terms.maximize) if terms else ("maxcut", not options.minimize)
    result = {
        "input": str(options.file or "random"),
        "input_format": terms.format or None if terms else None,
        "kind": kind,
        "sense": "maximize" if maximize else "minimize",
        "variables": size,
        "offset": terms.offset if terms else 0.0,
        "labels": _labels(terms) if terms else None,
        "notes": list(terms.notes if terms else ()),
        "read": [],
    }
    text = f"{result['sense']} {_NAMES[kind]} of {size:,} variables ({options.file or 'complete'})"
    text += "; no larger one fits, to within 0.1%" * options.largest
    if not (terms and options.file):
        return result, {"Problem": text}
    origin, format, notes = str(options.file), terms.format, terms.notes
    result["read"] = [{"input": origin, "format": format, "shape": (size, size), "notes": notes}]
    offset = f" and an offset of {terms.offset:.15g}" if terms.offset else ""
    read = f"{origin}: {size:,} variables, {len(terms.weights):,} terms{offset}, as {format}."
    return result, {"Read": "\n".join([read, *notes]), "Problem": text}


def _labels(terms: Terms) -> list[Any] | None:
    """The variables' labels: integers if all are, and otherwise text."""
    if terms.labels is None:
        return None
    are_integers = all(isinstance(label, int) and abs(label) < 2**63 for label in terms.labels)
    return list(terms.labels if are_integers else map(str, terms.labels))


def _add_method(
    search: Search,
    options: Options,
    solution: Solution | None,
    result: dict[str, Any],
    remarks: dict[str, str],
) -> None:
    layout, rounds = search.machine.layout, len(solution.history) if solution else search.rounds
    result |= {
        "variant": options.variant,
        "agents": options.agents,
        "steps": search.steps,
        "rounds": rounds,
        "dt": search.machine.dynamics.dt if solution else None,
        "storage": layout.storage,
        "couplings": layout.couplings.name,
        "accumulate": layout.sums.name,
        "value": None,
        "bits": None,
    }
    work = f"{rounds} round{'s' * (rounds > 1)} of {search.steps:,} steps in all"
    work += " (assumed)" * (not solution)
    remarks["Method"] = (
        f"{options.variant} bifurcation: {options.agents} agents, {work}; "
        f"{layout.storage} couplings in {layout.couplings.name}, with sums in {layout.sums.name}"
    )


def _add_answer(
    solution: Solution, options: Options, result: dict[str, Any], remarks: dict[str, str]
) -> None:
    bits = "".join(map(str, solution.bits.tolist()))
    found_in = int(np.argmax(solution.history == solution.value)) + 1
    result |= {
        "value": solution.value,
        "bits": bits,
        "unaided_value": solution.unaided_value,
        "found_in_round": found_in,
        "stopped_by": solution.stopped_by,
        "search_seconds": solution.seconds,
    }
    is_short = options.target is not None and solution.stopped_by != "target"
    remarks["Answer"] = (
        f"{solution.value:.15g}, from round {found_in}; the machine alone, from random starts, "
        f"reached {solution.unaided_value:.15g}\n{_ENDS[solution.stopped_by]} after "
        f"{emu.with_prefix(solution.seconds, 's')}{', short of the target' * is_short}"
    )
    remarks["Bits"] = bits[:_BITS_SHOWN] + "..." * (len(bits) > _BITS_SHOWN)


def _save(device: emu.Device, solution: Solution, terms: Terms) -> None:
    variables = Dimension("variable")
    if labels := _labels(terms):
        dtype = object if isinstance(labels[0], str) else np.int64
        variables = Dimension("variable", np.array(labels, dtype))
    arrays = {
        "value": (np.float64(solution.value), NO_LABELS),
        "bits": (solution.bits, Labels((variables,))),
        "samples": (solution.samples, Labels((Dimension("sample"), variables))),
        "history": (solution.history, Labels((Dimension("round"),))),
    }
    save_arrays(device, arrays)
