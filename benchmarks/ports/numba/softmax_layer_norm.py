"""A row at a time, in parallel, with an exponential of its own that vectorises."""

import numpy as np
from numba import njit, prange

f32 = np.float32
TAYLOR = tuple(f32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))


@njit(fastmath=True, error_model="numpy")
def exp(x):
    x = max(x, f32(-80))
    twos = np.rint(x * f32(1 / np.log(2)))
    rest, series = x - twos * f32(np.log(2)), f32(0)
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    return series * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@njit(fastmath=True, error_model="numpy")
def ordered(bits):
    """Maps a float's bits to an integer of the same order, and back."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@njit(fastmath=True, error_model="numpy")
def transform(row, gain, bias, out):
    n = len(row)
    total = f32(0)
    for j in range(n):
        total += row[j]
    mean, squares = total / f32(n), f32(0)
    for j in range(n):
        squares += (row[j] - mean) * (row[j] - mean)
    scale, top = f32(1) / np.sqrt(squares / f32(n) + f32(1e-5)), np.int32(-(2**31))
    for j in range(n):
        out[j] = gain[j] * (row[j] - mean) * scale + bias[j]
        top = max(top, ordered(f32(out[j]).view(np.int32)))
    largest, total = np.int32(ordered(top)).view(np.float32), f32(0)
    for j in range(n):
        out[j] = exp(out[j] - largest)
        total += out[j]
    for j in range(n):
        out[j] *= f32(1) / total


@njit(parallel=True, fastmath=True, error_model="numpy")
def transform_rows(x, gain, bias, out):
    for i in prange(len(x)):
        transform(x[i], gain, bias, out[i])


def run(x, gain, bias):
    out = np.empty_like(x)  # NumPy asks for huge pages, and Numba does not
    transform_rows(x, gain, bias, out)
    return out
