"""A scan over the anti-diagonals, and a while loop for the path."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


@jax.jit
def align(query, template, window):
    a, b = ((x - x.mean()) / x.std() for x in (query, template))
    n, m = len(a), len(b)
    rows, backwards = jnp.arange(1, n + 1), jnp.pad(b[::-1], n)

    # Entry i of diagonal d is the cell (i, d - i).
    def fill_diagonal(state, d):
        older, last = state
        samples = lax.dynamic_slice(backwards, (n + m + 1 - d,), (n,))
        best = jnp.minimum(jnp.minimum(last[:-1], last[1:]), older[:-1])
        banded = (rows < d) & (d - rows <= m) & (jnp.abs(d - 2 * rows) <= window)
        cells = jnp.where(banded, (a - samples) ** 2 + best, jnp.inf)
        new = jnp.pad(cells, (1, 0), constant_values=jnp.inf)
        return (last, new), new

    far = jnp.full(n + 1, jnp.inf)
    first = far.at[0].set(0), far
    cost = jnp.vstack([*first, lax.scan(fill_diagonal, first, jnp.arange(2, n + m + 1))[1]])

    def step_back(state):
        i, j, start, path = state
        diagonal, up, left = cost[i + j - 2, i - 1], cost[i + j - 1, i - 1], cost[i + j - 1, i]
        both = diagonal <= jnp.minimum(up, left)
        path = path.at[start - 1].set(jnp.array([i - 1, j - 1]))
        return i - (both | (up <= left)), j - (both | (up > left)), start - 1, path

    state = n, m, n + m, jnp.zeros((n + m, 2), int)
    _, _, start, path = lax.while_loop(lambda s: (s[0] > 0) & (s[1] > 0), step_back, state)
    return jnp.sqrt(cost[-1, -1]), start, path


def run(query, template, window):
    distance, start, path = align(query, template, window)
    return distance, np.asarray(path)[int(start) :]
