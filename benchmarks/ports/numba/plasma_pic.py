"""One parallel pass a step pushes and deposits. The field solve is a precomputed matrix."""

import numpy as np
from numba import njit, prange

PARTS, BLOCK = 16, 512


@njit(fastmath=True, error_model="numpy")
def deposit(position, per_length, density):
    for x in position:
        cell = np.uint32(x * per_length)
        fraction = x * per_length - cell
        density[cell] += 1 - fraction
        density[cell + np.uint32(1)] += fraction


@njit(fastmath=True, error_model="numpy")
def push(position, velocity, field, per_length, length, dt):
    squares = 0.0
    for i in range(len(position)):
        x = position[i]
        cell = np.uint32(x * per_length)
        fraction = x * per_length - cell
        v = velocity[i] - dt * (
            (1 - fraction) * field[cell] + fraction * field[cell + np.uint32(1)]
        )
        x += dt * v
        position[i], velocity[i] = x - length * np.floor(x / length), v
        squares += v * v
    return squares


@njit(parallel=True, fastmath=True, error_model="numpy")
def advance(position, velocity, field, per_length, length, dt, densities):
    n, squares = len(position), 0.0
    for part in prange(PARTS):
        end = n * (part + 1) // PARTS
        for start in range(n * part // PARTS, end, BLOCK):
            x, v = position[start : min(end, start + BLOCK)], velocity[start:]
            squares += push(x, v, field, per_length, length, dt)
            deposit(x, per_length, densities[part])
    return squares


@njit(fastmath=True, error_model="numpy")
def simulate(position, velocity, length, solver, n_steps, dt):
    n, n_cells = len(position), len(solver)
    # Two ghost cells take the place of the modulus.
    field, densities = np.empty(n_cells + 2), np.zeros((PARTS, n_cells + 2))
    energy = np.empty((n_steps, 2))
    deposit(position, n_cells / length, densities[0])
    for step in range(n_steps):
        density = densities.sum(axis=0)
        density[0] += density[-2]
        density[1] += density[-1]
        for i in range(n_cells):
            total = 0.0
            for j in range(n_cells):
                total += solver[i, j] * (1 - density[j] * n_cells / n)
            field[i] = total
        field[-2], field[-1] = field[0], field[1]
        densities[:] = 0
        squares = advance(position, velocity, field, n_cells / length, length, dt, densities)
        energy[step, 0] = 0.5 * length * squares / n
        energy[step, 1] = 0.5 * length / n_cells * np.sum(field[:-2] ** 2)
    return field[:-2], energy


def run(position, velocity, length, n_cells, n_steps, dt=0.1):
    k = 2 * np.pi * np.fft.fftfreq(n_cells, d=length / n_cells)
    response = np.fft.ifft(np.append(0, -1j / k[1:])).real
    cells = np.arange(n_cells)
    return simulate(position, velocity, length, response[cells[:, None] - cells], n_steps, dt)
