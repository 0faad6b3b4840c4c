"""Poisson's equation by conjugate gradients, until the residual is small."""

import numpy as np


def laplacian(u):
    padded = np.pad(u, 1)
    return 4 * u - padded[2:, 1:-1] - padded[:-2, 1:-1] - padded[1:-1, 2:] - padded[1:-1, :-2]


f = np.fromfunction(lambda i, j: np.exp(-((i - 6) ** 2 + (j - 9) ** 2) / 8), (16, 16))
u = np.zeros_like(f)
r, p = f.copy(), f.copy()
rr = np.vdot(r, r)
while np.sqrt(rr) > 1e-4:
    q = laplacian(p)
    alpha = rr / np.vdot(p, q)
    u += alpha * p
    r -= alpha * q
    rr, before = np.vdot(r, r), rr
    p = r + rr / before * p

print("Peak: %.3f" % u.max())  # noqa: UP031
