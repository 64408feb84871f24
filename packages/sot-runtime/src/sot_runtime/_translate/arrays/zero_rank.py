"""Arrays of no axes, and the methods that NumPy's scalars share with them.

To a ufunc and to most functions, such an array is the same as its one element.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from sot_infermeta import ValueKind
from sot_runtime._lower.kernels import NATIVE_DTYPES

from ..core import numbers
from ..core.held import expected_cell, opened
from ..core.registry import FUNCTIONS, METHODS, Result, Rules, method, translates
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    Const,
    DType,
    Traced,
    Value,
    is_array,
    is_python,
    is_tuple,
    scalar_type,
)
from . import arithmetic, elementwise, indexing, piecewise, slicing, statistics  # noqa: F401  (their rules are tried again)
from .array_arguments import array_of, declining, dtype_of, given, only_if
from .array_building import converted, emitted
from .fallback_arithmetic import register_arithmetic
from .formulas import all_or_nothing

_IN_MATH = "atan atan2 cos exp fabs hypot isfinite isinf isnan log log10 pow sin sqrt tan tanh"
_METHODS = ("sum", "prod", "max", "min", "mean", "any", "all", "clip", "round")
# These treat an array of no axes as they treat its element.
_FUNCTIONS = (
    *(float, int, np.where, np.isclose, np.searchsorted, np.interp),
    *(getattr(np, name) for name in _METHODS),
    *(getattr(math, name) for name in _IN_MATH.split()),
)


def _concerns(t: Tracer, operands: Sequence[Value]) -> bool:
    return any(expected_cell(t, value) for value in operands)


def element_of(t: Tracer, value: Value) -> Value:
    kind = expected_cell(t, value)
    return value if kind is None else emitted(t, "load", opened(t, value, kind))


def _holding(t: Tracer, value: Value, dtype: DType) -> Traced:
    """A new array of no axes."""
    number = given(elementwise.element(t, value, dtype))
    return Traced(t.emit("store", t.emit("empty", dtype=dtype), number))


def _store(t: Tracer, array: Value, value: Value) -> None:
    target = opened(t, array, given(expected_cell(t, array)))
    number = given(elementwise.element(t, value, target.type.dtype))
    elementwise.require_writeable(t, target)
    t.emit("store", target.symbol, number)


def _retry(rules: Rules, t: Tracer, /, *args: Value, **kwargs: Value) -> Result | None:
    return rules(t, [element_of(t, x) for x in args], kwargs) if _concerns(t, args) else None


@all_or_nothing
def _apply(t: Tracer, function: np.ufunc, out: Value, *operands: Value) -> Value | None:
    only_if(len(operands) == function.nin)
    elements = [element_of(t, value) for value in operands]
    if (kind := expected_cell(t, out)) is None:
        return elementwise.apply(t, function, *elements, out=out if is_array(out) else None)
    result = given(elementwise.apply(t, function, *elements))
    only_if(given(scalar_type(result)).dtype == kind.dtype)
    _store(t, out, result)
    return out


def _ufunc(function: np.ufunc, t: Tracer, /, *operands: Value) -> Value | None:
    return _apply(t, function, NONE, *operands) if _concerns(t, operands) else None


def _operator(name: str, in_place: bool, t: Tracer, /, *operands: Value) -> Value | None:
    if not _concerns(t, operands):
        return None
    function, first = arithmetic.UFUNCS[name], operands[0]
    if name == "pow":  # NumPy has short cuts for a few exponents, which round differently
        base, exponent = expected_cell(t, first) or elementwise.type_of(first), operands[1]
        if not base or base.kind is not ValueKind.ARRAY or base.dtype.kind != "f":
            return None
        exponent = (scalar_type(exponent) and t.specialise_while_few(exponent)) or exponent
        if arithmetic.power_is_in_doubt(element_of(t, exponent)):
            return None
        if shortcut := arithmetic.power_shortcut(exponent):
            function, operands = shortcut, (first,)
        elif not isinstance(exponent, Const) and not base.ndim:
            return None
    return _apply(t, function, first if in_place else NONE, *operands)


@translates(np.where, fallback=True)
@all_or_nothing
def _where(t: Tracer, condition: Value, a: Value, b: Value, /) -> Value:
    only_if(all(map(scalar_type, (condition, a, b))))
    dtype = given(elementwise.common_dtype([a, b]))
    choices = (converted(t, each, dtype) for each in (a, b))
    return _holding(t, numbers.choose(t, numbers.convert(t, condition, bool), *choices), dtype)


@all_or_nothing
def _as_array(copies: bool, t: Tracer, value: Value, /, dtype: Value = NONE) -> Value:
    kind = expected_cell(t, value)
    type_ = given(kind or scalar_type(value))
    target = dtype_of(dtype, type_.dtype)
    if kind and target == kind.dtype and not copies:
        return opened(t, value, kind)
    only_if(np.can_cast(type_.dtype, target) or is_python(type_))  # the others are cast unchecked
    return _holding(t, element_of(t, value), target)


@declining
def _filled_like(fill: int, t: Tracer, like: Value, /, dtype: Value = NONE) -> Value:
    if kind := expected_cell(t, like):
        opened(t, like, kind)
    return _holding(t, Const(fill), dtype_of(dtype, given(kind or scalar_type(like)).dtype))


@translates(operator.getitem, fallback=True)
def _get_item(t: Tracer, container: Value, index: Value, /) -> Value | None:
    if expected_cell(t, container) and is_tuple(index) and not index.parts:
        return element_of(t, container)
    kind = expected_cell(t, index)  # with more axes, NumPy would copy the view
    if kind and kind.dtype.kind in "iu" and is_array(container) and container.type.ndim == 1:
        return slicing.get_item(t, container, element_of(t, index))
    return None


@translates(operator.setitem, lazy=True, fallback=True)
@declining
def _set_item(t: Tracer, container: Value, index: Value, value: Value, /) -> Value | None:
    target = t.read(container)
    dtype = (expected_cell(t, target) or array_of(target).type).dtype
    index, value = t.read(index), t.read(value)
    if kind := expected_cell(t, value):
        only_if(np.can_cast(kind.dtype, dtype))
    if is_array(target):
        return NONE if kind and indexing.set_item(t, target, index, element_of(t, value)) else None
    only_if(slicing.is_ellipsis(index) or (is_tuple(index) and not index.parts))
    _store(t, target, element_of(t, value))
    return NONE


@method(np.ndarray, "item", fallback=True)
def _item(t: Tracer, array: Value, /) -> Value | None:
    if (kind := expected_cell(t, array)) is None:
        return None
    return numbers.convert(t, element_of(t, array), type(kind.dtype.type().item()))


@declining
def _scalar_astype(t: Tracer, value: Value, /, dtype: Value) -> Value:
    target = dtype_of(dtype, float)
    if isinstance(value, Traced) and value.type.dtype.kind == "f" and target.kind in "iu":
        # `element` leaves unless the number fits, so NumPy gives any warning.
        return Traced(given(elementwise.element(t, value, target)))
    only_if(isinstance(value, Traced))
    return converted(t, value, target)


register_arithmetic(_ufunc, _operator)
translates(np.array, fallback=True)(partial(_as_array, True))
translates(np.asarray, np.asanyarray, fallback=True)(partial(_as_array, False))
translates(np.zeros_like, np.empty_like, fallback=True)(partial(_filled_like, 0))
translates(np.ones_like, fallback=True)(partial(_filled_like, 1))
for _function in _FUNCTIONS:
    _rules = FUNCTIONS.setdefault(id(_function), Rules())
    translates(_function, fallback=True)(partial(_retry, _rules))
for _name in _METHODS:
    method(np.ndarray, _name, fallback=True)(partial(_retry, METHODS[np.ndarray, _name]))
for _class in {np.dtype(dtype.str).type for dtype in NATIVE_DTYPES}:
    method(_class, "astype")(_scalar_astype)
    method(_class, "copy")(lambda t, value, /: value)
    METHODS.update({(_class, name): METHODS[np.ndarray, name] for name in _METHODS})
