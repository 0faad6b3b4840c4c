"""Heat on a torus, with `np.roll` for the neighbours."""

import sys

import numpy as np

n, steps = map(int, sys.argv[1:] or (64, 200))
x = np.linspace(-1, 1, n, endpoint=False)
t = np.exp(-20 * (x[:, None] ** 2 + x**2))

for _ in range(steps):
    around = np.roll(t, 1, 0) + np.roll(t, -1, 0) + np.roll(t, 1, 1) + np.roll(t, -1, 1)
    t = t + 0.2 * (around - 4 * t)

print(f"The peak is {t.max():.6f}, and the total {t.sum():.4f}.")
