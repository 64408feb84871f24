"""A scan over the logging periods, with a loop of steps inside."""

import jax
import jax.numpy as jnp
from jax import lax

UPDATES = (0, 1)


def laplacian(field):
    p = jnp.pad(field, 1, mode="wrap")
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * field


@jax.jit(static_argnames=("steps", "log_every"))
def simulate(u, v, Du, Dv, feed, kill, dt, steps, log_every):
    def step(_, fields):
        u, v = fields
        reaction = u * v * v
        du = Du * laplacian(u) - reaction + feed * (1 - u)
        return u + dt * du, v + dt * (Dv * laplacian(v) + reaction - (feed + kill) * v)

    def period(fields, start):
        u, v = step(start, fields)
        fields = lax.fori_loop(start + 1, jnp.minimum(start + log_every, steps), step, (u, v))
        return fields, jnp.array([v.mean(), v.std()])

    (u, v), history = lax.scan(period, (u, v), jnp.arange(0, steps, log_every))
    return history, u, v


def run(u, v, config):
    return simulate(u, v, **config)
