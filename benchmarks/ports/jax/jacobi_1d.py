"""One compiled loop, two sweeps a trip so that the buffers alternate without a copy."""

import jax
import jax.numpy as jnp
from jax import lax

UPDATES = (0,)


@jax.jit(static_argnames="sweeps")
def run(u, source, sweeps):
    def sweep(_, u):
        return jnp.concatenate([u[:1], 0.5 * (u[:-2] + u[2:] + source[1:-1]), u[-1:]])

    u = lax.fori_loop(0, sweeps, sweep, u, unroll=2)
    return u, u
