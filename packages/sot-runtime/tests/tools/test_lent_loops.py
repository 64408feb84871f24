"""Loops taken over from running frames. Here the program asks for that, in place of the sampler."""

import functools
import inspect
import sys
import textwrap
import traceback

import numpy as np
import pytest

from sot_runtime._decode import decode
from sot_runtime._execute import compiler
from sot_runtime._execute.differences import first_difference
from sot_runtime._native import _frames
from sot_runtime._run import sampler
from sot_runtime._run.calls import Diversion

PROGRAMS = {
    "nest": """
        a, total = np.zeros((20, 30)), 0.0
        lend()
        for i in range(20):
            for j in range(29, -1, -2):
                a[i, j] = total = total * 0.5 + i - j
                if j == 3 and i == 7:
                    seen = total
        else:
            total += 1
    """,
    "break and continue": """
        n, steps = 27, 0
        lend()
        while True:
            steps += 1
            if n % 2:
                n = 3 * n + 1
                continue
            n //= 2
            if n == 1:
                break
        else:
            steps = -1
    """,
    "iterators": """
        a, total, shared = np.arange(40.0), 0, iter(range(100))
        lend()
        for k, (x, y) in enumerate(zip(a, reversed(list(range(50)))), 5):
            for z in shared:
                total += k * x - y * z
                break
        rest = next(shared)
    """,
    "an unknown iterator, and a break": """
        log, total = [], 0
        source = (n * n for n in range(6))
        lend()
        for value in source:
            total += value
            log.append(f"{total}")
            print(end="")
        del source
    """,
    "an int that overflows": """
        n = 1
        lend()
        for i in range(50):
            n = n * 7 + i
    """,
    "an error caught outside": """
        a, log = np.ones(30), []
        try:
            with np.errstate(all="warn"):
                lend()
                for i in range(50):
                    a[i] += i
        except IndexError as error:
            log.append(lines(error))
        finally:
            log.append(i)
    """,
    "errors from calls caught inside": """
        log, total = [], 0
        def fail(i):
            return chr(i) if i % 10 else chr(-1)
        lend()
        for i in range(1, 30):
            try:
                total += len(fail(i))
            except ValueError as error:
                log.append((i, lines(error), sys.exception() is error))
        handled = sys.exception()
        del fail
    """,
    "an error from a call, not caught": """
        total = 0
        def stop(i):
            if i == 40:
                sys.audit(i)
        lend()
        for i in range(50):
            total += i
            stop(i)
    """,
    "a side exit inside a handler": """
        n, log = 1, []
        lend()
        for i in range(30):
            try:
                raise KeyError(i)
            except KeyError:
                n *= 1000
                log.append(sys.exception().args if i == 6 else i)
        handled = sys.exception()
    """,
    "variables that a function sees": """
        total = 0
        def scaled(by):
            return i * by + total % 3
        lend()
        for i in range(40):
            doubled = scaled(2)
            total += doubled + sum([i * k for k in range(3)])
            if i == 20:
                found = eval("doubled")
        del scaled
    """,
}


def lines(error):
    return [(entry.name, entry.lineno) for entry in traceback.extract_tb(error.__traceback__)]


def run(source, lend):
    """What a module leaves behind: its variables, and how it ended."""
    given = {"__file__": "program.py", "np": np, "sys": sys, "lend": lend, "lines": lines}
    namespace = dict(given)
    try:
        exec(compile(source, "program.py", "exec"), namespace)
    except Exception as error:
        namespace["raised"] = repr(error), lines(error)
    own = {name: value for name, value in namespace.items() if name[0] != "_" and name not in given}
    return dict(sorted(own.items()))


def lender(depth, loops):
    """Waits for the caller to start a trip of its deepest loop, or of its outermost."""

    def lend():
        frame = sys._getframe(1)
        code = decode(frame.f_code)
        later = [at for at in code.loops if code.instructions[at].start > frame.f_lasti]
        loop = sampler._Loop(code, code.loops_around(min(later))[0], frame.f_globals)
        levels = {at: level for at, (_, level) in loop._ways_in.items()}
        wanted = min(depth, max(levels.values()))
        offsets = {at for at, level in levels.items() if level == wanted}
        loops.append(loop)
        _frames.watch(frame, offsets, functools.partial(loop._take, True))

    return lend


@pytest.mark.parametrize("in_function", [False, True], ids=["module", "function"])
@pytest.mark.parametrize(
    ("name", "depth"), [*((name, 1) for name in PROGRAMS), ("nest", 2), ("iterators", 2)]
)
def test_a_lent_loop_does_what_cpython_does(name, depth, in_function):
    source = textwrap.dedent(PROGRAMS[name])
    if in_function:
        body = textwrap.indent(source, "    ")
        source = f"def main():{body}    return dict(sorted(locals().items()))\nresult = main()"
    loops = []
    expected, actual = run(source, lambda: None), run(source, lender(depth, loops))
    assert first_difference("module", expected, actual, exact=True) is None
    (loop,) = loops
    assert loop.entries == 1
    assert loop._driver.journal.counters.compiles
    assert not loop.given_up


def test_a_modules_own_variables_are_not_written_on_every_trip():
    loops = []
    run(
        textwrap.dedent(PROGRAMS["variables that a function sees"]).replace("eval", "str"),
        lender(1, loops),
    )
    assert {"doubled", "found"} <= set(loops[0]._driver._kept)
    assert not {"i", "total"} & set(loops[0]._driver._kept)


def test_ctrl_c_while_compiling_reaches_the_frames_handlers(monkeypatch, ctrl_c):
    def interrupted(*args, real=compiler.install):
        ctrl_c()
        return real(*args)

    monkeypatch.setattr(compiler, "install", interrupted)
    source = """
        def main(state):
            try:
                lend()
                for i in range(50):
                    state += 1
            except KeyboardInterrupt:
                return state
        result = main(5)
    """
    assert run(textwrap.dedent(source), lender(1, []))["result"] in (5, 6)  # by the version


def test_a_diverted_function_is_compiled_and_shows_no_extra_frame():
    offset = 1.0

    def pick(x, /, at=0, *rest, scale=2.0, **named):
        return x[at] * scale + offset + len(rest) + len(named)

    def failure():
        with pytest.raises(IndexError) as caught:
            pick(np.ones(2), 5)
        return lines(caught.value)

    held, expected = [pick], (pick(np.ones(2), 1, None, scale=3.0, z=0), failure())
    signature, diversion = inspect.signature(pick), Diversion(pick)
    assert (held[0](np.ones(2), 1, None, scale=3.0, z=0), failure()) == expected
    assert inspect.signature(pick) == signature
    assert diversion._driver.journal.counters.compiles == 2


def test_a_diversion_that_cannot_pay_is_undone():
    def count(n):
        return n and count(n - 1) + 1

    code = count.__code__
    Diversion(count)
    assert count.__code__ is not code
    assert count(300) == 300
    assert count.__code__ is code
