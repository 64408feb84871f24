"""A scan over the rows, each a vector pass and then a scan of one multiply-add a cell."""

import jax
from jax import lax

UPDATES = (0,)


@jax.jit(static_argnames="sweeps")
def run(u, f, h, omega, sweeps):
    weight = 0.25 * omega

    def relax_cell(left, known):
        return (weight * left + known,) * 2

    def relax_row(above, row):
        edge, known = row
        return (lax.scan(relax_cell, edge, known + weight * above)[1],) * 2

    def sweep(_, u):
        around = u[2:, 1:-1] + u[1:-1, 2:] - h * h * f[1:-1, 1:-1]
        known = (1 - omega) * u[1:-1, 1:-1] + weight * around
        return u.at[1:-1, 1:-1].set(lax.scan(relax_row, u[0, 1:-1], (u[1:-1, 0], known))[1])

    u = lax.fori_loop(0, sweeps, sweep, u)
    return u, u
