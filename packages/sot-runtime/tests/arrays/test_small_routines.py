"""Searches, running totals, rolls and gathers in registers, against NumPy to the bit."""

import numpy as np
import pytest
from array_harness import agree, observe, sample


@pytest.mark.parametrize("dtype", ["f8", "?", "u1"])
def test_the_extreme_of_a_few_elements_is_found_in_registers(dtype):
    source = "a.argmax(0), a.argmin(1), a.T.argmax(1), a.argmin(), np.argmax([a[0, 0], a[1, 1]])"
    compiled = agree(source, sample(3, 5, dtype=dtype))
    for seed in range(20):
        values = [0.0, -0.0, 1.0, np.nan] if dtype == "f8" else [0, 1]
        a = np.random.default_rng(seed).choice(values, (3, 5)).astype(dtype)
        assert observe(compiled, [a]) == observe(compiled.__wrapped__, [a])


@pytest.mark.parametrize("dtype", ["f8", "f4", "?", "i2"])
def test_running_totals_and_rolls(dtype):
    source = (
        "a.cumsum(1), a.cumprod(0), a[0, 1].cumsum(), np.add.accumulate(a, -1), "
        "a[:, :1].cumsum(1), np.roll(a, 1, 1) + np.roll(a, (-1, 7), (0, 2)), np.roll(a, -5, 2) * a"
    )
    agree(source, sample(2, 3, 4, dtype=dtype))


def test_a_running_total_that_overflows_warns():
    agree("a.cumprod()", np.array([1e200, 1e200, 0.0]), native=False)


@pytest.mark.parametrize("dtype", ["f8", "?", "i2"])
def test_gathers_check_their_indices(dtype):
    source = "a[b], a[b, b[::-1]], a.T[b], a[0][b], c[b], c[b[:1]], c[b[:, None] + b[:2]]"
    a, long = sample(4, 5, dtype=dtype), sample(50, dtype=dtype)
    compiled = agree(source, a, np.array([3, -4, 0]), long)
    for wrong in (4, -5, 2**63 - 1, -(2**63)):
        args = a, np.array([1, wrong, 0]), long
        assert observe(compiled, args) == observe(compiled.__wrapped__, args)


@pytest.mark.parametrize("shape", [(3, 3), (5, 5), (11, 1)])
def test_the_lanes_that_pad_a_vector_are_never_seen(shape):
    source = (
        "x = np.log(a) / a\ny = x.T.copy()\ny[1:] += y[:-1]\nx *= 2\nb[1:-1] = x.ravel()\n"
        "return x, y, (x + y.T).sum(0), x @ y, a.astype(int) // 3 % (a > 0), (x > 0).argmax(0)"
    )
    agree(source, abs(sample(*shape)) + 1, sample(shape[0] * shape[1] + 2))
