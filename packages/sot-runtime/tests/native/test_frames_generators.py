"""Generators that are built part-way through, and the exception that frames are handling."""

import dis
import sys

import pytest

from sot_runtime._native import _frames
from sot_runtime._native._frames import NULL, new_generator, run_generator, suspend


def offset_of(function, name, nth=0):
    return [i.offset for i in dis.get_instructions(function) if i.opname == name][nth]


def steps(a, b=2, *, c=3):
    try:
        got = yield a
        yield got, b, c
    except KeyError:
        yield "caught"
    return "end"


def blank():
    return new_generator(steps.__code__, globals())


def test_a_generator_that_has_not_started():
    generator, slots = blank(), [7, 8, 9, NULL]
    suspend(generator, slots, offset_of(steps, "RETURN_GENERATOR"))
    assert slots == []
    assert list(generator) == [7, (None, 8, 9)]


def test_a_suspended_generator_takes_values_and_exceptions():
    first, second = blank(), blank()
    for generator in first, second:
        suspend(generator, [7, 8, 9, NULL], offset_of(steps, "YIELD_VALUE"))
    assert first.gi_suspended
    assert first.send(1) == (1, 8, 9)
    assert second.throw(KeyError()) == "caught"


def test_a_generator_suspended_in_a_delegation():
    def outer():
        return (yield from ())

    generator, inner = new_generator(outer.__code__, globals()), steps(1)
    next(inner)
    at = offset_of(outer, "YIELD_VALUE")
    suspend(generator, [inner, *[NULL] * (sys.version_info >= (3, 15))], at)
    assert generator.gi_yieldfrom is inner
    assert generator.throw(KeyError()) == "caught"


def test_running_from_the_middle():
    generator, at = blank(), offset_of(steps, "YIELD_VALUE", 1)
    assert run_generator(generator, [7, 8, 9, 1, "top"], at) == "top"
    with pytest.raises(StopIteration, match="end"):
        next(generator)
    assert run_generator(blank(), [7, 8, 9, 1], at, KeyError()) == "caught"
    assert run_generator(blank(), [7, 8, 9, NULL], 0) == 7
    with pytest.raises(RuntimeError, match="StopIteration"):
        run_generator(blank(), [7, 8, 9, 1], at, StopIteration())


def test_mistakes_are_refused():
    at = offset_of(steps, "YIELD_VALUE")
    with pytest.raises(ValueError, match="not a generator"):
        new_generator(blank.__code__, globals())
    with pytest.raises(ValueError, match="stack entries"):
        suspend(blank(), [7, 8, 9, NULL, 1], at)
    with pytest.raises(ValueError, match="does not yield"):
        suspend(blank(), [7, 8, 9, NULL], offset_of(steps, "BUILD_TUPLE"))
    started = blank()
    next(started)
    with pytest.raises(ValueError, match="already started"):
        suspend(started, [7, 8, 9, NULL], at)


def handler():
    try:
        blank()
    except Exception:
        inside = sys.exception()
    return inside, sys.exception()


def test_frames_handle_an_exception_of_their_own():
    inner, outer = KeyError(), IndexError()
    line = handler.__code__.co_firstlineno + 4
    at = next(i.offset for i in dis.get_instructions(handler) if i.positions.lineno == line)
    frames = [(handler.__code__, globals(), [NULL, None], at, at, 0)]
    try:
        raise outer
    except IndexError:
        assert _frames.call_under(frames, sys.exception, (), {}, handled=inner) is inner
        assert _frames.call_under(frames, sys.exception, (), {}) is outer
        assert _frames.resume(frames, handled=inner) == (inner, outer)
        assert sys.exception() is outer
