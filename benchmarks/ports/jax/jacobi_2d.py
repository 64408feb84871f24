"""One compiled while loop."""

import jax
import jax.numpy as jnp
from jax import lax

UPDATES = (0,)


@jax.jit
def run(u, max_sweeps, tolerance):
    walls = u.at[1:-1, 1:-1].set(0)

    def sweep(state):
        done, u, _, _ = state
        inner = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        new = jnp.pad(inner, 1) + walls
        change = jnp.max(jnp.abs(new - u))
        return done + 1, new, u, change

    def unfinished(state):
        return (state[0] < max_sweeps) & (state[3] >= tolerance)

    done, u, before, change = lax.while_loop(unfinished, sweep, (0, u, u, jnp.inf))
    return (u, change), jnp.where(done % 2, before, u)
