"""The shallow-water scheme in plain NumPy. It shares no code with the product.

`python tests/support/numpy_swe.py` rewrites the references in `tests/data`.
"""

from pathlib import Path

import numpy as np

REFERENCES = [(48, 32, 200), (16, 16, 1000)]
DT, DX, ALPHA, P0, STREAM = 90.0, 1e5, 0.001, 50000.0, 1e6


def reference_path(nx, ny, steps):
    return Path(__file__).parents[1] / "data" / f"swe_{nx}x{ny}_{steps}.npz"


def east(f):
    return np.roll(f, -1, 1)


def west(f):
    return np.roll(f, 1, 1)


def north(f):
    return np.roll(f, -1, 0)


def south(f):
    return np.roll(f, 1, 0)


def initial_state(nx, ny):
    kx, ky = 2 * np.pi / nx, 2 * np.pi / ny
    j, i = np.indices((ny, nx))
    far_i, far_j = np.where(i == 0, nx, i), np.where(j == 0, ny, j)

    def stream(m, n):
        return STREAM * np.sin((m + 0.5) * kx) * np.sin((n + 0.5) * ky)

    amplitude = np.pi * np.pi * STREAM * STREAM / ((ny * DX) * (ny * DX))
    return (
        -(stream(far_i, j + 1) - stream(far_i, j)) / DX,
        (stream(i + 1, far_j) - stream(i, far_j)) / DX,
        amplitude * (np.cos(2 * i * kx) + np.cos(2 * j * ky)) + P0,
    )


def classic(state, steps, kind=np.float64):
    now = before = [field.astype(kind) for field in state]
    for step in range(steps):
        tau = 2 * DT if step else DT
        curl, c8, c = kind(4 / DX), kind(tau / 8), kind(tau / DX)
        u, v, p = now
        f, g = 0.5 * (p + west(p)) * u, 0.5 * (p + south(p)) * v
        corners = south(west(p)) + south(p) + p + west(p)
        q = (curl * (v - west(v)) - curl * (u - south(u))) / corners
        b = p + 0.25 * (east(u) * east(u) + u * u + north(v) * north(v) + v * v)
        u_turn = c8 * (north(q) + q) * (north(g) + north(west(g)) + west(g) + g)
        v_turn = c8 * (east(q) + q) * (east(f) + f + south(f) + south(east(f)))
        after = [
            before[0] + u_turn - c * (b - west(b)),
            before[1] - v_turn - c * (b - south(b)),
            before[2] - c * (east(f) - f) - c * (north(g) - g),
        ]
        levels = zip(before, now, after, strict=True)
        before = [x + kind(ALPHA) * (new - 2 * x + old) for old, x, new in levels] if step else now
        now = after
    return now


def scaled(state, steps, kind, s=256.0):
    """The fields come back in f64 and physical units."""
    c = np.sqrt(P0)
    stored = (s * state[0], s * state[1], (state[2] - P0) * (s / c))
    now = before = [field.astype(kind) for field in stored]
    for step in range(steps):
        tau = 2 * DT if step else DT
        depth, turning, wave = kind(1 / (s * c)), kind(tau / (8 * DX)), kind(tau * c / DX)
        advection, bernoulli = kind(tau / DX), kind(tau * s / (4 * DX))
        big_u, big_v, h = now
        u, v = kind(1 / s) * big_u, kind(1 / s) * big_v
        df, dg = 0.5 * (h + west(h)) * u, 0.5 * (h + south(h)) * v
        f, g = u + depth * df, v + depth * dg
        corners = 1 + kind(1 / (4 * s * c)) * (south(west(h)) + south(h) + h + west(h))
        q = (big_v - west(big_v) - (big_u - south(big_u))) / corners
        k = east(u) * east(u) + u * u + north(v) * north(v) + v * v
        u_turn = (north(q) + q) * (turning * (north(g) + north(west(g)) + west(g) + g))
        v_turn = (east(q) + q) * (turning * (east(f) + f + south(f) + south(east(f))))
        spreading = wave * ((east(big_u) - big_u) + (north(big_v) - big_v))
        after = [
            before[0] + (u_turn - bernoulli * (k - west(k)) - wave * (h - west(h))),
            before[1] - (v_turn + bernoulli * (k - south(k)) + wave * (h - south(h))),
            before[2] - (spreading + advection * ((east(df) - df) + (north(dg) - dg))),
        ]
        levels = zip(before, now, after, strict=True)
        filtered = [x + kind(ALPHA) * ((new - x) + (old - x)) for old, x, new in levels]
        now, before = after, filtered if step else now
    u, v, h = (field.astype(np.float64) for field in now)
    return u / s, v / s, h / (s / c) + P0


if __name__ == "__main__":
    for nx, ny, steps in REFERENCES:
        u, v, p = classic(initial_state(nx, ny), steps)
        np.savez_compressed(reference_path(nx, ny, steps), u=u, v=v, p=p)
