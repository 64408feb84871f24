"""Gathers, scatters, masks, searches and matrix products."""

import numpy as np
import pytest
from gpu_harness import LAST_BITS, compare

import sot_runtime as sot

rng = np.random.default_rng(8)


def test_gathers_and_masks(gpu):
    def picking(a, rows, columns):
        a[a > 0.9] = 0
        a[a < 0.1] *= 2
        picked = a[rows], a[rows, columns], a[:, columns], np.repeat(rows, columns)
        return picked, a[a[:, 0] > 0.5], np.nonzero(a > 0.8)

    compare(picking, rng.random((40, 30)), rng.integers(-40, 40, 99), rng.integers(0, 30, 99))


def test_the_last_value_for_a_place_wins(gpu):
    def scatter(a, counts, at, values):
        a[at] = values
        np.add.at(counts, at, 1)
        np.maximum.at(counts, at, at * 9)

    compare(scatter, np.zeros(20), np.zeros(20, int), rng.integers(-20, 20, 600), rng.random(600))


def test_scattered_sums_keep_each_places_own_precision(gpu):
    def add_at(totals, at, values):
        np.subtract.at(totals, at, values)

    at = rng.integers(0, 20, 600)
    values, totals = rng.random(600) * 1e30 ** (at - 10.0), np.zeros(21)
    values[[0, 1, 2]], at[[0, 1, 2]] = (np.inf, -np.inf, np.inf), (3, 3, 4)
    expected = totals.copy()
    with np.errstate(invalid="ignore"):
        add_at(expected, at, values)
    sot.jit(add_at, device="cuda")(totals, at, values)
    np.testing.assert_allclose(totals, expected, rtol=1e-14)
    assert any("atomicrmw" in text for text in gpu.kernels)


@pytest.mark.parametrize("bad", [20, -21])
def test_an_index_out_of_range_raises_numpys_error_before_the_write(gpu, bad):
    def write(a, at):
        a += 1
        a[at] = 5.0

    a, at = np.zeros(20), np.array([*range(19), bad])
    for function in (write, lambda a, at: a[at]):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0"):
            sot.jit(function, device="cuda")(a, at)
    assert (a == 1).all() and gpu.launches


def test_searches(gpu):
    def search(table, keys):
        found = np.searchsorted(table, keys), np.searchsorted(table, keys, side="right")
        return found, np.interp(keys, table, table**2, -1.0, -2.0)

    keys = np.concatenate([rng.uniform(-2, 22, 50), [0, 5, 19, np.nan]])
    compare(search, np.arange(20.0), keys, last_bits=LAST_BITS)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_products_go_to_cublas_in_any_layout(gpu, dtype):
    def products(a, b, v):
        return a[0] @ b, b.T @ a[1].T, a @ b, a[:, ::2, ::-1] @ b, a[0] @ v, v @ b, v @ v

    a, b, v = (rng.random(shape).astype(dtype) for shape in [(3, 20, 17), (17, 19), 17])
    compare(products, a, b, v, last_bits=LAST_BITS)
    assert gpu.products == 6


@pytest.mark.parametrize("length", [20, 2000])
def test_a_scan_starts_from_its_first_element(gpu, length):
    def scans(x, zeros):
        return np.hypot.accumulate(x), np.signbit(np.cumsum(zeros))

    compare(scans, -rng.random(length), -np.zeros(length), last_bits=LAST_BITS)


def test_integer_products_are_reductions(gpu):
    compare(lambda a, b: a @ b, rng.integers(-9, 9, (2, 20, 17)), rng.integers(-9, 9, (17, 19)))
    assert (gpu.products, gpu.launches) == (0, 1)


def test_einsum_is_one_reduction(gpu):
    def contract(a, b):
        return (
            np.einsum("ijk,jl->lik", a, b),
            np.einsum("ijk,kj,kj", a, b, b),
            np.einsum("ijk->ki", a),
        )

    compare(contract, rng.integers(-9, 9, (3, 40, 40)), rng.integers(-9, 9, (40, 40)).T * 0.5)
    assert len(gpu.uploads) == 2
