"""Poisson's equation by conjugate gradients. The device itself decides when to stop."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import emu

SHAPE, TOLERANCE, MOST_ITERATIONS = (48, 64), 1e-5, 400


class State(NamedTuple):
    x: emu.Array
    residual: emu.Array
    direction: emu.Array
    square: emu.Array  # Of the residual's norm.
    iterations: emu.Array | int


@emu.kernel
def curvature(p):
    q = 4 * p - (p[-1, 0] + p[1, 0] + p[0, -1] + p[0, 1])
    return q, p * q


@emu.kernel
def descend(x, r, p, q, alpha):
    r = r - alpha * q
    return x + alpha * p, r, r * r


def iterate(_, old):
    q, terms = curvature(old.direction)
    x, r, squares = descend(old.x, old.residual, old.direction, q, old.square / device.sum(terms))
    square = device.sum(squares)
    return State(x, r, r + square / old.square * old.direction, square, old.iterations + 1)


source = np.random.default_rng(0).uniform(-1, 1, SHAPE)
device = emu.Device.from_args()
b = device.array(source, boundary="fixed")
first = State(device.zeros(SHAPE, boundary="fixed"), b, b, device.sum(b * b), 0)
goal = first.square * TOLERANCE**2
last = device.repeat(MOST_ITERATIONS, iterate, first, until=lambda state: state.square < goal)

if not device.options.estimate:
    lines = [sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)) for n in SHAPE]
    exact = spsolve(sparse.kronsum(*lines[::-1], format="csc"), source.ravel()).reshape(SHAPE)
    error = np.linalg.norm(last.x.gather() - exact) / np.linalg.norm(exact)
    iterations = last.iterations.item()
    outcome = "converged" if last.square < goal else "not converged"
    device.finish(
        {"iterations": iterations, "error": error},
        {"Answer": f"{outcome} in {iterations} iterations; {error:.2g} from SciPy's solution"},
    )
