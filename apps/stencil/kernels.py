"""The built-in stencils, on a grid with equal spacing along every axis."""

import math

import emu
from apps.stencil.definition import Stencil
from emu import Value

# The second derivative to eighth order: the weight of the centre, and those at distances 1 to 4.
_CENTRE = -205 / 72
_WEIGHTS = (8 / 5, -1 / 5, 8 / 315, -1 / 560)
_COURANT_LIMIT = 2 / math.sqrt(3 * (2 * sum(map(abs, _WEIGHTS)) - _CENTRE))


def heat3(t: Value, alpha: Value | float = 0.2) -> Value:
    return t + alpha * (t[-1] + t[1] - 2 * t)


def heat5(t: Value, alpha: Value | float = 0.2) -> Value:
    return t + alpha * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)


def heat7(t: Value, alpha: Value | float = 0.1) -> Value:
    faces = t[-1, 0, 0] + t[1, 0, 0] + t[0, -1, 0] + t[0, 1, 0] + t[0, 0, -1] + t[0, 0, 1]
    return t + alpha * (faces - 6 * t)


def heat9(t: Value, alpha: Value | float = 0.2) -> Value:
    """The compact Laplacian, whose leading error is the same in every direction."""
    sides = t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1]
    corners = t[-1, -1] + t[-1, 1] + t[1, -1] + t[1, 1]
    return t + alpha / 6 * (4 * sides + corners - 20 * t)


def wave25(u: Value, change: Value, courant: Value | float = 0.4) -> tuple[Value, Value]:
    """Leapfrog for acoustic waves, in which `change` is what the last step added to `u`.

    Each neighbour is added by one multiply-add, other cores' columns first. With the centre's
    weight taken out of the sum, a point takes 51 flops.
    """
    centre = 3 * _CENTRE
    total = u
    for axes in (((0, 0, 1), (0, 1, 0)), ((1, 0, 0),)):
        for distance, weight in enumerate(_WEIGHTS, 1):
            for z, y, x in axes:
                for n in (-distance, distance):
                    total = emu.fma(weight / centre, u[n * z, n * y, n * x], total)
    change = emu.fma(centre * courant * courant, total, change)
    return u + change, change


BUILT_IN = {
    each.name: each
    for each in (
        Stencil("heat3", heat3, 1, stable_up_to={"alpha": 1 / 2}),
        Stencil("heat5", heat5, 2, stable_up_to={"alpha": 1 / 4}),
        Stencil("heat7", heat7, 3, stable_up_to={"alpha": 1 / 6}),
        Stencil("heat9", heat9, 2, stable_up_to={"alpha": 3 / 8}),
        Stencil("wave25", wave25, 3, {"change": 0.0}, {"courant": _COURANT_LIMIT}),
    )
}
HEAT = "heat"


def heat_for(ndim: int) -> Stencil:
    return BUILT_IN[f"{HEAT}{2 * ndim + 1}"]
