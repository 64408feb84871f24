"""Leaving compiled code: the program's errors, the compiler's faults, signals and breaks."""

import inspect
import os
import signal
import threading
import traceback
from types import SimpleNamespace

import numpy as np
import pytest

import sot_runtime as sot
import sot_runtime._lower.host
import sot_runtime._translate
from sot_runtime._execute import compiler, driver

FOREVER = 2**34  # many seconds of native code, so a loop that does not poll fails and still ends


def pick(x, i):
    return x[i]


def bad_index(x, log):
    for i in range(len(x) + 5):
        log.append(i)
        x[i - 1] += pick(x, i)


def bad_shape(x, log):
    x *= 2
    log.append("doubled")
    x += x[1:]


def zero_division(x, log):
    for i in range(5, -5, -1):
        x[i] = 1 / i
        log.append(i)


def explicit_raise(x, log):
    for value in x:
        if value > 20:
            raise ValueError(f"too large: {value}")
        x[0] += value


def library_error(x, log):
    x[3:] = 0
    log.append(np.linalg.inv(np.outer(x, x)))


def float_error(x, log):
    x += 1
    with np.errstate(divide="raise"):
        x /= x - 5


@pytest.mark.parametrize(
    "function", [bad_index, bad_shape, zero_division, explicit_raise, library_error, float_error]
)
def test_an_error_is_the_same_at_the_same_line_after_the_same_writes(function):
    def observe(run):
        x, log = np.arange(30.0), []
        with pytest.raises((ArithmeticError, LookupError, ValueError)) as caught:
            run(x, log)
        frames = [(f.filename, f.name, f.lineno) for f in traceback.extract_tb(caught.tb)]
        return repr(caught.value), frames, x.tolist(), log

    compiled = sot.jit(function)
    assert observe(compiled) == observe(compiled) == observe(function)
    assert sot.stats(compiled).compiles > 0


STAGES = {
    "decode": (sot_runtime._translate, "decode"),
    "translate": (sot_runtime._translate.Scheduler, "translate"),
    "optimise": (compiler, "optimize"),
    "lower": (compiler, "compile_program"),
    "llvm": (sot_runtime._lower.host, "compile_module"),
}


def effects(x, log):
    log.append("before")
    x += 1
    print("break")
    log.append("after")
    x *= 2
    return x.sum()


def inject_fault(monkeypatch, stage, after=0):
    owner, name = STAGES[stage]
    real, calls = getattr(owner, name), []

    def faulty(*args, **kwargs):
        calls.append(stage)
        if len(calls) > after:
            raise AssertionError(f"a fault in {stage}")
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, faulty)
    monkeypatch.setattr(compiler, "strict", False)
    return calls


@pytest.mark.parametrize(
    ("stage", "after"),
    [*((stage, 0) for stage in STAGES), *((stage, 1) for stage in STAGES if stage != "decode")],
)
def test_a_compiler_fault_falls_back_and_repeats_no_effect(monkeypatch, capsys, stage, after):
    """With `after`, the fault is in the code that follows the break, once effects have run."""
    calls = inject_fault(monkeypatch, stage, after)
    f, runs = sot.jit(effects), driver._MAX_FAULTS + 2
    for _ in range(runs):
        x, log = np.ones(20), []
        assert f(x, log) == 80
        assert (x.tolist(), log) == ([4] * 20, ["before", "after"])
        assert capsys.readouterr().out == "break\n"
    assert (sot.stats(f).compiles, sot.stats(f).fallbacks) == (after, runs)
    assert len(calls) == after + driver._MAX_FAULTS  # and then compiling is given up


@pytest.mark.parametrize("stage", STAGES)
def test_under_fullgraph_a_compiler_fault_raises(monkeypatch, stage):
    inject_fault(monkeypatch, stage)
    with pytest.raises(sot.GraphBreakError, match=f"a fault in {stage}"):
        sot.jit(lambda x: x + 1, fullgraph=True)(np.ones(3))


def spin(cells, trips):
    """Counts in `cells[0]` until `cells[1]` is set."""
    for _ in range(trips):
        cells[0] += 1
        if cells[1]:
            return True
    return False


def once_spinning(cells, action):
    """Start a thread that acts once the loop is under way."""

    def wait_and_act():
        while not cells[0]:
            pass
        action()

    thread = threading.Thread(target=wait_and_act, daemon=True)
    thread.start()
    return thread


def test_ctrl_c_stops_a_compiled_loop():
    f, cells = sot.jit(spin, fullgraph=True), np.zeros(2)
    f(np.zeros(2), 1)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        thread = once_spinning(cells, lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt) as caught:
            f(cells, FOREVER)
        thread.join()
    finally:
        signal.signal(signal.SIGINT, before)
    assert 0 < cells[0] < FOREVER
    assert traceback.extract_tb(caught.tb)[-1].name == "spin"
    assert (sot.stats(f).compiles, sot.stats(f).fallbacks) == (1, 0)


def test_another_thread_runs_and_its_write_to_an_array_is_seen():
    f, cells = sot.jit(spin, fullgraph=True), np.zeros(2)
    f(np.zeros(2), 1)
    thread = once_spinning(cells, lambda: cells.fill(1))
    assert f(cells, FOREVER)
    thread.join()


def test_another_threads_write_to_a_dict_is_seen():
    @sot.jit(fullgraph=True)
    def wait(cells, state):
        for _ in range(FOREVER):
            cells[0] += 1
            if state["stop"]:
                return True
        return False

    cells, state = np.zeros(2), {"stop": False}
    thread = once_spinning(cells, lambda: state.update(stop=True))
    assert wait(cells, state)
    thread.join()


def test_another_threads_attribute_is_seen_where_the_class_gave_it_so_far():
    class State:
        stop = False

    @sot.jit(fullgraph=True)
    def wait(cells, state):
        for _ in range(FOREVER):
            cells[0] += 1
            if state.stop:
                return True
        return False

    cells, state = np.zeros(2), State()
    thread = once_spinning(cells, lambda: setattr(state, "stop", True))
    assert wait(cells, state)
    thread.join()


def test_breaks_in_a_loop_keep_the_stack_flat_and_the_loop_compiled(monkeypatch):
    monkeypatch.setattr(driver, "_ROUND_TRIP", 1e-12)  # never hand the loop to CPython

    @sot.jit
    def f(trips):
        depths = []
        for _ in range(trips):
            depths.append(len(inspect.stack(0)))
        return depths

    assert len(set(f(300))) == 1
    counted = sot.stats(f)
    assert counted.breaks >= 300 and counted.compiles < 10 and counted.fallbacks == 0


def test_a_loop_that_does_little_but_break_finishes_in_cpython(monkeypatch, capsys):
    monkeypatch.setattr(driver, "_ROUND_TRIP", float("inf"))

    @sot.jit
    def f(trips):
        for i in range(trips):
            print(i)

    f(1000)
    assert capsys.readouterr().out.split() == list(map(str, range(1000)))
    assert sot.stats(f).fallbacks == 1 and sot.stats(f).breaks < 1000


def test_the_cost_of_a_round_trip_does_not_count_as_work(monkeypatch):
    clock = [0.0]  # it moves only on the way back in
    resume = driver.Driver._continue

    def slowly(self, frames):
        clock[0] += 1.0
        return resume(self, frames)

    monkeypatch.setattr(driver, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(driver.Driver, "_continue", slowly)

    @sot.jit
    def f(trips):
        for _ in range(trips):
            os.getpid()

    f(1000)
    assert sot.stats(f).fallbacks == 1 and sot.stats(f).breaks < 300


def test_small_arrays_and_their_views_survive_an_exit():
    def f(x, counts, index):
        square, flags, whole = x * 2, x[0] > 1, counts + 1
        row, column = square[1], square[:, 2]
        row[:] += counts[index]
        return square.sum() + column[1] + row[0], flags.sum(), whole[2]

    compiled, x, counts = sot.jit(f), np.arange(9.0).reshape(3, 3), np.arange(3, dtype=np.int16)
    assert compiled(x, counts, 1) == f(x, counts, 1)
    with pytest.raises(IndexError) as caught:
        compiled(x, counts, 7)
    assert sot.stats(compiled).side_exits == 1
    seen = caught.traceback[-1].frame.f_locals
    np.testing.assert_equal(
        [seen["square"], seen["flags"], seen["whole"]], [x * 2, x[0] > 1, counts + 1]
    )
    assert seen["row"].base is seen["square"] is seen["column"].base
    np.testing.assert_equal([seen["row"], seen["column"]], [x[1] * 2, x[:, 2] * 2])
