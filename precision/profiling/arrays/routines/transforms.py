"""Fourier, cosine and sine transforms, by Cooley and Tukey's algorithm with mixed radices."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from precision.profiling.arrays.routines.rounder import Rounder
from precision.profiling.arrays.tracked import Values

# A transform along the last axis, which is first cut or padded to a length, under a `norm`.
_Pass = Callable[[Rounder, Values, int | None, str | None], Values]

_OPTIONS = {"overwrite_x", "workers", "plan"}  # These change no result.
_OPPOSITE = {None: "forward", "backward": "forward", "forward": None, "ortho": "ortho"}
_INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
# By type, a, b and c in the term x[n] cos(pi (n + a) (k + b) / (N + c)), or its sine; then the
# inputs that count half, and the outputs that an orthogonal transform scales down.
_COSINES = {
    1: (0, 0, -1, [0, -1], [0, -1]),
    2: (0.5, 0, 0, [], [0]),
    3: (0, 0.5, 0, [0], []),
    4: (0.5, 0.5, 0, [], []),
}
_SINES = {
    1: (1, 1, 1, [], []),
    2: (0.5, 1, 0, [], [-1]),
    3: (1, 0.5, 0, [-1], []),
    4: (0.5, 0.5, 0, [], []),
}


def _turned(unit: Rounder, turns: Values) -> Values:
    """exp(-2 pi i turns), which is exact at quarter turns."""
    roots = np.exp(-2j * np.pi * turns)
    return unit.operand(np.where(turns * 4 % 1 == 0, roots.round(), roots))


def _dft(unit: Rounder, x: Values) -> Values:
    """Unscaled, along the first axis, so that NumPy's inner loops run over the other axes."""
    length, rest = len(x), x.shape[1:]
    if length == 1:
        return x
    radix = next((r for r in range(2, math.isqrt(length) + 1) if length % r == 0), length)
    parts = _dft(unit, x.reshape(length // radix, radix, *rest))
    column = (-1, *[1] * len(rest))
    steps = np.arange(length // radix).reshape(column) / length
    terms = [parts[:, 0]]
    for r in range(1, radix):
        is_trivial = length == radix
        terms.append(
            parts[:, r] if is_trivial else unit.multiply(_turned(unit, r * steps), parts[:, r])
        )
    if radix == 2:
        return np.concatenate([unit.add(*terms), unit.subtract(*terms)])
    total, outputs = terms[0], np.arange(radix).reshape(*column, 1)
    for r in range(1, radix):
        total = unit.add(total, unit.multiply(_turned(unit, outputs * r % radix / radix), terms[r]))
    return total.reshape(x.shape)


def _along_rows(unit: Rounder, x: Values) -> Values:
    return np.moveaxis(_dft(unit, np.ascontiguousarray(np.moveaxis(x, -1, 0), complex)), 0, -1)


def _fitted(x: Values, length: int | None) -> Values:
    if length is None or length < 0:
        return x
    padding = np.zeros((*x.shape[:-1], max(0, length - x.shape[-1])))
    return np.concatenate([x[..., :length], padding], -1)


def _scaled(unit: Rounder, x: Values, length: int, norm: str | None) -> Values:
    factor = {"forward": 1 / length, "ortho": length**-0.5}.get(norm or "")
    return x if factor is None else unit.multiply(x, unit.operand(factor))


def _fft(unit: Rounder, x: Values, length: int | None, norm: str | None) -> Values:
    x = _fitted(x, length)
    return _scaled(unit, _along_rows(unit, x), x.shape[-1], norm)


def _ifft(unit: Rounder, x: Values, length: int | None, norm: str | None) -> Values:
    return _fft(unit, x.conj(), length, _OPPOSITE[norm]).conj()


def _rfft(unit: Rounder, x: Values, length: int | None, norm: str | None) -> Values:
    whole = _fft(unit, x, length, norm)
    return whole[..., : whole.shape[-1] // 2 + 1]


def _hfft(unit: Rounder, x: Values, length: int | None, norm: str | None) -> Values:
    length = 2 * (x.shape[-1] - 1) if length is None else length
    half = _fitted(x, length // 2 + 1)
    mirror = half[..., 1 : (length + 1) // 2][..., ::-1].conj()
    return _scaled(unit, _along_rows(unit, np.concatenate([half, mirror], -1)).real, length, norm)


def _irfft(unit: Rounder, x: Values, length: int | None, norm: str | None) -> Values:
    return _hfft(unit, x.conj(), length, _OPPOSITE[norm])


def _ihfft(unit: Rounder, x: Values, length: int | None, norm: str | None) -> Values:
    return _rfft(unit, x, length, _OPPOSITE[norm]).conj()


def _trigonometric(
    is_sine: bool, type: int, unit: Rounder, x: Values, length: int | None, norm: str | None
) -> Values:
    """A cosine or sine transform, from a Fourier transform of about twice the length."""
    if x.dtype.kind == "c":
        parts = [_trigonometric(is_sine, type, unit, y, length, norm) for y in (x.real, x.imag)]
        return parts[0] + 1j * parts[1]
    x = _fitted(x, length)
    a, b, c, halved, lessened = (_SINES if is_sine else _COSINES)[type]
    points, period = np.arange(x.shape[-1]), 2 * (x.shape[-1] + c)
    before, after = np.full(len(points), 2.0), np.ones(len(points))
    before[halved], after[lessened] = (2**0.5, 0.5**0.5) if norm == "ortho" else (1, 1)
    before = unit.operand(before * np.exp(-2j * np.pi * points * b / period))
    after = unit.operand(after * np.exp(-2j * np.pi * a * (points + b) / period))
    spectrum = _along_rows(unit, _fitted(unit.multiply(x, before), period))
    turned = unit.multiply(spectrum[..., : len(points)], after)
    return _scaled(unit, -turned.imag if is_sine else turned.real, period, norm)


def _on_axis(step: _Pass, unit: Rounder, x: Values, length: Any, axis: int, norm: Any) -> Values:
    return np.moveaxis(step(unit, np.moveaxis(x, axis, -1), length, norm), -1, axis)


def _lengths_and_axes(x: Values, lengths: Any, axes: Any) -> list[tuple[int | None, int]]:
    if axes is None:
        axes = range(x.ndim) if lengths is None else range(-np.size(lengths), 0)
    axes = np.atleast_1d(axes).tolist()
    lengths = [None] * len(axes) if lengths is None else np.atleast_1d(lengths).tolist()
    return list(zip(lengths, axes, strict=True))


def _fourier(step: _Pass, default_axes: Any) -> Callable[..., Any]:
    """`step` is for the last of the axes. Any others have complex transforms."""

    def transform(
        unit: Rounder,
        x: Any,
        n: Any = None,
        axes: Any = default_axes,
        norm: Any = None,
        **named: Any,
    ) -> Any:
        n, axes = named.pop("s", n), named.pop("axis", axes)
        if named.keys() - _OPTIONS:
            return NotImplemented
        x, other = unit.operand(x), _ifft if step in (_ifft, _irfft) else _fft
        *others, last = _lengths_and_axes(x, n, axes)
        passes = [(step, last), *((other, place) for place in others)]
        for chosen, (length, axis) in reversed(passes) if step is _irfft else passes:
            x = _on_axis(chosen, unit, x, length, axis, norm)
        return x

    return transform


def _real_to_real(is_sine: bool, is_inverse: bool, default_axes: Any) -> Callable[..., Any]:
    def transform(
        unit: Rounder,
        x: Any,
        type: int = 2,
        n: Any = None,
        axes: Any = default_axes,
        norm: Any = None,
        **named: Any,
    ) -> Any:
        n, axes = named.pop("s", n), named.pop("axis", axes)
        if named.keys() - _OPTIONS:
            return NotImplemented
        step = partial(_trigonometric, is_sine, _INVERSE_TYPE[type] if is_inverse else type)
        x = unit.operand(x)
        for length, axis in _lengths_and_axes(x, n, axes):
            x = _on_axis(step, unit, x, length, axis, _OPPOSITE[norm] if is_inverse else norm)
        return x

    return transform


_AXES = {"": -1, "2": (-2, -1), "n": None}
_COMPLEX = {
    name + suffix: _fourier(step, axes)
    for name, step in (("fft", _fft), ("ifft", _ifft))
    for suffix, axes in _AXES.items()
}
_OTHERS = {"hfft": _fourier(_hfft, -1), "ihfft": _fourier(_ihfft, -1)} | {
    name + suffix: _fourier(step, axes)
    for name, step in (("rfft", _rfft), ("irfft", _irfft))
    for suffix, axes in _AXES.items()
}
TRANSFORMS = {
    **{
        f"{x}.fft.{name}": f for x in ("numpy", "scipy") for name, f in (_COMPLEX | _OTHERS).items()
    },
    **{f"scipy.fftpack.{name}": transform for name, transform in _COMPLEX.items()},
    **{
        f"scipy.fft.{prefix}{name}{suffix}": _real_to_real(
            name == "dst", prefix == "i", _AXES[suffix]
        )
        for prefix in ("", "i")
        for name in ("dct", "dst")
        for suffix in ("", "n")
    },
}
