"""Rows in parallel, and strips of points in vector lanes until all have escaped."""

import numpy as np
from numba import njit, prange

STRIP = 32


@njit(parallel=True, fastmath=True, error_model="numpy")
def run(xs, ys, max_iterations):
    counts = np.zeros((len(ys), len(xs)), np.int64)
    for i in prange(len(ys)):
        real, imag, y = np.empty(STRIP), np.empty(STRIP), ys[i]
        for start in range(0, len(xs), STRIP):
            x, count = xs[start : start + STRIP], counts[i, start : start + STRIP]
            for j in range(STRIP):
                real[j] = imag[j] = 0.0
            for _ in range(max_iterations):
                remaining = 0
                for j in range(len(x)):
                    a, b = real[j], imag[j]
                    inside = a * a + b * b <= 4
                    real[j] = a * a - b * b + x[j] if inside else 4.0
                    imag[j] = 2 * a * b + y if inside else 4.0
                    count[j] += inside
                    remaining += inside
                if not remaining:
                    break
    return counts
