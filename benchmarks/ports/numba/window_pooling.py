"""Separable: down whole lines first, then along them. Images run in parallel."""

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True, error_model="numpy")
def run(maps, size, stride):
    batch, height, width, channels = maps.shape
    rows, cols = (height - size) // stride + 1, (width - size) // stride + 1
    largest = np.empty((batch, rows, cols, channels), np.float32)
    average = np.empty_like(largest)
    lines = maps.reshape(batch, height, width * channels)
    scale, span = np.float32(1 / size**2), (width - size + 1) * channels
    for image in prange(batch):
        tops, sums = np.empty(width * channels, np.float32), np.empty(width * channels, np.float32)
        top, total = np.empty(span, np.float32), np.empty(span, np.float32)
        for i in range(rows):
            line = lines[image, i * stride]
            for x in range(len(line)):
                tops[x] = sums[x] = line[x]
            for down in range(1, size):
                line = lines[image, i * stride + down]
                for x in range(len(line)):
                    tops[x] = max(tops[x], line[x])
                    sums[x] += line[x]
            for x in range(span):
                top[x], total[x] = tops[x], sums[x]
            for across in range(1, size):
                next_tops, next_sums = tops[across * channels :], sums[across * channels :]
                for x in range(span):
                    top[x] = max(top[x], next_tops[x])
                    total[x] += next_sums[x]
            for j in range(cols):
                start = np.uint64(j * stride * channels)
                for c in range(np.uint64(channels)):
                    largest[image, i, j, c] = top[start + c]
                    average[image, i, j, c] = total[start + c] * scale
    return largest, average
