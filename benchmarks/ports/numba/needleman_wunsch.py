"""Each row is a vector pass over a score profile, and then a running maximum."""

import numpy as np
from numba import njit


@njit(fastmath=True, error_model="numpy")
def run(a, b, substitution, gap):
    m = len(b)
    profile = np.empty((len(substitution), m), np.int64)
    for letter in range(len(substitution)):
        for j in range(m):
            profile[letter, j] = substitution[letter, b[j]]
    score = np.empty((len(a) + 1, m + 1), np.int64)
    for j in range(m + 1):
        score[0, j] = -gap * j
    for i in range(len(a)):
        above, row, gains = score[i], score[i + 1], profile[a[i]]
        for j in range(m):
            row[j + 1] = max(above[j] + gains[j], above[j + 1] - gap)
        left = row[0] = -gap * (i + 1)
        for j in range(m):
            left = max(row[j + 1], left - gap)
            row[j + 1] = left
    return score
