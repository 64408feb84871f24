"""Rules for the common methods of `np.random.Generator`, which call NumPy's own samplers."""

from __future__ import annotations

from functools import partial

import numpy as np

from sot_runtime._lower.kernels.library import find_sampler

from ..core.numbers import convert
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import MAX_RANK, NONE, Const, Traced, Value, is_array, is_none, scalar_type
from .array_arguments import declining, given, integer, integers, only_if, require

_ZERO, _ONE = Const(0.0), Const(1.0)


def _draw(t: Tracer, name: str, generator: Value, a: Value, b: Value, size: Value) -> Value:
    only_if(find_sampler(name))
    sizes = [] if is_none(size) else integers(t, size)
    only_if(len(sizes) <= MAX_RANK)
    for each in sizes:
        require(t, each, "ge", 0)
    return Traced(t.emit("draw", t.box(generator), *map(t.operand, (a, b, *sizes)), method=name))


def _real(t: Tracer, value: Value) -> Value:
    given(scalar_type(value))
    return convert(t, value, float)


@declining
def _standard(name: str, t: Tracer, generator: Value, /, size: Value = NONE) -> Value:
    return _draw(t, name, generator, _ZERO, _ZERO, size)


for _name in ("random", "standard_normal", "standard_exponential"):
    method(np.random.Generator, _name)(partial(_standard, _name))


@method(np.random.Generator, "exponential")
@declining
def _exponential(t: Tracer, generator: Value, /, scale: Value = _ONE, size: Value = NONE) -> Value:
    return _draw(t, "exponential", generator, _ZERO, _real(t, scale), size)


@method(np.random.Generator, "normal")
@declining
def _normal(
    t: Tracer, generator: Value, /, loc: Value = _ZERO, scale: Value = _ONE, size: Value = NONE
) -> Value:
    return _draw(t, "normal", generator, _real(t, loc), _real(t, scale), size)


@method(np.random.Generator, "uniform")
@declining
def _uniform(
    t: Tracer, generator: Value, /, low: Value = _ZERO, high: Value = _ONE, size: Value = NONE
) -> Value:
    return _draw(t, "uniform", generator, _real(t, low), _real(t, high), size)


@method(np.random.Generator, "integers")
@declining
def _integers(
    t: Tracer, generator: Value, /, low: Value, high: Value = NONE, size: Value = NONE
) -> Value:
    first, end = (Const(0), low) if is_none(high) else (low, high)
    return _draw(t, "integers", generator, integer(t, first), integer(t, end), size)


@translates(np.random.shuffle)
def _shuffle(t: Tracer, x: Value, /) -> Value | None:
    """Only the shuffle of a list has to be made by CPython."""
    if not is_array(x):
        return None
    t.call(Const(np.random.shuffle), [x], {})
    return NONE


@method(np.random.Generator, "shuffle")
@method(np.random.RandomState, "shuffle")
def _shuffle_with(t: Tracer, generator: Value, x: Value, /, **options: Value) -> Value | None:
    if not is_array(x) or not all(map(scalar_type, options.values())):
        return None
    t.call_method(generator, "shuffle", [x], options)
    return NONE
