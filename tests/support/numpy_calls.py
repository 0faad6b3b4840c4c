"""Calls that `emu.numpy` must run on a device, as expressions on the arrays of `operands`."""

import numpy as np


def operands(xp):
    """Each comes from arithmetic, so that it is the device's."""
    random = np.random.default_rng(4)
    square = random.normal(size=(11, 11))
    plain = {
        "a": random.normal(size=(5, 7)),
        "b": random.uniform(0.1, 0.9, (5, 7)),
        "v": random.normal(size=7),
        "w": random.normal(size=12),
        "t": random.normal(size=(3, 5, 7)),
        "q": random.normal(size=(2, 3, 4, 3)),
        "m": square,
        "spd": square @ square.T + 11 * np.eye(11),
        "i": random.integers(-9, 10, (5, 7)),
        "j": random.integers(0, 5, 9),
        "z": random.normal(size=(4, 6)) + 1j * random.normal(size=(4, 6)),
        "single": random.normal(size=7).astype(np.float32),
        "small": random.integers(100, 250, 7).astype(np.uint8),
        "odd": np.array([0.0, -0.0, 0.5, -1.5, 2.5, np.inf, -np.inf, np.nan]),
    }
    return {"np": xp, "changed": changed} | {key: +xp.asarray(x) for key, x in plain.items()}


def changed(array, change):
    copy = array.copy()
    change(copy)
    return copy


_UNARY = (
    *("negative", "absolute", "sign", "square", "sqrt", "cbrt", "reciprocal", "floor", "ceil"),
    *("trunc", "rint", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos"),
    *("tan", "arctan", "arcsin", "arccos", "sinh", "cosh", "tanh", "arcsinh", "arccosh"),
    *("arctanh", "isnan", "isinf", "isfinite", "signbit", "radians", "degrees", "sinc"),
    *("nan_to_num", "logical_not"),
)
_BINARY = (
    *("add", "subtract", "multiply", "divide", "minimum", "maximum", "fmin", "fmax", "arctan2"),
    *("hypot", "copysign", "remainder", "fmod", "floor_divide", "heaviside", "logaddexp", "less"),
    *("equal", "not_equal", "logical_and", "logical_xor", "isclose"),
)
POINTWISE = [
    *(f"np.{name}(3 * a), np.{name}(b), np.{name}(odd)" for name in _UNARY),
    *(f"np.{name}(3 * a, v), np.{name}(2, b)" for name in _BINARY),
    "np.arctan2(odd[:, None], odd), np.hypot(odd[:7, None], odd[:7]), np.fmin(odd[:, None], odd)",
    "a**2, a**3, b**-1.5, b**0.5, b**a, 2**a, a**0, (-1.0) ** j, i**2, i**2.0",
    "i + 1, i / 2, i // 4, i % 4, -i % -3, i & 6, i >> 1, ~i, abs(i), np.sign(i), divmod(i, 3)",
    "(a > 0) + (b > 0.5), (a > 0) * a, ~(a > 0) ^ (i == 1), (a > 0) == (b > 0.5), 1 - (a > 0)",
    "single * 2.5, single + v, single * np.float64(2), single * small, single.sum(), single / 3",
    "small + small, small * 3, small - 200, small.astype(np.int8), small.sum(), small > 127",
    "a.astype(int), (9 * a).astype(np.int16), i.astype(bool), a.astype('f4'), a.astype(complex)",
    "z * z, z / z[::-1], z + 1, 2j * z, z * z.real, 1 - z, z / 2, 3 / z, z**2, z**-3, z**1.3",
    "abs(z), np.exp(z), np.log(z), np.sqrt(z), z.conj(), np.angle(z), z.real, z.imag, z == z[0]",
    "np.where(a > 0, a, 0), np.where(v > 0, 1, 2), np.where(i, a, v), np.where(z.real > 0, z, 1)",
    "np.clip(a, -0.5, 0.5), a.clip(min=0), np.clip(i, None, 3), np.round(a, 2), a.round(-1)",
    "np.select([a > 1, a > 0], [a, b], -1), np.polyval([1, -2, 3], a), np.add.outer(v, w)",
    "np.add(a, b, out=a.copy(), where=v > 0), np.multiply(i, 2, dtype=float)",
]
REDUCING = [
    "a.sum(), a.sum(0), a.sum(-1, keepdims=True), t.sum((0, 2)), q.sum(1), i.sum(), (a > 0).sum(1)",
    "a.min(), a.max(0), t[:, 1:-1, ::2].max(2), i.min(1), odd.max(), np.ptp(a, 1), z.sum(0)",
    "a.mean(), i.mean(0), a.var(1), a.std(ddof=1), z.var(), np.average(a, 1, b[0]), a.prod(1)",
    "a.argmin(), a.argmax(0), t[:, ::-1].argmax(1), odd.argmin(), (a > 0).any(0), (b > 0).all()",
    "a.cumsum(), a.cumsum(0), b.cumprod(1), np.maximum.accumulate(w), np.add.reduce(a), z.cumsum()",
    "np.nansum(odd[:5]), np.nanmax(odd), np.nanmean(odd[[2, 3, 7]]), np.count_nonzero(i, axis=0)",
    "np.percentile(w, 90), np.quantile(a, [0.1, 0.5], 1), np.percentile(a, (25, 100)), a.flat > 0",
    "np.quantile(i, 1), np.quantile(i, [0, 1], 0), np.quantile(w.astype('f4'), [0.3, 0.9])",
    "np.median(w), np.median(a, 0), np.trapezoid(a, v), np.trapezoid(a, dx=0.1, axis=0), m.trace()",
    "np.linalg.norm(a), np.linalg.norm(z), np.linalg.norm(a, axis=1), np.linalg.norm(v, 1)",
    "np.linalg.norm(a, 1), np.linalg.norm(a, np.inf), np.linalg.norm(v, -np.inf)",
    "np.linalg.vector_norm(t), np.linalg.matrix_norm(t), np.cumulative_sum(v, include_initial=1)",
    "np.allclose(a, a + 1e-12), np.array_equal(a, b), np.cov(a), np.corrcoef(a, rowvar=False)",
    "a[a > 0].sum(), a[a > 0].mean(), a[b > 0.5].max(), (a[a > 0] * 2).sum(), a[i[:, 0] > 0].min()",
]
MOVING = [
    "np.roll(a, 2), np.roll(a, (1, -2), (0, 1)), np.roll(w, 20), np.roll(q, 1, 1), np.roll(z, 1)",
    "np.concatenate([a, i], 1), np.stack([v, v], -1), np.hstack([v, 1.0]), np.vstack([a, v])",
    "np.column_stack([v, a.T]), np.append(a, v), np.r_[v, 0, w], np.array([v[0], 1, w[1]])",
    "np.pad(a, ((1, 2), (0, 3)), constant_values=(1, 2)), np.pad(v, 9, 'reflect')",
    "np.pad(a, 1)[2:, 1:-1], np.pad(a, 2, 'edge')[:-4, 3:-1], np.pad(a, 1, 'wrap')[:-2, 2:]",
    "np.tile(v, (2, 2)), np.repeat(a, 2, 0), np.repeat(v, j[:7].size), np.meshgrid(v, w)",
    "np.triu(a, 1), np.tril(t), np.diag(v), np.diag(v, -2), np.diag(m, 1) * 1, np.kron(a, m[:2])",
    "np.flip(a) * 1, np.rot90(a) + 1, +t.swapaxes(0, 2), np.moveaxis(q, 0, -1) * 1, a.ravel('F')",
    "a.reshape(7, 5) * 1, t[1].reshape(-1) * 1, a.T.reshape(5, 7), a.flatten(), t[:, ::2].ravel()",
    "np.diff(a, 2), np.diff(w, prepend=0), np.gradient(a, 0.5), np.gradient(w, edge_order=2)",
    "np.sort(a, 0), np.argsort(w), np.searchsorted(np.sort(w), a), np.digitize(a, [-1, 0, 1])",
    "np.interp(a, np.sort(v), w[:7]), np.convolve(w, v[:4], 'same'), np.correlate(w, v)",
    "np.bincount(j), np.bincount(j, w[:9], 8), np.histogram(a, 4), np.histogram(w, [-1, 0, 2])",
    "a[j], a[:, j], a[j, j + 1], a[[0, -1], 2:], t[1, :, j], a[np.ix_([0, 2], [1, 3])], w[j[0]]",
    "np.take(a, j), np.take_along_axis(a, np.argsort(a), 1), a[np.arange(5) % 2 == 0], a.flat[3:9]",
    "changed(a, lambda x: np.add.at(x, (j, j), 1.5)), changed(m, lambda x: np.fill_diagonal(x, 2))",
    "changed(a, lambda x: x.__setitem__((i[:, 0] > 0, 2), 7)), changed(w, lambda x: x.sort())",
    "changed(a, lambda x: x.__setitem__((..., v > 0), 7)), changed(a, lambda x: x.fill(3))",
    "changed(z, lambda x: x.imag[1:].fill(3)), changed(a, lambda x: np.copyto(x, v, where=i > 0))",
    "np.lib.stride_tricks.sliding_window_view(w, 3).sum(1), [x + 1 for x in np.split(w, 3)]",
]
PRODUCTS = [
    "a @ a.T, a @ v, v @ a.T, v @ v, t @ v, t @ a.T, i @ i.T, i @ v, z @ z.T.conj(), z @ z[0]",
    "a[1:, 2:].dot(m[3:8, ::2]), np.vdot(z, z), np.inner(a, b), np.outer(v, w), np.vecdot(a, b)",
    "np.tensordot(t, a), np.tensordot(t, a, (1, 0)), np.dot(a[:, :5], t), np.cross(q, q[::-1])",
    "np.einsum('ij,kj->ik', a, b), np.einsum('ii', m), np.einsum('ii->i', m), np.einsum('ij', a)",
    "np.einsum('...j,j', t, v), np.einsum('bij,bkj->bik', t, t), np.einsum('ij,j,kj', a, v, b)",
    "np.einsum('ijk,jk->ik', t, a), np.einsum('i,j->ji', v, w), np.linalg.matrix_power(m, 3)",
    "np.fft.fft(w), np.fft.ifft(z, axis=0), np.fft.fft2(a), np.fft.rfft(w, 16), np.fft.fftn(t)",
    "np.fft.irfft(z), np.fft.irfft2(z, (4, 11)), np.fft.fftshift(a), np.fft.ifft(v, norm='ortho')",
    "np.linalg.solve(m, w[:11]), np.linalg.solve(m, spd[:, :3])",
    "np.linalg.inv(spd), np.linalg.solve(z[:, :4], z[0, :4])",
    "np.linalg.det(m), np.linalg.slogdet(m), np.linalg.cholesky(spd)",
    "np.linalg.qr(m), np.linalg.qr(a), np.linalg.qr(a.T, 'complete')",
]
CALLS = [*POINTWISE, *REDUCING, *MOVING, *PRODUCTS]


def flat(results):
    if isinstance(results, tuple | list):
        return [array for member in results for array in flat(member)]
    return [results]
