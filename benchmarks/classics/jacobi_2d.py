"""Jacobi sweeps for Laplace's equation on a plate, until the change is small."""

import numpy as np

KIND = "stencil"


def inputs(rng, scale):
    n = int(400 * scale**0.5)
    u = 0.1 * rng.random((n, n))
    u[0] = np.sin(np.linspace(0, np.pi, n))
    return u, 100, 1e-6


def run(u, max_sweeps, tolerance):
    new = u.copy()
    change = np.inf
    for _ in range(max_sweeps):
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        change = np.max(np.abs(new - u))
        u, new = new, u
        if change < tolerance:
            break
    return u, change
