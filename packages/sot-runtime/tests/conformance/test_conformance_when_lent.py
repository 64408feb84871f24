"""The cases again as `sot run` would meet them: CPython starts each call, and lends its loop."""

import functools
import sys
from types import FunctionType

import pytest
from test_conformance import CASES, assert_same, observe

from sot_runtime._decode import decode, suspends
from sot_runtime._native import _frames
from sot_runtime._run import sampler

# The others have few loops, or look at what `jit` returned.
FILES = ("python_loops", "python_exceptions", "python_generators", "python_breaks")


@pytest.mark.slow
@pytest.mark.parametrize("stem", FILES)
def test_cases_with_their_first_loop_lent(stem, monkeypatch):
    loops = []

    def lend(function):
        code = decode(function.__code__) if isinstance(function, FunctionType) else None
        if code is None or not code.loops or suspends(code.original):
            return function
        loops.append(
            loop := sampler._Loop(code, code.loops_around(min(code.loops))[0], function.__globals__)
        )

        def on_call(frame, event, _):
            if event == "call" and frame.f_code is code.original:
                sys.setprofile(None)
                loop.watch(frame, is_urgent=True)

        @functools.wraps(function)
        def call(*args, **kwargs):
            sys.setprofile(on_call)
            try:
                return function(*args, **kwargs)
            finally:
                sys.setprofile(None)
                _frames.unwatch()

        return call

    for case in (case for case in CASES if case.startswith(stem)):
        loops_before = len(loops)
        got = observe(case, lend, monkeypatch)
        if len(loops) > loops_before:
            want = observe(
                case, lambda f: functools.wraps(f)(lambda *a, **k: f(*a, **k)), monkeypatch
            )
            assert_same(want, got, case)
    assert any(loop.entries for loop in loops)
