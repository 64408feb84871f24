"""Rules for NumPy's functions that are a few ufuncs in a row."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from sot_infermeta import DataLayout

from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import NONE, Const, Traced, Value, is_array, is_none, scalar_type
from .array_arguments import array_of, declining, given, only_if
from .array_building import ZERO, as_array, converted, emitted, is_ordered, select
from .formulas import formula, ufunc, where

_MAX_COEFFICIENTS = 32


def _floats(value: Value) -> Traced:
    only_if(isinstance(value, Traced) and value.type.dtype.kind == "f")
    assert isinstance(value, Traced)
    return value


@translates(np.polyval)
@formula
def _polyval(t: Tracer, /, p: Value, x: Value) -> Value:
    coefficients = as_array(t, p)
    count = coefficients.type.shape[0].constant or 0
    only_if(coefficients.type.ndim == 1 and 0 < count <= _MAX_COEFFICIENTS)
    point = converted(t, _floats(x), _floats(x).type.dtype)
    total: Value = Const(point.type.dtype.type())
    for position in range(count):
        scaled = ufunc(t, np.multiply, total, point)
        total = ufunc(t, np.add, scaled, select(t, coefficients, 0, position))
    return total


@translates(np.nan_to_num)
@formula
def _nan_to_num(
    t: Tracer, x: Value, /, *, nan: Value = ZERO, posinf: Value = NONE, neginf: Value = NONE
) -> Value:
    array = _floats(array_of(x))
    limits, result = np.finfo(array.type.dtype), array
    only_if(array.type.layout in (DataLayout.C, DataLayout.F) or is_ordered(array))
    for flags, filler in (
        (ufunc(t, np.isnan, array), nan),
        (_is_infinite(1, t, array), Const(limits.max) if is_none(posinf) else posinf),
        (_is_infinite(-1, t, array), Const(limits.min) if is_none(neginf) else neginf),
    ):
        given(scalar_type(filler))
        result = where(t, given(flags), converted(t, filler, array.type.dtype), result)
    return result


@declining
def _is_infinite(sign: int, t: Tracer, /, x: Value) -> Value:
    return ufunc(t, np.equal, _floats(x), Const(sign * math.inf))


translates(np.isposinf)(partial(_is_infinite, 1))
translates(np.isneginf)(partial(_is_infinite, -1))


@translates(np.fix)
@formula
def _fix(t: Tracer, /, x: Value) -> Value:
    only_if(np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0")  # it is deprecated from then on
    return ufunc(t, np.trunc, _floats(array_of(x)))


@translates(np.sinc)
@formula
def _sinc(t: Tracer, /, x: Value) -> Value:
    dtype = _floats(x).type.dtype
    angle = ufunc(t, np.multiply, converted(t, x, dtype), Const(math.pi))
    tiny = Const(np.finfo(dtype).eps)  # its sine is itself
    if is_array(angle):
        angle = where(t, angle, angle, tiny)
    else:
        is_zero = ufunc(t, np.equal, angle, ZERO)
        angle = emitted(t, "choose", is_zero, tiny, angle)
    return ufunc(t, np.divide, ufunc(t, np.sin, angle), angle)
