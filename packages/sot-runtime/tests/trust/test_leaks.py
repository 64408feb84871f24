"""Calls, exits and dropped functions leave memory and reference counts flat."""

import ctypes
import gc
import os
import sys
import warnings
import weakref
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._execute import driver
from sot_runtime._lower.host.loops import threads

libc = ctypes.CDLL(None)
pytestmark = [
    pytest.mark.skipif(not hasattr(libc, "mallinfo2"), reason="asks glibc for its heap"),
    pytest.mark.unsanitized,
]
SOAK = pytest.mark.slow, pytest.mark.soak
LOST_BY_LLVMLITE = 1536  # bytes for each pass builder, whose callbacks it never frees


class Footprint(NamedTuple):
    objects: int  # blocks of Python's allocator
    heap: int  # bytes from malloc
    code: int  # bytes of generated machine code
    references: int  # the most that any watched object has gained or lost

    @classmethod
    def growth(cls, work, watched):
        watched = [*watched, None, True, False, (), np.dtype(float), np.float64, np.ndarray]
        before = _measure(watched)
        work()
        objects, heap, code, *references = np.subtract(_measure(watched), before).tolist()
        return cls(objects, heap, code, max(map(abs, references)))


class _Mallinfo(ctypes.Structure):
    _fields_ = [("words", ctypes.c_size_t * 10)]


def _measure(watched):
    gc.collect()
    sys._clear_type_cache() if sys.version_info < (3, 13) else sys._clear_internal_caches()
    libc.mallinfo2.restype = _Mallinfo
    words, code = libc.mallinfo2().words, 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, rights, _, _, inode, *_ = line.split()
        start, end = (int(each, 16) for each in span.split("-"))
        code += (end - start) * ("x" in rights and inode == "0")
    mapped, in_use = words[4], words[7]
    return sys.getallocatedblocks(), mapped + in_use, code, *map(sys.getrefcount, watched)


def assert_flat(work, watched, *, heap=2**14, code=0):
    """The allowances do not grow with the work, so a leak of a word on each step is seen."""
    growth = Footprint.growth(work, watched)
    assert growth.objects < 200 and growth.references < 200, growth
    assert growth.heap < heap and growth.code <= code, growth


class State:
    def __init__(self):
        self.total, self.table, self.generator = 0.0, {"x": np.ones(3)}, np.random.default_rng(0)


def scalars(x, state):
    return x[0] * 2.5 + len(x), x[1] > 0, int(x[2])


def arrays(x, state):
    y = np.sqrt(x * x + 1)
    y[1:] += x[:-1]
    return y, y[::2], x[3:], x, y.sum(), x[:4].reshape(2, 2) @ y[:2]


def routines(x, state):
    picked = np.sort(x[x > 0.5]).cumsum()
    return np.concatenate([picked, state.generator.normal(size=3)]), np.flipud(x).tobytes()


def objects(x, state):
    state.total += x[0]
    state.table["x"] = rows = [x[i : i + 2] for i in range(len(x) // 20)]
    return {"rows": rows, "stacked": np.array(rows), "name": f"{len(x)}"}, lambda: state


def bad_index(x, state):
    y = x + 1
    try:
        return y[len(y)]
    except IndexError:
        return y[::2]


def _picked(x, rows):
    return rows, x[len(x)]


def uncaught_in_a_callee(x, state):
    return _picked(x * 2, [x[1:], state])


def big_int_in_a_generator(x, state):
    return sum((len(x) + i) ** 70 for i in range(2)), x


def float_error(x, state):
    return (x[0] - x[0]) / (x[1] - x[1]), x[:2] + 1


def graph_break(x, state):
    y = x + 1
    os.getpid()
    return y * 2, state


def warning_in_a_kernel(x, state):
    return np.log(-x)


def repeat(function, count, *args):
    for _ in range(count):
        with suppress(IndexError):
            function(*args)


@pytest.fixture(autouse=True)
def unrecorded_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        warnings.showwarning = lambda *_: None
        yield


@pytest.mark.parametrize("count", [20_000, pytest.param(10**6, marks=SOAK)])
@pytest.mark.parametrize("function", [scalars, arrays, routines, objects])
def test_calls(function, count):
    f, x, state = sot.jit(function, fullgraph=True), np.linspace(0, 1, 100), State()
    repeat(f, 1000, x, state)
    assert_flat(lambda: repeat(f, count, x, state), [x, state, state.table, function.__code__])
    assert sot.stats(f).calls > count and not sot.stats(f).side_exits


@pytest.mark.parametrize("count", [3000, pytest.param(10**6, marks=SOAK)])
@pytest.mark.parametrize("goes_on", [False, True], ids=["in-cpython", "compiled"])
@pytest.mark.parametrize(
    "function", [bad_index, uncaught_in_a_callee, big_int_in_a_generator, float_error, graph_break]
)
def test_exits(function, goes_on, count, monkeypatch):
    monkeypatch.setattr(driver, "_OFTEN", 1 if goes_on else float("inf"))
    f, x, state = sot.jit(function), np.linspace(0, 1, 100), State()
    repeat(f, 1000, x, state)
    assert_flat(lambda: repeat(f, count, x, state), [x, state, function.__code__, globals()])
    assert sot.stats(f).side_exits + sot.stats(f).breaks > count


@pytest.mark.parametrize("count", [2000, pytest.param(10**5, marks=SOAK)])
def test_warnings_from_kernels(count):
    f, x = sot.jit(warning_in_a_kernel, fullgraph=True), np.linspace(0, 1, 3000)
    repeat(f, 300, x, None)
    assert_flat(lambda: repeat(f, count, x, None), [x])
    assert not sot.stats(f).side_exits


def test_shared_trips_that_give_up_release_their_arrays(monkeypatch):
    def rows(table, picks, out):
        for i in range(len(out)):
            scaled = np.sort(table[i] * 2)
            out[i] = scaled[picks[i]] + scaled @ scaled

    monkeypatch.setattr(threads, "EAGERNESS", 1e4)
    f, args = sot.jit(rows), (np.ones((80, 40)), np.arange(80) // 3 * 2, np.zeros(80))
    repeat(f, 300, *args)
    assert_flat(lambda: repeat(f, 3000, *args), args, heap=2**17)  # a late thread fills its pool
    assert sot.stats(f).side_exits > 3000


SOURCE = """
def f(x, state):
    total = state.total
    for i in range(len(x) // 1000):
        total += x[i] * {0}.5
    y = (x + {0}) ** 2
    try:
        return y[len(x) + {0}]
    except IndexError:
        return y.sum() + total
"""


@pytest.mark.parametrize("count", [32, pytest.param(10_000, marks=SOAK)])
def test_functions_that_are_dropped(count, monkeypatch):
    monkeypatch.setenv("SOT_CACHE_DIR", os.devnull)
    x, state = np.ones(5000), State()

    def compile_and_drop(numbers):
        for number in numbers:
            exec(SOURCE.format(number), scope := {})
            f = sot.jit(scope["f"])
            assert f(x, state) == scope["f"](x, state) and sot.stats(f).compiles == 1
        return weakref.ref(f)

    last = compile_and_drop(range(64))  # as many as stay decoded
    # One of LLVM's engines, which take turns, may be fuller than before.
    heap, code = 2**21 + count * LOST_BY_LLVMLITE, 2**19
    assert_flat(lambda: compile_and_drop(range(64, 64 + count)), [x, State], heap=heap, code=code)
    assert last() is None


@pytest.mark.parametrize("leak", [object, lambda: None, lambda: libc.malloc(1)])
def test_the_smallest_leak_is_seen(leak):
    kept = [None] * 2000
    with pytest.raises(AssertionError):
        assert_flat(lambda: kept.extend(leak() for _ in range(2000)), [])
