"""QR by the modified Gram-Schmidt process, column by column."""

import numpy as np


def gram_schmidt(a):
    a = a.copy()
    n = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= r[k, j] * q[:, k]
    return q, r


a = np.random.RandomState(0).rand(30, 16)
q, r = gram_schmidt(a)
print("Volume:", np.prod(np.diag(r)), "Sum of Q:", q.sum())
