"""Dense matrices as tuples of rows, which stay in registers, and a closed-form inverse."""

import numpy as np
from numba import njit

jit = njit(fastmath={"contract", "reassoc", "arcp", "nsz"}, error_model="numpy", forceinline=True)


@jit
def dot(a, b):
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@jit
def apply4(M, x):
    return dot(M[0], x), dot(M[1], x), dot(M[2], x), dot(M[3], x)


@jit
def apply2(M, x):
    return dot(M[0], x), dot(M[1], x)


@jit
def outer44(A, B):
    """A @ B.T, where each has four rows."""
    return apply4(B, A[0]), apply4(B, A[1]), apply4(B, A[2]), apply4(B, A[3])


@jit
def outer42(A, B):
    """A @ B.T, where A has four rows and B has two."""
    return apply2(B, A[0]), apply2(B, A[1]), apply2(B, A[2]), apply2(B, A[3])


@jit
def add(a, b, s):
    return a[0] + s * b[0], a[1] + s * b[1], a[2] + s * b[2], a[3] + s * b[3]


@jit
def add44(A, B, s):
    return add(A[0], B[0], s), add(A[1], B[1], s), add(A[2], B[2], s), add(A[3], B[3], s)


@jit
def track(fixes, F, H, H_T, Q, R, identity, P):
    states, spread = np.empty((len(fixes), 4)), np.empty(len(fixes))
    x, log_likelihood = (0.0, 0.0, 0.0, 0.0), 0.0
    for t in range(len(fixes)):
        x = apply4(F, x)
        P = add44(outer44(outer44(F, P), F), Q, 1.0)
        if not (np.isnan(fixes[t, 0]) or np.isnan(fixes[t, 1])):
            innovation = fixes[t, 0] - dot(H[0], x), fixes[t, 1] - dot(H[1], x)
            HP = apply4(P, H[0]), apply4(P, H[1])
            a, b = dot(HP[0], H[0]) + R[0][0], dot(HP[0], H[1]) + R[0][1]
            c, d = dot(HP[1], H[0]) + R[1][0], dot(HP[1], H[1]) + R[1][1]
            det = a * d - b * c
            S_inv = (d / det, -b / det), (-c / det, a / det)
            K = outer42(outer42(P, H), S_inv)
            x = add(x, apply4(K, innovation), 1.0)
            A = add44(identity, outer44(K, H_T), -1.0)
            P = add44(outer44(outer44(A, P), A), outer44(outer42(K, R), K), 1.0)
            distance = dot(innovation, apply2(S_inv, innovation))
            log_likelihood -= 0.5 * (distance + np.log((2 * np.pi) ** 2 * det))
        states[t, 0], states[t, 1], states[t, 2], states[t, 3] = x
        spread[t] = np.sqrt(P[0][0] + P[1][1])
    return states, spread, log_likelihood


def run(fixes, dt, accel_std=0.5, fix_std=0.8):
    G = np.vstack([0.5 * dt**2 * np.eye(2), dt * np.eye(2)])
    F, H = np.eye(4) + dt * np.eye(4, k=2), np.eye(2, 4)
    matrices = F, H, H.T, accel_std**2 * G @ G.T, fix_std**2 * np.eye(2), np.eye(4), 100 * np.eye(4)
    return track(fixes, *(tuple(map(tuple, matrix.tolist())) for matrix in matrices))
