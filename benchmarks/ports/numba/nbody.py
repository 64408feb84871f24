"""Coordinates in separate arrays, so that the pair loop vectorises, and bodies in parallel."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def accelerate(coordinates, mass, softening, acc):
    x, y, z = coordinates[0], coordinates[1], coordinates[2]
    for i in prange(len(x)):
        ax = ay = az = 0.0
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            square = dx * dx + dy * dy + dz * dz + softening * softening
            pull = mass[j] / (square * np.sqrt(square))
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        acc[i, 0], acc[i, 1], acc[i, 2] = ax, ay, az


@njit(fastmath=True, error_model="numpy")
def run(position, velocity, mass, dt, softening, steps):
    kinetic, acc = np.zeros(steps), np.empty_like(position)
    coordinates = np.ascontiguousarray(position.T)
    accelerate(coordinates, mass, softening, acc)
    for step in range(steps):
        for i in range(len(mass)):
            for axis in range(3):
                velocity[i, axis] += 0.5 * dt * acc[i, axis]
                position[i, axis] += dt * velocity[i, axis]
                coordinates[axis, i] = position[i, axis]
        accelerate(coordinates, mass, softening, acc)
        for i in range(len(mass)):
            for axis in range(3):
                velocity[i, axis] += 0.5 * dt * acc[i, axis]
                kinetic[step] += 0.5 * mass[i] * velocity[i, axis] ** 2
    return kinetic
