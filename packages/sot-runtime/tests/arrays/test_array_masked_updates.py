"""Updates under a mask, which become one loop over the whole arrays where that is safe."""

from unittest.mock import Mock

import numpy as np
import pytest
from array_harness import agree, function_of, observe, sample

import sot_runtime as sot
from sot_runtime._lower.host.function import LOWERINGS

A, B = sample(30, 40), sample(30, 40, seed=1)
SIGNALLING = np.array(0x7FF0000000000001).view("f8")
HOSTILE = np.resize([0.0, -1.0, 1e308, np.inf, SIGNALLING, 1e-320, 2.0], A.shape)


@pytest.fixture
def place(monkeypatch):
    monkeypatch.setitem(LOWERINGS, "place", Mock(wraps=LOWERINGS["place"]))
    return LOWERINGS["place"]


@pytest.mark.parametrize(
    "update",
    [
        "a[m] += 1",
        "a[m] = b[m]",
        "a[m] = np.sqrt(b[m]) / (b[m] - 1) * 1e300 + a[m] ** 2",
        "x = b[m]\nx *= x\na[m] = 1 / np.where(x > 1, 0, x) + x.astype('f4')",
        "a[m] = 1 / (b[m] > 0)",
        "z = a + 1j\nz[m] = z[m] ** 2 * (1e300 + 1j) + b[m]\na = z",
        "k = m.astype(int)\nk[m] = (k[m] << 3) - k[m] * 9\na[m] = 1 / k[m]",
    ],
)
def test_only_selected_elements_warn(update, place):
    source = f"m = c > 0\n{update}\nreturn a"
    compiled, plain = agree(source, A, B, A - B), function_of(source)
    for chosen in (HOSTILE.view("i8") == 2**62, A < -1e9, A < 1e9):
        args = A, HOSTILE, chosen * 1.0
        assert observe(compiled, args) == observe(plain, args)
    assert sot.stats(compiled).compiles == 1
    assert not place.called


def test_what_is_read_may_overlap_what_is_written(place):
    agree("m = a[1:] > 0\nx = a[1:]\nx[m] = a[:-1][m] * 2 + b[1:][m]", A, B)
    assert not place.called


@pytest.mark.parametrize(
    "source",
    [
        "m = a > 0\na[m] = np.log(a[m])",
        "m = a > 0\nx = a[m] * 2\na[m] = x\nreturn x",
        "m = a > 0\nx = a[m]\na[m] = x - x[::-1]",
        "m = a > 0\nx = b[m]\nb[0] = 1\na[m] = x",
        "m = a > 0\nx = b[m] * 1e308\ny = b / 0\na[m] = x\nreturn y",
        "m = a > 0\na[m] = b[::-1][m[::-1]]",
        "a[c] += 1\nreturn",
    ],
)
def test_other_updates_go_by_way_of_the_selection(source, place):
    agree(source, A, B, A > 0)
    assert place.called


def test_a_failure_comes_after_the_warnings_before_it():
    frozen = A.copy()
    frozen.flags.writeable = False
    agree("m = b > 0\na[m] = b[m] / 0", frozen, B, native=False)
    source = "m = b >= 0\nwith np.errstate(all='raise'):\n a[m] = 1 / b[m]"
    assert not sot.stats(agree(source, A, B, native=False)).side_exits
    agree(source, A, B.round(), native=False)
