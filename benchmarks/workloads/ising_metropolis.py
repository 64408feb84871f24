"""Single-spin Metropolis sweeps of the 2-D Ising model with pre-drawn random numbers."""

import numpy as np

KIND = "scalar"


def total_energy(spins):
    n = spins.shape[0]
    energy = 0.0
    for i in range(n):
        for j in range(n):
            energy -= spins[i, j] * (spins[(i + 1) % n, j] + spins[i, (j + 1) % n])
    return energy


def inputs(rng, scale):
    n, sweeps = 32, max(2, int(20 * scale))
    spins = rng.choice(np.array([-1, 1], dtype=np.int8), size=(n, n))
    sites = rng.integers(0, n, (sweeps, n * n, 2))
    return spins, sites, rng.random((sweeps, n * n)), 0.42


def run(spins, sites, uniforms, beta):
    n = spins.shape[0]
    sweeps, moves = uniforms.shape
    energy = total_energy(spins)
    energies, magnetisation = np.zeros(sweeps), np.zeros(sweeps)
    accepted = 0
    for sweep in range(sweeps):
        for move in range(moves):
            i, j = sites[sweep, move]
            field = (
                spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
            )
            delta = 2.0 * spins[i, j] * field
            if delta <= 0 or uniforms[sweep, move] < np.exp(-beta * delta):
                spins[i, j] *= -1
                energy += delta
                accepted += 1
        energies[sweep] = energy / spins.size
        magnetisation[sweep] = spins.mean()
    return energies, magnetisation, accepted / uniforms.size
