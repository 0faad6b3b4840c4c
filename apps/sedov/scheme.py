"""Finite volumes: slopes by the MC limiter, HLL fluxes, and Heun's two stages."""

from typing import Any, NamedTuple

import emu
import precision

GAMMA = 1.4
LEAST = 2.0**-20  # Of density and pressure, where rounding has made them negative.
_RIPPLE = 0.01  # Smaller relative changes do not count as rough.

Offset = tuple[int, ...]

EAST, NORTH = (0, 1), (1, 0)


class Gas(NamedTuple):
    """What is conserved, per unit area."""

    density: Any
    momentum_x: Any
    momentum_y: Any
    energy: Any


class Flow(NamedTuple):
    density: Any
    u: Any
    v: Any
    pressure: Any


def flow_of(gas: Gas) -> Flow:
    density = emu.maximum(gas.density, LEAST)
    u, v = gas.momentum_x / density, gas.momentum_y / density
    kinetic = 0.5 * (gas.momentum_x * u + gas.momentum_y * v)
    return Flow(density, u, v, emu.maximum((GAMMA - 1) * (gas.energy - kinetic), LEAST))


@emu.kernel
def crossing_rate(gas: Gas, per_dx: float, per_dy: float) -> Any:
    """How often the fastest wave would cross the cell in unit time."""
    flow = flow_of(gas)
    sound = _sound_speed(flow)
    return emu.maximum((abs(flow.u) + sound) * per_dx, (abs(flow.v) + sound) * per_dy)


@emu.kernel
def forward(
    gas: Gas, dt: Any, per_dx: float, per_dy: float, coarse: Any, reduced: str | None
) -> Gas:
    """One of Euler's steps. The `coarse` cells compute in the `reduced` format, if there is one."""
    with precision.region("hydro", reduced, where=coarse):
        across_x, across_y = fluxes(gas, EAST, NORTH)
        ratios = dt * per_dx, dt * per_dy
        changes = [
            change(*pair, ratios, EAST, NORTH) for pair in zip(across_x, across_y, strict=True)
        ]
        return Gas(*(old + gain for old, gain in zip(gas, changes, strict=True)))


def fluxes(gas: Gas, east: Offset, north: Offset) -> tuple[Gas, Gas]:
    """The fluxes through each cell's east face and its north face."""
    flow = flow_of(gas)
    across_x = _face_fluxes(flow, east)
    density, along, beside, energy = _face_fluxes(flow._replace(u=flow.v, v=flow.u), north)
    return across_x, Gas(density, beside, along, energy)


def change(
    across_x: Any, across_y: Any, ratios: tuple[Any, Any], east: Offset, north: Offset
) -> Any:
    """What a step's fluxes add to a cell. The ratios are dt over the spacings along x and y."""
    west, south = across_x[opposite(east)], across_y[opposite(north)]
    return ratios[0] * (west - across_x) + ratios[1] * (south - across_y)


def opposite(offset: Offset) -> Offset:
    return tuple(-step for step in offset)


@emu.kernel
def halfway(start: Gas, end: Gas, coarse: Any, reduced: str | None) -> Gas:
    """From a state and that of two forward steps later, Heun's step."""
    with precision.region("hydro", reduced, where=coarse):
        return Gas(*(0.5 * (first + last) for first, last in zip(start, end, strict=True)))


def _face_fluxes(flow: Flow, ahead: Offset) -> Gas:
    """Through the face towards `ahead`, along which `u` points."""
    slopes = [half_slope(each, ahead) for each in flow]
    left = Flow(*(x + slope for x, slope in zip(flow, slopes, strict=True)))
    right = Flow(*((x - slope)[ahead] for x, slope in zip(flow, slopes, strict=True)))
    return _hll(left, right)


def half_slope(x: Any, ahead: Offset) -> Any:
    """Van Leer's monotonised central slope, times half a cell."""
    forward = x[ahead] - x
    backward = forward[opposite(ahead)]
    central = 0.25 * (forward + backward)
    rising = emu.maximum(emu.minimum(emu.minimum(forward, backward), central), 0.0)
    falling = emu.minimum(emu.maximum(emu.maximum(forward, backward), central), 0.0)
    return rising + falling


def _hll(left: Flow, right: Flow) -> Gas:
    """Harten, Lax and van Leer's flux, with Davis's wave speeds."""
    sound_left, sound_right = _sound_speed(left), _sound_speed(right)
    slow = emu.minimum(emu.minimum(left.u - sound_left, right.u - sound_right), 0.0)
    fast = emu.maximum(emu.maximum(left.u + sound_left, right.u + sound_right), 0.0)
    weight = slow / (fast - slow)
    sides = zip(*_state_and_flux(left), *_state_and_flux(right), strict=True)
    return Gas(*(f + weight * (f - g + fast * (b - a)) for a, f, b, g in sides))


def _state_and_flux(flow: Flow) -> tuple[Gas, Gas]:
    density, u, v, pressure = flow
    along, beside = density * u, density * v
    energy = pressure * (1 / (GAMMA - 1)) + 0.5 * (along * u + beside * v)
    flux = Gas(along, along * u + pressure, beside * u, (energy + pressure) * u)
    return Gas(density, along, beside, energy), flux


def roughness(gas: Gas, east: Offset, north: Offset) -> Any:
    """Löhner's indicator (1987) of density and pressure: near 1 at a jump, and 0 where linear."""
    flow, largest = flow_of(gas), 0.0
    for x in (flow.density, flow.pressure):
        for ahead in (east, north):
            behind = opposite(ahead)
            forward, backward = x[ahead] - x, x - x[behind]
            ripple = _RIPPLE * (x[ahead] + 2 * x + x[behind])
            bend = abs(forward - backward) / (abs(forward) + abs(backward) + ripple)
            largest = emu.maximum(bend, largest)  # type: ignore[assignment]
    return largest


def _sound_speed(flow: Flow) -> Any:
    return emu.sqrt(GAMMA * emu.maximum(flow.pressure, LEAST) / emu.maximum(flow.density, LEAST))
