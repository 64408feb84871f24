"""Forward and back substitution with a Cholesky factor, for one load after another."""

import numpy as np

KIND = "small"


def inputs(rng, scale):
    n = 300
    L = np.tril(rng.normal(size=(n, n)), -1) / n + np.diag(rng.uniform(1, 2, n))
    return L, rng.normal(size=(max(1, int(60 * scale)), n))


def forward(L, b):
    y = np.zeros_like(b)
    for i in range(len(b)):
        y[i] = (b[i] - L[i, :i] @ y[:i]) / L[i, i]
    return y


def backward(U, y):
    x = np.zeros_like(y)
    for i in range(len(y) - 1, -1, -1):
        x[i] = (y[i] - U[i, i + 1 :] @ x[i + 1 :]) / U[i, i]
    return x


def run(L, loads):
    solutions = np.empty_like(loads)
    for k in range(len(loads)):
        solutions[k] = backward(L.T, forward(L, loads[k]))
    return solutions
