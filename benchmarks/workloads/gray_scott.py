"""Gray-Scott reaction-diffusion on a periodic grid, advanced in place."""

import numpy as np

KIND = "stencil"


def laplacian(field):
    return (
        np.roll(field, 1, axis=0)
        + np.roll(field, -1, axis=0)
        + np.roll(field, 1, axis=1)
        + np.roll(field, -1, axis=1)
        - 4 * field
    )


def inputs(rng, scale):
    n = int(200 * scale**0.5)
    u = 1 - 0.02 * rng.random((n, n))
    v = 0.02 * rng.random((n, n))
    for row, col in rng.integers(0, n - 10, (max(1, n // 16), 2)):
        u[row : row + 10, col : col + 10] = 0.5
        v[row : row + 10, col : col + 10] = 0.25
    config = {
        "Du": 0.16,
        "Dv": 0.08,
        "feed": 0.035,
        "kill": 0.062,
        "dt": 1.0,
        "steps": 120,
        "log_every": 20,
    }
    return u, v, config


def run(u, v, config):
    feed, kill, dt = config["feed"], config["kill"], config["dt"]
    history = []
    for step in range(config["steps"]):
        reaction = u * v**2
        du = config["Du"] * laplacian(u) - reaction + feed * (1 - u)
        dv = config["Dv"] * laplacian(v) + reaction - (feed + kill) * v
        u += dt * du
        v += dt * dv
        if step % config.get("log_every", 10) == 0:
            history.append((v.mean(), v.std()))
    return np.array(history)
