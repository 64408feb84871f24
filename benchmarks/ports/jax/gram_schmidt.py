"""On the transpose, with all the projections of a trip as one masked product."""

import jax
import jax.numpy as jnp
from jax import lax

UPDATES = (0,)


@jax.jit
def run(A):
    index = jnp.arange(A.shape[1])

    def project_out(columns, k):
        q = columns[k] / jnp.linalg.norm(columns[k])
        r = jnp.where(index >= k, columns @ q, 0)
        return columns - jnp.outer(jnp.where(index > k, r, 0), q), (q, r)

    columns, (Q, R) = lax.scan(project_out, A.T, index)
    return (Q.T, R), columns.T
