"""XLA's own window reductions."""

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit(static_argnames=("size", "stride"))
def run(maps, size, stride):
    window = (1, size, size, 1), (1, stride, stride, 1), "VALID"
    largest = lax.reduce_window(maps, -jnp.inf, lax.max, *window)
    return largest, lax.reduce_window(maps, 0.0, lax.add, *window) / size**2
