"""Two buffers in turn, with the planes shared among threads."""

from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def sweep(u, new, alpha):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            row, out = u[i, j], new[i, j]
            front, back, above, below = u[i - 1, j], u[i + 1, j], u[i, j - 1], u[i, j + 1]
            for k in range(len(row) - 2):
                around = front[k + 1] + back[k + 1] + above[k + 1] + below[k + 1]
                out[k + 1] = (1 - 6 * alpha) * row[k + 1] + alpha * (around + row[k] + row[k + 2])


def run(u, alpha, steps):
    a, b = (u.copy(), u) if steps % 2 else (u, u.copy())
    for _ in range(steps):
        sweep(a, b, alpha)
        a, b = b, a
    return u
