"""The cheapest order for a chain of matrix products, by a table over intervals."""

import numpy as np

KIND = "small"


def inputs(rng, scale):
    return (rng.integers(5, 200, int(170 * scale**0.5) + 1),)


def run(dims):
    n = len(dims) - 1
    cost = np.zeros((n, n), dtype=np.int64)
    split = np.zeros((n, n), dtype=np.int64)
    for span in range(1, n):
        for i in range(n - span):
            j = i + span
            last_product = dims[i] * dims[j + 1] * dims[i + 1 : j + 1]
            options = cost[i, i:j] + cost[i + 1 : j + 1, j] + last_product
            best = np.argmin(options)
            cost[i, j] = options[best]
            split[i, j] = i + best
    return cost, split
