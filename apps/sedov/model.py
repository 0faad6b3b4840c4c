"""The run of the gas to the end time, on one device."""

from functools import partial
from typing import Any, NamedTuple

import emu
from apps.sedov import grades, scheme
from apps.sedov.cases import Case, Values
from apps.sedov.scheme import Gas
from precision.formats import F32, float_format
from waferio.array_files import Box

MOST_STEPS = 20  # Times those that are expected.


class State(NamedTuple):
    gas: Gas
    time: Any
    steps: Any
    coarse_steps: tuple[Any, ...]  # With a cut-off: for each cell, the steps that were reduced.


def initial(device: emu.Device, case: Case, is_graded: bool) -> State:
    def field(number: int, box: Box) -> Values:
        values: Values = case.start(box)[number]
        return values

    gas = Gas(
        *(device.read(partial(field, n), case.shape, boundary=case.boundary) for n in range(4))
    )
    tally = (device.zeros(case.shape, format="int32", boundary=case.boundary),) if is_graded else ()
    return State(gas, time_zero(device), 0, tally)


def time_zero(device: emu.Device) -> emu.Array:
    is_wide = float_format(device.format).precision > F32.precision
    return device.zeros((), format=device.format if is_wide else F32.name)


def advanced(
    device: emu.Device, case: Case, state: State, cutoff: int | None, reduced: str | None
) -> State:
    per_dy, per_dx = map(float, case.shape)

    def step(_: emu.Array, state: State) -> State:
        rate = device.max(scheme.crossing_rate(state.gas, per_dx, per_dy))
        dt, time, steps = _tick(
            rate, state.time, state.steps, case.cfl, case.end, state.time.format
        )
        coarse, tallies = None, []
        if cutoff is not None:
            indicators = grades.indicator(state.gas)
            coarse, *tallies = grades.is_coarse(
                indicators, grades.bound_of(cutoff), *state.coarse_steps
            )
        how = dt, per_dx, per_dy, coarse, reduced
        later = device.repeat(2, lambda _, gas: scheme.forward(gas, *how), state.gas)
        gas = scheme.halfway(state.gas, later, coarse, reduced)
        return State(gas, time, steps, tuple(tallies))

    count = case.expected_steps * (1 if device.options.estimate else MOST_STEPS)
    return device.repeat(
        count, step, state, until=lambda x: is_over(x.time, case.end, x.time.format)
    )


@emu.kernel
def _tick(rate: Any, time: Any, steps: Any, cfl: float, end: float, format: str) -> tuple[Any, ...]:
    """The clock is kept in f32 at least, or it would stall."""
    with emu.arithmetic(format, "nearest-even"):
        dt = emu.minimum(cfl / rate, end - time)
        return dt, time + dt, steps + 1


@emu.kernel
def is_over(time: Any, end: float, format: str) -> Any:
    with emu.arithmetic(format):
        return time >= end
