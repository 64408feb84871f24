"""One scan, with the sum over pairs as a matrix product."""

import jax
import jax.numpy as jnp
from jax import lax

UPDATES = (0, 1)


def acceleration(position, mass, softening):
    square = softening**2 + sum((x - x[:, None]) ** 2 for x in position.T)
    pull = mass * lax.rsqrt(square) ** 3
    sums = pull @ jnp.column_stack([position, jnp.ones(len(mass))])
    return sums[:, :3] - position * sums[:, 3:]


@jax.jit(static_argnames="steps")
def run(position, velocity, mass, dt, softening, steps):
    def leap(state, _):
        position, velocity, acc = state
        velocity += 0.5 * dt * acc
        position += dt * velocity
        acc = acceleration(position, mass, softening)
        velocity += 0.5 * dt * acc
        return (position, velocity, acc), 0.5 * jnp.sum(mass[:, None] * velocity**2)

    state = position, velocity, acceleration(position, mass, softening)
    (position, velocity, _), kinetic = lax.scan(leap, state, length=steps)
    return kinetic, position, velocity
