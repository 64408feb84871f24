"""Gathers, scatters, masks and searches at sizes that threads share and vectors fill."""

import numpy as np
import pytest
from array_harness import agree, function_of, observe, sample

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


def agree_on_all(source, *calls):
    """Compiles once, so the calls' arguments must be of the same types."""
    compiled = agree(source, *calls[0])
    for args in calls[1:]:
        assert observe(compiled, args) == observe(function_of(source), args)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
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


@pytest.mark.parametrize(
    "case",
    [
        ("a[b] = a[::-1][: b.sum()]", X, X > 0),
        ("a[b] = c", X, X > 0, X[:1]),
        ("a[b] = a[b][1:]", X, X > 0),
        ("a.take(b, 1)", sample(20, 30), np.array([0, 30])),
        ("a.take(b, 1)", sample(0, 30), np.array([0, 30])),
        ("a[0] = 1\na[b] = 2", X, np.append(SPREAD, N)),
        ("np.bincount(a, minlength=9)", np.append(SPREAD, -1)),
    ],
    ids=lambda case: case[0],
)
def test_what_a_routine_refuses_is_left_to_numpy(case):
    agree(*case, native=False)
