"""A convolution layer over a batch of images, one window at a time."""

import numpy as np

KIND = "small"


def inputs(rng, scale):
    side = int(48 * scale**0.5)
    images = rng.random((8, side, side, 3), dtype=np.float32)
    weights = rng.standard_normal((5, 5, 3, 16), dtype=np.float32)
    return images, weights, rng.standard_normal(16, dtype=np.float32)


def run(images, weights, bias):
    batch, height, width, _ = images.shape
    k, filters = weights.shape[0], weights.shape[3]
    out = np.empty((batch, height - k + 1, width - k + 1, filters), dtype=np.float32)
    for i in range(height - k + 1):
        for j in range(width - k + 1):
            window = images[:, i : i + k, j : j + k, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * weights, axis=(1, 2, 3))
    return np.maximum(out + bias, 0)
