"""Heat spreading over a plate that no rank holds all of: `mpiexec -n 4 python heat_on_ranks.py`."""

import numpy as np

import sot_runtime as sot

ROWS, COLUMNS = 1000, 800


@sot.jit
def diffuse(u, steps):
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u.max()


mesh = sot.dist.Mesh()
(ranks,) = mesh.shape
rows = np.array_split(np.arange(ROWS), ranks)[mesh.rank]
hot = np.hypot(rows[:, None] - ROWS / 2, np.arange(COLUMNS) - COLUMNS / 2) < 10
plate = sot.dist.from_local(100.0 * hot, mesh, [0, -1])

report = sot.explain(diffuse, plate, 10)  # every rank makes the call, and one prints
hottest = diffuse(plate, 200)
if mesh.rank == 0:
    print(report)
    print(f"\n{plate.shape} on {ranks} rank{'s' * (ranks > 1)}, in blocks of {plate.local_shape}")
    print(f"The hottest point is at {hottest} degrees")
