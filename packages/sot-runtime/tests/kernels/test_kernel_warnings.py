"""Float flags become NumPy's own warnings, or a refusal."""

import tracemalloc
import warnings

import numpy as np
import pytest
from kernel_harness import Group, RefusedError, check, check_writes, recording

from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._native import _frames


def risky(a, b):
    ratio = a / b
    return np.tanh(np.log(a) + ratio) + np.sqrt(b) * 1e300


@pytest.mark.parametrize("size", [3, 100, 100_000])
def test_each_operation_warns_once_in_order(size, threads):
    a, b = np.ones(size), np.ones(size)
    assert check(risky, a, b) == []
    b[0], a[1], b[-1] = 1e300, -1, 0
    assert len(check(risky, a, b)) == 3


def test_warnings_name_the_users_line():
    def locations(function):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            function(a, b)
        return [(each.filename, each.lineno, each.category) for each in caught]

    a, b = np.array([-1.0, 1.0]), np.array([1.0, 0.0])
    assert locations(Group(risky, a, b, make_site=_frames.Site)) == locations(risky) != []


def test_a_rare_error_shows_among_common_ones_in_bounded_memory(threads):
    def function(a, b):
        return np.sqrt(b * b - 1) > 1 / a

    a, b = np.zeros(2_000_000), np.ones(2_000_000)
    b[1_234_567], b[-1] = 0, 1e200
    assert len(check(function, a, b)) == 3
    group = Group(function, a, b)
    tracemalloc.start()
    try:
        recording(group, a, b)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < a.nbytes + b.nbytes


def test_unused_and_unselected_values_still_warn():
    def function(x):
        np.log(x)
        1 / x
        return np.where(x > 0, 2 / x, x)

    assert len(check(function, np.arange(100.0))) == 3


def test_a_repeated_operation_warns_twice():
    assert len(check(lambda x: 1 / x + 1 / x, np.arange(100.0))) == 2


def test_padding_lanes_raise_nothing():
    strict = FloatPolicy(watched=15, interrupts=True)

    def function(x):
        return np.log(x) / np.exp(x) / x

    for size in range(1, 20):
        x = np.full(size, 2.0)
        check(function, x, group=Group(function, x, policy=strict))


def test_quiet_nans_raise_nothing():
    def function(x, y):
        return np.maximum(x, y) + np.minimum(y, x), x < y, np.isinf(x), np.sign(x), np.rint(x)

    x, y = np.full(40, np.nan), np.ones(40)
    check(function, x, y, group=Group(function, x, y, policy=FloatPolicy(15, interrupts=True)))


def test_integer_loops_warn():
    a, b = np.array([1, np.iinfo(int).min, 5]), np.array([0, -1, 2])
    assert len(check(np.floor_divide, a, b)) == 2
    assert check(np.floor_divide, a[1:], b[1:]) == ["overflow encountered in floor_divide"]


def test_witnesses_are_taken_before_the_write(threads):
    def invert(x, y):
        x[...] = 1 / x
        y *= x

    memory = np.ones((2, 50_000))
    memory[:, 40_000] = 0
    check_writes(invert, memory, list)


def test_a_kernel_with_no_loads_warns():
    def function(x):
        x[...] = 0.0
        x /= x

    check_writes(function, np.ones(50), lambda memory: [memory])


def test_rolled_witnesses_stay_paired():
    x = np.ones(1000)
    x[[999, 0]] = 0
    assert len(check(lambda a: a / np.roll(a, 1, 0), x)) == 2


def test_only_watched_flags_count():
    x = np.full(20, 1e-300)
    quiet = Group(np.square, x, policy=FloatPolicy(1 | 2 | 8, interrupts=True))
    assert not quiet(x)[0].any()
    with np.errstate(under="warn"):
        watching = Group(np.square, x, policy=FloatPolicy(15, interrupts=False))
        assert check(np.square, x, group=watching) == ["underflow encountered in square"]


def test_interrupting_flags_refuse_before_any_write(threads):
    def divide(x, y):
        x /= y

    x, y = np.ones(100_000), np.full(100_000, 2.0)
    group = Group(divide, x, y, policy=FloatPolicy(1, interrupts=True))
    y[-1] = 0
    with pytest.raises(RefusedError):
        group(x, y)
    assert (x == 1).all()


def test_stale_flags_do_not_count(threads):
    x = np.ones(100_000)
    group = Group(np.square, x, policy=FloatPolicy(15, interrupts=True))
    overflowing = Group(np.square, x, policy=FloatPolicy(0, interrupts=False))
    for _ in range(5):
        assert np.isinf(overflowing(x * 1e300)[0]).all()
        huge = 1e308
        assert huge * 10 == np.inf
        assert len(group(x)) == 1


def test_an_exception_from_a_warning_propagates():
    x = np.zeros(10)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(RuntimeWarning, match="divide by zero"):
            Group(np.log, x)(x)
