"""One scan, with both weights deposited by one complex scatter."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

UPDATES = (0, 1)


@jax.jit(static_argnames=("length", "n_cells", "n_steps"))
def run(position, velocity, length, n_cells, n_steps, dt=0.1):
    dx, per_cell = length / n_cells, position.size / n_cells
    response = np.append(0, -1j / (2 * np.pi * np.fft.rfftfreq(n_cells, d=dx)[1:]))
    unchecked = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

    def step(particles, _):
        position, velocity = particles
        cell = jnp.minimum((position / dx).astype(jnp.int32), n_cells - 1)
        fraction = position / dx - cell
        weights = lax.complex(1 - fraction, fraction)
        sums = jnp.zeros(n_cells, complex).at[cell].add(weights, **unchecked)
        charge = 1 - (sums.real + jnp.roll(sums.imag, 1)) / per_cell
        field = jnp.fft.irfft(response * jnp.fft.rfft(charge), n_cells)
        left, right = (f.at[cell].get(**unchecked) for f in (field, jnp.roll(field, -1)))
        velocity -= dt * (left + fraction * (right - left))
        position += dt * velocity
        position -= length * jnp.floor(position / length)
        energy = jnp.array([0.5 * length * jnp.mean(velocity**2), 0.5 * dx * field @ field])
        return (position, velocity), (field, energy)

    particles, (fields, energy) = lax.scan(step, (position, velocity), length=n_steps)
    return (fields[-1], energy), *particles
