"""Escape times of the Mandelbrot set, with a mask of the points still inside."""

import numpy as np

KIND = "mixed"


def inputs(rng, scale):
    n = int(400 * scale**0.5)
    shift = rng.uniform(-0.01, 0.01)
    return np.linspace(-2, 0.6, n) + shift, np.linspace(-1.2, 1.2, n) + shift, 80


def run(xs, ys, max_iterations):
    c = xs[np.newaxis, :] + 1j * ys[:, np.newaxis]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int64)
    for _ in range(max_iterations):
        inside = np.abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        counts += inside
    return counts
