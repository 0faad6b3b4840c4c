"""A chain of operations on several chips: each cut across all of them, or a pipeline."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emu.api.array import Array
from emu.api.device import Device
from emu.api.recording.shapes import checked_shape
from emu.machines.catalogue import load_machine
from emu.options import Options
from emu.targets.common.family import family_of
from precision.formats import BlockFormat, any_format
from waferio.errors import DoesNotFitError, WaferbenchError

Stage = Callable[[Device, Array], Array]

MOST_STAGES = 16


@dataclass(frozen=True)
class Partition:
    """Each of the `groups` of stages has `chips` of its own. With one group, it is no pipeline.

    An input takes `latency_seconds`, and the next can follow after `interval_seconds`.
    """

    groups: tuple[range, ...]
    chips: int
    chips_used: int  # In all. A group leaves chips idle if it is faster without them.
    latency_seconds: float
    interval_seconds: float

    def __str__(self) -> str:
        if len(self.groups) == 1:
            return "within operations"
        return f"pipeline of {'+'.join(str(len(group)) for group in self.groups)} stages"


class _ArrayType(NamedTuple):
    shape: tuple[int, ...]
    format: str


class Chain:
    """Each stage is `stage(device, array)`. `options` are those of a `Device`, without cores."""

    def __init__(self, stages: Sequence[Stage], shape: Sequence[int], **options: Any) -> None:
        is_listed = isinstance(stages, Sequence) and 1 <= len(stages) <= MOST_STAGES
        if not (is_listed and all(map(_is_stage, stages))):
            raise WaferbenchError(
                f"Give a chain a list of 1 to {MOST_STAGES} stages, each a function of a device "
                "and an array."
            )
        settled: Options = Device(**options).options
        family = family_of(load_machine(settled.machine, settled.overrides), settled.chips)
        if family is None or settled.cores:
            raise WaferbenchError("A chain chooses its cores. Give it a machine with chips alone.")
        self._stages, self._options, self._family = stages, options, family
        self._first = _ArrayType(checked_shape(shape), str(settled.format))
        self._figures, self._input_type = cache(self._estimate), cache(self._type_before)

    def partitions(self) -> list[Partition]:
        """For each number of groups that shares the chips evenly, the best cut that fits."""
        chips, count = self._family.system.chips, len(self._stages)
        cuts = (self._cuts(n) for n in range(1, min(chips, count) + 1) if chips % n == 0)
        found = [min(own, key=_interval_first) for own in map(list, cuts) if own]
        if not found:
            raise DoesNotFitError(
                f"The chain fits {chips} chips neither whole nor as a pipeline. Give it more."
            )
        return found

    def best(self, goal: Literal["throughput", "latency"] = "throughput") -> Partition:
        if goal not in ("throughput", "latency"):
            raise WaferbenchError(f'The goal is {goal!r}. Give "throughput" or "latency".')
        is_latency = goal == "latency"
        return min(self.partitions(), key=lambda x: _interval_first(x)[:: -1 if is_latency else 1])

    def run(self, values: ArrayLike, partition: Partition | None = None) -> NDArray[Any]:
        """One input through the groups, each on a device of its own. By default, the best."""
        partition, result = partition or self.best(), np.asarray(values)
        if result.shape != self._first.shape:
            raise WaferbenchError(f"The chain takes {self._first.shape}, not {result.shape}.")
        if partition not in self.partitions():
            raise WaferbenchError("That is no partition of this chain. Give one of partitions().")
        launches = 0  # Random numbers are keyed on these.
        for group in partition.groups:
            device = self._device(chips=partition.chips)
            device._session.skip_launches(launches)
            array = device.array(result, format=self._input_type(group.start).format)
            result = self._through(group, device, array).gather()
            launches = device._session.launches
        return result

    def _cuts(self, parts: int) -> Iterator[Partition]:
        count, chips = len(self._stages), self._family.system.chips // parts
        for edges in combinations(range(1, count), parts - 1):
            groups = tuple(range(*ends) for ends in pairwise((0, *edges, count)))
            work, used = map(list, zip(*(self._figures(x, chips) for x in groups), strict=True))
            links = [self._handover(edge, n * chips, chips) for n, edge in enumerate(edges)]
            if math.inf not in work:
                latency = sum(work) + sum(map(sum, links))
                yield Partition(
                    groups, chips, sum(used), latency, max(work + [wire for _, wire in links])
                )

    def _handover(self, stage: int, source: int, chips: int) -> tuple[float, float]:
        """The latency and the time on the wire, from a group's first chip to the next one's."""
        system, handed = self._family.system, self._input_type(stage)
        format = any_format(handed.format)
        assert not isinstance(format, BlockFormat)
        size = math.prod(handed.shape) * self._family.element_bytes(format)
        given, hops = system.parameters, len(system.route(source, source + chips))
        wire = system.wire_bytes(math.ceil(size)) / given.link_bytes_per_second.value
        return hops * given.link_latency_seconds.value, wire / system.lanes

    def _estimate(self, group: range, chips: int) -> tuple[float, int]:
        """The seconds, and the chips that are used."""
        try:
            device, _result = self._blank(group, chips)
            summary = device.report()
        except DoesNotFitError:
            return math.inf, 0
        return summary.seconds or 0.0, summary.chips or 0

    def _type_before(self, stage: int) -> _ArrayType:
        if stage == 0:
            return self._first
        _, result = self._blank(range(stage - 1, stage), 1)
        return _ArrayType(result.shape, result.format)

    def _blank(self, group: range, chips: int) -> tuple[Device, Array]:
        device = self._device(chips=chips, estimate=True)
        shape, format = self._input_type(group.start)
        array = device.read(lambda _: np.zeros(()), shape, format=format)
        return device, self._through(group, device, array)

    def _device(self, **changes: Any) -> Device:
        return Device(**self._options | changes)

    def _through(self, group: range, device: Device, array: Array) -> Array:
        for number in group:
            array = self._stages[number](device, array)
            if not isinstance(array, Array):
                raise WaferbenchError(
                    f"Stage {number} gave {type(array).__name__}. Return one array of its device."
                )
        return array


def _interval_first(partition: Partition) -> tuple[float, float]:
    return partition.interval_seconds, partition.latency_seconds


def _is_stage(stage: Any) -> bool:
    try:
        inspect.signature(stage).bind(None, None)
    except (TypeError, ValueError):
        return False
    return True
