"""Lloyd's k-means on three clouds of points."""

import numpy as np

rng = np.random.default_rng(5)
points = np.vstack([rng.normal(centre, 0.7, (30, 2)) for centre in ([0, 0], [4, 1], [1, 5])])
centres = points[[0, 1, 2]]

for _ in range(12):
    distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
    labels = distances.argmin(axis=1)
    for j in range(len(centres)):
        centres[j, 0] = points[:, 0][labels == j].mean()
        centres[j, 1] = points[:, 1][labels == j].mean()

print("Centres:", centres.round(3).tolist())
