"""D2Q9 lattice Boltzmann flow through a periodic bed of circular grains."""

import numpy as np

KIND = "stencil"

VELOCITIES = np.array(
    [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
)
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def moments(f):
    density = f.sum(axis=0)
    velocity = np.einsum("qd,qxy->dxy", VELOCITIES, f) / density
    return density, velocity


def equilibrium(density, velocity):
    cu = 3 * np.tensordot(VELOCITIES, velocity, axes=1)
    speed2 = velocity[0] ** 2 + velocity[1] ** 2
    return WEIGHTS[:, None, None] * density * (1 + cu + 0.5 * cu**2 - 1.5 * speed2)


def inputs(rng, scale):
    nx, ny = int(160 * scale**0.5), int(80 * scale**0.5)
    x, y = np.ogrid[:nx, :ny]
    solid = np.zeros((nx, ny), dtype=bool)
    for cx, cy in rng.random((max(1, int(14 * scale)), 2)) * (nx, ny):
        solid |= (x - cx) ** 2 + (y - cy) ** 2 < 30
    f = WEIGHTS[:, None, None] * (1 + 0.01 * rng.standard_normal((9, nx, ny)))
    return f, solid, 0.8, 1e-4, 40


def run(f, solid, tau, body_force, n_steps):
    for _ in range(n_steps):
        density, velocity = moments(f)
        velocity[0] += tau * body_force / density
        collided = f - (f - equilibrium(density, velocity)) / tau
        collided[:, solid] = f[:, solid][OPPOSITE]
        for q, (cx, cy) in enumerate(VELOCITIES):
            f[q] = np.roll(collided[q], (cx, cy), axis=(0, 1))

    density, velocity = moments(f)
    velocity[:, solid] = 0
    permeability = (tau - 0.5) / 3 * velocity[0].mean() / body_force
    return density, velocity, permeability
