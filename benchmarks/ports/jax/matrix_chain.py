"""A diagonal a trip, from tables laid out by span so that the options are plain slices."""

import jax
import jax.numpy as jnp
from jax import lax

PLACE_BITS = 16


@jax.jit
def run(dims):
    n = len(dims) - 1
    index, padded = jnp.arange(n), jnp.pad(dims, (0, n))
    inner = padded[index[:, None] + index + 1]

    def fill_diagonal(tables, span):
        # by_start[s, i] is cost[i, i + s], and by_end[n - 1 - s, j] is cost[j - s, j].
        by_start, by_end = tables
        right = lax.dynamic_slice(by_end, (n - span, span), (n, n))
        outer = dims[:-1] * lax.dynamic_slice(padded, (span + 1,), (n,))
        keys = (by_start + right + outer * inner) << PLACE_BITS | index[:, None]
        best = jnp.where(index[:, None] < span, keys, 1 << 62).min(axis=0)
        cost = jnp.where(index < n - span, best >> PLACE_BITS, 0)
        by_end = lax.dynamic_update_slice(by_end, cost[None], (n - 1 - span, span))
        return (by_start.at[span].set(cost), by_end), index + (best & (1 << PLACE_BITS) - 1)

    tables = jnp.zeros((n, n), int), jnp.zeros((2 * n, 2 * n), int)
    (by_start, _), splits = lax.scan(fill_diagonal, tables, index[1:])
    i, span = index[:, None], index - index[:, None]
    return jnp.triu(by_start[span, i], 1), jnp.triu(splits[span - 1, i], 1)
