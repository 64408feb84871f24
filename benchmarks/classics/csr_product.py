"""Power iteration with a sparse matrix in compressed rows, one row at a time."""

import numpy as np

KIND = "small"


def inputs(rng, scale):
    n = int(5000 * scale)
    indptr = np.concatenate([[0], np.cumsum(rng.integers(5, 60, n))])
    return rng.random(indptr[-1]), rng.integers(0, n, indptr[-1]), indptr, rng.random(n), 6


def product(data, indices, indptr, x):
    y = np.empty(len(indptr) - 1)
    for i in range(len(y)):
        start, stop = indptr[i], indptr[i + 1]
        y[i] = data[start:stop] @ x[indices[start:stop]]
    return y


def run(data, indices, indptr, x, iterations):
    for _ in range(iterations):
        y = product(data, indices, indptr, x)
        x = y / np.linalg.norm(y)
    return x
