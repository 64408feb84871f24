"""Kernels over more memory than the caches hold take ways of their own."""

import warnings

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._lower.kernels import ALWAYS_BATCHES, kernel
from sot_runtime._native import _machine


@pytest.fixture
def forms(monkeypatch):
    seen, write = [], kernel.write_tile_module

    def noting(nest, schedule, form):
        seen.append(form)
        return write(nest, schedule, form)

    monkeypatch.setattr(kernel, "write_tile_module", noting)
    return seen


def outcome(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return repr(function(*args)), [str(each.message) for each in caught]


@pytest.mark.skipif(ALWAYS_BATCHES, reason="this NumPy sums in batches")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sum_in_registers_has_numpys_bits_and_warnings(rng, threads, forms, dtype):
    def total(a, b):
        return np.sum(a * b)

    compiled, largest = sot.jit(total, fullgraph=True), np.finfo(dtype).max
    for size in (1 << 17, 131_081, 200_003, 1_000_008):
        a, b = rng.normal(size=size).astype(dtype), np.full(size, 2, dtype)
        assert outcome(compiled, a, b) == outcome(total, a, b)
    assert any(form.sums_leaves for form in forms)
    for odd in (np.nan, np.inf, largest, largest / 3):  # the last overflows only when summed
        a[[5000, 5008]] = odd
        assert outcome(compiled, a, b) == outcome(total, a, b)


@pytest.mark.parametrize(("dtype", "skipped"), [("f8", 0), ("f8", 1), ("u1", 16), ("i2", 3)])
def test_a_streamed_store_writes_all_of_its_array_and_no_more(threads, forms, dtype, skipped):
    def fill(a, out):
        out[:] = a + a

    size = (65 << 20) // np.dtype(dtype).itemsize + 3
    a, buffer = np.resize(np.arange(101, dtype=dtype), size), np.full(size + 40, 7, dtype)
    sot.jit(fill, fullgraph=True)(a, buffer[skipped : skipped + size])
    assert np.array_equal(buffer[skipped : skipped + size], a + a)
    assert (buffer[:skipped] == 7).all() and (buffer[skipped + size :] == 7).all()
    assert any(access.streamed for form in forms for access in form.accesses)


def test_a_huge_result_is_kept_until_one_of_another_size_is_wanted():
    filled = sot.jit(lambda size, value: np.full(size, value, np.uint8), fullgraph=True)
    size = _machine.POOL_LIMIT // 2 + 1
    address = filled(size, 1).ctypes.data
    assert _machine.huge_pooled_bytes() >= size
    again = filled(size, 2)
    assert again.ctypes.data == address and again.min() == again.max() == 2
    del again
    zeros = sot.jit(lambda size: np.zeros(size, np.uint8), fullgraph=True)(size)
    assert _machine.huge_pooled_bytes() == 0 and not zeros.any()


def test_an_idle_huge_buffer_goes_before_large_ones_add_to_the_peak():
    filled = sot.jit(lambda size: np.full(size, 1, np.uint8), fullgraph=True)
    filled(_machine.POOL_LIMIT // 2 + 1)
    assert _machine.huge_pooled_bytes() > 0
    held = [filled(_machine.POOL_LIMIT // 2) for _ in range(3)]  # more than can have been idle
    assert _machine.huge_pooled_bytes() == 0 and all(each.all() for each in held)
