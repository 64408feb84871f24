"""Rules for the functions that find, count, interpolate and correlate."""

from __future__ import annotations

import platform

import numpy as np

from sot_infermeta import MetaTensor

from ..core.numbers import compute, size_of
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    Const,
    DType,
    Traced,
    Value,
    is_native,
    is_none,
    scalar_type,
    tuple_of,
)
from . import elementwise
from .array_arguments import array_of, declining, given, integer, only_if, option, require
from .array_building import (
    ZERO,
    as_array,
    common_size,
    converted,
    cut,
    emitted,
    flat,
    in_c_order,
    select,
    transpose,
)

_LEFT, _FULL, _VALID = Const("left"), Const("full"), Const("valid")
# Elsewhere NumPy's compiler may fuse the product and the sum of an interpolation or a correlation.
_ROUNDS_TWICE = platform.machine().lower() in ("x86_64", "amd64")


def _true_elements(t: Tracer, array: Traced) -> Traced:
    mask = in_c_order(t, converted(t, array, BOOL.dtype))
    found = MetaTensor(INT.dtype, (t.graph.new_size(), mask.type.ndim))
    return Traced(t.emit("nonzero", mask.symbol, typed=found))


def coordinates(t: Tracer, array: Traced) -> list[Traced]:
    rows = _true_elements(t, array)
    return [select(t, rows, 1, axis) for axis in range(array.type.ndim)]


@translates(np.nonzero)
@method(np.ndarray, "nonzero")
@declining
def nonzero(t: Tracer, a: Value, /) -> Value:
    return tuple_of(*coordinates(t, array_of(a)))


@translates(np.flatnonzero)
@declining
def _flatnonzero(t: Tracer, a: Value, /) -> Value:
    return coordinates(t, flat(t, converted(t, array_of(a), BOOL.dtype)))[0]


@translates(np.argwhere)
@declining
def _argwhere(t: Tracer, a: Value, /) -> Value:
    columns = transpose(t, _true_elements(t, array_of(a)), (1, 0))
    return transpose(t, in_c_order(t, columns), (1, 0))


def _vector(t: Tracer, value: Value, dtype: DType) -> Traced:
    array = as_array(t, value)
    only_if(array.type.ndim == 1 and np.can_cast(array.type.dtype, dtype))
    return converted(t, array, dtype)


@translates(np.bincount)
@declining
def _bincount(t: Tracer, x: Value, /, weights: Value = NONE, minlength: Value = ZERO) -> Value:
    bins = _vector(t, x, INT.dtype)
    terms = [] if is_none(weights) else [_vector(t, weights, FLOAT.dtype)]
    common_size(t, [(each, 0) for each in (bins, *terms)])
    operands = map(t.operand, (bins, integer(t, minlength), *terms))
    result = MetaTensor(FLOAT.dtype if terms else INT.dtype, (t.graph.new_size(),))
    return Traced(t.emit("bincount", *operands, typed=result))


def _keys(t: Tracer, value: Value, dtype: DType) -> Traced:
    if scalar_type(value):
        return converted(t, value, dtype)
    return in_c_order(t, converted(t, as_array(t, value), dtype))


@translates(np.searchsorted)
@method(np.ndarray, "searchsorted")
@declining
def searchsorted(t: Tracer, a: Value, v: Value, /, side: Value = _LEFT) -> Value:
    right, table = option(side, "left", "right") == "right", as_array(t, a)
    keys = v if scalar_type(v) else as_array(t, v)
    # A Python number is not weak here.
    dtype = np.promote_types(table.type.dtype, given(elementwise.type_of(keys)).dtype)
    only_if(is_native(dtype) and dtype.kind in "iuf")
    return emitted(t, "searchsorted", _vector(t, table, dtype), _keys(t, keys, dtype), right=right)


@translates(np.interp)
@declining
def _interp(
    t: Tracer, /, x: Value, xp: Value, fp: Value, left: Value = NONE, right: Value = NONE
) -> Value:
    only_if(_ROUNDS_TWICE and all(is_none(end) or scalar_type(end) for end in (left, right)))
    xs, ys = _vector(t, xp, FLOAT.dtype), _vector(t, fp, FLOAT.dtype)
    require(t, common_size(t, [(xs, 0), (ys, 0)]), "gt", 0)
    last = compute(t, "sub", size_of(t, ys, 0), 1)
    ends = [
        emitted(t, "load", ys, position) if is_none(end) else converted(t, end, FLOAT.dtype)
        for end, position in ((left, ZERO), (right, last))
    ]
    return emitted(t, "interp", _keys(t, x, FLOAT.dtype), xs, ys, *ends)


def _correlated(t: Tracer, a: Value, v: Value, mode: Value, reverses: bool) -> Value:
    overhang = option(mode, "valid", "same", "full")
    operands = [as_array(t, each) for each in (a, v)]
    dtype = np.result_type(*(each.type.dtype for each in operands))
    only_if(_ROUNDS_TWICE and dtype.kind == "f")
    signal, window = (_vector(t, each, dtype) for each in operands)
    length, width = size_of(t, signal, 0), size_of(t, window, 0)
    require(t, width, "gt", 0)
    require(t, length, "ge", width)
    last = compute(t, "sub", width, 1)
    if overhang == "same":
        before, count = compute(t, "floordiv", width, 2), length
    elif overhang == "full":
        before, count = last, compute(t, "add", length, last)
    else:
        before, count = ZERO, compute(t, "sub", length, last)
    window = cut(t, window, 0, last, width, Const(-1)) if reverses else window
    return emitted(t, "correlate", in_c_order(t, signal), in_c_order(t, window), before, count)


@translates(np.convolve)
@declining
def _convolve(t: Tracer, /, a: Value, v: Value, mode: Value = _FULL) -> Value:
    return _correlated(t, a, v, mode, reverses=True)


@translates(np.correlate)
@declining
def _correlate(t: Tracer, /, a: Value, v: Value, mode: Value = _VALID) -> Value:
    return _correlated(t, a, v, mode, reverses=False)
