"""Logistic regression by gradient descent, with a rate that decays."""

import numpy as np

np.random.seed(2)
X = np.c_[np.ones(80), np.random.randn(80, 5)]
y = (X @ np.arange(-2, 4) + np.random.randn(80) > 0).astype(float)
weights = np.zeros(6)
losses = np.zeros(30)

for epoch in range(30):
    p = 1 / (1 + np.exp(-X.dot(weights)))
    losses[epoch] = -np.mean(y * np.log(p) + (1 - y) * np.log1p(-p))
    weights -= 1 / (1 + 0.05 * epoch) * X.T.dot(p - y) / len(y)

print("Loss:", losses[[0, -1]], "Weights:", weights)
