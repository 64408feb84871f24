"""One compiled loop, with the row and column taken first so that it updates in place."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def run(lengths):
    def relax(k, state):
        dist, column, row = state
        dist = jnp.minimum(dist, column[:, None] + row)
        return dist, dist[:, k + 1], dist[k + 1]

    return lax.fori_loop(0, len(lengths), relax, (lengths, lengths[:, 0], lengths[0]))[0]
