"""Over-relaxed Gauss-Seidel sweeps for Poisson's equation, cell by cell."""

import numpy as np

KIND = "scalar"


def inputs(rng, scale):
    n = int(80 * scale**0.5)
    return np.zeros((n, n)), rng.normal(size=(n, n)), 1 / (n - 1), 1.5, 15


def run(u, f, h, omega, sweeps):
    rows, cols = u.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            for j in range(1, cols - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                u[i, j] += omega * (0.25 * (around - h * h * f[i, j]) - u[i, j])
    return u
