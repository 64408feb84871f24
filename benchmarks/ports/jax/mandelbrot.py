"""Unrolled whole, so that XLA keeps each point in registers."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(static_argnames="max_iterations")
def run(xs, ys, max_iterations):
    x, y = jnp.meshgrid(xs, ys)

    # A point that has escaped only grows, up to infinity and NaN, so it needs no mask.
    def iterate(_, state):
        a, b, counts = state
        return a * a - b * b + x, 2 * a * b + y, counts + (a * a + b * b <= 4)

    state = jnp.zeros_like(x), jnp.zeros_like(x), jnp.zeros(x.shape, int)
    return lax.fori_loop(0, max_iterations, iterate, state, unroll=True)[2]
