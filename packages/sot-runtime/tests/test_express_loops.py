"""Loops take their trips in bulk, on vectors and on threads, and nothing shows."""

import collections
import copy
import itertools
import math
import mmap
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._lower.host.loops import entry, threads
from sot_runtime._lower.llvm import pointer_to, vector_bits
from sot_runtime._native import _machine

N = 75
VECTOR = "Vector" if vector_bits() == 512 else None  # narrower vectors do not always pay


@pytest.fixture
def trips(monkeypatch):
    """How many trips each kind of express loop has taken. Even the smallest loops are shared."""
    counts = collections.defaultdict(lambda: np.zeros(1, np.int64))
    prepare, advance = entry.Run.prepare, entry.Run.advance_params

    def noting_kind(run, plan, most_trips):
        run.counter = counts[type(plan).__name__.removesuffix("Plan")]
        prepare(run, plan, most_trips)

    def counting(run):
        place = pointer_to(run.counter.ctypes.data)
        run.h.out.value(f"atomicrmw add ptr {place}, i64 {run.taken.get()} monotonic")
        advance(run)

    monkeypatch.setattr(entry.Run, "prepare", noting_kind)
    monkeypatch.setattr(entry.Run, "advance_params", counting)
    monkeypatch.setattr(threads, "EAGERNESS", 1e4)
    before = _machine.get_threads()
    _machine.set_threads(3)
    yield counts
    _machine.set_threads(before)


def observed(function, args):
    args = copy.deepcopy(args)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except (ArithmeticError, IndexError, ValueError) as error:
            result = error
    arrays = [arg.tobytes() for arg in args if isinstance(arg, np.ndarray)]
    return repr(result), arrays, [(str(each.message), each.lineno) for each in caught]


def check(function, *calls):
    compiled = sot.jit(function)
    for args in calls:
        assert observed(compiled, args) == observed(function, args)
    assert sot.stats(compiled).compiles and not sot.stats(compiled).fallbacks


def took(trips, *kinds):
    return all(trips[kind][0] > 0 for kind in filter(None, kinds))


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def changed(array, at, value):
    array = array.copy()
    array[at] = value
    return array


def test_a_trip_that_warns_between_two_stores_is_taken_once(trips):
    def recurrence(x, y, d):
        for i in range(1, len(x)):
            x[i] += x[i - 1]
            y[i] = y[i - 1] * 0.5 + x[i] / d[i]

    x, y, d = normal(3, N)
    check(recurrence, (x, y, d), (x, y, changed(d, 40, 0)))
    assert took(trips, "Scalar")


def test_lanes_never_read_what_an_earlier_lane_should_have_written(trips):
    def shifted(a, by, k):
        for j in range(10, len(a) - 10):
            a[j] = a[j - by] * 0.5 + a[k]

    check(shifted, *((normal(N), by, k) for by in range(-10, 11) for k in (0, 33, 70)))
    assert took(trips, VECTOR)


def test_arrays_that_overlap_are_told_apart(trips):
    def through_views(a, start, step):
        source, target = a[:50], a[start:][::step]
        for j in range(40):
            target[j] = source[j] * source[j] + 1

    check(through_views, *((normal(140) / 1e3, start, 1) for start in (0, 1, 49, 50, 90)))
    assert took(trips, VECTOR)


def test_sums_counts_maxima_and_breaks_follow_the_order_of_trips(trips):
    def survey(a, limit):
        total, count, largest, last = 0.0, 0, -1.0, 0.0
        for i in range(len(a) - 1, -1, -1):
            last = math.sqrt(abs(a[i]))
            if last > limit:
                break
            if a[i] > 0:
                total += last / a[i]
                count += i
            largest = max(largest, last)
        return total, count, largest, last

    a = normal(301)
    check(survey, (a, 9.0), (changed(a, 100, 1e3), 9.0), (changed(a, 7, np.nan), 9.0))
    assert took(trips, VECTOR)


def test_each_lane_leaves_an_inner_loop_in_its_own_time(trips):
    def collatz(starts, steps):
        for i in range(len(starts)):
            if starts[i] < 0:
                break
            n, count = starts[i], 0
            while n != 1:
                n, count = (3 * n + 1 if n & 1 else n >> 1), count + 1
            steps[i] = count

    starts, steps = np.arange(1, N + 1), np.zeros(N, np.int32)
    never_reached = changed(starts, slice(50, 52), [-1, 0])  # from 0, the inner loop has no end
    check(collatz, (starts, steps), (never_reached, steps))
    assert took(trips, VECTOR, "Thread")


def test_rows_after_one_that_raises_are_left_alone(trips):
    def smooth(u, out, picks):
        count = 0
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[picks[i], j + 1]
                out[i, j] += around / u[i, j]
                if around > 0:
                    count += 1
        return count

    u, out, picks = normal(N, N), np.ones((N, N)), np.arange(N)
    faults = [(u, out, changed(picks, row, N)) for row in (1, 9, 40, 73)]
    check(smooth, (u, out, picks), *faults, (changed(u, (50, 20), 0), out, picks))
    assert took(trips, VECTOR, "Thread")


def test_an_error_state_inside_a_loop_holds_only_there(trips):
    def guarded(a, b):
        for i in range(len(a)):
            with np.errstate(divide="ignore"):
                a[i] = 1 / b[i]
            a[i] += 1 / b[i - 1]

    check(guarded, (normal(N), changed(normal(N), 30, 0)))


def test_a_nest_warns_of_an_overflow_and_not_of_an_infinity_that_it_was_given(trips):
    def convolve(image, weights, out):
        for i in range(len(out)):
            for a in range(3):
                out[i] += image[i + a] * weights[a]

    image, weights, out = normal(N + 2), np.array([2.0, 3.0, 4.0]), np.zeros(N)
    images = image, changed(image, 40, np.inf), changed(image, 40, 1e308)
    check(convolve, *((each, weights, out) for each in images))
    assert took(trips, VECTOR)


def test_trips_that_work_on_arrays_are_shared_until_one_warns_or_raises(trips):
    def sparse_rows(weights, picks, x, out, norms):
        for i in range(len(out)):
            terms = x[picks[i]] / weights[i]
            out[i, :] += np.sort(terms)
            norms[i] = terms @ terms
        return i

    weights, picks, x = normal(N, 20), np.arange(N * 20).reshape(N, 20) % 31, normal(31)
    usual = weights, picks, x, np.ones((N, 20)), np.zeros(N)
    raising = [(weights, changed(picks, (row, 3), 31), *usual[2:]) for row in (0, 5, 60)]
    check(sparse_rows, usual, *raising, (changed(weights, (40, 7), 0), *usual[1:]))
    assert took(trips, "Thread")


def test_trips_are_not_undone_in_an_array_that_is_read_only(trips):
    def double_rows(out, x):
        for i in range(len(out)):
            out[i] = x[i] * 2

    pages = mmap.mmap(-1, N * 20 * 8, prot=mmap.PROT_READ)
    with pytest.raises(ValueError, match="read-only"):
        sot.jit(double_rows)(np.frombuffer(pages).reshape(N, 20), normal(N, 20))
    assert "Thread" in trips


def _fills_a_column(out, x):
    for i in range(len(out)):
        out[i, 0] = np.sum(np.sin(x * i))


def test_trips_that_write_memory_which_another_process_may_share_are_not_shared(trips):
    compiled, mapped = sot.jit(_fills_a_column), np.ndarray((N, 2), buffer=mmap.mmap(-1, N * 16))
    compiled(mapped[1:], normal(20))
    assert not took(trips, "Thread")
    compiled(np.zeros((N, 2))[1:], normal(20))
    assert took(trips, "Thread")


def test_undoing_trips_keeps_what_another_thread_writes_beside_them(trips, monkeypatch):
    monkeypatch.setattr(threads, "EAGERNESS", 1.0)  # for rounds of the usual length
    compiled, out, done = sot.jit(_fills_a_column), np.zeros((200_000, 2)), threading.Event()
    compiled(out[:N], normal(100))

    def count_in_the_other_column():
        column = out[:, 1]
        for count in itertools.count(1):
            column += 1
            if done.is_set():
                return count

    with ThreadPoolExecutor() as pool:
        counted = pool.submit(count_in_the_other_column)
        try:
            for _ in range(4):
                compiled(out, normal(100))
        finally:
            done.set()
    assert (out[:, 1] == counted.result()).all()


def test_shared_trips_keep_arrays_of_their_own_through_inner_loops(trips):
    def relax(loads, out):
        for k in range(loads.shape[1]):
            y = np.zeros(len(loads))
            for _ in range(k % 3):
                y = 0.5 * y + loads[:, k]
            for i in range(1, len(y)):
                y[i] += y[i - 1]
            out[:, k] = y

    check(relax, (normal(30, N), np.zeros((30, N))))
    assert took(trips, "Thread")


def _reads_the_row_before(a, b):
    for i in range(1, len(a)):
        a[i] = a[i - 1] + b[i]


def _reads_a_column(a, b):
    for i in range(len(a)):
        a[i] = a[:, i] * b[i]


def _writes_through_a_moving_slice(a, b):
    for i in range(len(a) // 2):
        a[len(a) // 2 - i :][i] += b[i]


def _reads_through_another_name(a, b):
    b = a[::-1]
    for i in range(len(a)):
        a[i] += b[i]


@pytest.mark.parametrize(
    "function",
    [
        _reads_the_row_before,
        _reads_a_column,
        _writes_through_a_moving_slice,
        _reads_through_another_name,
    ],
)
def test_trips_whose_arrays_meet_are_not_shared(trips, function):
    check(function, (normal(N, N), np.ones((N, N))))
    assert not took(trips, "Thread")


def test_trips_with_long_kernels_leave_the_threads_to_those(trips):
    def totals(a, out):
        for i in range(len(out)):
            out[i] = np.sum(a * i)

    check(totals, (normal(2_000_000), np.zeros(20)))
    assert "Thread" in trips and not took(trips, "Thread")
