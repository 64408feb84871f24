"""A scan over the rows, each a vector pass and then a running maximum."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def run(a, b, substitution, gap):
    profile = substitution[:, b]

    def fill_cell(left, best):
        return (jnp.maximum(best, left - gap),) * 2

    def fill_row(above, letter):
        best = jnp.maximum(above[:-1] + profile[letter], above[1:] - gap)
        return (jnp.append(above[0] - gap, lax.scan(fill_cell, above[0] - gap, best)[1]),) * 2

    top = -gap * jnp.arange(len(b) + 1)
    return jnp.vstack([top, lax.scan(fill_row, top, a)[1]])
