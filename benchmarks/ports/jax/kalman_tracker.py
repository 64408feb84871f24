"""One scan, with a closed-form inverse, and products written so that XLA fuses them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def product(A, B):
    return sum(A[:, k, None] * B[k] for k in range(len(B)))


@jax.jit(static_argnames=("dt", "accel_std", "fix_std"))
def run(fixes, dt, accel_std=0.5, fix_std=0.8):
    G = np.vstack([0.5 * dt**2 * np.eye(2), dt * np.eye(2)])
    F, H = np.eye(4) + dt * np.eye(4, k=2), np.eye(2, 4)
    Q, R = accel_std**2 * G @ G.T, fix_std**2 * np.eye(2)

    def track(state, z):
        x, P = product(F, state[0]), product(product(F, state[1]), F.T) + Q
        innovation, PH = z[:, None] - product(H, x), product(P, H.T)
        (a, b), (c, d) = product(H, PH) + R
        det = a * d - b * c
        S_inv = jnp.array([[d, -b], [-c, a]]) / det
        K = product(PH, S_inv)
        A = np.eye(4) - product(K, H)
        seen = ~jnp.isnan(z[0] + z[1])
        x = jnp.where(seen, x + product(K, innovation), x)
        P = jnp.where(seen, product(product(A, P), A.T) + product(product(K, R), K.T), P)
        distance = product(innovation.T, product(S_inv, innovation))[0, 0]
        surprise = jnp.where(seen, distance + jnp.log((2 * np.pi) ** 2 * det), 0)
        return (x, P), (x[:, 0], P[0, 0] + P[1, 1], surprise)

    _, (states, spread, surprise) = lax.scan(track, (jnp.zeros((4, 1)), 100 * jnp.eye(4)), fixes)
    return states, jnp.sqrt(spread), -0.5 * surprise.sum()
