"""The program of an adaptive run: all levels take one time step, and regrid every few steps."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import emu
import precision
from apps.sedov import scheme
from apps.sedov.amr import transfer, tree
from apps.sedov.amr.geometry import EAST, GHOSTS, NORTH, Geometry
from apps.sedov.cases import Case
from apps.sedov.model import MOST_STEPS, is_over, time_zero
from apps.sedov.scheme import Gas

REGRID_EVERY = 4  # Steps. In these, no wave gets farther than a block's ghost cells reach.

_COARSEN_BELOW = 0.25  # Of the roughness that refines a block. Halving the cells quarters it.


@dataclass(frozen=True)
class Problem:
    case: Case
    geometry: Geometry
    refine_above: float
    cutoff: int | None = None
    reduced: str | None = None


class State(NamedTuple):
    gas: Gas  # Stacks, whose ghost cells are filled.
    maps: tree.Maps
    wanted: Any  # The map of levels after the next regridding.
    needed: Any  # The leaves of that map.
    time: Any
    steps: Any
    regrids: Any  # Those that changed the mesh.
    most_leaves: Any
    leaf_steps: Any  # For each slot, the steps in which it held a leaf.
    reduced_steps: Any  # The same, for leaves that computed in the reduced format.

    @property
    def slots(self) -> int:
        return int(self.leaf_steps.size)


def first_levels(device: emu.Device, problem: Problem) -> emu.Array:
    """The first mesh, which has the finest level wherever the start jumps."""
    geometry, box = problem.geometry, problem.case.disturbed(margin=2 * GHOSTS)
    wanted = device.generate(_finest_within, geometry.map_shape, box, geometry)
    return tree.balanced(device, geometry, wanted)


def initial(device: emu.Device, problem: Problem, slots: int) -> State:
    """The start. Its leaves must not outnumber `slots`."""
    case, geometry = problem.case, problem.geometry
    levels = first_levels(device, problem)
    maps, blocks = tree.numbered(device, geometry, levels, slots)
    centres, shape = transfer.centres(device, geometry, blocks), geometry.stack_shape(slots)
    gas = Gas(*device.on_host(case.start_at, *centres, shapes=[shape] * 4))
    leaves, tally = tree.count_leaves(device, geometry, levels), device.zeros(slots, format="int32")
    return State(gas, maps, levels, leaves, time_zero(device), 0, 0, 0, tally, tally)


def widened(device: emu.Device, state: State, slots: int) -> State:
    """The same state in a stack of more slots."""
    old = device.arange(slots) % state.slots
    leaf_steps, reduced_steps = (
        device.concatenate([tally, device.zeros(slots - state.slots, format="int32")])
        for tally in (state.leaf_steps, state.reduced_steps)
    )
    gas = Gas(*(field[:, :, old] for field in state.gas))
    return state._replace(gas=gas, leaf_steps=leaf_steps, reduced_steps=reduced_steps)


def advanced(device: emu.Device, problem: Problem, state: State) -> State:
    """Run to the end time, or until the next mesh needs more slots than the stack has."""
    case, geometry = problem.case, problem.geometry

    def regrid_and_step(_: emu.Array, old: State) -> State:
        maps, blocks = tree.numbered(device, geometry, old.wanted, old.slots)
        sources = transfer.located(device, geometry, blocks, old.maps)
        gas = Gas(*(transfer.regridded(field, sources) for field in old.gas))
        coarse = (
            None if problem.cutoff is None else blocks.level <= geometry.finest - problem.cutoff
        )
        gas, time = _stepped(device, problem, old._replace(gas=gas, maps=maps), blocks, coarse)
        wanted = _wanted_levels(device, problem, gas, maps)
        needed = tree.count_leaves(device, geometry, wanted)
        is_new = device.max(maps.level != old.maps.level)
        counts = _counted(old.steps, old.regrids, is_new, old.most_leaves, old.needed)
        tallies = _tallied(old.leaf_steps, old.reduced_steps, old.needed, coarse)
        return State(gas, maps, wanted, needed, time, *counts, *tallies)

    def must_stop(state: State) -> Any:
        return has_ended(case, state) | (state.needed > state.slots)

    count = expected_passes(case) * (1 if device.options.estimate else MOST_STEPS)
    return device.repeat(count, regrid_and_step, state, until=must_stop)


def has_ended(case: Case, state: State) -> Any:
    return is_over(state.time, case.end, state.time.format)


def expected_passes(case: Case) -> int:
    return -(-case.expected_steps // REGRID_EVERY)


def _stepped(
    device: emu.Device, problem: Problem, state: State, blocks: tree.Blocks, coarse: Any
) -> tuple[Gas, Any]:
    """The gas and the time after the steps between two regriddings."""
    case, geometry = problem.case, problem.geometry
    ghosts = transfer.located(device, geometry, blocks, state.maps)
    faces = ghosts._replace(y=transfer.flux_rows(ghosts.y, geometry))
    per_cell = _per_cell(blocks.level, state.needed, geometry)
    arithmetic = coarse, problem.reduced
    fluxes = _either_fluxes if device.has_cores and problem.reduced else _fluxes

    def forward(dt: emu.Array, _: emu.Array, gas: Gas) -> Gas:
        later = []
        for field, *own in zip(gas, *fluxes(gas, *arithmetic), strict=True):
            finer = faces.of(transfer.edge_fluxes(*own, geometry))
            field = _updated(field, own, finer, ghosts.is_finer, dt, per_cell, *arithmetic)
            later.append(transfer.filled(field, ghosts))
        return Gas(*later)

    def step(number: emu.Array, now: tuple[Gas, Any]) -> tuple[Gas, Any]:
        gas, time = now
        rate = device.max(scheme.crossing_rate(gas, *per_cell))
        dt, time = _tick(rate, time, number, case.cfl, case.end, time.format)
        later = device.repeat(2, partial(forward, dt), gas)
        return scheme.halfway(gas, later, *arithmetic), time

    return device.repeat(REGRID_EVERY, step, (state.gas, state.time))


def _wanted_levels(device: emu.Device, problem: Problem, gas: Gas, maps: tree.Maps) -> emu.Array:
    by_column = device.max(_roughness(gas, problem.geometry), axis=0)
    changes = _level_change(device.max(by_column, axis=0), problem.refine_above)
    wanted = _adapted(maps.level, changes[maps.slot], problem.geometry)
    return tree.balanced(device, problem.geometry, wanted)


@emu.kernel
def _finest_within(box: tuple[range, ...], geometry: Geometry) -> Any:
    """A map with the finest level at the blocks that hold some of a box's cells, and else 0."""
    in_rows, in_columns = (
        (emu.index(axis) >= span[0] // extent) & (emu.index(axis) <= span[-1] // extent)
        for axis, (span, extent) in enumerate(zip(box, geometry.block, strict=True))
    )
    return emu.cast(in_rows & in_columns, "int32") * geometry.finest


@emu.kernel
def _tick(
    rate: Any, time: Any, number: Any, cfl: float, end: float, format: str
) -> tuple[Any, Any]:
    """A step and the time after it. The last steps before a regridding share what time is left."""
    with emu.arithmetic(format, "nearest-even"):
        dt = emu.minimum(cfl / rate, (end - time) / (REGRID_EVERY - number))
        return dt, time + dt


@emu.kernel
def _per_cell(level: Any, leaves: Any, geometry: Geometry) -> tuple[Any, ...]:
    """One over the spacing along x, and along y. It is 0 in spare slots, which so limit no step."""
    height, is_leaf = geometry.finest - level, emu.index(0) < leaves
    return tuple(emu.where(is_leaf, 1.0 * (cells >> height), 0.0) for cells in geometry.shape[::-1])


@emu.kernel
def _fluxes(gas: Gas, coarse: Any, reduced: str | None) -> tuple[Gas, Gas]:
    with precision.region("hydro", reduced, where=coarse):
        return scheme.fluxes(gas, EAST, NORTH)


@emu.kernel
def _either_fluxes(gas: Gas, coarse: Any, reduced: str) -> tuple[Gas, ...]:
    """The bits of `_fluxes` in half its code, which a wafer needs: it selects only the results."""
    narrow, wide = _fluxes(gas, None, reduced), _fluxes(gas, None, None)
    return tuple(
        Gas(*(emu.where(coarse, *pair) for pair in zip(*fluxes, strict=True)))
        for fluxes in zip(narrow, wide, strict=True)
    )


@emu.kernel
def _updated(
    field: Any,
    own: tuple[Any, Any],
    finer: Any,
    is_finer: Any,
    dt: Any,
    per_cell: tuple[Any, Any],
    coarse: Any,
    reduced: str | None,
) -> Any:
    across_x = transfer.corrected(own[0], finer, is_finer, EAST)
    across_y = transfer.corrected(own[1], finer, is_finer, NORTH)
    with precision.region("hydro", reduced, where=coarse):
        ratios = dt * per_cell[0], dt * per_cell[1]
        return field + scheme.change(across_x, across_y, ratios, EAST, NORTH)


@emu.kernel
def _roughness(gas: Gas, geometry: Geometry) -> Any:
    """The inner ghost cells count too, so that a block is refined before a front enters it."""
    in_rows, in_columns = (
        (emu.index(axis) >= GHOSTS - 1) & (emu.index(axis) <= GHOSTS + extent)
        for axis, extent in enumerate(geometry.block)
    )
    with precision.region("mesh"):
        return emu.where(in_rows & in_columns, scheme.roughness(gas, EAST, NORTH), 0.0)


@emu.kernel
def _level_change(roughness: Any, refine_above: float) -> Any:
    is_rough, is_smooth = roughness >= refine_above, roughness < _COARSEN_BELOW * refine_above
    return emu.cast(is_rough, "int32") - emu.cast(is_smooth, "int32")


@emu.kernel
def _adapted(level: Any, change: Any, geometry: Geometry) -> Any:
    return emu.minimum(emu.maximum(level + change, 0), geometry.finest)


@emu.kernel
def _counted(
    steps: Any, regrids: Any, is_new: Any, most_leaves: Any, leaves: Any
) -> tuple[Any, ...]:
    return (
        steps + REGRID_EVERY,
        regrids + emu.cast(is_new, "int32"),
        emu.maximum(most_leaves, leaves),
    )


@emu.kernel
def _tallied(leaf_steps: Any, reduced_steps: Any, leaves: Any, coarse: Any) -> tuple[Any, Any]:
    taken = emu.cast(emu.index(0) < leaves, "int32") * REGRID_EVERY
    return leaf_steps + taken, reduced_steps + (
        0 if coarse is None else emu.where(coarse, taken, 0)
    )
