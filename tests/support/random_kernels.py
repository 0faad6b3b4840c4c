"""Hypothesis strategies for kernels, and the reference evaluator on whole arrays."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import emu
from emu.ir.operations import Apply
from precision import exact
from precision.counter_random import launch_key
from precision.kernel.evaluate import Evaluation, Points

BOUNDARIES = ["periodic", "periodic", 0.75, "even", "odd", "outflow"]
OPERATIONS = {
    "add": lambda a, b, c: a + b,
    "subtract": lambda a, b, c: a - b,
    "multiply": lambda a, b, c: a * b,
    "divide": lambda a, b, c: a / (abs(b) + 1),
    "fma": emu.fma,
    "sqrt": lambda a, b, c: emu.sqrt(abs(a)),
    "minimum": lambda a, b, c: emu.minimum(a, -b),
    "maximum": lambda a, b, c: emu.maximum(a, b),
    "where": lambda a, b, c: emu.where((a < b) | ~(b >= c), b, c),
    "floor": lambda a, b, c: emu.floor(3 * a),
    "index": lambda a, b, c: a + (emu.index(-1) * 3 + emu.index(0)) % 5,
    "uniform": lambda a, b, c: a - emu.uniform(),
    "cast": lambda a, b, c: emu.cast(a, "f32") * b + emu.cast(4 * c, "int16"),
}


@dataclass(frozen=True)
class Recipe:
    """Each line names an operation, and three earlier values with their offsets."""

    shape: tuple
    boundaries: tuple
    lines: tuple
    outputs: int

    def kernel(self):
        def function(a, b, weight):
            values = [a, b, weight * a]
            for name, operands in self.lines:
                chosen = (values[-1 - back % len(values)][offset] for back, offset in operands)
                values.append(OPERATIONS[name](*chosen))
            return tuple(value * 0.5 + a * 0.25 for value in values[-self.outputs :])

        return emu.kernel(function)

    def inputs(self):
        return np.random.default_rng(0).uniform(-1, 1, (2, *self.shape))

    def arrays(self, device):
        pairs = zip(self.inputs(), self.boundaries, strict=True)
        return tuple(device.array(values, boundary=boundary) for values, boundary in pairs)


@st.composite
def recipes(draw, longest=9, radius=2, ndims=(1, 2, 2, 3), outputs=(1, 2)):
    ndim = draw(st.sampled_from(ndims))
    extents = [st.integers(1, 3), st.integers(1, longest), st.integers(1, longest)][-ndim:]
    offset = st.tuples(*[st.integers(-radius, radius) | st.just(0)] * ndim)
    operand = st.tuples(st.integers(0, 5), offset | st.just((0,) * ndim))
    line = st.tuples(st.sampled_from(sorted(OPERATIONS)), st.tuples(operand, operand, operand))
    boundary = st.tuples(*[st.sampled_from(BOUNDARIES)] * ndim)
    return Recipe(
        draw(st.tuples(*extents)),
        draw(st.tuples(boundary, boundary)),
        tuple(draw(st.lists(line, min_size=1, max_size=4))),
        draw(st.sampled_from(outputs)),
    )


def evaluate_first_kernel(device, inputs):
    """By the NumPy evaluator, with ghost points from `numpy.pad`."""
    apply = next(each for each in device._session.history if isinstance(each, Apply))
    grid = apply.writes[0].grid

    def read(slot, offset):
        variable = apply.reads[slot]
        values = inputs[slot].reshape(variable.grid)
        for axis, distance in enumerate(offset):
            values = _shifted(values, axis, distance, variable.boundaries[axis], variable.format)
        return values

    points = Points(np.ix_(*map(np.arange, grid)), grid)
    key = launch_key(device.options.seed, 0)
    outputs = Evaluation(apply.graph, points, read, apply.numbers, key).outputs()
    return [each.reshape(apply.writes[0].shape) for each in outputs]


def _shifted(values, axis, distance, boundary, format):
    extent, width = values.shape[axis], abs(distance)
    widths = [(width, width) if each == axis else (0, 0) for each in range(3)]
    if boundary.edge == "fixed":
        padded = np.pad(values, widths, constant_values=exact.literal(boundary.value, format))
    elif boundary.edge == "odd":
        doubled = np.concatenate([values, -np.flip(values, axis)], axis)
        padded = np.pad(doubled, widths, "wrap")
    else:
        mode = {"periodic": "wrap", "even": "symmetric", "outflow": "edge"}[boundary.edge]
        padded = np.pad(values, widths, mode)
    return np.take(padded, np.arange(extent) + width + distance, axis)
