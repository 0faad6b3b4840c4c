"""Saving long loops, so that a stopped script can be run again and skip what it has done.

A script is deterministic, so its n-th outermost loop is the same one in every process.
"""

import hashlib
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from emu.ir.displacements import Displacement
from emu.ir.fingerprints import digest
from emu.ir.lookups import Displacements
from emu.ir.operations import Repeat
from emu.ir.statement import Statement, walk
from emu.ir.variable import Variable
from emu.mpi.world import World
from emu.targets.host import released_fingerprints, slabs
from emu.targets.host.boxes import fetch
from emu.targets.host.memory import Memory
from emu.targets.host.share import Share
from waferio import checkpoint, stop_signals
from waferio.errors import StoppedError, WaferbenchError
from waferio.run_folder import loop_file

_PANEL_POINTS = 1 << 20
_POLL_SECONDS = 0.5
# A finished loop is done again, unless it took so long and would fill the disk no faster than this.
_WORTH_SAVING_SECONDS = 0.5
_MOST_BYTES_PER_SECOND = 2e6


class Progress(NamedTuple):
    passes: int
    has_stopped: bool  # By its `until`.
    launches: int


@dataclass(frozen=True)
class LoopLog:
    """What the values have decided about a program's time.

    For the loops with `until`, by each one's step variable: `trips` has the passes of each run of a
    loop. `unconverged` has an entry for each run that did not meet its condition: the step of the
    loop around it, if there is one. For lookups, by each one's result: `displacements` covers all
    the requests of all its runs.
    """

    trips: dict[Variable, list[int]] = field(default_factory=lambda: defaultdict(list))
    unconverged: dict[Variable, list[int | None]] = field(default_factory=lambda: defaultdict(list))
    displacements: dict[Variable, Displacements] = field(default_factory=dict)

    def note(self, lookup: Statement, found: Displacements) -> None:
        earlier = self.displacements.get(lookup.writes[0], found)
        down, across = map(Displacement.covering, zip(earlier, found, strict=True))
        self.displacements[lookup.writes[0]] = down, across

    def take_full_runs_as_unconverged(self, loop: Repeat) -> None:
        """For when nothing tells whether a loop's last pass met its condition."""
        self.unconverged[loop.step] = [None] * self.trips[loop.step].count(loop.count)


class Identity(NamedTuple):
    """All that decides the values of a loop."""

    program: str  # The digest of its statements.
    settings: str  # The digest of the seed, and of the placement, which orders sums.
    launches: int  # The operations before it, whose number seeds its random bits.
    inputs: str  # The digest of the arrays that it starts from.

    def change_since(self, saved: "Identity") -> str | None:
        """The first part that differs, in words."""
        parts = "the loop's program", "the seed or the placement", "the script", "the loop's inputs"
        compared = zip(parts, self, saved, strict=True)
        return next((part for part, now, then in compared if now != then), None)


class LoopKeeper:
    """One keeper serves all devices of the process, for a reference's loops are long too.

    A saved loop that no longer matches is refused, unless the keeper `may_discard` it.
    """

    current: ClassVar["LoopKeeper | None"] = None

    def __init__(self, world: World, folder: Path, may_discard: bool) -> None:
        self.notes: list[str] = []  # For the summary.
        self._may_discard = may_discard
        self._world, self._folder, self._numbers = world, folder, count()
        self._began, self._saved_seconds = time.monotonic(), 0.0

    @staticmethod
    def suits(loop: Repeat) -> bool:
        """Whether a loop can be saved. Not with transfers, whose effects cannot be skipped."""
        return not any(statement.is_transfer for statement in walk(loop.body))

    def run(
        self,
        loop: Repeat,
        memory: Memory,
        log: LoopLog,
        share: Share,
        seed: int,
        launches: int,
        advance: Callable[[Progress, int], Progress],
    ) -> Progress:
        """`advance` goes on from some progress, up to so many passes in all."""
        path = loop_file(self._folder, next(self._numbers))
        inputs = values_digest(share, memory, (*loop.carried, *loop.captured))
        identity = Identity(digest(loop), digest((seed, share.placement)), launches, inputs)
        header: dict[str, Any] = {"loop": identity._asdict(), "partly_checked": False}
        progress = Progress(0, False, launches)
        if saved := self._find(path, identity, loop, memory):
            progress = self._restore(path, saved, loop, memory, log)
            if saved["partly_checked"]:
                header |= {"partly_checked": True}
                self._note_partial_check(path)
        started, seconds, stride = time.monotonic(), 0.0, 1
        while progress.passes < loop.count and not progress.has_stopped:
            progress = advance(progress, min(loop.count, progress.passes + stride))
            lap = time.monotonic() - started - seconds
            seconds += lap
            # Were most of the work not saved, the next job would get no further than this one.
            is_gain = 2 * (self._saved_seconds + seconds) >= time.monotonic() - self._began
            votes = self._world.everyones((stop_signals.has_come() and is_gain, lap, seconds))
            must_stop, lap, seconds = map(max, zip(*votes, strict=True))
            stride = max(1, min(4 * stride, int(stride * _POLL_SECONDS / max(lap, 1e-6))))
            if must_stop:
                self._save(path, header, loop, memory, log, progress)
                raise StoppedError(
                    f"Pass {progress.passes:,} of {loop.count:,} is saved in {self._folder}. "
                    "The same command goes on from there."
                )
        size = sum(v.size * v.format.carrier.itemsize for v in loop.carried)
        if seconds >= max(_WORTH_SAVING_SECONDS, size / _MOST_BYTES_PER_SECOND):
            self._save(path, header, loop, memory, log, progress)
            self._saved_seconds += seconds
        return progress

    def _find(
        self, path: Path, identity: Identity, loop: Repeat, memory: Memory
    ) -> dict[str, Any] | None:
        """The description of the saved loop, if there is one that this loop may go on from."""
        saved = self._world.on_root(
            "find loop",
            lambda: checkpoint.read_description(path, "loop") if path.exists() else None,
        )
        if saved is None:
            return None
        if saved["version"] == 1:
            checksums = released_fingerprints.checksums(self._world, loop, memory)
            is_same = saved["loop"] == [identity.launches, *checksums]
            change, saved["partly_checked"] = None if is_same else "the script or its inputs", True
        else:
            change = identity.change_since(Identity(**saved["loop"]))
        if change is None:
            return saved
        if not self._may_discard:
            raise WaferbenchError(
                f"{path} was saved before {change} changed. Undo that, choose another --out, or "
                "start again with --force."
            )
        self._world.on_root("discard loop", path.unlink)
        return None

    def _note_partial_check(self, path: Path) -> None:
        self.notes.append(
            f"{path.name} began in format version 1, so it could be checked only in part. "
            + released_fingerprints.COVERAGE
        )
        if self._world.rank == 0:
            print(f"note: {self.notes[-1]}", file=sys.stderr)

    def _restore(
        self, path: Path, saved: dict[str, Any], loop: Repeat, memory: Memory, log: LoopLog
    ) -> Progress:
        memory.release(loop.carried)  # Their blocks may be those of other arrays too.
        for number, variable in enumerate(loop.carried):
            arrays, region = [(variable, memory.allocate(variable))], memory.ranks.region
            source = partial(checkpoint.read_slab, path, str(number))
            load = partial(slabs.load, arrays, region(variable.grid), source, False)
            self._world.everywhere("restore loop", load)
        for number, inner in enumerate(_inner_loops(loop)):
            log.trips[inner.step] = saved["trips"][number]
            if saved["version"] == 1:  # It does not tell whether a loop's last pass converged.
                log.take_full_runs_as_unconverged(inner)
            else:
                log.unconverged[inner.step] = saved["unconverged"][number]
        for lookup, found in zip(_lookups(loop), saved.get("displacements", ()), strict=False):
            if found:
                log.note(lookup, (Displacement(*found[0]), Displacement(*found[1])))
        return Progress(*saved["progress"])

    def _save(
        self,
        path: Path,
        header: dict[str, Any],
        loop: Repeat,
        memory: Memory,
        log: LoopLog,
        progress: Progress,
    ) -> None:
        trips = [log.trips[inner.step] for inner in _inner_loops(loop)]
        unconverged = [log.unconverged[inner.step] for inner in _inner_loops(loop)]
        description = {**header, "progress": progress, "trips": trips, "unconverged": unconverged}
        description["displacements"] = [log.displacements.get(x.writes[0]) for x in _lookups(loop)]
        layouts = {str(n): (x.shape, x.format.carrier) for n, x in enumerate(loop.carried)}
        on_root = partial(self._world.on_root, "save loop")
        with checkpoint.writing(path, description, layouts, on_root) as write:
            for name, variable in zip(layouts, loop.carried, strict=True):
                arrays = [(variable, memory.blocks[variable])]
                slabs.store(self._world, memory.ranks, arrays, partial(write, name), 0)


def values_digest(share: Share, memory: Memory, variables: Sequence[Variable]) -> str:
    """The digest of arrays' bits. The ranks share out panels that depend on the shapes alone."""
    own = []
    for number, variable in enumerate(variables):
        source = share.source(variable, memory.blocks[variable])
        levels, _, columns = variable.grid
        width = min(columns, max(1, _PANEL_POINTS // levels))
        height = max(1, _PANEL_POINTS // (levels * width))
        for panel in share.panels(variable.grid, (_PANEL_POINTS, height, width)):
            values = np.ascontiguousarray(fetch(share.world, source, panel))
            if values.size:
                own.append((number, panel, hashlib.sha256(values.data).hexdigest()))
    return digest(sorted(panel for part in share.world.everyones(own) for panel in part))


def _lookups(loop: Repeat) -> list[Statement]:
    return [inner for inner in walk(loop.body) if inner.awaits_values]


def _inner_loops(loop: Repeat) -> list[Repeat]:
    return [inner for inner in walk(loop.body) if isinstance(inner, Repeat)]
