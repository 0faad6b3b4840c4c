"""One time step, in each of the three forms.

The scheme is the enstrophy-conserving one of Sadourny (1975), in the order of operations of
NCAR's SWM: leapfrog with a Robert-Asselin filter. p is at cell centres, u on west faces, v on
south faces and q on south-west corners. The scaled and compensated forms follow Klöwer et al.
(doi:10.1029/2021MS002684).
"""

from typing import Any, NamedTuple

import emu

N, S, E, W = (1, 0), (-1, 0), (0, 1), (0, -1)
NW, SE, SW = (1, -1), (-1, 1), (-1, -1)


class Level(NamedTuple):
    """The three fields at one time."""

    u: Any
    v: Any
    p: Any


class Classic(NamedTuple):
    """tau is the span of the step: dt on the first, and 2 dt after it."""

    four_over_dx: float
    four_over_dy: float
    tau_over_8: float
    tau_over_dx: float
    tau_over_dy: float
    alpha: float


class Scaled(NamedTuple):
    """For U = s u, V = s v and H = s (p - P0) / c, where c = sqrt(P0)."""

    unscale: float  # 1 / s
    depth: float  # 1 / (s c), which turns H into a share of the resting depth
    corner_depth: float  # 1 / (4 s c)
    aspect: float  # dx / dy
    turning: float  # tau / (8 dx)
    wave_x: float  # tau c / dx
    wave_y: float
    advection_x: float  # tau / dx
    advection_y: float
    kinetic_x: float  # tau s / (4 dx)
    kinetic_y: float
    alpha: float


@emu.kernel
def classic_step(now: Level, before: Level, k: Classic) -> tuple[Level, Level]:
    u, v, p = now
    f = 0.5 * (p + p[W]) * u
    g = 0.5 * (p + p[S]) * v
    q = (k.four_over_dx * (v - v[W]) - k.four_over_dy * (u - u[S])) / (p[SW] + p[S] + p + p[W])
    b = p + 0.25 * (u[E] * u[E] + u * u + v[N] * v[N] + v * v)

    u_turn = k.tau_over_8 * (q[N] + q) * (g[N] + g[NW] + g[W] + g)
    v_turn = k.tau_over_8 * (q[E] + q) * (f[E] + f + f[S] + f[SE])
    after = Level(
        before.u + u_turn - k.tau_over_dx * (b - b[W]),
        before.v - v_turn - k.tau_over_dy * (b - b[S]),
        before.p - k.tau_over_dx * (f[E] - f) - k.tau_over_dy * (g[N] - g),
    )
    levels = zip(before, now, after, strict=True)
    return after, Level(*(x + k.alpha * (new - 2 * x + old) for old, x, new in levels))


@emu.kernel
def scaled_step(now: Level, before: Level, k: Scaled, square: bool) -> tuple[Level, Level]:
    change = _changes(now, None, k, square)
    after = Level(*(old + delta for old, delta in zip(before, change, strict=True)))
    levels = zip(before, now, after, strict=True)
    return after, Level(*(x + k.alpha * _curvature(old, x, new) for old, x, new in levels))


@emu.kernel
def compensated_step(
    now: Level, now_rest: Level, before: Level, before_rest: Level, k: Scaled, square: bool
) -> tuple[Level, ...]:
    """As `scaled_step`, with what each sum loses kept in a second word (Kahan)."""
    change = _changes(now, now_rest, k, square)
    fields = []
    for n in range(3):
        new, new_rest = _add(before[n], change[n] + before_rest[n])
        bend = _curvature(before[n], now[n], new) + _curvature(
            before_rest[n], now_rest[n], new_rest
        )
        fields.append((new, new_rest, *_add(now[n], k.alpha * bend + now_rest[n])))
    return tuple(Level(*words) for words in zip(*fields, strict=True))


def _changes(now: Level, rest: Level | None, k: Scaled, square: bool) -> Level:
    """What a step adds to U, V and H. Products take unscaled velocities, or they would overflow."""
    big_u, big_v, h = now
    u, v = k.unscale * big_u, k.unscale * big_v
    f_anomaly = 0.5 * (h + h[W]) * u
    g_anomaly = 0.5 * (h + h[S]) * v
    f, g = u + k.depth * f_anomaly, v + k.depth * g_anomaly
    shear = big_u - big_u[S]
    vorticity = big_v - big_v[W] - (shear if square else k.aspect * shear)
    q = vorticity / (1 + k.corner_depth * (h[SW] + h[S] + h + h[W]))
    kinetic = u[E] * u[E] + u * u + v[N] * v[N] + v * v

    u_turn = (q[N] + q) * (k.turning * (g[N] + g[NW] + g[W] + g))
    v_turn = (q[E] + q) * (k.turning * (f[E] + f + f[S] + f[SE]))
    spreading = _divergence(big_u, big_v, k.wave_x, k.wave_y, square)
    if rest is not None:
        spreading = spreading + _divergence(rest.u, rest.v, k.wave_x, k.wave_y, square)
    return Level(
        u_turn - k.kinetic_x * (kinetic - kinetic[W]) - k.wave_x * (h - h[W]),
        -(v_turn + k.kinetic_y * (kinetic - kinetic[S]) + k.wave_y * (h - h[S])),
        -(spreading + _divergence(f_anomaly, g_anomaly, k.advection_x, k.advection_y, square)),
    )


def _divergence(u: Any, v: Any, along_x: float, along_y: float, square: bool) -> Any:
    """The two differences nearly cancel, so on square cells they are added before any rounding."""
    if square:
        return along_x * ((u[E] - u) + (v[N] - v))
    return along_x * (u[E] - u) + along_y * (v[N] - v)


def _curvature(old: Any, x: Any, new: Any) -> Any:
    return (new - x) + (old - x)


def _add(x: Any, increment: Any) -> tuple[Any, Any]:
    total = x + increment
    return total, increment - (total - x)
