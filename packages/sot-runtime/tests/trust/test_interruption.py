"""Ctrl-C stops every kind of loop soon, and reaches the user's handlers wherever it lands."""

import itertools
import os
import signal
import sys
import textwrap
import threading
import time

import numpy as np
import pytest

import sot_runtime as sot
from sot_runtime._execute import driver, verifier
from sot_runtime._native import _machine

MAIN = threading.main_thread().ident
ENDLESS = 2**36  # minutes of native code, so a loop that does not poll fails and still ends
WORK_BEFORE = 0.02  # seconds of processor time

LOOPS = {
    "empty": "for _ in range(n): s = -s",
    "while": "while n > 0: n -= 1; s += n % 7",
    "sum": "for i in range(n): s += i * 0.5",
    "vectors": "for i in range(n): wide[i] = i * 0.5",
    "inner": "for i in range(64):\n    t = 0.0\n    for j in range(n): t += j * x[i]\n    x[i] = t",
    "outer": "for _ in range(n):\n    for j in range(len(x)): x[j] = x[j] * 0.5 + 1",
    "divergent": """
        for i in range(len(x)):
            t, k = x[i], 0
            while k < n and t < 4: t, k = t * 0.5 + 1, k + 1
            x[i] = t
    """,
    "shared arrays": """
        for i in range(64):
            v = np.ones(len(x) // 100)
            for _ in range(n): v = v * 0.5 + i
            x[i] = v.sum()
    """,
    "read only": "for value in wide[:n]: s += value",
    "generator": "s = sum(i % 3 for i in range(n))",
    "small arrays": "v = x[:3].copy()\nfor _ in range(n): v = v * 0.5 + 1\ns = v[0]",
    "kernels": "for _ in range(n): x[1:] = np.sin(x[:-1])",
    "numpy calls": "for _ in range(n): s += np.median(x)",
    "containers": "d = {}\nfor i in range(n): d[i % 100] = i\ns = len(d)",
    "handler": "for i in range(n):\n    try: s += 1 // (i % 2)\n    except Exception: s = 0.0",
    "breaks": "for _ in range(n): x += 1; os.getpid()",
}
THREADED = "inner", "divergent", "shared arrays", "kernels"


@pytest.fixture
def threads(request):
    before = _machine.get_threads()
    _machine.set_threads(request.param)
    yield request.param
    _machine.set_threads(before)


@pytest.fixture
def never_hands_over(monkeypatch):
    monkeypatch.setattr(driver, "_PATIENCE", float("inf"))


@pytest.mark.parametrize(
    ("loop", "threads"),
    [(name, 1) for name in LOOPS] + [(name, 3) for name in THREADED],
    indirect=["threads"],
)
def test_another_thread_runs_during_a_loop_and_stops_it(loop, threads, ctrl_c, never_hands_over):
    body = textwrap.indent(textwrap.dedent(LOOPS[loop]), "    ")
    exec(f"def f(n, x, wide, s):\n{body}\n    return s", scope := {"np": np, "os": os})
    f, x = sot.jit(scope["f"]), np.ones(20_000)
    wide = np.lib.stride_tricks.as_strided(np.zeros(1), [ENDLESS], [0])
    f(40, x, wide, 0.0)
    compiles, clock, pressed = sot.stats(f).compiles, time.pthread_getcpuclockid(MAIN), []

    def press_once_at_work():
        start = time.clock_gettime(clock)
        while time.clock_gettime(clock) < start + WORK_BEFORE:
            time.sleep(0.001)
        ctrl_c()
        pressed.append(time.clock_gettime(clock))

    thread = threading.Thread(target=press_once_at_work, daemon=True)
    with pytest.raises(KeyboardInterrupt) as caught:
        thread.start()
        f(ENDLESS, x, wide, 0.0)
    stopped = time.thread_time()  # which no other process can add to
    thread.join()
    assert stopped - pressed[0] < 0.1 or threads > 1
    assert "f" in [entry.name for entry in caught.traceback]
    assert sot.stats(f).compiles == compiles > 0 == sot.stats(f).fallbacks


def test_ctrl_c_stops_a_loop_that_is_being_verified(ctrl_c, monkeypatch):
    @sot.jit(verify=True, fullgraph=True)
    def count(cells, trips):
        for _ in range(trips):
            cells[0] += 1

    def press_once_at_work():
        while not cells[0]:
            time.sleep(0.001)
        ctrl_c()

    count(np.zeros(1), 100)
    monkeypatch.setattr(verifier._frames, "call_uncompiled", lambda *_: None)  # the rehearsal
    cells, thread = np.zeros(1), threading.Thread(target=press_once_at_work, daemon=True)
    with pytest.raises(KeyboardInterrupt):
        thread.start()
        count(cells, ENDLESS)
    assert cells[0] < ENDLESS


def pressing_at(event, press, call):
    """Make the call, and press at that event in the runtime's code. Gives whether it came."""
    events = itertools.count()

    def watch(frame, *_):
        if frame.f_globals is not globals() and next(events) == event:
            press()

    sys.setprofile(watch)
    try:
        call()
    finally:
        sys.setprofile(None)
    return next(events) > event


def with_breaks(x, log, trips):
    try:
        log.append("entered")
        for _ in range(trips):
            x += 1
            os.getpid()
        os.getpid()
    finally:
        log.append("left")


def with_a_side_exit(x, log, trips):
    try:
        log.append("entered")
        for i in range(trips):
            x[0] += (i + 2) ** 70 > 0
    finally:
        log.append("left")


def in_a_generator(x, log, trips):
    try:
        log.append("entered")
        x[0] += sum((i + 2) ** 70 > 0 for i in range(trips))
    finally:
        log.append("left")


@pytest.mark.parametrize("function", [with_breaks, with_a_side_exit, in_a_generator])
def test_finally_runs_wherever_in_the_runtime_ctrl_c_lands(function, ctrl_c, never_hands_over):
    f, x, landed = sot.jit(function), np.zeros(50), 0
    for _ in range(2 * driver._OFTEN):
        f(x, [], 20)
    for event in itertools.count():
        log = []
        try:
            if not pressing_at(event, ctrl_c, lambda log=log: f(x, log, 2)):
                break
        except KeyboardInterrupt:
            landed += bool(log)
        else:
            pytest.fail("Ctrl-C was lost")
        assert log in ([], ["entered", "left"])
    assert landed > 30 and sot.stats(f).breaks + sot.stats(f).side_exits > landed


def test_what_a_handler_raises_while_compiling_is_no_fault_and_spoils_nothing(ctrl_c):
    def time_out(*_):
        raise TimeoutError

    def function(x, flag):
        return np.sin(x) * 2 if flag is None else x[::2].sum()

    signal.signal(signal.SIGINT, time_out)
    x = np.arange(5000.0)
    for event in (int(1.5**power) for power in itertools.count(2)):
        f = sot.jit(function, fullgraph=True)
        try:
            assert not pressing_at(event, ctrl_c, lambda f=f: f(x, None))
            break
        except TimeoutError:
            np.testing.assert_equal([f(x, 1), f(x, None)], [function(x, 1), function(x, None)])
    assert event > 1000


def test_the_users_code_at_a_break_can_set_a_handler(ctrl_c):
    @sot.jit
    def f(x):
        return x + 1, signal.signal(signal.SIGINT, signal.default_int_handler)

    assert f(1) == f(1) == (2, signal.default_int_handler)
    assert sot.stats(f).breaks
