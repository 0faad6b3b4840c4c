"""Successive over-relaxation in red and black order, by strided slices."""

import numpy as np

n, omega = 34, 1.7
phi = np.zeros((n, n))
charge = np.zeros((n, n))
charge[10, 12], charge[22, 20] = 1, -1

for _ in range(30):
    for i, j in ((1, 1), (2, 2), (1, 2), (2, 1)):
        rows, columns = slice(i, n - 1, 2), slice(j, n - 1, 2)
        around = (
            phi[i - 1 : n - 2 : 2, columns]
            + phi[i + 1 : n : 2, columns]
            + phi[rows, j - 1 : n - 2 : 2]
            + phi[rows, j + 1 : n : 2]
        )
        phi[rows, columns] += omega * ((around + charge[rows, columns]) / 4 - phi[rows, columns])

print("Potential between the charges:", phi[10, 12] - phi[22, 20])
