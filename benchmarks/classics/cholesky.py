"""Cholesky factorisation in place, row by row."""

import numpy as np

KIND = "small"


def inputs(rng, scale):
    n = int(280 * scale**0.5)
    m = rng.normal(size=(n, n))
    return (m @ m.T + n * np.eye(n),)


def run(A):
    for i in range(A.shape[0]):
        for j in range(i):
            A[i, j] = (A[i, j] - np.dot(A[i, :j], A[j, :j])) / A[j, j]
        A[i, i] = np.sqrt(A[i, i] - np.dot(A[i, :i], A[i, :i]))
    return np.tril(A)
