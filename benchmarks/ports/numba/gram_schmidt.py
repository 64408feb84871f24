"""On the transpose, so that columns are contiguous, with the projections in parallel."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def project_out(q, columns, coefficients):
    for j in prange(len(columns)):
        column, total = columns[j], 0.0
        for i in range(len(q)):
            total += q[i] * column[i]
        coefficients[j] = total
        for i in range(len(q)):
            column[i] -= total * q[i]


@njit(fastmath=True, error_model="numpy")
def run(A):
    m, n = A.shape
    columns = np.ascontiguousarray(A.T)
    Q, R = np.empty((n, m)), np.zeros((n, n))
    for k in range(n):
        R[k, k] = np.sqrt(np.dot(columns[k], columns[k]))
        scale = 1 / R[k, k]
        for i in range(m):
            Q[k, i] = columns[k, i] * scale
        project_out(Q[k], columns[k + 1 :], R[k, k + 1 :])
    for i in range(m):
        for k in range(n):
            A[i, k] = columns[k, i]
    return Q.T, R
