"""Seeded cases of every operation on whole arrays, each beside the same in NumPy."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import emu
from emu.api.nesting import leaves


@dataclass
class Case:
    """`beside` is the shape of an array that takes no part."""

    shapes: list
    on_device: Callable
    by_numpy: Callable
    cores: tuple
    options: dict = field(default_factory=dict)
    beside: tuple | None = None

    def __post_init__(self):
        if all(len(shape) < 2 or shape[-2] == 1 for shape in self.shapes):
            self.cores = (self.cores[0], 1)

    def inputs(self):
        rng = np.random.default_rng(1)
        return [rng.uniform(-1, 1, shape) for shape in self.shapes]

    def record(self, device):
        if self.beside:
            device.zeros(self.beside)
        return leaves(self.on_device(device, *map(device.array, self.inputs())))

    def expected(self):
        results = leaves(self.by_numpy(*self.inputs()))
        return [p for x in results for p in ((x.real, x.imag) if np.iscomplexobj(x) else [x])]


def _cores(rng, most=5):
    columns = rng.randint(1, most)
    return columns, rng.choice([columns, rng.randint(1, most)])


def _shape(rng, cores, ndim):
    """Any of its axes can go across the cores."""
    return tuple(rng.randint(max(2, *cores), 3 * max(cores) + 2) for _ in range(ndim))


def slices(rng):
    cores = _cores(rng)
    shape, key = [], []
    for _ in range(rng.randint(1, 3)):
        step, count = rng.choice([1, 1, 2, 3, -1, -2]), rng.randint(max(cores), max(cores) + 4)
        low, span = rng.choice([0, 1, 9]), abs(step) * (count - 1)
        shape.append(max(2, low + span + rng.choice([1, 2, 12])))
        picked = slice(low, low + span + 1, step)
        if step < 0:
            picked = slice(low + span, low - 1 if low else None, step)
        key.append(rng.choice([picked, picked, slice(None), low - shape[-1]]))
    if len(key) < 3 and rng.random() < 0.3:
        key.insert(rng.randint(0, len(key)), None)
    return Case([shape], lambda device, a: a[tuple(key)], lambda a: a[tuple(key)], cores)


def transposes(rng):
    cores, ndim = _cores(rng), rng.randint(2, 3)
    axes = rng.sample(range(ndim), ndim)
    shapes = [_shape(rng, cores, ndim)]
    return Case(shapes, lambda d, a: d.transpose(a, axes), lambda a: a.transpose(axes), cores)


def reduced_arrays(rng):
    """They lie along their old axes, and are moved when they meet another array."""
    cores, ndim = _cores(rng), rng.randint(2, 3)
    shape, axis = _shape(rng, cores, ndim), rng.randrange(ndim)
    shapes = [shape, shape[:axis] + shape[axis + 1 :]]
    return Case(shapes, lambda d, a, b: d.max(a, axis) - b, lambda a, b: a.max(axis) - b, cores)


def products(rng):
    cores = _cores(rng, 6)
    algorithm = rng.choice(["summa", "cannon"][: 1 + (cores[0] == cores[1])])
    rows, depth, columns = _shape(rng, cores, 3)
    how = {"algorithm": algorithm, "accumulate": rng.choice([None, "f32"])}

    def on_device(device, a, b):
        return device.matmul(a, b, **(how if device.format != "f64" else {}))

    return Case([(rows, depth), (depth, columns)], on_device, np.matmul, cores)


def thin_products(rng):
    cores = _cores(rng, 7)
    m, k = _shape(rng, cores, 2)
    shapes = rng.choice(
        [
            *([(m, k), (k,)], [(k,), (k, m)], [(k,), (k,)]),
            *([(m, k), (k, 1)], [(1, k), (k, m)], [(m, 1), (1, k)], [(1,), (1, k)]),
        ]
    )
    how = rng.choice([{}, {"algorithm": "chain"}, {"algorithm": "tree"}, {"group": 3}])
    return Case(shapes, lambda device, a, b: device.matmul(a, b, **how), np.matmul, cores)


def transforms(rng):
    cores, ndim = _cores(rng, 3), rng.randint(1, 3)
    shape = [rng.choice([4, 5, 6, 7, 8, 9, 12, 13, 17, 22][: 10 - 3 * (ndim == 3)]) for _ in "zyx"]
    shape = [rng.choice([shape[0], 19, 20, 48, 4 * 17])] if ndim == 1 else shape[:ndim]
    axes = rng.sample(range(ndim), rng.choice([ndim, rng.randint(1, ndim)]))
    name = rng.choice(["fft", "ifft", "rfft", "irfft"])
    norm = rng.choice(["backward", "ortho", "forward"])
    length = 2 * shape[axes[-1]] - rng.randint(1, 2)

    def on_device(device, a, b):
        extra = {"length": length} if name == "irfft" else {}
        return getattr(device, name)(
            a if name == "rfft" else emu.Complex(a, b), axes, norm, **extra
        )

    def by_numpy(a, b):
        sizes = [*(shape[n] for n in axes[:-1]), length] if name == "irfft" else None
        return getattr(np.fft, f"{name}n")(a if name == "rfft" else a + 1j * b, sizes, axes, norm)

    return Case([shape] * 2, on_device, by_numpy, cores)


def scans(rng):
    cores, ndim = _cores(rng), rng.randint(1, 3)
    shape, axis, reverse = _shape(rng, cores, ndim), rng.randrange(ndim), rng.random() < 0.5
    shapes = [shape, shape[-1:], shape[:axis] + shape[axis + 1 :]]

    @emu.kernel
    def recurrence(carried, a, b, decay):
        total, last = carried
        return total * decay + a * b, last + total + emu.index(axis) * 0.125

    def on_device(device, a, b, first):
        return device.scan(recurrence, (first, 0.0), a, b, 0.75, axis=axis, reverse=reverse)

    def by_numpy(a, b, total):
        terms, last = np.moveaxis(a * b, axis, 0), 0.0
        results = np.empty((2, *terms.shape))
        for n in range(len(terms))[:: -1 if reverse else 1]:
            results[:, n] = total, last = total * 0.75 + terms[n], last + total + n * 0.125
        return [np.moveaxis(each, 0, axis) for each in results]

    return Case(shapes, on_device, by_numpy, cores)


def streamed_halos(rng):
    cores = _cores(rng)
    shape = (rng.randint(2, 11), *_shape(rng, cores, 2))
    offsets = [tuple(rng.randint(-3, 3) * (rng.random() < 0.6) for _ in "zyx") for _ in range(3)]

    @emu.kernel
    def stencil(a, b):
        return sum(a[each] for each in offsets) * b[0, 0, 1] + emu.index(0) * 0.125

    def on_device(device, a, b):
        return device.repeat(2, lambda step, a: stencil(a, b), a)

    def by_numpy(a, b):
        for _ in range(2):
            a = sum(np.roll(a, np.negative(each), (0, 1, 2)) for each in offsets) * np.roll(
                b, -1, -1
            )
            a += np.arange(shape[0])[:, None, None] * 0.125
        return a

    shapes = [shape, shape[-rng.randint(1, 3) :]]
    return Case(shapes, on_device, by_numpy, cores, {"block": rng.randint(1, 4)})


KINDS = {
    each.__name__: each
    for each in (
        *(slices, transposes, reduced_arrays, products, thin_products),
        *(transforms, scans, streamed_halos),
    )
}


def case(kind, seed):
    """With an odd seed, a large array beside it allows more cores than the case can fill."""
    rng = random.Random(seed)
    example = KINDS[kind](rng)
    if seed % 2 and kind not in ("scans", "streamed_halos"):
        factor = rng.randint(2, 3)
        example.cores = tuple(min(11, factor * n + 1) for n in example.cores)
        example.beside = (11, 11)
    return example
