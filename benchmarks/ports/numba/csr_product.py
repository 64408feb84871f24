"""Rows in parallel, with unsigned indices, which need no test for a negative."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def product(data, indices, indptr, x):
    y = np.empty(len(indptr) - 1)
    for i in prange(len(y)):
        total = 0.0
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += data[k] * x[np.uint64(indices[k])]
        y[i] = total
    return y


@njit(fastmath=True, error_model="numpy")
def run(data, indices, indptr, x, iterations):
    for _ in range(iterations):
        x = product(data, indices, indptr, x)
        x *= 1 / np.sqrt(np.dot(x, x))
    return x
