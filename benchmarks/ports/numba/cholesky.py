"""By columns, so that four rows' dot products run side by side."""

import numpy as np
from numba import njit


@njit(fastmath=True, error_model="numpy")
def run(A):
    n = len(A)
    for j in range(n):
        pivot_row = A[j, :j]
        total = 0.0
        for k in range(j):
            total += pivot_row[k] * pivot_row[k]
        A[j, j] = np.sqrt(A[j, j] - total)
        scale = 1 / A[j, j]
        i = j + 1
        while i + 4 <= n:
            a, b, c, d = A[i], A[i + 1], A[i + 2], A[i + 3]
            sum_a = sum_b = sum_c = sum_d = 0.0
            for k in range(j):
                sum_a += a[k] * pivot_row[k]
                sum_b += b[k] * pivot_row[k]
                sum_c += c[k] * pivot_row[k]
                sum_d += d[k] * pivot_row[k]
            a[j], b[j] = (a[j] - sum_a) * scale, (b[j] - sum_b) * scale
            c[j], d[j] = (c[j] - sum_c) * scale, (d[j] - sum_d) * scale
            i += 4
        for row in A[i:]:
            total = 0.0
            for k in range(j):
                total += row[k] * pivot_row[k]
            row[j] = (row[j] - total) * scale
    return np.tril(A)
