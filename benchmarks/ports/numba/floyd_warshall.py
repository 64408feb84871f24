"""In place, with the rows shared among threads."""

import numpy as np
from numba import njit, prange


# The other fast-math flags would assume that no distance is infinite.
@njit(parallel=True, fastmath={"nnan", "nsz"})
def run(lengths):
    dist = lengths.copy()
    for k in range(len(dist)):
        onward = dist[k].copy()
        for i in prange(len(dist)):
            row, to_k = dist[i], dist[i, k]
            if to_k < np.inf:
                for j in range(len(row)):
                    row[j] = min(row[j], to_k + onward[j])
    return dist
