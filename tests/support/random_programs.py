"""Seeded programs that chain the public operations, so that each meets the others' layouts."""

import random

import numpy as np

import emu

BOUNDARIES = ["periodic", "periodic", 0.5, "even", "outflow"]


class RandomProgram:
    """Each method takes an array, records one operation on it, and returns the result."""

    def __init__(self, device, seed, methods=("native",)):
        self.device, self.rng, self.methods = device, random.Random(seed), methods
        self.values = np.random.default_rng(seed)
        self.boundary = self.rng.choice(BOUNDARIES)

    def record(self):
        """The result of each operation."""
        arrays = [self.new([self.rng.randint(4, 9) for _ in range(self.rng.randint(1, 3))])]
        for _ in range(self.rng.randint(2, 5)):
            candidates = [array for array in arrays[-2:] if array.ndim] or arrays[:1]
            arrays.append(getattr(self, self.rng.choice(OPERATIONS))(candidates[-1]))
        return arrays[1:]

    def new(self, shape):
        return self.device.array(self.values.uniform(-1, 1, shape), boundary=self.boundary)

    def axis(self, array):
        return self.rng.randrange(array.ndim)

    def operator(self, array):
        return self.rng.choice([array * array, array - self.new(array.shape)]) * 0.5

    def stencil(self, array):
        offset = tuple(self.rng.randint(-1, 1) for _ in array.shape)
        kernel = emu.kernel(lambda a: 0.5 * a[offset] + 0.25 * a)
        return kernel(array.with_boundary(self.boundary))

    def noise(self, array):
        return emu.kernel(lambda a: a + emu.uniform())(array)

    def reduction(self, array):
        reduce = self.rng.choice([self.device.sum, self.device.sum, self.device.max])
        algorithm = self.rng.choice(["chain", "tree", "two-phase"])
        keepdims = self.rng.random() < 0.2
        return reduce(array, self.axis(array), algorithm=algorithm, keepdims=keepdims)

    def slice(self, array):
        choices = [slice(None), slice(None), slice(None, None, -1), slice(0, None, 2), 0]
        key = [self.rng.choice(choices) for _ in array.shape]
        if array.ndim < 3 and self.rng.random() < 0.3:
            key.insert(self.rng.randint(0, len(key)), None)
        return array[tuple(key)]

    def transpose(self, array):
        return self.device.transpose(array, self.rng.sample(range(array.ndim), array.ndim))

    def product(self, array):
        left = self.device.max(array, self.axis(array)) if array.ndim == 3 else array
        transposed = left.ndim == 2 and self.rng.random() < 0.3
        shape = [left.shape[0 if transposed else -1], 5][: self.rng.choice([1, 2, 2])]
        method = self.rng.choice(self.methods)
        result = self.device.matmul(left, self.new(shape), transposed=transposed, method=method)
        return result.astype(self.device.format)

    def sparse_product(self, array):
        right = self.device.max(array, 0) if array.ndim == 3 else array
        dense = self.values.uniform(-1, 1, (6, right.shape[0]))
        return self.device.sparse(np.where(dense > 0.2, dense, 0)) @ right

    def transform(self, array):
        axes = self.rng.sample(range(array.ndim), self.rng.randint(1, array.ndim))
        if self.rng.random() < 0.5:
            return abs(self.device.fft(array, axes, "ortho"))
        spectrum = self.device.rfft(array, axes)
        return self.device.irfft(spectrum * 0.5, axes, length=array.shape[axes[-1]])

    def scan(self, array):
        kernel = emu.kernel(lambda total, a: 0.5 * total + a)
        return self.device.scan(kernel, 0.0, array, axis=self.axis(array))

    def loop(self, array):
        def body(step, state):
            if state.ndim > 1:
                return self.stencil(state).with_boundary(self.boundary)
            return (matrix @ state) * 0.25

        def is_small(state):
            return self.device.max(abs(state)) < 0.05

        matrix = self.new([array.shape[-1]] * 2)
        until = self.rng.choice([None, is_small])
        return self.device.repeat(3, body, array.with_boundary(self.boundary), until=until)

    def pause(self, array):
        """The program so far runs, which fixes the placement."""
        self.device.run()
        return array + 1


OPERATIONS = [
    *("operator", "stencil", "noise", "reduction", "reduction", "slice", "transpose"),
    *("product", "product", "sparse_product", "transform", "scan", "loop", "pause"),
]
