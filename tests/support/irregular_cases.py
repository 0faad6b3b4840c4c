"""Random uses of indexing, reshapes, sorts and sparse products, each beside NumPy's answer.

A case takes a random generator and a `Pair`, and returns a device's array and NumPy's.
"""

import math

import numpy as np
from scipy import sparse

import emu

CASES = {}
ROOMY = {"sram_bytes": 2**18}  # So that a few cores of a wafer hold the large cases.


def case(function):
    CASES[function.__name__] = function
    return function


class Pair:
    """Puts the same values on a device and in NumPy."""

    def __init__(self, device, random):
        self.device, self.random = device, random

    def shape(self, least=1, most=6):
        ndim = self.random.choice([n for n in (1, 1, 2, 2, 2, 3, 3, 4, 5, 6) if least <= n <= most])
        longest = {1: 40, 2: 13, 3: 7, 4: 5}.get(ndim, 3)
        return tuple(self.random.integers(1, longest + 1, ndim).tolist())

    def floats(self, shape, **how):
        values = self.random.normal(size=shape).astype(np.float32)
        return self.device.array(values, **how), values

    def integers(self, shape, low=-9, high=9):
        values = self.random.integers(low, high, shape, np.int32)
        return self.device.array(values, format="int32"), values

    def any(self, shape):
        return self.integers(shape) if self.random.random() < 0.25 else self.floats(shape)

    def slice(self, extent):
        step = int(self.random.choice([1, 1, 1, 2, 3, -1, -2]))
        low, high = sorted(self.random.integers(extent, size=2).tolist())
        return (
            slice(low, high + 1, step) if step > 0 else slice(high, low - 1 if low else None, step)
        )

    def key(self, shape, kinds):
        """An index with parts of these kinds, for the device and for NumPy."""
        spanned, parts = self.shape(most=2), []
        for extent in shape:
            kind = self.random.choice(kinds)
            if kind == "array":
                own = tuple(n if self.random.random() < 0.8 else 1 for n in spanned)
                parts.append(self.integers(own, -extent, extent))
            elif kind == "scalar":
                on_device, value = self.integers((), -extent, extent)
                parts.append((on_device, int(value)))
            else:
                plain = {"all": slice(None), "int": int(self.random.integers(-extent, extent))}
                parts.append((plain.get(kind, self.slice(extent)),) * 2)
        if len(shape) < 4 and self.random.random() < 0.2:
            parts.insert(self.random.integers(len(parts) + 1), (None, None))
        ours, theirs = zip(*parts, strict=True)
        if np.empty(shape)[theirs].ndim > 6 or np.empty(shape)[theirs].size > 400:
            return self.key(shape, kinds)
        return ours, theirs


STATIC = ["all", "slice", "slice", "int"]
DYNAMIC = ["all", "all", "slice", "int", "scalar", "array", "array"]


@case
def slices(pair):
    a, values = pair.any(pair.shape(least=3))
    key, _ = pair.key(values.shape, STATIC)
    return a[key], values[key]


@case
def gather(pair):
    a, values = pair.any(pair.shape())
    ours, theirs = pair.key(values.shape, DYNAMIC)
    return a[ours], values[theirs]


def _updated(pair, a, values, key, shape):
    (new, given), name = shape, pair.random.choice(["set", "set", "add", "add", "min", "max"])
    expected = values.copy()
    if name == "set":
        expected[key[1]] = given
    else:
        {"add": np.add, "min": np.minimum, "max": np.maximum}[name].at(expected, key[1], given)
    return getattr(a.at[key[0]], name)(new), expected


def _update(pair, kinds):
    a, values = pair.any(pair.shape())
    key = pair.key(values.shape, kinds)
    shape = [n if pair.random.random() < 0.8 else 1 for n in values[key[1]].shape]
    shape = tuple(shape[pair.random.choice([0, 0, 0, 1, 6]) :])
    make = pair.integers if values.dtype.kind == "i" else pair.floats
    return _updated(pair, a, values, key, make(shape))


@case
def slice_update(pair):
    return _update(pair, STATIC)


@case
def scatter(pair):
    return _update(pair, DYNAMIC)


def _far_indices(pair, shape):
    """Indices into a table too large to be copied: anywhere, or near each request's own place."""
    requests = shape if pair.random.random() < 0.6 else pair.shape(most=2)
    if requests != shape or pair.random.random() < 0.4:
        return tuple(zip(*(pair.integers(requests, -n, n) for n in shape), strict=True))
    reach = pair.random.integers(0, 12, 2)
    near = [
        (at + pair.random.integers(-reach[0], reach[1] + 1, shape)) % n
        for at, n in zip(np.indices(shape), shape, strict=True)
    ]
    return tuple(pair.device.array(own, format="int32") for own in near), tuple(near)


def _large_shape(pair):
    shapes = [(pair.random.integers(2049, 4600),), pair.random.integers(46, 55, 2), (2, 33, 35)]
    return tuple(map(int, shapes[pair.random.integers(3)]))


@case
def large_gather(pair):
    a, values = pair.any(_large_shape(pair))
    ours, theirs = _far_indices(pair, values.shape)
    return a[ours], values[theirs]


@case
def large_scatter(pair):
    a, values = pair.floats(_large_shape(pair))
    key = _far_indices(pair, values.shape)
    return _updated(pair, a, values, key, pair.floats(key[1][0].shape))


@case
def take_along_axis(pair):
    a, values = pair.any(pair.shape())
    axis = int(pair.random.integers(a.ndim))
    shape = [n if pair.random.random() < 0.7 else 1 for n in a.shape]
    shape[axis] = int(pair.random.integers(1, 6))
    ours, theirs = pair.integers(shape, -a.shape[axis], a.shape[axis])
    return pair.device.take_along_axis(a, ours, axis), np.take_along_axis(values, theirs, axis)


@case
def repeat(pair):
    (a, values), times = pair.any(pair.shape()), int(pair.random.integers(1, 5))
    axis = int(pair.random.integers(-a.ndim, a.ndim))
    return a.repeat(times, axis), values.repeat(times, axis)


@case
def reshape(pair):
    a, values = pair.any(pair.shape())
    shape, left = [], values.size
    for _ in range(pair.random.integers(6)):
        shape.append(int(pair.random.choice([n for n in range(1, left + 1) if left % n == 0])))
        left //= shape[-1]
    shape.insert(pair.random.integers(len(shape) + 1), -1)
    return a.reshape(*shape), values.reshape(shape)


@case
def transpose(pair):
    a, values = pair.any(pair.shape(least=4))
    order = pair.random.permutation(values.ndim).tolist()
    return pair.device.transpose(a, order), values.transpose(order)


@case
def concatenate(pair):
    shape = pair.shape(most=5)
    axis = int(pair.random.integers(-len(shape), len(shape)))
    if pair.random.random() < 0.3:
        ours, theirs = zip(*(pair.any(shape) for _ in range(2)), strict=True)
        return pair.device.stack(ours, axis), np.stack(theirs, axis)
    shapes = np.array([shape] * 3)
    shapes[:, axis] = pair.random.integers(1, 5, 3)
    ours, theirs = zip(*(pair.any(tuple(own.tolist())) for own in shapes), strict=True)
    return pair.device.concatenate(ours, axis), np.concatenate(theirs, axis)


def _along_an_axis(pair, name, **how):
    a, values = pair.any(pair.shape())
    axis = None if pair.random.random() < 0.2 else int(pair.random.integers(-a.ndim, a.ndim))
    return getattr(pair.device, name)(a, axis), getattr(np, name)(values, axis, **how)


@case
def sort(pair):
    name = pair.random.choice(["sort", "argsort"])
    return _along_an_axis(pair, name, kind="stable")


@case
def cumsum(pair):
    return _along_an_axis(pair, "cumsum")


@case
def reduction(pair):
    return _along_an_axis(
        pair, pair.random.choice(["sum", "sum", "min", "max", "argmin", "argmax"])
    )


@case
def searchsorted(pair):
    table = np.sort(pair.random.integers(-9, 9, pair.random.integers(1, 40))).astype(np.float32)
    (sought, values), side = pair.any(pair.shape(most=4)), pair.random.choice(["left", "right"])
    found = pair.device.searchsorted(pair.device.array(table), sought, side)
    return found, np.searchsorted(table, values, side)


@case
def stacked_product(pair):
    stack, (rows, depth, columns) = pair.shape(most=3)[-2:], pair.random.integers(1, 8, 3).tolist()
    stack = tuple(min(n, 5) for n in stack)
    partial = tuple(n if pair.random.random() < 0.6 else 1 for n in stack)[
        pair.random.integers(3) :
    ]
    stacks = [stack, partial][:: pair.random.choice([1, -1])]
    is_vector = [not own and pair.random.random() < 0.5 for own in stacks]
    a, left = pair.floats((*stacks[0], rows, depth)[-1 if is_vector[0] else 0 :])
    b, right = pair.floats((depth,) if is_vector[1] else (*stacks[1], depth, columns))
    return a @ b, left @ right


@case
def many_axes(pair):
    shape = pair.shape(least=4)
    offsets = tuple(pair.random.integers(-1, 2, len(shape)).tolist())
    axis = int(pair.random.integers(len(shape)))
    other = tuple(n if pair.random.random() < 0.6 else 1 for n in shape)[pair.random.integers(4) :]
    (a, values), (b, factors) = pair.floats(shape), pair.floats(other)
    found = emu.kernel(lambda a, b: a[offsets] * b + emu.index(axis))(a, b)
    rolled = np.roll(values, np.negative(offsets), range(len(shape)))
    return found, rolled * factors + np.indices(shape)[axis]


@case
def bits(pair):
    shape = pair.shape(most=3)
    (a, first), (b, second) = (pair.integers(shape, -(2**31), 2**31) for _ in range(2))
    n, counts = pair.integers(shape, -2, 35)

    def mix(a, b, n, count):
        return (a << n) ^ (~b >> n | 5) & (a >> 3) ^ count(b) ^ (1 << n)

    expected = mix(first, second, counts, lambda x: np.bitwise_count(x.view(np.uint32)))
    return mix(a, b, n, emu.kernel(emu.bit_count)), expected


@case
def sparse_product(pair):
    rows, columns = pair.random.integers(1, 150, 2).tolist()
    if pair.random.random() < 0.5:
        offsets = set(pair.random.integers(-min(rows - 1, 14), min(columns, 14), 3).tolist())
        matrix = sparse.diags_array(
            [1.0 + n for n in range(len(offsets))], offsets=list(offsets), shape=(rows, columns)
        )
    else:
        matrix = sparse.random_array(
            (rows, columns), density=pair.random.random() / 10, rng=pair.random
        )
    x, values = pair.floats((columns,))
    return 2 * (pair.device.sparse(matrix) @ (x + 1)), 2 * (matrix.toarray() @ (values + 1))


@case
def long_vector(pair):
    length = int(pair.random.choice([4200, 4352, 4099, pair.random.integers(4097, 4700)]))
    edge, device = pair.random.choice(["periodic", "fixed", "even"]), pair.device
    a, values = pair.floats((length,), boundary=edge)
    padded = np.pad(values, 2, {"periodic": "wrap", "fixed": "constant", "even": "symmetric"}[edge])
    at = int(pair.random.integers(length))
    return [
        lambda: (
            emu.kernel(lambda u: u[-2] - u[1] * emu.index(0))(a),
            padded[:-4] - padded[3:-1] * np.arange(length),
        ),
        lambda: (
            device.sum(1 / (abs(a) + a * a + 1)) + a[at],
            np.sum(1 / (abs(values) + values**2 + 1)) + values[at],
        ),
        lambda: (device.argmax(-abs(a)), np.argmax(-abs(values))),
        lambda: (device.repeat(3, lambda _, x: x / device.max(x), a), values / values.max()),
        lambda: (device.cumsum(a), np.cumsum(values)),
        lambda: (device.argsort(a.astype("int32")), np.argsort(values.astype(int), kind="stable")),
        lambda: (
            a.at[3:-7:2].add(a[at]),
            values + values[at] * np.isin(np.arange(length), range(length)[3:-7:2]),
        ),
    ][pair.random.integers(7)]()


def run(name, seed, **options):
    """The values that a device gives, NumPy's, and the device."""
    device = emu.Device(**options)
    ours, theirs = CASES[name](Pair(device, np.random.default_rng(seed)))
    if options.get("cores"):  # So that the cores are never more than the points.
        device.write(device.zeros(options["cores"][::-1]), lambda *_: None)
    return ours.gather(), np.asarray(theirs), device


def assert_close(found, expected):
    assert found.shape == expected.shape
    scale = float(np.abs(expected).max()) if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(
        found, expected, rtol=0, atol=1e-5 * max(scale, math.ceil(scale > 0))
    )
