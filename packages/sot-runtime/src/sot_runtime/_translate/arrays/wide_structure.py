"""Views, copies, joins and sums of complex and float16 arrays, by the rules for other arrays."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from ..core import numbers
from ..core.held import closed, expected_wide, opened
from ..core.registry import FUNCTIONS, METHODS, Result, Rules, method, translates
from ..core.tracer import Tracer
from ..core.values import FALSE, NONE, Traced, Value, is_array, is_native, tuple_of
from . import (  # noqa: F401  (their rules are tried again)
    array_attributes,
    construction,
    differences,
    elementwise,
    indexing,
    products,
    reducing,
    scanning,
    slicing,
    type_queries,
)
from .array_arguments import declining, given, listed, only_if, require
from .array_building import ZERO, converted, flat, in_c_order, is_ordered
from .formulas import formula, function_and_method, ufunc
from .reducing import Over, along_axes

_FUNCTIONS = """array asanyarray asarray ascontiguousarray asfortranarray atleast_1d atleast_2d
    broadcast_to column_stack concatenate copy diag diagonal diff dstack empty_like expand_dims flip
    fliplr flipud full_like hstack moveaxis ones_like pad ravel repeat reshape roll rot90
    squeeze stack swapaxes take tile transpose vstack zeros_like"""
_METHODS = "copy diagonal fill flatten ravel repeat reshape squeeze swapaxes take transpose view"
_COMPLEX = np.dtype(complex)


def _opened(t: Tracer, value: Value, is_nested: bool = False) -> Value:
    if (kind := expected_wide(t, value)) is not None:
        return opened(t, value, kind)
    items = [] if is_nested else listed(t, value) or []
    if not any(expected_wide(t, item) for item in items):
        return value
    return tuple_of(*(_opened(t, item, is_nested=True) for item in items))


def _retry(rules: Rules, t: Tracer, /, *args: Value, **kwargs: Value) -> Result | None:
    """Only the first argument is opened."""
    if not args or (first := _opened(t, args[0])) is args[0]:
        return None
    return rules.usual()(t, [first, *args[1:]], kwargs)


def _get_item(t: Tracer, array: Value, index: Value, /) -> Value | None:
    whole = _opened(t, array, is_nested=True)
    if not is_array(whole) or slicing.is_element(t, whole, index):
        return None
    return indexing.get_item(t, whole, index)


@declining
def _set_item(t: Tracer, array: Value, index: Value, value: Value, /) -> Value | None:
    whole = _opened(t, t.read(array), is_nested=True)
    if not is_array(whole) or is_native(whole.type.dtype) or slicing.is_element(t, whole, index):
        return None
    source = _opened(t, t.read(value), is_nested=True)
    if not is_array(source):
        source = Traced(given(elementwise.cell(t, source, whole.type.dtype)))
    only_if(np.can_cast(source.type.dtype, whole.type.dtype))
    return NONE if indexing.set_item(t, whole, index, source) else None


def _without_kept(t: Tracer, total: Traced, over: Over) -> Result:
    """The result of a reduction that kept its axes, as the call asked for it."""
    if over.keepdims:
        return total
    origin = tuple_of(*[ZERO] * total.type.ndim)
    return given(FUNCTIONS[id(operator.getitem)](t, [closed(t, total), origin], {}))


@formula
def _total(
    function: np.ufunc,
    averages: bool,
    t: Tracer,
    /,
    a: Value,
    axis: Value = NONE,
    *,
    keepdims: Value = FALSE,
) -> Value:
    def compute(array: Traced, over: Over) -> Value:
        is_whole = len(over.axes) == array.type.ndim
        kept = replace(over, keepdims=over.keepdims or is_whole)
        total = reducing.reduce(t, function, array, array.type.dtype, kept)
        if averages:  # NumPy divides by an intp, so in double precision
            count = numbers.count_of(t, array, over.axes)
            require(t, count, "gt", 0)
            operands = [total, Traced(given(elementwise.cell(t, count, _COMPLEX)))]
            quotient = given(elementwise.combine(t, "divide", operands, [_COMPLEX] * 2))
            total = converted(t, quotient, array.type.dtype)
        result = _without_kept(t, total, over) if is_whole else total
        assert isinstance(result, Value)
        return result

    kind = given(expected_wide(t, a))
    only_if(kind.dtype.kind == "c" or not averages)
    return along_axes(t, compute, opened(t, a, kind), axis, keepdims)


@formula
def _running(function: np.ufunc, t: Tracer, /, a: Value, axis: Value = NONE) -> Value:
    array, along = scanning.along(t, opened(t, a, given(expected_wide(t, a))), axis)
    only_if(is_ordered(array) and array.type.dtype.kind == "c")
    return scanning.accumulate(t, function, array, along)


@translates(np.linalg.norm, fallback=True)
@formula
def _norm(t: Tracer, /, x: Value) -> Value:
    array = opened(t, x, given(expected_wide(t, x)))
    only_if(array.type.dtype.kind == "c" and is_ordered(array))
    vector = flat(t, in_c_order(t, array))
    parts = [given(array_attributes.get(t, vector, name)) for name in ("real", "imag")]
    return ufunc(t, np.sqrt, ufunc(t, np.add, *(given(products.dot(t, x, x)) for x in parts)))


@translates(np.angle)
@formula
def _angle(t: Tracer, /, z: Value) -> Value:
    array = opened(t, z, given(expected_wide(t, z)))
    only_if(array.type.dtype.kind == "c")
    parts = (given(array_attributes.get(t, array, name)) for name in ("imag", "real"))
    return ufunc(t, np.arctan2, *parts)


for _name in _FUNCTIONS.split():
    _function = getattr(np, _name)
    translates(_function, fallback=True)(partial(_retry, FUNCTIONS[id(_function)]))
for _name in _METHODS.split():
    method(np.ndarray, _name, fallback=True)(partial(_retry, METHODS[np.ndarray, _name]))
for _name, _rule in {
    "sum": partial(_total, np.add, False),
    "prod": partial(_total, np.multiply, False),
    "mean": partial(_total, np.add, True),
    "cumsum": partial(_running, np.add),
}.items():
    function_and_method(_name, _rule)
translates(operator.getitem, fallback=True)(_get_item)
translates(operator.setitem, lazy=True, fallback=True)(_set_item)
