"""Fusion groups, reductions and scans."""

import numpy as np
import pytest
from gpu_harness import LAST_BITS, compare, work_on_cpu

from sot_runtime._cuda import layout

rng = np.random.default_rng(7)
ODD = np.array([0.0, -0.0, 1.0, -1.5, 2.5, 1e-310, 1e300, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_has_numpys_bits(gpu, dtype):
    def arithmetic(a, b):
        rounded = np.floor(a) + np.rint(b) * np.sign(a)
        return a * b + a / b, np.sqrt(a) - b, a // b, a % b, np.maximum(a, b), rounded, a < b

    with np.errstate(all="ignore"):
        values = np.concatenate([ODD, rng.normal(0, 9, 23)]).astype(dtype)
    compare(arithmetic, values[:, None], values)
    assert gpu.launches


def test_integers_wrap_and_divide_as_in_numpy(gpu):
    def integers(a, b, small):
        return a // b, a % b, a * b, a >> b, abs(a) ** (b & 3), small // small.T + small, a / b

    values = np.array([0, 1, -1, 7, -7, 64, 2**62, -(2**63), *range(9, 20)])
    compare(integers, values[:, None], values, (values[:, None] * values).astype(np.uint8))


def test_transcendentals_and_complex_numbers(gpu):
    def functions(x, z):
        real = np.exp(x) + np.log1p(x) * np.sin(x), np.arctan2(x, 2.0) + x**1.7 + np.tanh(x)
        return real, np.logaddexp(x, -x), z * z / (z + 2j), abs(z), np.exp(z)

    compare(functions, rng.random(99), rng.random(99) + 1j * rng.random(99), last_bits=LAST_BITS)


def test_results_have_numpys_layouts(gpu):
    def laid_out(a, b):
        return a.T * 2, a.T + b, a[::-1, :, ::2].astype(np.float32), a.T.max(axis=1), b - 1

    compare(laid_out, rng.random((17, 18, 19)), np.asfortranarray(rng.random((19, 18, 17))))


@pytest.mark.parametrize("shape", [(layout.LARGE + 3,), (300, 260)])
def test_large_arrays_move_in_vectors_where_they_are_aligned(gpu, shape):
    def streaming(a, b):
        return a * b + 1, a[..., 1:] - a[..., :-1]

    compare(streaming, rng.random(shape, np.float32), rng.random(shape[-1], np.float32))
    assert ["load <4 x float>" in text for text in gpu.kernels] == [True, False]


def test_writes_that_overlap_their_reads(gpu):
    def shifted(a, b, c):
        a[1:] += a[:-1]
        b += np.roll(b, (1, -2), (0, 1))
        c[...] = c.T
        a[::2] = a[1::2] * 2

    compare(shifted, rng.random(700), rng.random((30, 40)), rng.random((33, 33)))


@pytest.mark.parametrize("shape", [(3, 40, 130), (2, 1, 40_000)])
def test_reductions_along_every_axis(gpu, shape):
    def reductions(a):
        along = [(a * a).sum(axis=axis) for axis in (None, 0, 1, 2, (0, 2))]
        return along, (a > 0.999).any(axis=-1), a.min(axis=1, keepdims=True), a.argmax(axis=2)

    compare(reductions, rng.random(shape), last_bits=LAST_BITS)
    assert any("shfl.sync.down" in text for text in gpu.kernels)
    assert any("barrier" in text for text in gpu.kernels)


def test_extremes_find_nans_and_the_first_of_equals(gpu):
    a = rng.integers(0, 4, (20, 50)).astype(np.float32)
    a[3, [7, 30]] = np.nan
    compare(lambda a: (a.argmin(axis=1), a.argmax(), a.max(axis=1), np.nanmin(a)), a, cpu=True)


def test_sums_are_the_same_on_every_run(gpu):
    def sums(a, bins):
        return a.sum(), np.cumsum(a), np.bincount(bins, a)

    args = rng.normal(0, 1, 9000) * 10.0 ** rng.integers(-9, 9, 9000), rng.integers(0, 5, 9000)
    compiled = compare(sums, *args, last_bits=LAST_BITS)
    first, *later = ([np.asarray(x).tobytes() for x in compiled(*args)] for _ in range(3))
    assert later == [first, first]


@pytest.mark.parametrize("shape", [(20_000,), (3, 70, 45)])
def test_scans(gpu, shape):
    def scans(a):
        return np.cumsum(a, axis=-1), np.cumsum(a, axis=a.ndim // 2), np.maximum.accumulate(a)

    compare(scans, rng.integers(-99, 99, shape))
    assert any("shfl.sync.up" in text for text in gpu.kernels)


def test_indices_past_31_bits_use_real_divisions(gpu, monkeypatch):
    monkeypatch.setattr(layout, "NARROW", 0)
    compare(lambda a: (a[1:, 1:] * 3, a[:, 1:].sum(axis=0)), rng.integers(0, 9, (31, 37)))
    assert gpu.kernels and not any("4294967295" in text for text in gpu.kernels)


def test_only_the_op_without_gpu_code_goes_to_the_host(gpu):
    compiled = compare(lambda a: np.spacing(a * 2) + a, rng.random(50), cpu=True)
    assert work_on_cpu(compiled) == {"spacing of float64 has no GPU code"}
    assert gpu.launches == 2
