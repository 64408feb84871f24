"""LU factorisation in place with partial pivoting, by rank-one updates."""

import numpy as np

KIND = "stencil"


def inputs(rng, scale):
    n = int(420 * scale ** (1 / 3))
    return (rng.normal(size=(n, n)),)


def run(A):
    n = len(A)
    order = np.arange(n)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(A[k:, k]))
        if p != k:
            A[[k, p]] = A[[p, k]]
            order[k], order[p] = order[p], order[k]
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    return order
