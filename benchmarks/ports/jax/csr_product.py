"""A gather and a sum by segments."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(static_argnames="iterations")
def run(data, indices, indptr, x, iterations):
    rows = jnp.cumsum(jnp.zeros(len(data), jnp.int32).at[indptr[1:-1]].add(1))

    def iterate(_, x):
        terms = data * x.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
        y = jax.ops.segment_sum(terms, rows, len(x), indices_are_sorted=True)
        return y / jnp.linalg.norm(y)

    return lax.fori_loop(0, iterations, iterate, x)
