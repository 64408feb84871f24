"""Each row is a vector pass, and then a recurrence of one multiply-add a cell."""

import numpy as np
from numba import njit


@njit(fastmath=True, error_model="numpy")
def run(u, f, h, omega, sweeps):
    inner, weight = u.shape[1] - 2, 0.25 * omega
    known = np.empty(inner)
    for _ in range(sweeps):
        for i in range(1, len(u) - 1):
            above, row, below, load = u[i - 1], u[i], u[i + 1], f[i]
            for j in range(inner):
                around = above[j + 1] + below[j + 1] + row[j + 2] - h * h * load[j + 1]
                known[j] = (1 - omega) * row[j + 1] + weight * around
            left = row[0]
            for j in range(inner):
                left = weight * left + known[j]
                row[j + 1] = left
    return u
