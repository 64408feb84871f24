"""Overlapping tiles in parallel, each taken through many sweeps in the first-level cache."""

import numpy as np
from numba import njit, prange

TILE, DEPTH = 1250, 40


@njit(fastmath=True, error_model="numpy")
def copy(target, values):
    for i in range(len(target)):
        target[i] = values[i]


@njit(parallel=True, fastmath=True, error_model="numpy")
def advance(u, new, source, sweeps):
    n = len(u)
    for tile in prange((n + TILE - 1) // TILE):
        start, stop = tile * TILE, min(n, (tile + 1) * TILE)
        low, high = max(0, start - sweeps), min(n, stop + sweeps)
        a, b, heat = u[low:high].copy(), u[low:high].copy(), source[low:high]
        for _ in range(sweeps):
            for i in range(len(a) - 2):
                b[i + 1] = 0.5 * (a[i] + a[i + 2] + heat[i + 1])
            a, b = b, a
        copy(new[start:stop], a[start - low :])


@njit(fastmath=True, error_model="numpy")
def run(u, source, sweeps):
    a, b = u.copy(), np.empty_like(u)
    for done in range(0, sweeps, DEPTH):
        advance(a, b, source, min(DEPTH, sweeps - done))
        a, b = b, a
    copy(u, a)
    return u
