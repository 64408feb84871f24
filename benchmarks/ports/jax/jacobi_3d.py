"""One compiled loop over the flattened cube, where each neighbour is a contiguous slice."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

UPDATES = (0,)


@jax.jit(static_argnames="steps")
def run(u, alpha, steps):
    plane, row = u[0].size, u.shape[2]
    inside = np.pad(np.ones(np.subtract(u.shape, 2), bool), 1).ravel()[plane:-plane]

    def sweep(_, u):
        centre = u[plane:-plane]
        offsets = 1, -1, row, -row, plane, -plane
        around = sum(u[plane + offset : len(u) - plane + offset] for offset in offsets)
        relaxed = centre + alpha * (around - 6 * centre)
        return u.at[plane:-plane].set(jnp.where(inside, relaxed, centre))

    u = lax.fori_loop(0, steps, sweep, u.ravel()).reshape(u.shape)
    return u, u
