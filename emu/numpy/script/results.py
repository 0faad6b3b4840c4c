"""A script's results, which are what it takes from the device, and their error against f64."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from emu.numpy.recording import Recording
from emu.numpy.tape.sites import Site
from emu.numpy.views import View
from precision.profiling.arrays.results import members
from precision.profiling.findings import MOST_MAPS
from waferio.errors import WaferbenchError

_SPARE_TRIPS = 1000
_MOST_TRIPS = 10  # Over those of the same line in f64.
_MOST_AT_A_LINE, _MOST_BYTES = 64, 256 << 20
_NOISE = 1e-6  # A result so far below the largest, as a residual is, is judged by that one.


@dataclass
class Results:
    """For each line that takes values, the first few and the last, by shape and order.

    `monitors` are single numbers that steer or watch a loop.
    """

    reference: "Results | None" = None
    values: dict[tuple[str, tuple[int, ...], int], NDArray[Any]] = field(default_factory=dict)
    monitors: set[tuple[str, tuple[int, ...], int]] = field(default_factory=set)
    is_kept: bool = True
    batches: int = 0
    _trips: Counter[str] = field(default_factory=Counter)
    _name: str | None = None

    def note(self, site: Site, values: NDArray[Any]) -> None:
        label = self._name or f"{Path(site.line.file).name}:{site.line.number}"
        self._trips[label] += 1
        is_early = self._trips[label] <= min(_MOST_AT_A_LINE, _MOST_BYTES // values.nbytes)
        key = label, values.shape, self._trips[label] if is_early else 0
        self.values[key] = values
        if values.size == 1 and (site.users_loops or values.dtype.kind == "b"):
            self.monitors.add(key)
        usual = self.reference._trips[label] if self.reference else 0
        if usual and self._trips[label] > _MOST_TRIPS * usual + _SPARE_TRIPS:
            raise WaferbenchError(
                f"{site.line}: this loop does not converge. In f64 it asks the device {usual:,} "
                f"times, and here it has asked over {_MOST_TRIPS} times as often. Give it a "
                "tolerance that the format can reach, or use a wider --format or --no-reference."
            )

    def complete(self, recording: Recording, names: dict[str, Any]) -> None:
        """If the script took no array from the device, its global ones are its result."""
        if recording.has_sent_arrays:
            return
        latest = recording.latest
        arrays = {name: x._buffer.value for name, x in _computed(names)}
        for name, value in (arrays or {"the last array": latest}).items():
            if value is not None:
                self._name = name
                recording.values(value)


def _computed(names: dict[str, Any], depth: int = 2) -> Iterator[tuple[str, Any]]:
    """The device's arrays among these values and their members, each with its name."""
    for name, value in names.items():
        if isinstance(value, View):
            if not (value._is_lazy or value._buffer.is_input or value._is_scalar):
                yield name, value
        elif depth and not name.startswith("__") and not callable(value):
            inner = members(value) or {}
            if len(inner) <= _MOST_AT_A_LINE:
                yield from _computed({name + key: x for key, x in inner.items()}, depth - 1)


class Comparison(NamedTuple):
    """`errors` has each result's largest error, as a share of its largest value in f64."""

    errors: dict[str, float]
    maps: list[emu.ErrorMap]


def compare(results: Results, reference: Results) -> Comparison:
    """Monitors count only if there is nothing else, for one may be a mere residual."""
    pairs = {
        key: (x, reference.values[key])
        for key, x in results.values.items()
        if key in reference.values
    }
    pairs = {key: pair for key, pair in pairs.items() if key not in results.monitors} or pairs
    sizes = {key: _size(wanted) for key, (_, wanted) in pairs.items()}
    largest = max(sizes.values(), default=0) or 1.0
    errors, maps = dict[str, float](), list[emu.ErrorMap]()
    for key, (found, wanted) in pairs.items():
        with np.errstate(all="ignore"):
            is_alike = (found == wanted) | (~np.isfinite(found) & ~np.isfinite(wanted))
            gaps = np.where(is_alike, 0, abs(found * 1.0 - wanted))
        gap = float(np.where(np.isnan(gaps), np.inf, gaps).max())
        is_noise = sizes[key] < _NOISE * largest and gap > sizes[key]
        error = gap / (largest if is_noise or not sizes[key] else sizes[key])
        errors[key[0]] = max(error, errors.get(key[0], 0))
        if found.size > 1 and found.dtype.kind == "f" and len(maps) < MOST_MAPS:
            maps.append(emu.ErrorMap.blank(key[0], found.shape))
            maps[-1].add(found, wanted)
    return Comparison(errors, maps)


def _size(values: NDArray[Any]) -> float:
    return float(np.max(abs(values * 1.0), where=np.isfinite(values), initial=0))
