"""Saving long loops, so that a stopped script can be run again and skip what it has done.

A script is deterministic, so its n-th outermost loop is the same one in every process.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from emu.ir.fingerprints import digest, values_digest
from emu.ir.operations import Load, Repeat, Store, walk
from emu.mpi.world import World
from emu.targets.host import released_fingerprints, slabs
from emu.targets.host.memory import Memory
from emu.targets.host.share import Share
from waferio import checkpoint, stop_signals
from waferio.errors import StoppedError, WaferbenchError
from waferio.run_folder import loop_file

_POLL_SECONDS = 0.5
# A finished loop is done again, unless it took so long and would fill the disk no faster than this.
_WORTH_SAVING_SECONDS = 0.5
_MOST_BYTES_PER_SECOND = 2e6


class Progress(NamedTuple):
    passes: int
    has_stopped: bool  # By its `until`.
    launches: int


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
        """Transfers have effects that cannot be skipped."""
        return not any(isinstance(each, Load | Store) for each in walk(loop.body))

    def run(
        self,
        loop: Repeat,
        memory: Memory,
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
            progress = self._restore(path, saved, loop, memory)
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
                self._save(path, header, loop, memory, progress)
                raise StoppedError(
                    f"Pass {progress.passes:,} of {loop.count:,} is saved in {self._folder}. "
                    "The same command goes on from there."
                )
        size = sum(each.size * each.format.carrier.itemsize for each in loop.carried)
        if seconds >= max(_WORTH_SAVING_SECONDS, size / _MOST_BYTES_PER_SECOND):
            self._save(path, header, loop, memory, progress)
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

    def _restore(self, path: Path, saved: dict[str, Any], loop: Repeat, memory: Memory) -> Progress:
        memory.release(loop.carried)  # Their blocks may be those of other arrays too.
        for number, variable in enumerate(loop.carried):
            arrays, region = [(variable, memory.allocate(variable))], memory.ranks.region
            source = partial(checkpoint.read_slab, path, str(number))
            load = partial(slabs.load, arrays, region(variable.grid), source, False)
            self._world.everywhere("restore loop", load)
        for number, inner in enumerate(_inner_loops(loop)):
            inner.trips[:] = saved["trips"][number]
            if saved["version"] == 1:  # It does not tell whether a loop's last pass converged.
                inner.unconverged[:] = [None] * inner.trips.count(inner.count)
            else:
                inner.unconverged[:] = saved["unconverged"][number]
        return Progress(*saved["progress"])

    def _save(
        self, path: Path, header: dict[str, Any], loop: Repeat, memory: Memory, progress: Progress
    ) -> None:
        trips = [each.trips for each in _inner_loops(loop)]
        unconverged = [inner.unconverged for inner in _inner_loops(loop)]
        description = {**header, "progress": progress, "trips": trips, "unconverged": unconverged}
        layouts = {str(n): (x.shape, x.format.carrier) for n, x in enumerate(loop.carried)}
        on_root = partial(self._world.on_root, "save loop")
        with checkpoint.writing(path, description, layouts, on_root) as write:
            for name, variable in zip(layouts, loop.carried, strict=True):
                arrays = [(variable, memory.blocks[variable])]
                slabs.store(self._world, memory.ranks, arrays, partial(write, name), 0)


def _inner_loops(loop: Repeat) -> list[Repeat]:
    return [each for each in walk(loop.body) if isinstance(each, Repeat)]
