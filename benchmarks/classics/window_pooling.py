"""Overlapping maximum and average pooling of feature maps, one window at a time."""

import numpy as np

KIND = "small"


def inputs(rng, scale):
    side = int(112 * scale**0.5)
    return rng.random((8, side, side, 32), dtype=np.float32), 3, 2


def run(maps, size, stride):
    batch, height, width, channels = maps.shape
    rows, cols = (height - size) // stride + 1, (width - size) // stride + 1
    largest = np.empty((batch, rows, cols, channels), dtype=maps.dtype)
    average = np.empty_like(largest)
    for i in range(rows):
        for j in range(cols):
            window = maps[:, i * stride : i * stride + size, j * stride : j * stride + size, :]
            largest[:, i, j, :] = window.max(axis=(1, 2))
            average[:, i, j, :] = window.mean(axis=(1, 2))
    return largest, average
