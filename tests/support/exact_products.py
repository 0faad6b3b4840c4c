"""Products by GMP's integers, and seeded factors that are hard for Ozaki's schemes."""

from fractions import Fraction

import gmpy2
import numpy as np

_LEAST = 1074  # Every f64 is a multiple of 2^-1074.


def _shift(values):
    """The least that makes them all whole."""
    return min(_LEAST, 53 - int(np.frexp(values)[1].min()))


def _scaled(a, b):
    shifts = _shift(a), _shift(b)
    left, right = (_whole(x, shift) for x, shift in zip((a, b), shifts, strict=True))
    return left, right, Fraction(2) ** -sum(shifts)


def _whole(values, shift):
    return np.frompyfunc(lambda x: gmpy2.mpz(gmpy2.mpq(float(x)) * gmpy2.mpq(2) ** shift), 1, 1)(
        values
    )


def exact_product(a, b):
    """Rounded once, to f64."""
    left, right, unit = _scaled(a, b)
    return np.frompyfunc(lambda x: float(int(x) * unit), 1, 1)(left @ right).astype(np.float64)


def assert_within_dgemms_bound(actual, a, b):
    """gamma_k |A||B| + k 2^-1074, wherever |A||B| is finite. A complex part has 2k terms."""
    if np.iscomplexobj(actual):
        left = np.hstack([a.real, a.imag])
        assert_within_dgemms_bound(actual.real, left, np.vstack([b.real, -b.imag]))
        assert_within_dgemms_bound(actual.imag, left, np.vstack([b.imag, b.real]))
        return
    (left, right, unit), depth = _scaled(a, b), len(b)
    gamma = Fraction(depth, 2**53 - depth)
    for value, exact, size in zip(
        actual.flat, (left @ right).flat, (abs(left) @ abs(right)).flat, strict=True
    ):
        if int(size) * unit <= np.finfo(np.float64).max:
            error = abs(Fraction(value) - int(exact) * unit)
            assert error <= gamma * int(size) * unit + Fraction(depth, 2**_LEAST)


def hard_matrix(rng, shape, spread, centre=0):
    """Exponents within `spread` of `centre`, with zeros, zero lines and short significands."""
    values = rng.choice([-1, 1], shape) * rng.uniform(1, 2, shape)
    if rng.random() < 0.3:
        values = np.round(values * 4) / 4
    exponents = np.clip(centre + rng.integers(-spread, spread + 1, shape), -1080, 1021)
    values = np.ldexp(values, exponents) * (rng.random(shape) < rng.choice([0.3, 0.9, 1, 1]))
    values[rng.random(shape[0]) < 0.1] = 0
    values[:, rng.random(shape[1]) < 0.1] = 0
    return values
