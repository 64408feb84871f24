"""Damped Jacobi sweeps (explicit heat flow) in a cube with fixed walls."""

KIND = "stencil"


def inputs(rng, scale):
    n = int(64 * scale ** (1 / 3))
    return rng.random((n, n, n)), 0.12, 40


def run(u, alpha, steps):
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] += alpha * (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * u[1:-1, 1:-1, 1:-1]
        )
    return u
