"""Leapfrog steps of a softened gravitational n-body system, with all pairs broadcast."""

import numpy as np

KIND = "mixed"


def inputs(rng, scale):
    n = int(250 * scale**0.5)
    mass = rng.uniform(0.5, 1.5, n) / n
    return rng.normal(size=(n, 3)), rng.normal(0, 0.3, (n, 3)), mass, 0.01, 0.1, 15


def acceleration(position, mass, softening):
    offset = position[np.newaxis, :, :] - position[:, np.newaxis, :]
    inverse_cube = (np.sum(offset**2, axis=2) + softening**2) ** -1.5
    return np.sum(offset * (mass * inverse_cube)[:, :, np.newaxis], axis=1)


def run(position, velocity, mass, dt, softening, steps):
    kinetic = np.zeros(steps)
    acc = acceleration(position, mass, softening)
    for step in range(steps):
        velocity += 0.5 * dt * acc
        position += dt * velocity
        acc = acceleration(position, mass, softening)
        velocity += 0.5 * dt * acc
        kinetic[step] = 0.5 * np.sum(mass * np.sum(velocity**2, axis=1))
    return kinetic
