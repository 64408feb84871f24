"""One parallel loop, with an exponential and a logarithm of its own that vectorise."""

import math

import numpy as np
from numba import njit, prange

CDF_COEFFS = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))
ATANH_SERIES = tuple(1 / k for k in range(17, 0, -2))
SQRT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


@njit(inline="always", fastmath=True, error_model="numpy")
def horner(coefficients, x):
    total = 0.0
    for k in range(len(coefficients)):
        total = total * x + coefficients[k]
    return total


@njit(inline="always", fastmath=True, error_model="numpy")
def exp(x):
    x = max(x, -700.0)
    twos = np.rint(x / np.log(2))
    power = np.int64((np.int64(twos) + 1023) << 52).view(np.float64)
    return horner(EXP_SERIES, x - twos * np.log(2)) * power


@njit(inline="always", fastmath=True, error_model="numpy")
def log(x):
    bits = np.float64(x).view(np.int64)
    twos = (bits - SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    return twos * np.log(2) + 2 * s * horner(ATANH_SERIES, s * s)


@njit(inline="always", fastmath=True, error_model="numpy")
def norm_pdf(x):
    return exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


@njit(inline="always", fastmath=True, error_model="numpy")
def norm_cdf(x, density):
    t = 1 / (1 + 0.2316419 * abs(x))
    tail = density * t * horner(CDF_COEFFS, t)
    return 1 - tail if x >= 0 else tail


@njit(parallel=True, fastmath=True, error_model="numpy")
def price_book(spot, strike, expiry, vol, is_call, position, rate, dividend, outputs):
    book_value = book_vega = 0.0
    for i in prange(len(spot)):
        sign, s, k, t, v = 1.0 if is_call[i] else -1.0, spot[i], strike[i], expiry[i], vol[i]
        sqrt_t = np.sqrt(t)
        d1 = (log(s / k) + (rate - dividend + 0.5 * v * v) * t) / (v * sqrt_t)
        d2 = d1 - v * sqrt_t
        carry, density = exp(-dividend * t), norm_pdf(d1)
        nd1, nd2 = norm_cdf(sign * d1, density), norm_cdf(sign * d2, norm_pdf(d2))
        value = sign * (s * carry * nd1 - k * exp(-rate * t) * nd2)
        sensitivity = s * carry * density * sqrt_t / 100
        outputs[0, i], outputs[1, i], outputs[3, i] = value, sign * carry * nd1, sensitivity
        outputs[2, i] = carry * density / (s * v * sqrt_t)
        book_value += position[i] * value
        book_vega += position[i] * sensitivity
    return book_value, book_vega


def run(spot, strike, expiry, vol, is_call, position, rate, dividend=0.01):
    outputs = np.empty((4, len(spot)))
    totals = price_book(spot, strike, expiry, vol, is_call, position, rate, dividend, outputs)
    names = "price", "delta", "gamma", "vega", "book_value", "book_vega"
    return dict(zip(names, (*outputs, *totals), strict=True))
