"""Burgers's equation by finite volumes, with a limiter and a time step from the fastest wave."""

import numpy as np


def minmod(a, b):
    return np.where(a * b > 0, np.sign(a) * np.minimum(np.abs(a), np.abs(b)), 0.0)


def rate(u, dx):
    g = np.concatenate((u[-2:], u, u[:2]))
    slope = minmod(g[1:-1] - g[:-2], g[2:] - g[1:-1])
    left, right = (g[1:-1] + slope / 2)[:-1], (g[1:-1] - slope / 2)[1:]
    flux = np.maximum(np.maximum(left, 0) ** 2, np.minimum(right, 0) ** 2) / 2
    return -np.diff(flux) / dx


x, dx = np.linspace(0, 2 * np.pi, 96, endpoint=False, retstep=True)
u, t = 0.5 + np.sin(x), 0.0
for _ in range(40):
    dt = 0.4 * dx / np.max(np.abs(u))
    guess = u + dt * rate(u, dx)
    u = 0.5 * (u + guess + dt * rate(guess, dx))
    t += dt

print(f"At t = {t:.4f} the steepest slope is {np.gradient(u, dx).min():.4f}")
