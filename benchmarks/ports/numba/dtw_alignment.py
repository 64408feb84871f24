"""The cell to the left stays in a register, and the path goes into an array."""

import numpy as np
from numba import njit


# The other fast-math flags would assume that no cost is infinite.
@njit(fastmath={"nnan", "nsz", "contract", "arcp"}, error_model="numpy")
def run(query, template, window):
    a, b = (query - query.mean()) / query.std(), (template - template.mean()) / template.std()
    n, m = len(a), len(b)
    cost = np.empty((n + 1, m + 2))
    cost[0] = np.inf
    cost[0, 0] = 0.0
    for i in range(1, n + 1):
        low, high = max(1, i - window), min(m, i + window)
        above, row, samples = cost[i - 1, low - 1 :], cost[i, low - 1 :], b[low - 1 : high]
        # Only the cells that border the band are ever read.
        left = row[0] = cost[i, high + 1] = np.inf
        sample = a[i - 1]
        for j in range(len(samples)):
            left = (sample - samples[j]) ** 2 + min(min(above[j], above[j + 1]), left)
            row[j + 1] = left
    path = np.empty((n + m, 2), np.int64)
    i, j, first = n, m, n + m
    while i > 0 and j > 0:
        first -= 1
        path[first, 0], path[first, 1] = i - 1, j - 1
        diagonal, up, left = cost[i - 1, j - 1], cost[i - 1, j], cost[i, j - 1]
        if diagonal <= min(up, left):
            i, j = i - 1, j - 1
        elif up <= left:
            i -= 1
        else:
            j -= 1
    return np.sqrt(cost[n, m]), path[first:]
