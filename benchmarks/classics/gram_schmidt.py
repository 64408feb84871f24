"""QR factorisation by modified Gram-Schmidt, column by column."""

import numpy as np

KIND = "small"


def inputs(rng, scale):
    n = int(170 * scale**0.5)
    return (rng.normal(size=(max(240, n + n // 4), n)),)


def run(A):
    m, n = A.shape
    Q = np.zeros((m, n))
    R = np.zeros((n, n))
    for k in range(n):
        R[k, k] = np.linalg.norm(A[:, k])
        Q[:, k] = A[:, k] / R[k, k]
        for j in range(k + 1, n):
            R[k, j] = np.dot(Q[:, k], A[:, j])
            A[:, j] -= R[k, j] * Q[:, k]
    return Q, R
