"""Products of vectors, matrices and tensors."""

import math
import re
from functools import partial, reduce
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from emu.numpy.dispatch import IMPLEMENTATIONS, implements
from emu.numpy.functions.creation import as_array, full
from emu.numpy.functions.elementwise import apply, delivered
from emu.numpy.functions.reductions import total
from emu.numpy.views import UnsupportedError, result

Tensor = tuple[Any, str]  # An array, and a letter for each of its axes.


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, out: Any = None) -> Any:
    left, right = as_array(a), as_array(b)
    dtype = np.promote_types(left.dtype, right.dtype)
    if left.shape[-1] != right.shape[-2 if right.ndim > 1 else 0]:
        raise ValueError("the inner lengths differ")
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = (*stack, *left.shape[-2:-1], *right.shape[1:][-1:])
    if not (left.size and right.size):
        product = full(shape, 0, dtype)[()]
    elif dtype.kind == "b":
        product = matmul(left.astype(int), right) > 0
    elif right.ndim == 1 and (left.ndim != 2 or dtype.kind in "iu"):
        product = total(left * right, -1, dtype)
    elif left.ndim == 1 and (right.ndim != 2 or dtype.kind in "iu"):
        product = total(left[:, None] * right, -2, dtype)
    elif dtype.kind in "iu":
        product = total(left[..., None] * right[..., None, :, :], -2, dtype)
    else:
        product = result("matmul", (left, right), shape, dtype)
    return delivered(product, out)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    left, right = as_array(a), as_array(b)
    if not (left.ndim and right.ndim):
        return apply(np.multiply, left, right, out=out)
    if right.ndim > 2:
        return delivered(tensordot(left, right, (-1, -2)), out)
    return matmul(left, right, out)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    left, right = as_array(a), as_array(b)
    right = right if right.shape == left.shape else right.reshape(left.shape)
    return total(_conjugate(left) * right) if left.size else matmul(left.ravel(), right.ravel())


def _conjugate(array: Any) -> Any:
    return array.conj() if array.dtype.kind == "c" else array


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    left, right = (np.moveaxis(as_array(own), axis, -1) for own in (x1, x2))
    if left.shape[-1] != right.shape[-1]:
        raise ValueError("the lengths differ")
    return total(_conjugate(left) * right, -1)


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b)


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    left, right = (own if own.ndim == 1 else own.ravel() for own in map(as_array, (a, b)))
    return apply(np.multiply, left[:, None], right, out=out)


def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    return apply(ufunc, as_array(a)[(..., *[None] * np.ndim(b))], b)


for _ufunc in [own for own in IMPLEMENTATIONS if isinstance(own, np.ufunc) and own.nin == 2]:
    implements(_ufunc.outer)(partial(_outer, _ufunc))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    left, right = as_array(a), as_array(b)
    if left.ndim != right.ndim:
        raise UnsupportedError("operands of different ranks")
    for axis, (outer_length, length) in enumerate(zip(np.shape(a), np.shape(b), strict=True)):
        coarse, fine = np.divmod(np.arange(outer_length * length), length)
        left, right = np.take(left, coarse, axis), np.take(right, fine, axis)
    return left * right


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    left, right = (np.moveaxis(as_array(own), axis, -1) for own in (a, b))
    if (left.shape[-1], right.shape[-1]) != (3, 3):
        raise UnsupportedError("vectors that are not of three points")
    next_left, next_right = np.roll(left, -1, -1), np.roll(right, -1, -1)
    product = next_left * np.roll(right, 1, -1) - np.roll(left, 1, -1) * next_right
    return np.moveaxis(product, -1, axis)


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return total(np.diagonal(as_array(a), offset, axis1, axis2), -1)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    return reduce(matmul, arrays)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    array = as_array(a)
    if n < 1:
        if n == 0:
            raise UnsupportedError("the power 0")
        return matrix_power(np.linalg.inv(array), -n)
    if n == 1:
        return array
    power = matrix_power(matmul(array, array), n // 2)
    return matmul(power, array) if n % 2 else power


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right = as_array(a), as_array(b)
    own, others = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = ascii_letters[: left.ndim], list(ascii_letters[left.ndim :][: right.ndim])
    pairs = normalize_axis_tuple(own, left.ndim), normalize_axis_tuple(others, right.ndim)
    for axis, other in zip(*pairs, strict=True):
        if left.shape[axis] != right.shape[other]:
            raise ValueError("the lengths differ")
        second[other] = first[axis]
    kept = "".join(x for x in (*first, *second) if (x in first) != (x in second))
    return _in_order(_contracted((left, first), (right, "".join(second)), kept), kept)[()]


@implements(np.einsum)
def einsum(subscripts: str, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    """Contracted pair by pair, in the order that NumPy finds cheapest."""
    arrays = list(map(as_array, operands))
    blanks = [np.broadcast_to(0.0, array.shape) for array in arrays]
    path = np.einsum_path(subscripts, *blanks, optimize=("greedy", 2**62))[0][1:]
    terms, wanted = _letters(subscripts, arrays)
    tensors = list(map(_without_repeats, zip(arrays, terms, strict=True)))
    for places in path:
        chosen = [tensors.pop(place) for place in sorted(places, reverse=True)]
        while chosen[1:]:
            pair = chosen.pop(), chosen.pop()
            kept = wanted + "".join(letters for _, letters in tensors + chosen)
            chosen.append(_contracted(*pair, kept))
        tensors += chosen
    return delivered(_in_order(_summed(tensors[0], wanted), wanted)[()], out)


def _letters(subscripts: str, arrays: list[Any]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with digits for the axes of an ellipsis."""
    given, arrow, wanted = re.sub(r"\s", "", subscripts).partition("->")
    terms = [
        term.replace("...", "543210"[3 + len(term) - array.ndim :])
        for term, array in zip(given.split(","), arrays, strict=True)
    ]
    every = "".join(terms)
    digits = "".join(sorted(set(filter(str.isdigit, every)), reverse=True))
    single = "".join(sorted(x for x in every if x.isalpha() and every.count(x) == 1))
    return terms, wanted.replace("...", digits) if arrow else digits + single


def _without_repeats(tensor: Tensor) -> Tensor:
    array, letters = tensor
    for letter in dict.fromkeys(letters):
        while letters.count(letter) > 1:
            first = letters.index(letter)
            array = np.diagonal(array, 0, first, letters.index(letter, first + 1))
            letters = letters.replace(letter, "", 2) + letter
    return array, letters


def _summed(tensor: Tensor, kept: str) -> Tensor:
    array, letters = tensor
    axes = tuple(axis for axis, letter in enumerate(letters) if letter not in kept)
    rest = "".join(letter for letter in letters if letter in kept)
    return total(array, axes, array.dtype) if axes else array, rest


def _in_order(tensor: Tensor, order: str) -> Any:
    """With an axis for each of these letters. Those that it lacks have one point."""
    array, letters = tensor
    array = np.transpose(array, [letters.index(x) for x in order if x in letters])
    return array[(*(slice(None) if letter in letters else None for letter in order), ...)]


def _contracted(first: Tensor, second: Tensor, kept: str) -> Tensor:
    """As a matrix product if both have axes of their own, and else as a sum of products."""
    first, second = _summed(first, kept + second[1]), _summed(second, kept + first[1])
    lengths = [dict(zip(letters, array.shape, strict=True)) for array, letters in (first, second)]
    shared = "".join(letter for letter in first[1] if letter in second[1])
    rows, columns = ("".join(x for x in own if x not in shared) for own in lengths)
    stack = "".join(letter for letter in shared if letter in kept)
    inner = "".join(letter for letter in shared if letter not in kept)
    if not (rows and columns and inner) or any(lengths[0][x] != lengths[1][x] for x in shared):
        order = first[1] + columns if len(first[1]) >= len(second[1]) else second[1] + rows
        return _summed((_in_order(first, order) * _in_order(second, order), order), kept)
    length = lengths[0] | lengths[1]

    def matrices(tensor: Tensor, *groups: str) -> Any:
        shape = [math.prod(length[x] for x in group) for group in (*stack, *groups)]
        return _in_order(tensor, stack + "".join(groups)).reshape(shape)

    order = stack + rows + columns
    product = matmul(matrices(first, rows, inner), matrices(second, inner, columns))
    return product.reshape([length[letter] for letter in order]), order
