"""All shortest paths of a sparse road network, by Floyd-Warshall."""

import numpy as np

KIND = "stencil"


def inputs(rng, scale):
    n = int(340 * scale ** (1 / 3))
    lengths = np.where(rng.random((n, n)) < 0.1, rng.uniform(1, 50, (n, n)), np.inf)
    np.fill_diagonal(lengths, 0)
    return (lengths,)


def run(lengths):
    dist = lengths.copy()
    for k in range(len(dist)):
        dist = np.minimum(dist, dist[:, k, np.newaxis] + dist[np.newaxis, k, :])
    return dist
