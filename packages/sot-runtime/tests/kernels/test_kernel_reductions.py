"""Reductions give NumPy's bits at every size and thread count."""

import numpy as np
import pytest
from kernel_harness import DTYPES, Group, RefusedError, check, random_array

LENGTHS = [1, 2, 7, 8, 9, 127, 128, 129, 1000, 2049, 4097, 8193, 50_001, 300_007]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_follow_numpys_pairwise_order(dtype, rng, threads):
    def fused(a, b):
        product = a * b
        return product, np.add.reduce(np.tanh(product))

    for length in LENGTHS:
        a, b = random_array(rng, length, dtype), random_array(rng, 2 * length, dtype)
        check(np.add.reduce, a)
        check(np.add.reduce, b[::-2])
        check(fused, a, b[::2])


CASES = [
    ((3000, 3), 1),
    ((3000, 3), 0),
    ((3000, 8), 1),
    ((900, 20), 0),
    ((300, 200), 1),
    ((300, 200), 0),
    ((300, 200), None),
    ((3, 40_000), 1),
    ((3, 40_000), 0),
    ((5000, 1), 0),
    ((1, 500), 0),
    ((500, 1), 1),
    ((700, 3, 5), 1),
    ((20, 30, 150), 1),
    ((20, 30, 40), (0, 1)),
    ((20, 30, 40), (1, 2)),
    ((4, 3000, 1), 1),
]


@pytest.mark.parametrize(("shape", "axis"), CASES, ids=str)
def test_axes(shape, axis, rng, threads):
    for ufunc in (np.add, np.multiply, np.maximum, np.minimum):
        for dtype, keepdims in (("f8", False), ("f4", True), ("i8", False)):
            padded = random_array(rng, [size + 2 for size in shape], dtype)
            padded = padded | 1 if dtype == "i8" else 1 + padded * 1e-5
            sliced = padded[(slice(1, -1),) * len(shape)]

            def plain(x, ufunc=ufunc, keepdims=keepdims):
                return ufunc.reduce(x, axis=axis, keepdims=keepdims)

            check(plain, sliced.copy())
            check(lambda x, plain=plain: plain(-x), sliced)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, rng):
    x = random_array(rng, (40, 500), dtype)
    for ufunc in (np.add, np.maximum, np.minimum):
        for axis in (None, 0, 1):
            check(lambda a, u=ufunc, axis=axis: u.reduce(a, axis=axis, dtype=dtype.type), x)


@pytest.mark.parametrize("position", [None, 0, 70_000, 999_999])
def test_any_all_and_nan(position, threads):
    marks, values = np.zeros(1_000_000, bool), np.ones(1_000_000)
    if position is not None:
        marks[position], values[position] = True, np.nan
    check(np.logical_or.reduce, marks)
    check(np.logical_and.reduce, ~marks)
    check(lambda x: np.logical_and.reduce(x == x), values)
    check(lambda x: np.logical_or.reduce(x, axis=1), marks.reshape(4, -1))
    check(np.maximum.reduce, values)
    check(np.minimum.reduce, values)


def test_sums_of_negative_zeros():
    for shape in [(1,), (5,), (9000,), (50, 3), (3, 50), (3, 500)]:
        for axis in range(len(shape)):
            check(lambda x, axis=axis: np.add.reduce(x, axis=axis), np.full(shape, -0.0))


def test_empty_reductions():
    for ufunc in (np.add, np.multiply):
        for axis in (None, 0, 1):
            check(lambda x, u=ufunc, axis=axis: u.reduce(x, axis=axis), np.zeros((0, 3)))
    x = np.zeros((0, 3))
    assert Group(lambda a: np.maximum.reduce(a, axis=1), x)(x)[0].shape == (0,)
    with pytest.raises(RefusedError):
        Group(np.maximum.reduce, x)(x)


@pytest.mark.parametrize("size", [2, 200_000])
def test_a_flag_from_the_reduction_itself_refuses(size, threads):
    x = np.zeros(size)
    x[0] = x[-1] = 1e308
    with pytest.raises(RefusedError):
        Group(np.add.reduce, x)(x)


def test_a_flag_from_the_reduced_values_warns(threads):
    x = np.ones(100_000)
    x[77_777] = 0
    assert check(lambda a: np.maximum.reduce(1 / a), x) == ["divide by zero encountered in divide"]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum, np.add])
def test_columns_of_zeros_infinities_and_nans(ufunc, dtype, rng):
    extreme = np.inf if ufunc is np.minimum else -np.inf
    values = np.array([0.0, -0.0, 0.0, -0.0, extreme, np.nan], dtype)
    for columns in (2, 7, 9, 16, 45, 91, 300):
        check(lambda x: ufunc.reduce(x, axis=1), rng.choice(values, (20, 3, columns)))
