"""`verify=True`. A planted fault in the compiler stands in for a real one."""

import random

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._execute.differences import first_difference
from sot_runtime._execute.rehearsal import copy_arguments
from sot_runtime._translate.instructions import variable_handlers

TOTALS = {"calls": 0}
RNG = np.random.default_rng(0)


@pytest.fixture
def miscompiled(monkeypatch):
    """Compiled code takes the constant 7.0 for 8.0."""
    constant = variable_handlers.constant
    monkeypatch.setattr(variable_handlers, "constant", lambda v: constant(8.0 if v == 7.0 else v))


def test_effects_on_arguments_globals_and_generators_happen_once():
    def step(u, log, *, by=1.0):
        u[1:] += by * u[:-1]
        TOTALS["calls"] += 1
        log.append(RNG.random())
        return u.sum() + random.random()

    checked, u, log = sot.jit(step, verify=True), np.ones(4), []
    TOTALS["calls"], twin = 0, np.random.default_rng()
    twin.bit_generator.state = RNG.bit_generator.state
    checked(u, log, by=2.0)
    assert (u.tolist(), log, TOTALS) == ([1, 3, 3, 3], [twin.random()], {"calls": 1})
    assert sot.stats(checked).compiles


def test_printing_happens_twice(capsys):
    assert sot.jit(lambda x: print(x), verify=True)(1) is None
    assert capsys.readouterr().out == "1\n1\n"


def test_a_wrong_result_is_located(miscompiled):
    def f(x):
        return {"fine": x + 1, "wrong": x * 7.0}

    with pytest.raises(AssertionError) as error:
        sot.jit(f, verify=True)(np.array([[0.0, 0.0], [1.0, 2.0]]))
    assert f"{__file__}:{f.__code__.co_firstlineno} in f()" in str(error.value)
    assert "result['wrong'][1, 0] is 7.0 when plain and 8.0 when compiled" in str(error.value)
    assert "2 of 4 elements" in str(error.value)


def test_a_wrong_write_and_a_wrong_exception_are_found(miscompiled):
    def write(state):
        state[0][2] = 7.0

    def check(x):
        if x > 7.0:
            raise ValueError("too large")

    with pytest.raises(AssertionError, match=r"state\[0\]\[2\] is 7.0 when plain"):
        sot.jit(write, verify=True)([np.zeros(3)])
    with pytest.raises(AssertionError, match=r"raised ValueError.* when plain and returned when"):
        sot.jit(check, verify=True)(7.5)
    with pytest.raises(ValueError, match="too large"):
        sot.jit(check, verify=True)(9.0)


def test_a_compiled_callee_runs_plain_in_the_rehearsal(miscompiled):
    inner = sot.jit(lambda x: x * 7.0)
    with pytest.raises(AssertionError, match=r"result is 7\.0 when plain"):
        sot.jit(lambda x: inner(x), verify=True)(1.0)


def test_an_argument_that_cannot_be_copied_is_named():
    with pytest.raises(TypeError, match="values has none"):
        sot.jit(lambda values: sum(values), verify=True)(n for n in range(3))


def test_copies_overlap_as_the_originals_do():
    base = np.arange(10.0)
    copies = copy_arguments({"a": base[:6], "rest": [base[::-2]]})
    copies["a"][5] = -1
    assert copies["rest"][0].tolist() == [9, 7, -1, 3, 1]
    assert base[5] == 5


@pytest.mark.parametrize(
    ("plain", "compiled", "exact", "found"),
    [
        (np.array([np.nan]), np.array([-np.nan]), True, None),
        (0.0, -0.0, True, "x is 0.0 when plain and -0.0 when compiled"),
        (1.0, 1 + 1e-12, False, None),
        (1.0, 1.001, False, "x is 1.0 when plain and 1.001 when compiled"),
        (1.0, np.float64(1), True, "the type of x is float when plain and float64 when compiled"),
        (np.ones(1), np.ones(2), True, "x.shape is (1,) when plain and (2,) when compiled"),
        ([1], [1, 2], True, "len(x) is 1 when plain and 2 when compiled"),
    ],
)
def test_what_counts_as_a_difference(plain, compiled, exact, found):
    assert first_difference("x", plain, compiled, exact=exact) == found
