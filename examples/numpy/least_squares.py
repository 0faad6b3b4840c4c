"""A ridge regression with no loop: products, and a solve."""

import numpy as np

rng = np.random.default_rng(8)
design = rng.normal(size=(40, 12))
observed = rng.normal(size=40)

centred = design - design.mean(axis=0)
normal = centred.T @ centred + 0.1 * np.identity(12)
coefficients = np.linalg.solve(normal, centred.T @ observed)
print("Residual:", np.linalg.norm(centred @ coefficients - observed))
