"""A transposed table makes reads contiguous, and one vector minimum finds cost and place."""

import numpy as np
from numba import njit

PLACE_BITS = 16


@njit(fastmath=True, error_model="numpy")
def run(dims):
    n = len(dims) - 1
    cost, split = np.zeros((n, n), np.int64), np.zeros((n, n), np.int64)
    transposed = np.zeros((n, n), np.int64)
    for span in range(1, n):
        for i in range(n - span):
            j = i + span
            left, right, inner = cost[i, i:], transposed[j, i + 1 :], dims[i + 1 :]
            outer, best = dims[i] * dims[j + 1], 1 << 62
            for k in range(span):
                best = min(best, (left[k] + right[k] + outer * inner[k]) << PLACE_BITS | k)
            cost[i, j] = transposed[j, i] = best >> PLACE_BITS
            split[i, j] = i + (best & (1 << PLACE_BITS) - 1)
    return cost, split
