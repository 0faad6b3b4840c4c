"""Cholesky's factor column by column, and two triangular solves."""

import numpy as np

n = 24
rng = np.random.default_rng(1)
m = rng.random((n, n))
A = m @ m.T + n * np.eye(n)
b = rng.random(n)

L = np.zeros_like(A)
for j in range(n):
    L[j, j] = np.sqrt(A[j, j] - L[j, :j] @ L[j, :j])
    L[j + 1 :, j] = (A[j + 1 :, j] - L[j + 1 :, :j] @ L[j, :j]) / L[j, j]

y = np.empty(n)
for i in range(n):
    y[i] = (b[i] - np.dot(L[i, :i], y[:i])) / L[i, i]
x = np.empty(n)
for i in reversed(range(n)):
    x[i] = (y[i] - np.dot(L[i + 1 :, i], x[i + 1 :])) / L[i, i]

print("log det:", 2 * np.log(L.diagonal()).sum(), "b.x:", b @ x)
