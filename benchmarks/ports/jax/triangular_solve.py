"""All loads at once, a row of the factor a trip."""

import jax
import jax.numpy as jnp
from jax import lax


def substitute(M, b, rows):
    def solve_row(x, i):
        return x.at[i].set((b[i] - M[i] @ x) / M[i, i]), None

    return lax.scan(solve_row, jnp.zeros_like(b), rows)[0]


@jax.jit
def run(L, loads):
    rows = jnp.arange(len(L))
    return substitute(L.T, substitute(L, loads.T, rows), rows[::-1]).T
