import itertools

import numpy as np
import pytest
from arithmetic_harness import agree, observed

from sot_runtime import jit, stats

OPERANDS = [np.float64, lambda x: np.full(3, x), lambda x: np.full(100, x)]


def run(function, *calls, may_exit=False):
    agree(function, *calls, generated=False, may_exit=may_exit)


@pytest.mark.parametrize("make", OPERANDS)
def test_the_policy_follows_the_block(make):
    def twice(a, b):
        with np.errstate(divide="ignore"):
            quiet = 1 / a, 1 / b
        return quiet, 1 / b

    run(twice, (make(0.0), make(1.0)))
    run(twice, (make(1.0), make(0.0)), may_exit=True)


@pytest.mark.parametrize("make", OPERANDS)
@pytest.mark.parametrize("outer", ["ignore", "warn", "raise"])
def test_nested_blocks(make, outer):
    def nested(a, b, c):
        with np.errstate(all="raise", divide="warn"):
            with np.errstate(over="ignore"):
                a = a * a
            1 / b
            c *= c
        return a, c

    values = itertools.product([2.0, 1e200], [1.0, 0.0], [2.0, 1e200, 1e-200])
    with np.errstate(all=outer):
        run(nested, *[tuple(map(make, each)) for each in values], may_exit=True)


def test_loops_and_branches():
    def walk(a, n):
        total = 0.0
        for i in range(n):
            with np.errstate(all="ignore"):
                if i % 3 == 0:
                    continue
                total += np.log(a).max()
                if i > 40:
                    break
        return total

    run(walk, (np.arange(50.0), 100), (np.arange(50.0), 5))


def test_numpy_calls_see_the_real_state():
    def call(a):
        with np.errstate(invalid="ignore"):
            return np.cov(a)

    run(call, (np.full(5, np.inf),))


def test_compiled_code_takes_over_inside_a_block():
    def interrupted(a):
        with np.errstate(divide="ignore"):
            state = np.geterr()
            b = 1 / a
        return b + 1 / a, state

    compiled, args = jit(interrupted), (np.zeros(100),)
    assert observed(compiled, args) == observed(interrupted, args)
    assert (stats(compiled).breaks, stats(compiled).side_exits) == (1, 0)


def test_a_manager_is_entered_only_once():
    def again(a):
        manager = np.errstate(all="ignore")
        with manager:
            a = 1 / a
        with manager:
            return a

    args = (np.zeros(3),)
    assert observed(jit(again), args) == observed(again, args)


def test_an_exception_that_is_caught_outside_the_block():
    def guarded(a, n):
        try:
            with np.errstate(divide="ignore"):
                if n > 0:
                    raise KeyError(n)
                a = a + 1 / a
        except KeyError:
            pass
        return 1 / a

    compiled = jit(guarded)
    for args in [(np.zeros(50), 0), (np.zeros(50), 1)]:
        assert observed(compiled, args) == observed(guarded, args)


def test_a_generator_yields_inside_a_block():
    def quiet(a):
        with np.errstate(divide="ignore"):
            yield 1 / a

    def consume(a):
        items = [1 / a + item for item in quiet(a)]
        return items, 2 / a

    args = (np.zeros(50),)
    assert observed(jit(consume), args) == observed(consume, args)
