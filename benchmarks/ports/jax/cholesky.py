"""A column a trip, as one product with the finished columns."""

import jax
import jax.numpy as jnp
from jax import lax

UPDATES = (0,)


@jax.jit
def run(A):
    index = jnp.arange(len(A))

    def add_column(j, U):
        column = A[j] - U[:, j] @ U
        return U.at[j].set(jnp.where(index >= j, column * lax.rsqrt(column[j]), 0))

    L = lax.fori_loop(0, len(A), add_column, jnp.zeros_like(A)).T
    return L, L + jnp.triu(A, 1)
