"""Masked rank-one updates, in stages that shrink, since shapes are fixed within a loop."""

import jax
import jax.numpy as jnp
from jax import lax

UPDATES = (0,)

STAGES = 6


def eliminate(k, state):
    A, order = state
    index = jnp.arange(len(A))
    p = jnp.argmax(jnp.where(index >= k, jnp.abs(A[:, k]), -1))
    swap = jnp.where(index == k, p, jnp.where(index == p, k, index))
    pivot_row, factors = A[p], jnp.where(index > k, A[swap, k] / A[p, k], 0)
    updated = A[swap] - jnp.outer(factors, jnp.where(index > k, pivot_row, 0))
    return jnp.where((index > k)[:, None] & (index == k), factors[:, None], updated), order[swap]


@jax.jit
def run(A):
    n = len(A)
    order = jnp.arange(n)
    for stage in range(STAGES):
        start, stop = n * stage // STAGES, n * (stage + 1) // STAGES
        state = A[start:, start:], jnp.arange(n - start)
        corner, moves = lax.fori_loop(0, stop - start, eliminate, state)
        A = A.at[start:].set(jnp.hstack([A[start:, :start][moves], corner]))
        order = order.at[start:].set(order[start:][moves])
    return order, A
