"""Saving long loops, so that a stopped script can be run again and skip what it has done.

A script is deterministic, so its n-th outermost loop is the same one in every process.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import ClassVar, NamedTuple

from emu.host import slabs
from emu.host.fingerprints import fingerprint
from emu.host.memory import Memory
from emu.program import Load, Repeat, Store, walk
from emu.ranks.world import World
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


class LoopKeeper:
    """It serves all devices of the process, for a reference's loops are as long as the run's."""

    current: ClassVar["LoopKeeper | None"] = None

    def __init__(self, world: World, folder: Path) -> None:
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
        launches: int,
        advance: Callable[[Progress, int], Progress],
    ) -> Progress:
        """`advance` goes on from some progress, up to so many passes in all."""
        path = loop_file(self._folder, next(self._numbers))
        identity = [launches, *fingerprint(self._world, loop, memory)]
        progress = self._restore(path, identity, loop, memory) or Progress(0, False, launches)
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
                self._save(path, identity, loop, memory, progress)
                raise StoppedError(
                    f"Pass {progress.passes:,} of {loop.count:,} is saved in {self._folder}. "
                    "The same command goes on from there."
                )
        size = sum(each.size * each.format.carrier.itemsize for each in loop.carried)
        if seconds >= max(_WORTH_SAVING_SECONDS, size / _MOST_BYTES_PER_SECOND):
            self._save(path, identity, loop, memory, progress)
            self._saved_seconds += seconds
        return progress

    def _restore(
        self, path: Path, identity: list[int], loop: Repeat, memory: Memory
    ) -> Progress | None:
        saved = self._world.on_root(
            "find loop", lambda: checkpoint.read_description(path) if path.exists() else None
        )
        if saved is None:
            return None
        if saved["loop"] != identity:
            raise WaferbenchError(
                f"{path} was saved before the script or its inputs changed. Undo that, remove the "
                "folder, or choose another --out."
            )
        memory.release(loop.carried)  # Their blocks may be those of other arrays too.
        for number, variable in enumerate(loop.carried):
            arrays, region = [(variable, memory.allocate(variable))], memory.ranks.region
            source = partial(checkpoint.read_slab, path, str(number))
            load = partial(slabs.load, arrays, region(variable.grid), source, False)
            self._world.everywhere("restore loop", load)
        for inner, trips in zip(_inner_loops(loop), saved["trips"], strict=True):
            inner.trips[:] = trips
        return Progress(*saved["progress"])

    def _save(
        self, path: Path, identity: list[int], loop: Repeat, memory: Memory, progress: Progress
    ) -> None:
        trips = [each.trips for each in _inner_loops(loop)]
        description = {"loop": identity, "progress": progress, "trips": trips}
        layouts = {str(n): (x.shape, x.format.carrier) for n, x in enumerate(loop.carried)}
        on_root = partial(self._world.on_root, "save loop")
        with checkpoint.writing(path, description, layouts, on_root) as write:
            for name, variable in zip(layouts, loop.carried, strict=True):
                arrays = [(variable, memory.blocks[variable])]
                slabs.store(self._world, memory.ranks, arrays, partial(write, name), 0)


def _inner_loops(loop: Repeat) -> list[Repeat]:
    return [each for each in walk(loop.body) if isinstance(each, Repeat)]
