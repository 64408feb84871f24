"""Each program compiles whole, and gives its plain result wherever compiled code is left."""

import itertools
import traceback

import numpy as np
import pytest
from language_programs import PROGRAMS, Rejected, checked

import sot_runtime as sot
from sot_runtime._translate import scheduler
from sot_runtime._translate.core.stops import Raises

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)


def arguments(n):
    return np.random.default_rng(n).normal(size=n), n


def exactly(value):
    if isinstance(value, dict):
        return "dict", exactly(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    return type(value), value.tobytes() if isinstance(value, np.ndarray) else repr(value)


@each_program
def test_compiles_whole(program):
    compiled = sot.jit(program, fullgraph=True)
    for n in (40, 41):
        assert exactly(compiled(*arguments(n))) == exactly(program(*arguments(n)))
    counted = sot.stats(compiled)
    assert counted.compiles > 0
    assert (counted.breaks, counted.side_exits, counted.fallbacks) == (0, 0, 0)


def leave_at(monkeypatch, wanted):
    """Make translation stop at the first instruction for which `wanted(state, number)` holds."""
    run, numbers, stops = scheduler.run_instruction, itertools.count(), []

    def run_or_leave(t):
        if not stops and wanted(t.state, next(numbers)):
            stops.append(t.state.position)
        if t.state.position in stops:
            raise Raises
        return run(t)

    monkeypatch.setattr(scheduler, "run_instruction", run_or_leave)
    return stops


@each_program
def test_cpython_finishes_from_the_deepest_frames(program, monkeypatch):
    depths = []
    with monkeypatch.context() as patch:
        leave_at(patch, lambda state, _: depths.append(len(state.callers)))
        sot.jit(program)(*arguments(40))
    last = max(number for number, depth in enumerate(depths) if depth == max(depths))
    stops = leave_at(monkeypatch, lambda _, number: number == last)
    assert exactly(sot.jit(program)(*arguments(40))) == exactly(program(*arguments(40)))
    assert stops


def test_a_caught_exception_has_its_traceback():
    def catch(x):
        try:
            checked(x[0])
        except Rejected as error:
            return error

    def lines(error):
        return [(entry.name, entry.lineno) for entry in traceback.extract_tb(error.__traceback__)]

    compiled, x = sot.jit(catch, fullgraph=True), np.array([-1.0])
    assert lines(compiled(x)) == lines(catch(x))
    assert sot.stats(compiled).side_exits == 0


def test_dropping_a_generator_runs_its_finally_block_at_once():
    def first(x, log):
        def guarded():
            try:
                yield x[0]
            finally:
                log.append("closed")

        for value in guarded():
            log.append(value)
            break
        log.append("after")
        return log

    assert sot.jit(first)(np.ones(2), []) == first(np.ones(2), []) == [1.0, "closed", "after"]


def test_a_break_inside_a_generator_keeps_the_loop_compiled(capsys):
    def noisy(n):
        for i in range(n):
            if i % 50 == 0:
                print(i)
            yield i

    compiled = sot.jit(lambda n: sum(noisy(n)))
    assert compiled(150) == sum(range(150))
    assert capsys.readouterr().out == "0\n50\n100\n"
    counted = sot.stats(compiled)
    assert (counted.breaks, counted.side_exits, counted.fallbacks) == (3, 0, 0)
