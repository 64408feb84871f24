"""Jacobi sweeps for a heated rod with fixed ends."""

import numpy as np

KIND = "stencil"


def inputs(rng, scale):
    n = int(30_000 * scale)
    return rng.random(n), np.sin(np.linspace(0, np.pi, n)) * 1e-3, 2000


def run(u, source, sweeps):
    for _ in range(sweeps):
        u[1:-1] = 0.5 * (u[:-2] + u[2:] + source[1:-1])
    return u
