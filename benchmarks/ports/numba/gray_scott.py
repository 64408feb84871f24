"""Both fields in one parallel pass, between two buffers with a ghost column each side."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def advance(u, v, new_u, new_v, Du, Dv, feed, kill, dt):
    rows, cols = u.shape[0], u.shape[1] - 2
    for row in prange(rows):
        i = np.int64(row)
        up, down = (i - 1) % rows, (i + 1) % rows
        u0, u1, u2, v0, v1, v2 = u[up], u[i], u[down], v[up], v[i], v[down]
        out_u, out_v = new_u[i], new_v[i]
        for j in range(cols):
            a, b = u1[j + 1], v1[j + 1]
            spread_u = u0[j + 1] + u2[j + 1] + u1[j] + u1[j + 2] - 4 * a
            spread_v = v0[j + 1] + v2[j + 1] + v1[j] + v1[j + 2] - 4 * b
            out_u[j + 1] = a + dt * (Du * spread_u - a * b * b + feed * (1 - a))
            out_v[j + 1] = b + dt * (Dv * spread_v + a * b * b - (feed + kill) * b)
        out_u[0], out_u[cols + 1] = out_u[cols], out_u[1]
        out_v[0], out_v[cols + 1] = out_v[cols], out_v[1]


@njit(fastmath=True, error_model="numpy")
def moments(v):
    total = squares = 0.0
    for row in v:
        for j in range(len(row) - 2):
            total += row[j + 1]
            squares += row[j + 1] ** 2
    count = v.shape[0] * (v.shape[1] - 2)
    return total / count, np.sqrt(squares / count - (total / count) ** 2)


@njit(fastmath=True, error_model="numpy")
def simulate(u, v, rates, steps, log_every):
    new_u, new_v = np.empty_like(u), np.empty_like(v)
    history = np.empty(((steps + log_every - 1) // log_every, 2))
    for step in range(steps):
        advance(u, v, new_u, new_v, *rates)
        u, v, new_u, new_v = new_u, new_v, u, v
        if step % log_every == 0:
            history[step // log_every] = moments(v)
    return u, v, history


def run(u, v, config):
    padded = (np.hstack([field[:, -1:], field, field[:, :1]]) for field in (u, v))
    rates = tuple(config[name] for name in ("Du", "Dv", "feed", "kill", "dt"))
    new_u, new_v, history = simulate(*padded, rates, config["steps"], config["log_every"])
    u[:], v[:] = new_u[:, 1:-1], new_v[:, 1:-1]
    return history
