"""Flow past a cylinder on a D2Q9 lattice, with bounce-back."""

import numpy as np

ny, nx, tau = 16, 32, 0.8
cx = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
cy = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
w = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
opposite = [0, 3, 4, 1, 2, 7, 8, 5, 6]
y, x = np.indices((ny, nx))
solid = (x - 8) ** 2 + (y - 7.5) ** 2 < 9


def equilibrium(rho, ux, uy):
    cu = 3 * (cx[:, None, None] * ux + cy[:, None, None] * uy)
    return w[:, None, None] * rho * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))


f = equilibrium(np.ones((ny, nx)), np.full((ny, nx), 0.08), np.zeros((ny, nx)))
for _ in range(20):
    rho = f.sum(axis=0)
    ux, uy = np.einsum("q,qyx->yx", cx, f) / rho, np.einsum("q,qyx->yx", cy, f) / rho
    f = np.where(solid, f[opposite], f + (equilibrium(rho, ux, uy) - f) / tau)
    for q in range(9):
        f[q] = np.roll(f[q], (cy[q], cx[q]), axis=(0, 1))

print("Mean speed:", np.hypot(ux, uy)[~solid].mean(), "Mass:", f.sum())
