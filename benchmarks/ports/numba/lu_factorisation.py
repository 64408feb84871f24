"""Rank-one updates in place, with the rows shared among threads."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def eliminate(A, k):
    pivot_row, scale = A[k, k + 1 :], 1 / A[k, k]
    for i in prange(k + 1, len(A)):
        factor = A[i, k] * scale
        A[i, k] = factor
        row = A[i, k + 1 :]
        for j in range(len(row)):
            row[j] -= factor * pivot_row[j]


@njit(fastmath=True, error_model="numpy")
def run(A):
    n = len(A)
    order = np.arange(n)
    for k in range(n - 1):
        p, largest = k, abs(A[k, k])
        for i in range(k + 1, n):
            if abs(A[i, k]) > largest:
                p, largest = i, abs(A[i, k])
        for j in range(n):
            A[k, j], A[p, j] = A[p, j], A[k, j]
        order[k], order[p] = order[p], order[k]
        eliminate(A, k)
    return order
