"""An ensemble of Lorenz's attractor, by the classical Runge-Kutta method."""

import numpy as np


def lorenz(state):
    x, y, z = state
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


def runge_kutta(f, state, dt, steps):
    for _ in range(steps):
        k1 = f(state)
        k2 = f(state + dt / 2 * k1)
        k3 = f(state + dt / 2 * k2)
        k4 = f(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


start = np.ones((3, 1)) + np.linspace(0, 0.5, 40)
print("Mean state:", runge_kutta(lorenz, start, 0.01, 40).mean(axis=1))
