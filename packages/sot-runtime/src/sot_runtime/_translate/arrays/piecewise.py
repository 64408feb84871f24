"""Rules for NumPy's functions that clip, choose, round and compare element by element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from sot_infermeta import DataLayout

from ..core import numbers
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    NONE,
    NULL,
    Const,
    Traced,
    Value,
    is_array,
    is_none,
    is_python,
    scalar_type,
)
from . import elementwise, searching
from .arranging import is_fortran, stored
from .array_arguments import assume, flag, given, listed, only_if
from .array_building import converted, emitted, is_ordered
from .formulas import formula, function_and_method, operated, ufunc, where
from .reducing import everything
from .reductions import reduce

_ZERO, _RELATIVE, _ABSOLUTE = Const(0), Const(1e-5), Const(1e-8)
# NumPy 2.0 has no special cases: its clip is a minimum of a maximum.
_CLIP_IS_PLAIN = np.lib.NumpyVersion(np.__version__) < "2.1.0"
_ROUND_KEEPS_INTEGERS = np.round(_WHOLE := np.arange(2)) is _WHOLE  # later versions copy
_MAX_DECIMALS = 22  # higher powers of ten are not exact


@translates(np.where)
def _where(t: Tracer, condition: Value, /, *choices: Value) -> Value | None:
    if not choices:
        return searching.nonzero(t, condition)
    return elementwise.where(t, condition, *choices) if len(choices) == 2 else None


def _require(t: Tracer, holds: Value) -> None:
    assume(t, numbers.convert(t, holds, bool))


def _is_python_int(value: Value) -> bool:
    type_ = scalar_type(value)
    return type_ is not None and is_python(type_) and type_.dtype.kind == "i"


def _effective(x: Value, bound: Value, side: str) -> Value:
    """NumPy drops a Python int that no value of an integer dtype can pass."""
    dtype = given(elementwise.type_of(x)).dtype
    if (
        _CLIP_IS_PLAIN
        or dtype.kind not in "iu"
        or not (isinstance(bound, Const) and _is_python_int(bound))
    ):
        return bound
    limits = np.iinfo(dtype)
    idle = bound.value <= limits.min if side == "min" else bound.value >= limits.max
    return NONE if idle else bound


def _between(t: Tracer, operands: Sequence[Value]) -> Value | None:
    dtype = given(elementwise.common_dtype(operands))
    x, low, high = (converted(t, value, dtype) for value in operands)
    arrays = [value for value in (x, low, high) if is_array(value)]
    if len(arrays) > 1 and not all(map(is_ordered, arrays)):
        return None
    minds_zeros = dtype.kind == "f" and not _CLIP_IS_PLAIN
    if minds_zeros and not is_array(low) and not is_array(high):
        for bound in (low, high):
            _require(t, ufunc(t, np.equal, bound, bound))
        # With fixed bounds NumPy keeps x on a tie, which tells only between 0.0 and -0.0.
        for passes, bound in ((np.less, low), (np.greater, high)):
            beyond = ufunc(t, passes, x, bound)
            if arrays:
                x = where(t, beyond, bound, x)
            else:
                x = Traced(t.emit("choose", beyond.symbol, bound.symbol, x.symbol))
        return x
    varies = any(
        is_array(b) and b.type.layout is DataLayout.C and t.graph.at_most(2, b.type.shape[-1])
        for b in (low, high)
    )
    if minds_zeros and not varies:  # NumPy's iterator decides whether they look fixed
        return None
    return ufunc(t, np.minimum, ufunc(t, np.maximum, x, low), high)


@formula
def _clip(
    t: Tracer, x: Value, /, min: Value = NONE, max: Value = NONE, out: Value = NONE
) -> Value | None:
    if not (is_none(out) or is_array(out)):
        return None
    x = converted(t, x, given(elementwise.type_of(x)).dtype)  # a Python number is not weak here
    low, high = _effective(x, min, "min"), _effective(x, max, "max")
    if is_none(low) and is_none(high):
        only_if(not _CLIP_IS_PLAIN)
        result: Value = ufunc(t, np.positive, x)
    elif is_none(low) or is_none(high):
        result = ufunc(t, np.minimum, x, high) if is_none(low) else ufunc(t, np.maximum, x, low)
    else:
        result = given(_between(t, [x, low, high]))
    if not is_array(out):
        return result
    fits = np.can_cast(given(elementwise.type_of(result)).dtype, out.type.dtype)
    return out if fits and elementwise.assign(t, out, result) else None


method(np.ndarray, "clip")(_clip)


@translates(np.clip)
def _clip_function(
    t: Tracer, /, a: Value, a_min: Value = NULL, a_max: Value = NULL, out: Value = NONE, **by: Value
) -> Value | None:
    if a_min is NULL and a_max is NULL and by.keys() <= {"min", "max"} and not _CLIP_IS_PLAIN:
        return _clip(t, a, out=out, **by)
    return None if by or NULL in (a_min, a_max) else _clip(t, a, a_min, a_max, out)


@formula
def _first_true(t: Tracer, conditions: list[Value], choices: list[Value]) -> Value | None:
    dtype = given(elementwise.common_dtype(choices))
    types = [given(elementwise.type_of(choice)) for choice in choices]
    if not all(np.can_cast(type_.dtype, dtype, "same_kind") for type_ in types):
        return None
    choices = [elementwise.by_way_of_array(t, choice, dtype) for choice in choices]
    result = converted(t, choices[-1], dtype)
    for condition, choice in reversed(list(zip(conditions, choices, strict=False))):
        if not is_array(condition) or condition.type.dtype.kind != "b":
            return None
        result = where(t, condition, converted(t, choice, dtype), result)
    return result if result.type.layout is DataLayout.C else None


@translates(np.select)
def _select(
    t: Tracer, /, condlist: Value, choicelist: Value, default: Value = _ZERO
) -> Value | None:
    conditions, choices = listed(t, condlist), listed(t, choicelist)
    if not conditions or not choices or len(conditions) != len(choices):
        return None
    return _first_true(t, conditions, list(map(t.untag, [*choices, default])))


@formula
def _round(t: Tracer, a: Value, /, decimals: Value = _ZERO, out: Value = NONE) -> Value | None:
    places = given(t.specialise(given(numbers.as_index(t, decimals)))).value
    if is_array(a) and a.type.dtype.kind in "iu" and places >= 0 and is_none(out):
        return a if _ROUND_KEEPS_INTEGERS else emitted(t, "cast", a, dtype=a.type.dtype)
    if not isinstance(a, Traced) or a.type.dtype.kind != "f" or abs(places) > _MAX_DECIMALS:
        return None
    only_if(not is_array(a) or is_ordered(a) or is_fortran(t, a))
    if places == 0:
        return stored(t, ufunc(t, np.rint, a), out)
    scale = Const(float(10 ** abs(places)))
    there, back = (np.multiply, np.divide) if places > 0 else (np.divide, np.multiply)
    return stored(t, ufunc(t, back, ufunc(t, np.rint, ufunc(t, there, a, scale)), scale), out)


function_and_method("round", _round)
translates(np.around)(_round)


def _finite_number(t: Tracer, value: Value) -> Value:
    type_ = given(scalar_type(value))
    number = numbers.convert(t, given(value if is_python(type_) else None), float)
    _require(t, numbers.compute(t, "lt", numbers.compute(t, "abs", number), Const(math.inf)))
    return number


@translates(np.isclose)
@formula
def _isclose(
    t: Tracer,
    /,
    a: Value,
    b: Value,
    rtol: Value = _RELATIVE,
    atol: Value = _ABSOLUTE,
    equal_nan: Value = FALSE,
) -> Value | None:
    operate = partial(operated, t)
    arrays = [value for value in (a, b) if is_array(value)]
    if not all(map(is_ordered, arrays)) or not any(isinstance(x, Traced) for x in (a, b)):
        return None
    if not arrays:
        a = _finite_number(t, a) if is_python(given(scalar_type(a))) else a
        _require(t, ufunc(t, np.isfinite, a))
    rtol, atol = _finite_number(t, rtol), _finite_number(t, atol)
    type_, finite = given(elementwise.type_of(b)), None
    if is_python(type_):
        b = reference = _finite_number(t, b)
    else:
        b = reference = converted(t, b, np.result_type(type_.dtype, 1.0))
        if is_array(b):  # NumPy ignores the flag that an infinity would raise
            finite = ufunc(t, np.isfinite, b)
            reference = where(t, finite, b, _ZERO)
        else:
            _require(t, ufunc(t, np.isfinite, b))
    distance = operate("abs", operate("sub", a, reference))
    allowed = operate("add", atol, operate("mul", rtol, operate("abs", reference)))
    near = operate("le", distance, allowed)
    result = operate("or", operate("and", near, finite) if finite else near, operate("eq", a, b))
    if given(flag(equal_nan)):
        result = operate("or", result, operate("and", *(ufunc(t, np.isnan, x) for x in (a, b))))
    if not arrays:
        return converted(t, result, np.dtype(bool))
    return Traced(t.emit("alias", t.operand(result)))  # NumPy returns `result[()]`


def _all_true(t: Tracer, flags: Value | None) -> Value | None:
    if flags is None or not is_array(flags):
        return flags and numbers.convert(t, flags, bool)
    return numbers.convert(t, reduce(t, np.logical_and, flags, everything(flags)), bool)


@translates(np.allclose)
def _allclose(
    t: Tracer,
    /,
    a: Value,
    b: Value,
    rtol: Value = _RELATIVE,
    atol: Value = _ABSOLUTE,
    equal_nan: Value = FALSE,
) -> Value | None:
    return _all_true(t, _isclose(t, a, b, rtol, atol, equal_nan))


@translates(np.array_equal)
def _array_equal(t: Tracer, /, a1: Value, a2: Value) -> Value | None:
    if not is_array(a1) or not is_array(a2) or not (is_ordered(a1) and is_ordered(a2)):
        return None
    if a1.type.ndim != a2.type.ndim:
        return FALSE
    alike: Value = Const(True)
    for axis in range(a1.type.ndim):
        same = numbers.compute(t, "eq", *(numbers.size_of(t, a, axis) for a in (a1, a2)))
        alike = FALSE if flag(same) is False else numbers.compute(t, "and", alike, same)
    return _all_true(t, elementwise.apply(t, np.equal, a1, a2)) if t.decide(alike) else FALSE
