"""One parallel pass a sweep, which also finds the change."""

import numpy as np
from numba import njit, prange


@njit(fastmath=True)
def sweep_row(above, row, below, out):
    largest = 0
    for j in range(len(row) - 2):
        value = 0.25 * (above[j + 1] + below[j + 1] + row[j] + row[j + 2])
        out[j + 1] = value
        # Magnitudes order as their bits do, and a maximum of integers vectorises.
        largest = max(largest, np.float64(abs(value - row[j + 1])).view(np.int64))
    return largest


@njit(parallel=True)
def sweep(u, new):
    changes = np.empty(len(u) - 2, np.int64)
    for i in prange(len(changes)):
        changes[i] = sweep_row(u[i], u[i + 1], u[i + 2], new[i + 1])
    return changes


@njit(fastmath=True, error_model="numpy")
def run(u, max_sweeps, tolerance):
    new = u.copy()
    change = 0.0
    for _ in range(max_sweeps):
        change = np.int64(sweep(u, new).max()).view(np.float64)
        u, new = new, u
        if change < tolerance:
            break
    return u, change
