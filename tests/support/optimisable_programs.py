"""Seeded programs with work for the optimiser: operators, slices, masks and loops."""

import random

import numpy as np

import emu

BOUNDARIES = ["periodic", "periodic", "periodic", 0.5, 0.5, "even", "outflow"]


class OptimisableProgram:
    """Each method takes the arrays so far, which have one shape, and records another."""

    def __init__(self, device, seed):
        self.device, self.rng, self.values = (
            device,
            random.Random(seed),
            np.random.default_rng(seed),
        )
        self.boundary = self.rng.choice(BOUNDARIES)
        depth = [self.rng.randint(2, 3)] * (self.rng.random() < 0.25)
        self.shape = (*depth, self.rng.randint(3, 12), self.rng.randint(4, 12))

    def record(self):
        """Some of the arrays. The others are dead, unless these need them."""
        arrays = [self.new(self.shape), self.new(self.shape)]
        for _ in range(self.rng.randint(2, 5)):
            arrays.append(self.step(arrays, [*SIMPLE, "loop", "loop", "stencil_loop", "pause"]))
        extras = [self.slices(arrays), self.small(), self.rng.choice(arrays)]
        return [arrays[-1], *self.rng.sample(extras, 2)]

    def step(self, arrays, names):
        return getattr(self, self.rng.choice(names))(arrays).with_boundary(self.boundary)

    def new(self, shape):
        return self.device.array(self.values.uniform(-1, 1, shape), boundary=self.boundary)

    def offset(self):
        return tuple(self.rng.choice([-1, 0, 0, 1, 1, 2]) for _ in self.shape)

    def operators(self, arrays):
        a, b = arrays[-1], self.rng.choice(arrays)
        return (
            self.rng.choice([(a * 0.5 + b) * a - b, a * b - (a * b) / 3, a + (b * b + 1) / 4]) * 0.5
        )

    def stencil(self, arrays):
        one, other = self.offset(), self.offset()
        kernel = emu.kernel(lambda a, b: 0.25 * a + 0.25 * (a[one] + b[other]))
        return kernel(arrays[-1], self.rng.choice(arrays))

    def two_stages(self, arrays):
        one, other, third = self.offset(), self.offset(), self.offset()

        def function(a, b):
            flux = (a[one] - a) / (2 + b * b)
            return a + 0.25 * (flux[other] - flux) + 0.125 * b[third]

        return emu.kernel(function)(arrays[-1], self.rng.choice(arrays))

    def masked(self, arrays):
        offset, kind = self.offset(), self.rng.randrange(5)
        y, x = (self.rng.randrange(extent) for extent in self.shape[-2:])

        def function(a, b, row, column):
            j, i, smooth = emu.index(-2), emu.index(-1), 0.5 * (a + a[offset])
            if kind == 0:
                return smooth + emu.where((j == row) & (i == column), 0.25, 0.0)
            if kind == 1:
                return emu.where((j < 1) | (i >= column) | (emu.index(0) == 1), a, smooth)
            if kind == 2:
                return 0.5 * (emu.where(~(0.5 * i > 1.2), 0.0, smooth * b)[offset] + a)
            return smooth * (j > row) if kind == 3 else emu.where((i < column) & (a > 0), b, smooth)

        return emu.kernel(function)(arrays[-1], self.rng.choice(arrays), y, x)

    def noise(self, arrays):
        return emu.kernel(lambda a: 0.5 * (a + emu.uniform()))(arrays[-1])

    def reduction(self, arrays):
        reduce = self.rng.choice([self.device.max, self.device.sum])
        return arrays[-1] - 0.125 * reduce(arrays[-1], -1, keepdims=True)

    def loop(self, arrays):
        def body(step, state):
            inside = [*arrays, state]
            inside.append(self.step(inside[::-1], SIMPLE))  # Perhaps on fixed arrays alone.
            inside.append((state + inside[-1]) * 0.5)
            return self.step(inside, SIMPLE)

        until = self.rng.choice([None, None, lambda state: self.device.max(abs(state)) < 0.3])
        return self.device.repeat(self.rng.randint(1, 4), body, arrays[-1], until=until)

    def stencil_loop(self, arrays):
        one, other = self.offset(), self.offset()
        kernel = emu.kernel(lambda a, k: (a[one] + a[other] + a) / (3 + k * k))
        state, count = arrays[-1], self.rng.randint(2, 9)
        for part in range(self.rng.randint(1, 2)):
            state = self.device.repeat(
                count, lambda _, a: kernel(a, arrays[0]), state, start=part * count
            )
        return state

    def pause(self, arrays):
        self.device.run()
        return arrays[-1] + 0.25

    def slices(self, arrays):
        a, b = arrays[-1], self.rng.choice(arrays)
        inner = 0.5 * (a[..., 1:-1] + b[..., 2:]) - a[..., :-2] * self.device.max(b)
        return self.rng.choice([inner, inner[..., 1:, :] / (2 + abs(inner[..., :-1, :])), inner.T])

    def small(self):
        kernel = emu.kernel(lambda a: a[0, 1] + a[-1, 0] - a[1, -2])
        return self.device.scan(
            emu.kernel(lambda t, a: t + a), 0.0, kernel(self.new((2, 2))), axis=1
        )


SIMPLE = [
    "operators",
    "operators",
    "stencil",
    "two_stages",
    "masked",
    "masked",
    "noise",
    "reduction",
]
