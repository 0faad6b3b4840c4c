"""Flow in a lid-driven cavity, by finite differences and a Poisson equation for the pressure."""

import sys

import numpy as np

n, steps, sweeps = map(int, sys.argv[1:] or (41, 50, 20))
h, rho, nu = 2 / (n - 1), 1.0, 0.1
dt = min(0.001, 0.1 * h**2 / nu)


def ddx(f):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbours(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def advanced(f, u, v, push):
    centre = f[1:-1, 1:-1]
    carried = u[1:-1, 1:-1] * (centre - f[1:-1, :-2]) + v[1:-1, 1:-1] * (centre - f[:-2, 1:-1])
    spread = neighbours(f) - 4 * centre
    return centre - dt / h * carried - dt / rho * push + nu * dt / h**2 * spread


u, v, p, b = (np.zeros((n, n)) for _ in range(4))
u[-1, :] = 1

for _ in range(steps):
    ux, vy = ddx(u), ddy(v)
    b[1:-1, 1:-1] = rho * ((ux + vy) / dt - ux**2 - 2 * ddy(u) * ddx(v) - vy**2)
    for _ in range(sweeps):
        p[1:-1, 1:-1] = 0.25 * (neighbours(p) - h**2 * b[1:-1, 1:-1])
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0
    un, vn = u.copy(), v.copy()
    u[1:-1, 1:-1] = advanced(un, un, vn, ddx(p))
    v[1:-1, 1:-1] = advanced(vn, un, vn, ddy(p))

print(f"The fastest return flow is {u.min():.5f}, and the pressure spans {np.ptp(p):.4f}.")
