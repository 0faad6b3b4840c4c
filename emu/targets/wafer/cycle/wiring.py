"""The queues of a rank's routers and cores, joined up as the fabric's routes say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.split import Split
from emu.machines.schema import WaferParameters
from emu.targets.wafer.borders import BorderLink, Borders
from emu.targets.wafer.cycle.records import FRACTION, LINK, NONE, QUEUE, RAMP, ROUTER, Remote
from emu.targets.wafer.fabric import OPPOSITE, PORTS_ALONG, STEPS, BufferDepths, Fabric, Port
from waferio.errors import DoesNotFitError

INBOX = RAMP + 1  # In place of a lane's entry.
_HOP, _RAMP = 0, 1  # Two kinds of link. The kinds of border follow them.
_MAX_LANES = 63
_MAX_SLOTS = 2**31 - 1

Integers = NDArray[Any]


@dataclass(frozen=True)
class Partition:
    """A rank's cores. `first` to `stop` includes the ghosts; local numbers count from `first`."""

    shape: tuple[int, int]
    split: Split
    rank: int

    @property
    def first(self) -> int:
        return max(0, self.split.start(self.rank) - self.shape[1])

    @property
    def stop(self) -> int:
        return min(self.split.extent, self.split.start(self.rank + 1) + self.shape[1])

    @property
    def own(self) -> slice:
        return slice(*(self.split.start(self.rank + n) - self.first for n in (0, 1)))

    def of(self, values: Any) -> Integers:
        """This rank's part, with its ghosts, of values that are given by row and column."""
        return np.broadcast_to(values, self.shape).reshape(-1)[self.first : self.stop]

    def local(self, cores: Integers) -> Integers:
        """The local numbers of this rank's own cores among `cores`."""
        return np.asarray(cores[self.owners(cores) == self.rank] - self.first)

    def owners(self, cores: Integers) -> Integers:
        return np.searchsorted(self.split.edges(), cores, side="right") - 1

    def step(self, port: Port) -> int:
        return STEPS[port][0] * self.shape[1] + STEPS[port][1]


@dataclass(frozen=True)
class Binding:
    """One channel on every core: its colours, and its queues' depths, or 0 for the default."""

    sending: Any
    receiving: Any
    output_depth: Any = 0
    input_depth: Any = 0
    takes_control: Any = False


class Links:
    """Each link's kind, in `kinds[port, row, column]`. A kind indexes `table` and `added_depth`."""

    def __init__(
        self, parameters: WaferParameters, borders: Borders, shape: tuple[int, int]
    ) -> None:
        hop, ramp = parameters.hop_cycles.value, parameters.ramp_cycles.value
        plain = BorderLink(0, parameters.cycles_per_wavelet.value)
        kinds = {link: n for n, link in enumerate(dict.fromkeys(borders.values()), _RAMP + 1)}
        links = [plain, plain, *kinds]
        self.table = np.array(
            [(hop + link.cycles, round(link.word_cycles * (1 << FRACTION))) for link in links], LINK
        )
        self.table["cycles"][_RAMP] = ramp
        self.added_depth = np.array([link.words for link in links])
        self.kinds = np.full((len(Port), *shape), _HOP, np.uint16)
        self.kinds[RAMP] = _RAMP
        for (axis, source, target, lines), link in borders.items():
            kinds_out = self.kinds[PORTS_ALONG[axis][target > source].number]
            (kinds_out if axis == 1 else kinds_out.T)[source, lines] = kinds[link]


class Wiring:
    """A rank's queues. A core's are adjacent: its lanes by colour and entry, then its inboxes."""

    def __init__(
        self,
        fabric: Fabric,
        links: Links,
        bindings: Sequence[Binding],
        depths: BufferDepths,
        partition: Partition,
    ) -> None:
        self._fabric, self.links, self._partition = fabric, links, partition
        count = partition.stop - partition.first
        present = dict(sorted(self._present(), key=lambda item: (item[0][1] == INBOX, item[0])))
        masks = (mask for (_, entry), mask in present.items() if entry != INBOX)
        lanes = sum(masks, np.zeros(count, int))
        if lanes.max(initial=0) > _MAX_LANES:
            raise DoesNotFitError(f"A router has over {_MAX_LANES} routes. Use fewer colours.")
        totals = sum(present.values(), np.zeros(count, int))
        self.routers = np.zeros(count, ROUTER)
        self.routers["first"], self.routers["lanes"] = np.cumsum(totals) - totals, lanes
        self.routers["flip_word"] = NONE
        for port in Port:
            self.routers["links"][:, port.number] = partition.of(links.kinds[port.number])
        self.queues = np.zeros(totals.sum(), QUEUE)

        self._numbers: dict[tuple[int, int], Integers] = {}
        following = self.routers["first"].copy()
        for key, mask in present.items():
            self._numbers[key] = np.where(mask, following, NONE)
            following += mask
        for (colour, entry), mask in present.items():
            cores = np.flatnonzero(mask)
            numbers = self._numbers[colour, entry][cores]
            self.queues[numbers] = self._queues(colour, entry, cores, depths)
        self.outboxes, self.inboxes = np.full((2, len(bindings), count), NONE, np.int32)
        for channel, binding in enumerate(bindings):
            self._bind(channel, binding)
        ends = np.cumsum(self.queues["capacity"], dtype=np.int64)
        self.slots = int(ends[-1]) if len(ends) else 0
        if self.slots > _MAX_SLOTS:
            raise DoesNotFitError(
                "The buffers are too deep to emulate. Use more ranks or fewer cores."
            )
        self.queues["start"] = ends - self.queues["capacity"]

    def find(self, core: int, colour: int, entry: int) -> int:
        """The queue at a local core, or NONE."""
        numbers = self._numbers.get((colour, entry))
        return NONE if numbers is None else int(numbers[core])

    def keys(self, numbers: Integers) -> Integers:
        """Keys in the order of the queues, which are the same on both ranks that hold a queue."""
        queues = self.queues[numbers]
        cores = self._partition.first + queues["consumer"].astype(np.int64) // 2
        return np.asarray((cores * 256 + queues["colour"]) * 8 + queues["entry"])

    def _present(self) -> Iterator[tuple[tuple[int, int], Integers]]:
        for colour, settings in self._fabric.settings.items():
            ports = [[self._partition.of(side) for side in setting] for setting in settings]
            entries, exits = np.bitwise_or.reduce(ports)
            masks = {port.number: entries & port for port in Port} | {INBOX: exits & Port.RAMP}
            for entry, mask in masks.items():
                if mask.any():
                    yield (colour, entry), mask != 0

    def _queues(self, colour: int, entry: int, cores: Integers, depths: BufferDepths) -> Integers:
        queues = np.zeros(len(cores), QUEUE)
        queues["colour"], queues["entry"] = colour, entry
        if entry == INBOX:
            queues["producer"], queues["consumer"] = 2 * cores, 2 * cores + 1
            queues["capacity"] = depths.input
            return queues
        partition, port = self._partition, Port(1 << entry)
        queues["consumer"] = 2 * cores
        queues["bit"] = self._numbers[colour, entry][cores] - self.routers["first"][cores]
        if port is Port.RAMP:
            queues["producer"], queues["capacity"] = 2 * cores + 1, depths.output
        else:
            senders, own = cores + partition.step(port), partition.own
            # A ghost's sender may be missing here, but then its queue is never used.
            kinds = self.routers["links"][:, OPPOSITE[port].number].take(senders, mode="clip")
            queues["producer"] = 2 * senders
            depth = depths.router + self.links.added_depth[kinds]
            queues["capacity"] = np.minimum(depth, _MAX_SLOTS)
            takes, gives = ((own.start <= end) & (end < own.stop) for end in (cores, senders))
            queues["remote"][gives & ~takes] = Remote.CONSUMER
            queues["remote"][takes & ~gives] = Remote.PRODUCER
        for position, setting in enumerate(self._fabric.settings[colour]):
            entries = partition.of(setting.entries)[cores]
            queues["exits"][:, position] = partition.of(setting.exits)[cores] * (entries == port)
            queues["positions"] += entries != 0
        queues["ring"] = partition.of(self._fabric.rings.get(colour, False))[cores]
        for leaving in Port:
            key = (colour, OPPOSITE[leaving].number if leaving in STEPS else INBOX)
            ahead = cores + (partition.step(leaving) if leaving in STEPS else 0)
            if key in self._numbers:
                queues["targets"][:, leaving.number] = self._numbers[key].take(ahead, mode="clip")
        return queues

    def _bind(self, channel: int, binding: Binding) -> None:
        partition = self._partition
        for table, colours, entry, depth in (
            (self.outboxes[channel], binding.sending, RAMP, binding.output_depth),
            (self.inboxes[channel], binding.receiving, INBOX, binding.input_depth),
        ):
            mine = partition.of(colours)
            for colour in np.unique(mine).tolist():
                np.copyto(table, self._numbers.get((colour, entry), NONE), where=mine == colour)
            sized = (table != NONE) & (partition.of(depth) > 0)
            self.queues["capacity"][table[sized]] = partition.of(depth)[sized]
        inboxes = self.inboxes[channel][partition.of(binding.takes_control)]
        self.queues["takes_control"][inboxes] = True
