"""Leave compiled code before each instruction in turn, and compare with the plain run.

Between them, the programs use the instructions in which the CPython versions differ.
"""

import sys
import traceback

import numpy as np
import pytest

from sot_runtime import jit, stats
from sot_runtime._native import _frames
from sot_runtime._translate import scheduler
from sot_runtime._translate.core.stops import NeedsValue, Raises

pytestmark = pytest.mark.skipif(not _frames.SUPPORTED, reason="no adapter for this Python")


def loops(log, n):
    total = 0
    for i in range(n):
        while i > 1:
            i -= 1
            total += i
        if total > 2:
            break
    return total


def truth(log, n):
    small = np.float64(n)  # its comparisons give NumPy's bool, which CPython must not take for one
    if small < 9 and not small < 2:
        return small or log, not log
    return None


def slices(log, n):
    a, *b = items = [n, 2, 3]
    items[1:n] = items[:1]
    a, b = b, a
    return a, f"{b!r:>3}{n}", +n, items


def comprehensions(log, n):
    x = n
    late = [lambda: y for y in (1,)]  # noqa: B023
    return [x + 1 for x in range(n)], x, late[0]()


def shadowed_cell(log, n):
    return [-n for n in (1,)], (lambda: n)()


def spread(a, /, *rest, scale=1, **named):
    return a * scale, rest, named


def calls(log, n):
    def bump(by: int = 1):
        nonlocal n
        n += by

    bump(by=2)
    return spread(*(n, 1)), spread(n, **{"scale": 2})  # noqa: PIE804


class Base:
    def size(self):
        return 1


class Box(Base):
    def __init__(self, log):
        self.log = log

    @property
    def measure(self):
        return super().size

    def __lt__(self, other):
        return 7

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        self.log.append(kind)
        return kind is KeyError


def methods(log, n):
    box = Box(log)
    return box.measure() if box < n else None


def contexts(log, n):
    with Box(log), Box(log):
        raise KeyError
    return n


def handlers(log, n):
    try:
        try:
            raise KeyError(n)
        finally:
            log.append("finally")
    except KeyError as error:
        log.append(error.args)
        return n // 0


def inner(n):
    yield n
    return 5


def outer(n):
    yield (yield from inner(n))


def generators(log, n):
    for item in outer(n):
        log.append(item)
    return any(x for x in (0, n))


def patterns(log, n):
    match [n, {"k": 2}]:
        case [int(a), {"k": b}]:
            return a + b


def statements(log, n):
    global temporary
    import os.path
    from math import sqrt

    temporary = cell = n
    (lambda: cell)()  # noqa: F821
    del temporary, cell
    return os.sep, sqrt(n), "temporary" in globals()


def make_wide():
    """A function whose slots need EXTENDED_ARG, and are too far apart to be paired."""
    names = ", ".join(f"v{i}" for i in range(260))
    source = f"def wide(log, n):\n if log is None:\n  {names} = log\n v259 = n\n return v259 + n"
    exec(source, globals(), scope := {})
    return scope["wide"]


PROGRAMS = [
    *(loops, truth, slices, comprehensions, shadowed_cell, calls, methods, contexts, handlers),
    *(generators, patterns, statements, make_wide()),
]


def outcome(function):
    log = []
    try:
        result = function(log, 4)
    except Exception as error:
        lines = [(entry.name, entry.lineno) for entry in traceback.extract_tb(error.__traceback__)]
        result = error, error.__context__, lines
    return repr((result, log, sys.exception()))


def point_of(t):
    return tuple((frame.code.original, frame.pc) for frame in t.state.frames)


def sweep(function, monkeypatch, stop, stride=1):
    """The points at which leaving by `stop` changes the outcome."""
    run_instruction, points, target = scheduler.run_instruction, {}, None

    def run_or_stop(t):
        points.setdefault(point := point_of(t), t.state.frame.instruction)
        if point == target and stats(compiled).compiles == 0:
            raise stop
        return run_instruction(t)

    monkeypatch.setattr(scheduler, "run_instruction", run_or_stop)
    expected, wrong = outcome(function), {}
    assert outcome(compiled := jit(function)) == expected
    chosen, left = list(points.items())[::stride], 0
    for target, instruction in chosen:
        if (got := outcome(compiled := jit(function))) != expected:
            wrong[target[-1][0].co_name, instruction] = got
        left += stats(compiled).side_exits > 0 or stats(compiled).compiles > 1
    assert left > len(chosen) / 2  # the others lie on paths that this call does not take
    return wrong


@pytest.mark.parametrize("function", PROGRAMS)
def test_cpython_can_take_over_before_any_instruction(function, monkeypatch):
    assert sweep(function, monkeypatch, Raises) == {}


@pytest.mark.parametrize("function", PROGRAMS)
def test_other_compiled_code_can_take_over(function, monkeypatch):
    assert sweep(function, monkeypatch, NeedsValue, stride=5) == {}
