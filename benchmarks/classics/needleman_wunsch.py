"""The Needleman-Wunsch score table of two DNA sequences."""

import numpy as np

KIND = "scalar"


def inputs(rng, scale):
    n = int(300 * scale**0.5)
    substitution = np.where(np.eye(4, dtype=bool), 2, -1)
    return rng.integers(0, 4, n), rng.integers(0, 4, n + n // 10), substitution, 2


def run(a, b, substitution, gap):
    score = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    score[:, 0] = -gap * np.arange(len(a) + 1)
    score[0, :] = -gap * np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            match = score[i - 1, j - 1] + substitution[a[i - 1], b[j - 1]]
            score[i, j] = max(match, score[i - 1, j] - gap, score[i, j - 1] - gap)
    return score
