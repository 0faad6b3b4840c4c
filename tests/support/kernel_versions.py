"""Three of the NumPy examples as an expert writes them in kernels. Each gives its final arrays."""

import numpy as np

import emu


def is_inside(n):
    y, x = emu.index(0), emu.index(1)
    return (y >= 1) & (y <= n - 2) & (x >= 1) & (x <= n - 2)


def neighbours(f):
    return f[0, 1] + f[0, -1] + f[1, 0] + f[-1, 0]


def jacobi(device, n, sweeps):
    sweep = emu.kernel(lambda u: emu.where(is_inside(n), 0.25 * neighbours(u), u))
    start = np.zeros((n, n))
    start[0] = 100
    return [device.repeat(sweeps, lambda _, u: sweep(u), device.array(start, boundary=0.0))]


def heat(device, n, steps):
    step = emu.kernel(lambda t: t + 0.2 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t))
    x = np.linspace(-1, 1, n, endpoint=False)
    start = np.exp(-20 * (x[:, None] ** 2 + x**2))
    return [device.repeat(steps, lambda _, t: step(t), device.array(start))]


def cavity(device, n, steps, sweeps):
    h, rho, nu = 2 / (n - 1), 1.0, 0.1
    dt = min(0.001, 0.1 * h**2 / nu)

    def ddx(f):
        return (f[0, 1] - f[0, -1]) / (2 * h)

    def ddy(f):
        return (f[1, 0] - f[-1, 0]) / (2 * h)

    @emu.kernel
    def source(u, v):
        ux, vy = ddx(u), ddy(v)
        return h**2 * (rho * ((ux + vy) / dt - ux**2 - 2 * ddy(u) * ddx(v) - vy**2))

    @emu.kernel
    def relax(p, b):
        return emu.where(is_inside(n), 0.25 * (neighbours(p) - b), p)

    @emu.kernel
    def walls(p):
        y, x = emu.index(0), emu.index(1)

        def row(dy):
            return emu.where(x == 0, p[dy, 1], emu.where(x == n - 1, p[dy, -1], p[dy, 0]))

        return emu.where(y == n - 1, 0.0, emu.where(y == 0, row(1), row(0)))

    @emu.kernel
    def advance(u, v, p):
        def advanced(f, push):
            carried, spread = u * (f - f[0, -1]) + v * (f - f[-1, 0]), neighbours(f) - 4 * f
            new = f - dt / h * carried - dt / rho * push + nu * dt / h**2 * spread
            return emu.where(is_inside(n), new, f)

        return advanced(u, ddx(p)), advanced(v, ddy(p))

    def step(_, state):
        u, v, p = state
        b = source(u, v)
        p = device.repeat(sweeps, lambda _, p: walls(relax(p, b)), p)
        return *advance(u, v, p), p

    lid = np.zeros((n, n))
    lid[-1] = 1
    start = tuple(device.array(values, boundary=0.0) for values in (lid, 0 * lid, 0 * lid))
    return device.repeat(steps, step, start)[::2]
