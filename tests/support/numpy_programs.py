"""Random NumPy programs, with views that alias, which run under any NumPy-like namespace."""

import operator
import random

import numpy as np

ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv)
IN_PLACE = (operator.iadd, operator.isub, operator.imul)
_SHAPES = [(12,), (13,), (6, 7), (7, 6), (7, 7), (12, 13), (3, 4, 6), (2, 3, 2, 4)]


class Program:
    """A random program. Its steps follow from the seed and shapes alone, in any namespace."""

    def __init__(self, xp, seed, most_axes=4):
        self.xp, self.random = xp, random.Random(seed)
        values = np.random.default_rng(seed)
        shapes = [self.random.choice([x for x in _SHAPES if len(x) <= most_axes]) for _ in range(2)]
        self.arrays = [xp.asarray(values.uniform(1, 2, shape)) * 1.0 for shape in shapes * 2]

    def run(self, length):
        for _ in range(length):
            self.random.choice(self.STEPS)(self)
        return self.arrays

    def any(self):
        return self.random.choice(self.arrays)

    def keep(self, array):
        if array.ndim and array.size:
            self.arrays.append(array)

    def cut(self, extent, length):
        """A slice of so many points."""
        steps = [s for s in (1, 1, 1, 1, 2, 3, -1, -2) if abs(s) * (length - 1) < extent]
        step = self.random.choice(steps)
        low = self.random.randrange(extent - abs(step) * (length - 1))
        points = range(low, extent, abs(step))[:length][:: 1 if step > 0 else -1]
        return slice(points[0], None if points[-1] + step < 0 else points[-1] + step, step)

    def view(self, array):
        parts = []
        for extent in array.shape:
            length = self.random.choice(
                [extent, max(1, extent - 2), self.random.randint(1, extent)]
            )
            is_layer = array.ndim > 1 and self.random.random() < 0.15
            parts.append(
                self.random.randrange(-extent, extent) if is_layer else self.cut(extent, length)
            )
        view = array[(*parts, ...)]
        return view.T if self.random.random() < 0.15 else view

    def like(self, shape):
        """A number, or a view that broadcasts to the shape."""
        wanted = [1 if self.random.random() < 0.1 else extent for extent in shape]
        for array in self.random.sample(self.arrays, len(self.arrays)):
            array = array.T if self.random.random() < 0.15 else array
            while array.ndim > len(shape):
                array = array[self.random.randrange(len(array)), ...]
            lengths = wanted[len(shape) - array.ndim :]
            if array.ndim and all(map(operator.ge, array.shape, lengths)):
                return array[tuple(map(self.cut, array.shape, lengths))]
        return self.random.uniform(0.5, 1.5)

    def formula(self, first):
        for _ in range(self.random.randint(1, 3)):
            pair = [first, self.like(first.shape)][:: self.random.choice([1, -1])]
            first = self.random.choice(ARITHMETIC)(*pair)
        return first

    def compute(self):
        self.keep(self.formula(self.view(self.any())))

    def alias(self):
        self.keep(self.view(self.any()))

    def reshape(self):
        array = self.any()
        rows = self.random.choice([n for n in range(1, 8) if array.size % n == 0])
        owner = array.copy()  # Whether a reshape is a view depends on the order in memory.
        self.arrays += [owner, owner.reshape(rows, -1), owner.ravel(), owner[1:].reshape(-1)][
            : 3 + (len(owner) > 1)
        ]

    def assign(self):
        target = self.view(self.any())
        source = self.like(target.shape)
        target[...] = self.formula(target) if self.random.random() < 0.5 else source + 0

    def update(self):
        target = self.view(self.any())
        self.random.choice(IN_PLACE)(target, self.like(target.shape))

    def into_out(self):
        target = self.view(self.any())
        self.xp.subtract(self.like(target.shape), self.like(target.shape), out=target)

    def masked(self):
        array = self.any()
        mask = array > self.like(array.shape)
        if self.random.random() < 0.5:
            array[mask] = self.random.uniform(1, 2)
        else:
            array[mask] *= 0.75

    def fancy(self):
        array = self.any()
        places = self.random.sample(range(len(array)), self.random.randint(1, len(array)))
        array[places] = array[places[::-1]] + 0.5

    def point(self):
        first, second = self.any(), self.any()
        where = [tuple(map(self.random.randrange, own.shape)) for own in (first, second)]
        earlier = first[where[0]]
        first[where[0]] += second[where[1]]
        second[where[1]] = earlier * 0.5

    def move(self):
        xp, array = self.xp, self.view(self.any())
        if array.ndim:
            axis, shift = self.random.randrange(array.ndim), self.random.randint(-12, 12)
            mode = self.random.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
            window = tuple(
                slice(n, n + extent) for extent in array.shape for n in [self.random.randrange(4)]
            )
            self.keep(
                self.random.choice(
                    [
                        lambda: xp.roll(array, shift, axis),
                        lambda: xp.concatenate([array, array[::-1]], axis),
                        lambda: xp.diff(array, axis=axis),
                        lambda: xp.pad(array, (1, 2), mode)[window],
                        lambda: xp.pad(array, 1, mode),
                        lambda: array.max(axis, keepdims=True),
                    ]
                )()
            )

    def time_loop(self):
        """The same steps in each pass, and sometimes with two arrays that take turns."""
        seed, count = self.random.random(), len(self.arrays)
        steps = self.random.choices(
            [Program.assign, Program.update, Program.point, Program.masked], k=2
        )
        self.arrays.append(self.arrays[0].copy())
        kept, swaps = [], self.random.random() < 0.5
        for step in range(self.random.choice([2, 3, 11, 14])):
            self.random.seed(seed)
            for own in steps:
                own(self)
            self.arrays[0] *= 1 / (1 + 0.01 * step)
            if swaps:
                self.arrays[0], self.arrays[count] = self.arrays[count], self.arrays[0]
            elif step % 3 == 0:
                kept.append(self.arrays[0] + step)
        self.arrays += kept[-3:]

    def sweep(self):
        """A moving index, and slices whose lengths change with it."""
        first = max(self.random.sample(self.arrays, 3), key=len)
        second, kind = self.formula(first), self.random.randrange(6)
        order = range(1, len(first))[:: self.random.choice([1, -1])]
        for i in self.random.sample(order, len(order)) if self.random.random() < 0.2 else order:
            if kind == 0:
                first[i] = first[i - 1] * 0.5 + second[i]
            elif kind == 1:
                first[i:] -= second[i:] * first[i - 1] * 0.01
            elif kind == 2:
                first[:i] += second[-i:] * 0.125
            elif kind == 3:
                first[i] = second[:i].max(0) - first[:i][::-1][0]
            elif kind == 4:
                first[:i] = first[:i][::-1] * 0.5 + second[1 : i + 1]
            else:
                for j in range(i):
                    first[i] -= second[j] * 0.25

    STEPS = (
        *(compute, alias, alias, reshape, assign, assign, update, update, into_out, masked),
        *(fancy, point, move, move, time_loop, sweep, sweep),
    )
