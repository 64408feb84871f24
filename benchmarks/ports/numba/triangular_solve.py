"""Loads in parallel. Both substitutions read the factor along its rows."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def run(L, loads):
    n = len(L)
    reciprocal = np.array([1 / L[i, i] for i in range(n)])
    solutions = np.empty_like(loads)
    for k in prange(len(loads)):
        x = solutions[k]
        for i in range(n):
            row, total = L[i], 0.0
            for j in range(i):
                total += row[j] * x[j]
            x[i] = (loads[k, i] - total) * reciprocal[i]
        for i in range(n - 1, -1, -1):
            row, known = L[i], x[i] * reciprocal[i]
            x[i] = known
            for j in range(i):
                x[j] -= known * row[j]
    return solutions
