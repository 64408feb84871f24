"""Native code stays inside its arrays, and finds its way in the largest."""

import signal
import subprocess
import sys
from pathlib import Path

import guard_pages
import numpy as np
import pytest

import sot_runtime as sot


def elementwise(x, y, i, out):
    out[:] = x * y + x
    y += x[::-1]
    return np.where(x > y, x, y), np.sin(x), x.astype(np.int16), x[::2] + 1, x[1:] - x[:-1]


def reductions(x, y, i, out):
    return x.sum(), x.max(), (x * y).sum(), x.argmin(), x.cumsum(), (x > 2).any(), x @ y


def routines(x, y, i, out):
    out[i] = x
    y[x > 2] = 1
    picked = x[i], x[x > 2], np.flatnonzero(x), np.searchsorted(np.sort(y), x), np.bincount(i)
    return picked, np.convolve(x, y[:3]), np.concatenate([x, y]), np.roll(x, 1)


def loops(x, y, i, out):
    total = 0.0
    for k in range(len(x)):
        out[k] = x[k] * y[k] + x[i[k]]
    for k in range(len(x)):
        total += y[k]
    return total


def rows(x, y, i, out):
    a, b = (each[len(x) % 3 :].reshape(-1, 3) for each in (x, y))
    return a.sum(0), a.sum(1), (a * b[:, :1]).T.copy(), a.T @ b, a - a.sum(1, keepdims=True)


def arguments(size, dtype):
    ramp = np.arange(size)
    return (ramp % 5).astype(dtype), (ramp % 7).astype(dtype), ramp[::-1].copy(), ramp.astype(dtype)


SIZES = [*range(17, 140), 1023, 1025, 4097, 70_001, *range(1, 10)]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1"])
@pytest.mark.parametrize("function", [elementwise, reductions, routines, loops, rows])
@pytest.mark.filterwarnings("ignore:overflow")
def test_arrays_that_touch_a_guard_page(function, dtype):
    compiled = sot.jit(function, fullgraph=True)
    for side in guard_pages.SIDES:
        for size in SIZES:
            with guard_pages.guarding(side):
                guarded = arguments(size, dtype)
            plain = arguments(size, dtype)
            np.testing.assert_equal((compiled(*guarded), guarded), (function(*plain), plain))


@pytest.mark.unsanitized
@pytest.mark.parametrize(("side", "step"), [("start", -1), ("end", 1)])
def test_one_element_too_far_meets_the_guard_page(side, step):
    program = f"""if True:
        import resource, guard_pages, numpy as np
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with guard_pages.guarding({side!r}):
            one = np.ones(1, np.int8)
        print(one[0], flush=True)
        np.lib.stride_tricks.as_strided(one, [2], [{step}]).sum()
    """
    home = Path(guard_pages.__file__).parent
    done = subprocess.run([sys.executable, "-c", program], cwd=home, capture_output=True)
    assert (done.stdout, done.returncode) == (b"1\n", -signal.SIGSEGV)


HUGE = 2**31 + 2**20 + 5
MARKS = {7: 3, 2**31 - 1: 1, 2**31: 2, HUGE - 1: 5}


@pytest.fixture
def huge():
    """Its untouched pages take no memory."""
    array = np.zeros(HUGE, np.int8)
    array[list(MARKS)] = list(MARKS.values())
    return array


def agree_on(source, array):
    exec(f"def f(x, far):\n    {source}", scope := {"np": np})
    compiled, far = sot.jit(scope["f"], fullgraph=True), np.array([*MARKS, -1, 7 - HUGE] * 20)
    np.testing.assert_equal(compiled(array, far), scope["f"](array, far))
    assert not sot.stats(compiled).side_exits


def test_elements_past_the_two_billionth_are_found(huge):
    picks = "x[len(x) - 1], x[far], x[5:].reshape(2, -1)[1, -1]"
    agree_on(f"return {picks}, x[-9000:] + 1, x[::-2**20].sum()", huge)


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize(
    "source",
    [
        "return x.sum(), x.max(), x.argmax(), (x > 4).any(), np.count_nonzero(x), x[::-1].argmax()",
        "return (x * 3 + 1)[far]",
        "return (x[::-1] + x)[far]",
        "y = x.copy(); y[1:] += y[:-1]; y[far] += 1; return y[far], y.sum()",
        "return np.flatnonzero(x), x[x > 0]",
        "y = x.copy(); y[y > 1] = 9; return y[far]",
        "return x.cumsum(dtype=np.int8)[far], np.maximum.accumulate(x)[far]",
        "m = x[5:].reshape(2**20, -1); return m.sum(0), m.max(1), m.T.argmax(1), m[far // 4096]",
        "return x[5:].reshape(1024, -1).T.copy()[-1]",
        "return np.concatenate([x[:9], x])[far], np.roll(x, 3)[far]",
        "return np.searchsorted(np.maximum.accumulate(x), x[far])",
        "return np.bincount(x[-2**31 - 9:].view(np.uint8)[::16])",
        "return np.where(x > 1, x, np.int8(7))[far], np.repeat(x[7:8], len(x))[far]",
    ],
)
def test_whole_arrays_of_more_than_two_billion_elements(source, huge):
    agree_on(source, huge)


@pytest.mark.slow
@pytest.mark.soak
def test_a_loop_of_more_than_two_billion_trips(huge):
    @sot.jit(fullgraph=True)
    def weigh(x):
        total = 0
        for i in range(len(x)):
            total += i * int(x[i])
        return total

    assert weigh(huge) == sum(place * value for place, value in MARKS.items())
