"""Snapshot the real interpreter before each instruction, finish the snapshot, and compare."""

import contextlib
import ctypes
import dis
import itertools
import sys
import traceback

import pytest

from sot_runtime._native._frames import NULL, resume

# test_resume_sweep.py does the same on every version, with snapshots from the translator.
pytestmark = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="reads the frames of 3.11")

HARNESS = {"outcome", "trace", "throw", "<lambda>", "<genexpr>"}


class InterpreterFrame(ctypes.Structure):
    """CPython 3.11's frame: nothing public shows the value stack."""

    _fields_ = (
        ("specials", ctypes.c_void_p * 8),
        ("stacktop", ctypes.c_int),
        ("localsplus", ctypes.c_void_p * 1),
    )


def slots_of(frame):
    data = ctypes.c_void_p.from_address(id(frame) + object.__basicsize__ + 8).value
    count = InterpreterFrame.from_address(data).stacktop
    words = (ctypes.c_void_p * count).from_address(data + InterpreterFrame.localsplus.offset)
    return [ctypes.cast(word, ctypes.py_object).value if word else NULL for word in words]


def snapshot(innermost, function):
    """The frames from `function` inwards, or None if C code stands between two of them."""
    frame = innermost
    frames = [(frame.f_code, frame.f_globals, slots_of(frame), frame.f_lasti, -1, False)]
    while frame.f_code is not function.__code__:
        if ctypes.pythonapi._PyFrame_IsEntryFrame(ctypes.py_object(frame)):
            return None
        frame = frame.f_back
        offsets = [instruction.offset for instruction in dis.get_instructions(frame.f_code)]
        call = max(offset for offset in offsets if offset <= frame.f_lasti)
        after = offsets[offsets.index(call) + 1]
        frames.insert(0, (frame.f_code, frame.f_globals, slots_of(frame), call, after, False))
    return frames


def outcome(run, log):
    try:
        result = run()
    except Exception as error:
        lines = [(entry.name, entry.lineno) for entry in traceback.extract_tb(error.__traceback__)]
        mine = [line for line in lines if line[0] not in HARNESS]
        result = (type(error), error.args, repr(error.__context__), mine)
    return result, list(log)


class Abandon(BaseException):
    pass


def interrupted(function, step, action):
    """Run `function(log)`, and call `action(frame, log)` before its instruction number `step`."""
    log, steps, reached = [], itertools.count(), []

    def trace(frame, event, _):
        if frame.f_globals is not globals() or frame.f_code.co_name in HARNESS:
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(steps) == step:
            reached.append(True)
            action(frame, log)
        return trace

    # An interrupted `except` block may not reset sys.exception(); a generator has its own.
    isolated = (outcome(lambda: function(log), log) for _ in [0])
    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        result = next(isolated)
    except Abandon:
        result = None
    finally:
        sys.settrace(outer)
    return bool(reached), result


def finished_snapshots(function, make_error=lambda: None):
    finished = {}
    for step in itertools.count():

        def finish(frame, log, step=step):
            frames = snapshot(frame, function)
            if frames is not None:
                finished[step] = outcome(lambda: resume(frames, make_error()), log)
            raise Abandon

        if not interrupted(function, step, finish)[0]:
            return finished


def loops(log):
    total = 0
    for i in range(4):
        j = i
        while j > 0:
            j -= 1
            if j == 1:
                continue
            total += i * j + (3 if i and j else 1)
        if total > 12:
            break
        log.append(total)
    else:
        log.append("not reached")
    first, *rest = log
    return total, first, rest, 1 < total < 100


def handlers(log):
    for divisor in (2, 0):
        try:
            try:
                log.append(6 // divisor)
            finally:
                log.append("finally")
        except ZeroDivisionError as error:
            log.append(type(error))
        else:
            log.append("else")
    return len(log)


class Recorder(contextlib.AbstractContextManager):
    def __init__(self, log):
        self.log = log

    def __exit__(self, kind, error, _):
        self.log.append(kind)
        return kind is KeyError


def contexts(log):
    with Recorder(log) as outer:
        with Recorder(log):
            log.append({}["absent"])
        log.append("not reached")
    with outer:
        return len(log)


def closures(log):
    count = 0

    def bump(by, *, times=1):
        nonlocal count
        count += by * times
        log.append(count)
        return count

    return [bump(i, times=2) for i in range(3)], count


def spread(a, b=2, /, *rest, scale=1, **named):
    return (a + b + sum(rest)) * scale + len(named)


def calls(log):
    log.append(spread(1, spread(2, 3, 4, scale=2), extra=max(1, 2, key=abs)))
    return spread(*log, **dict.fromkeys(["scale"], 3)), f"{log[0]:04d}!".upper()


def countdown(n, log):
    try:
        return 1 + (countdown(n - 1, log) if n else 1 // n)
    finally:
        log.append(n)


def caught_by_caller(log):
    try:
        return 10 + countdown(2, log)
    except ZeroDivisionError:
        return "caught"


class Base:
    def describe(self, log):
        log.append("base")
        return 1


class Derived(Base):
    def describe(self, log):
        def itself():
            return self

        return super().describe(log) + (itself() is self)


def methods(log):
    return Derived().describe(log)


def make_wide():
    """A function whose names and jumps need EXTENDED_ARG."""
    names = ", ".join(f"v{i}" for i in range(260))
    source = f"def wide(log):\n if log:\n  {names} = log\n v259 = 7\n return v259 + len(log)"
    exec(source, globals(), scope := {})
    return scope["wide"]


PROGRAMS = [loops, handlers, contexts, closures, calls, caught_by_caller, methods, make_wide()]


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "specialised"])
@pytest.mark.parametrize("function", PROGRAMS)
def test_resuming_before_any_instruction_gives_the_plain_outcome(function, warm):
    for _ in range(50 if warm else 1):
        log = []
        expected = outcome(lambda: function(log), log)  # noqa: B023
    finished = finished_snapshots(function)
    assert len(finished) > 10
    assert {step: got for step, got in finished.items() if got != expected} == {}


@pytest.mark.parametrize("function", PROGRAMS)
def test_throwing_before_any_instruction_matches_the_interpreter(function):
    def make_error():
        error = KeyError("thrown")
        error.__context__ = sys.exception()
        return error

    def throw(frame, log):
        raise KeyError("thrown")

    finished = finished_snapshots(function, make_error)
    assert len(finished) > 10
    for step, got in finished.items():
        assert got == interrupted(function, step, throw)[1], step
