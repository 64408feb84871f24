"""Gathers, scatters, masks and searches at sizes that threads share and vectors fill."""

from unittest.mock import Mock

import numpy as np
import pytest
from array_harness import agree, function_of, observe, sample

import sot_runtime as sot
from sot_runtime._lower.host.function import LOWERINGS
from sot_runtime._native import _machine

N = 70_001
RNG = np.random.default_rng(0)
X = sample(N)
SPREAD = RNG.integers(0, N, N)
BANDED = (np.arange(N) // 4 + RNG.integers(0, 200, N)) % (N // 4)


@pytest.fixture(autouse=True)
def three_threads():
    before = _machine.get_threads()
    _machine.set_threads(3)
    yield
    _machine.set_threads(before)


def agree_on_all(source, *calls, native=True):
    """Compiles once, so the calls' arguments must be of the same types."""
    compiled = agree(source, *calls[0], native=native)
    for args in calls[1:]:
        assert observe(compiled, args) == observe(function_of(source), args)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8", "c16"])
def test_masks_of_any_density_select_and_place(dtype):
    a, b = sample(N, dtype=dtype), sample(N, dtype=dtype, seed=1)
    masks = [RNG.random(N) < density for density in (0.5, 0, 0.01, 1)]
    source = "x = a[c]\na[c] = b[c]\nreturn x, np.flatnonzero(c)"
    agree_on_all(source, *((a, b, mask) for mask in masks))


@pytest.mark.parametrize("width", [1, 3, 5, 9, 40])
def test_rows_of_any_width_are_moved(width):
    source = """x = a[b], a[c], a[:, ::-1][b], a.take(c[:99] % a.shape[1], 1), np.argwhere(a > 9)
a[b] = a[0].copy()
a[~b] = x[0][:1] + 1
a[c] = x[1] * 2
np.add.at(a, c, x[1])
return x"""
    agree(source, sample(6000, width, dtype="f4"), X[:6000] > 5, SPREAD[:9000] % 6000)


def test_a_mask_spans_the_first_axes_and_take_picks_along_any():
    source = "x = a[b], a.take(c, 1), a.take(c, 2), a[:, :1][b[:, :1]]\na[b] = -x[0]\nreturn x"
    agree(source, sample(50, 40, 30), sample(50, 40) > 0, SPREAD[:70] % 60 - 30)


def test_a_mask_that_changes_is_counted_again():
    agree("x = a[b]\nb[::2] = False\ny = a[b]\nb[b] = y > 0\nreturn x, y, a[b]", X, X > -9)


def test_updates_keep_their_order_when_threads_share_them():
    source = """x = np.bincount(b, a), np.bincount(b, a, len(a)), np.bincount(b), np.bincount(b % 7)
np.add.at(c, b, a)
d[b - 5] = a
return x"""
    indices = [BANDED, SPREAD, np.sort(SPREAD), SPREAD % 9]
    agree_on_all(source, *((X, index, X * 2, X * 3) for index in indices))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_extremes_at_positions_keep_numpys_zeros_and_nans(dtype):
    source = "np.maximum.at(a, c, d); np.minimum.at(b, c, d); return"
    values = np.array([0.0, -0.0, 1.0, -np.inf, np.nan, -np.nan], dtype)
    pairs = [np.stack(np.meshgrid(each, each)).reshape(2, -1) for each in (values[:4], values)]
    agree_on_all(source, *((old, old, np.arange(len(old)), new) for old, new in pairs))


def test_many_keys_are_sought_in_any_table():
    source = "np.searchsorted(a, b), a.searchsorted(b, 'right'), np.interp(b, a, a * a)"
    table, keys = np.sort(X[:999].round()), X[:20_000].round(1)
    keys[::50] = np.nan
    tables = [table, np.append(table, np.nan), X[:999]]
    agree_on_all(source, *((each, keys) for each in tables), (table, np.sort(keys)))
    agree_on_all(source, *((X[:length], keys[:40]) for length in range(2, 20)))


@pytest.mark.parametrize(
    "case",
    [
        ("a[b] = a[::-1][: b.sum()]", X, X > 0),
        ("a[b] = c", X, X > 0, X[:1]),
        ("a[b] = a[b][1:]", X, X > 0),
        ("a.take(b, 1)", sample(20, 30), np.array([0, 30])),
        ("a.take(b, 1)", sample(0, 30), np.array([0, 30])),
        ("a[0] = 1\na[b] = 2", X, np.append(SPREAD, N)),
        ("return np.add.at(a, b, 1)", np.arange(9), np.append(SPREAD % 9, 9)),
        ("np.bincount(a, minlength=9)", np.append(SPREAD, -1)),
    ],
    ids=lambda case: case[0],
)
def test_what_a_routine_refuses_is_left_to_numpy(case):
    agree(*case, native=False)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_powers_of_negative_numbers_keep_numpys_bits(dtype):
    odd = [0.0, -0.0, np.nan, -np.inf, -1.0, -2.0, -1e-30, -1e30, -1e-40, np.nextafter(-1, 0)]
    ordinary = (X[:9000] * np.exp(X[9000:18000] / 40) / 9).astype(dtype)
    exponents = RNG.choice([*range(-34, 35), 0.5, 2.5, np.inf, np.nan], 9000).astype(dtype)
    bases = np.resize(np.array(odd, dtype), 9000)
    source = "a**3, a**4, a**-3, a**7, a**c, a**b, a[::-2] ** 5"
    calls = [(ordinary, exponents, 17.0), (bases, exponents, -2.0), (ordinary, exponents, 1.5)]
    # An older NumPy has short cuts for more exponents, so `a**c` is left to it.
    agree_on_all(source, *calls, native=np.lib.NumpyVersion(np.__version__) >= "2.3.0")


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "f8"])
def test_walks_along_an_axis_are_shared(dtype):
    source = """b = a.reshape(-1, 7)
x = a.argmax(0), a.argmin(1), a.argmax(2), b.argmin(1), b.argmax(0)
y = a.cumsum(0), a.cumsum(1), b.cumsum(1)
return x, y, np.maximum.accumulate(a, 1), np.minimum.accumulate(b, 1)"""
    a = sample(3, 70, 601, dtype=dtype) // 1 if dtype[0] == "f" else sample(3, 70, 601, dtype=dtype)
    a[1, ::9, ::5] = np.nan if dtype[0] == "f" else 0
    agree(source, a)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "f8"])
def test_sorts_break_ties_as_numpy_does(dtype):
    source = """x = np.sort(a), np.sort(a, 0), a.argsort(), np.argsort(a, axis=0), np.sort(a, None)
return x, a.argsort(kind='stable'), np.sort(a, kind='stable'), np.sort(a[:, :0])"""
    a = sample(17, 1500).round().astype(dtype) if dtype != "u1" else sample(17, 1500, dtype=dtype)
    a[3] = np.sort(a[3])
    a[5, ::7] = np.nan if dtype[0] == "f" else 0
    agree(source, a)


def test_integers_are_grouped():
    source = "np.unique(a), np.unique(a, return_inverse=True, return_counts=True)"
    agree_on_all(source, (SPREAD,), (SPREAD % 5 - 2,), (SPREAD * 0,), (SPREAD[:1],), (SPREAD[:0],))


def test_segments_are_reduced():
    source = (
        "np.add.reduceat(a, b), np.maximum.reduceat(a[::-1], b), np.multiply.reduceat(b, [0, 5])"
    )
    starts = np.sort(SPREAD[:900])
    calls = [(X, starts), (X, SPREAD[:30]), (X, starts - 999), (abs(X) * 1e306, starts)]
    agree_on_all(source, *calls)


def test_a_number_on_an_edge_falls_in_numpys_bin(monkeypatch):
    source = (
        "np.histogram(a), np.histogram(a, 70, (-3, 4.0)), np.histogram(b, bins=c, range=[0, 900])"
    )
    arrays = [X.round(1), X * 0, 1 + X * 1e-15, np.append(X, np.nan)]
    monkeypatch.setitem(LOWERINGS, "histogram", Mock(wraps=LOWERINGS["histogram"]))
    assert not sot.stats(agree(source, arrays[0], SPREAD, 30, native=False)).side_exits
    assert LOWERINGS["histogram"].call_count == 3  # only the edges are found by a call
    agree_on_all(source, *((a, SPREAD, 30) for a in arrays), (X, SPREAD, 0), native=False)


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.PCG64DXSM])
def test_bulk_draws_are_the_generators_own(kind):
    source = """x = a.integers(9, size=3), a.random(b), a.normal(1, 0.3, b), a.standard_normal(b)
return x, a.uniform(-2, 5, b), a.exponential(3, b), a.standard_exponential(b), a.integers(9)"""
    agree(source, np.random.Generator(kind(0)), N)


def test_each_row_has_positions_of_its_own():
    source = """x = np.take_along_axis(a, a.argsort(1), 1), np.take_along_axis(a, b, axis=-1)
np.put_along_axis(a, b, 0, 1)
np.put_along_axis(a, b[:1] // 2, x[1][:1], axis=1)
return x"""
    agree(source, sample(40, 30), SPREAD[:120].reshape(40, 3) % 30)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_window_of_any_width_slides(dtype):
    source = """x = np.convolve(a, b), np.convolve(a[::-1], b, 'same'), np.correlate(a, b)
return x, np.correlate(a, b, mode='same'), np.convolve(a, [1, 2], 'valid')"""
    signal = X[:20_000].astype(dtype)
    widths = (40, 1, 4, 11, 12, 4100, 0)
    calls = [(signal[:5000], signal[-1000 - n : -1000] if n < 99 else signal[:n]) for n in widths]
    agree_on_all(source, *calls, (signal, signal[:11]), (signal[:40], signal[:50]))


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
def test_a_median_comes_from_a_sort_unless_there_is_a_nan(dtype, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "sort", Mock(wraps=LOWERINGS["sort"]))
    source = "np.median(a), np.median(a, 0), np.median(a[1:] * 0, axis=-1)"
    a = sample(41, 30, dtype=dtype)
    compiled = agree(source, a, native=False)
    assert LOWERINGS["sort"].call_count == 3
    holed = np.where(a > 45, -np.nan, a).astype(dtype) if dtype[0] == "f" else a
    assert observe(compiled, [holed]) == observe(function_of(source), [holed])
    assert not sot.stats(compiled).side_exits


def test_bins_may_rise_or_fall():
    source = "np.digitize(a, b), np.digitize(a[0], b, right=True)"
    a, edges = np.append(X[:999].round(), np.nan), np.arange(-30, 30, 3)
    agree_on_all(source, (a, edges[::-1].copy()), (a, edges), (a, edges % 7))
