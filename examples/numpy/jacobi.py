"""Laplace's equation on a plate with one hot edge, by Jacobi's sweeps."""

import sys

import numpy as np

n, sweeps = map(int, sys.argv[1:] or (64, 200))
u = np.zeros((n, n))
u[0, :] = 100.0

for _ in range(sweeps):
    u[1:-1, 1:-1] = 0.25 * (u[1:-1, 2:] + u[1:-1, :-2] + u[2:, 1:-1] + u[:-2, 1:-1])

print("Mean temperature:", u.mean())
