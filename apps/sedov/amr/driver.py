"""An adaptive run on a device: the size of its stack of blocks, and what it has used."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from apps.sedov.amr import finest_grid, model, tree
from apps.sedov.amr.model import Problem

_GROWTH = 1.5  # A stack that is full grows to so many times the leaves that it must hold.


class AdaptiveRun:
    """A run on an adaptive mesh, with the methods of `UniformRun`. Making one records the start."""

    def __init__(self, device: emu.Device, problem: Problem, slots: int | None) -> None:
        self._device, self._problem = device, problem
        slots = min(slots or expected_leaves(problem), problem.geometry.most_blocks)
        if not device.options.estimate:
            slots = max(slots, _first_leaves(problem))
        self.state = model.initial(device, problem, slots)

    @property
    def expected_steps(self) -> int:
        return model.expected_passes(self._problem.case) * model.REGRID_EVERY

    def write(self, sink: Callable[..., None]) -> None:
        finest_grid.write(self._device, self._problem.geometry, self.state, sink)

    def advance(self) -> None:
        self._advance()
        while (needed := self._outgrown()) is not None:
            slots = min(math.ceil(_GROWTH * needed), self._problem.geometry.most_blocks)
            self.state = model.widened(self._device, self.state, slots)
            self._advance()
            try:
                self._device.run()
            except emu.DoesNotFitError as refusal:
                raise emu.DoesNotFitError(
                    f"The mesh grew to {needed} blocks, and this run's cores have no room for a "
                    f"larger stack. Run again with --blocks {slots}."
                ) from refusal

    def findings(self, steps: Callable[[], float]) -> dict[str, Any]:
        """Run, and give the mesh's figures."""
        state, geometry = self.state, self._problem.geometry
        uniform, held = math.prod(geometry.shape), state.slots * geometry.block_cells
        found: dict[str, Any] = {"block": list(geometry.block), "blocks": state.slots}
        counts = _fetched(self._device, state.regrids, state.most_leaves)
        tallies = _fetched(self._device, state.leaf_steps, state.reduced_steps)
        if counts is None or tallies is None:
            return found | {"cells": {"held": held, "uniform": uniform}}
        (regrids, most_leaves), (leaf_steps, reduced_steps) = counts, tallies
        mean_leaves = leaf_steps / self._device.on_root(steps)
        most, mean = (leaves * geometry.block_cells for leaves in (most_leaves, mean_leaves))
        cells = {"most": most, "mean": mean, "held": held, "uniform": uniform}
        found |= {"regrids": regrids, "cells": cells}
        if self._problem.cutoff is not None:
            found["reduced_share"] = reduced_steps / leaf_steps
        return found

    def _advance(self) -> None:
        self.state = model.advanced(self._device, self._problem, self.state)

    def _outgrown(self) -> int | None:
        """The leaves that the next mesh needs, if the run has stopped short for lack of slots."""
        is_over = model.has_ended(self._problem.case, self.state)
        found = _fetched(self._device, self.state.needed * (~is_over).astype("int32"))
        return found[0] if found and found[0] > self.state.slots else None


def expected_leaves(problem: Problem) -> int:
    """The blocks of level 0, and the case's measured number for each one along its fronts."""
    geometry, (rows, columns) = problem.geometry, problem.geometry.map_shape
    along_fronts = rows if problem.case.name == "sod" else max(rows, columns)
    coarsest = geometry.most_blocks >> 2 * geometry.finest
    return coarsest + math.ceil(problem.case.leaves_per_block * along_fronts)


def _first_leaves(problem: Problem) -> int:
    host = emu.Device("host")
    return int(tree.count_leaves(host, problem.geometry, model.first_levels(host, problem)))


def _fetched(device: emu.Device, *arrays: emu.Array) -> list[int] | None:
    """Run, and give each array's sum. An estimate is charged for the transfer, and gets None."""
    sums = [0] * len(arrays)

    def add(rows: slice, *slabs: Any) -> None:
        for number, slab in enumerate(slabs):
            sums[number] += int(slab.sum(dtype=np.int64))

    device.write(arrays, add)
    device.run()
    return None if device.options.estimate else device.on_root(lambda: sums)
