"""The windows of each output row are unfolded into a matrix for BLAS, images in parallel."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def run(images, weights, bias):
    batch, height, width, channels = images.shape
    k, filters = weights.shape[0], weights.shape[3]
    rows, cols, strip = height - k + 1, width - k + 1, k * channels
    lines = images.reshape(batch, height, width * channels)
    matrix = weights.reshape(k * strip, filters)
    out = np.empty((batch, rows, cols, filters), np.float32)
    for image in prange(batch):
        # Each line is unfolded once, since the windows of k output rows share it.
        unfolded = np.empty((height * strip, cols), np.float32)
        for i in range(height):
            for offset in range(strip):
                line, target = lines[image, i, offset:], unfolded[i * strip + offset]
                for j in range(cols):
                    target[j] = line[np.uint64(j * channels)]
        for i in range(rows):
            row = out[image, i]
            np.dot(unfolded[i * strip : (i + k) * strip].T, matrix, row)
            for j in range(cols):
                for f in range(filters):
                    row[j, f] = max(row[j, f] + bias[f], np.float32(0))
    return out
