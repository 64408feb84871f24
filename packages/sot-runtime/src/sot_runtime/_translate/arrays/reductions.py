"""Rules for the reductions of one ufunc."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..core import numbers
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    NONE,
    NULL,
    TRUE,
    Const,
    DType,
    Traced,
    Value,
    is_array,
    is_native,
    is_none,
)
from . import elementwise, reducing
from .arranging import laid_out_like
from .array_arguments import Declined, dtype_of, only_if
from .array_building import ONE, ZERO, converted, is_ordered
from .formulas import formula, function_and_method, ufunc, where
from .reducing import Over, along_axes, everything
from .reshaping import writeable_diagonal

_BOOL, _INTP = np.dtype(bool), np.dtype(np.intp)


def accumulator(function: np.ufunc, array: Traced, dtype: Value = NONE) -> DType:
    """The dtype in which NumPy reduces."""
    asked = None if is_none(dtype) else dtype_of(dtype, None)
    try:
        sample = function.reduce(np.ones(1, array.type.dtype), dtype=asked, keepdims=True)
    except TypeError:
        raise Declined from None
    found: DType = sample.dtype
    only_if(found == array.type.dtype or is_native(found))
    return found


def reduce(
    t: Tracer,
    function: np.ufunc,
    array: Traced,
    over: Over,
    dtype: Value = NONE,
    initial: Value = NULL,
) -> Traced:
    return reducing.reduce(t, function, array, accumulator(function, array, dtype), over, initial)


def without_nans(t: Tracer, array: Traced, filler: float) -> Traced:
    if array.type.dtype.kind != "f":
        return array
    filled = where(t, ufunc(t, np.isnan, array), Const(filler), array)
    return filled if is_ordered(array) else laid_out_like(t, filled, array)


def require_all(t: Tracer, flags: Value, expected: bool = True) -> None:
    """Take a side exit unless every flag is as expected."""
    if is_array(flags):
        flags = reduce(t, np.logical_and if expected else np.logical_or, flags, everything(flags))
    holds = numbers.convert(t, flags, bool)
    t.check(holds if expected else numbers.compute(t, "not", holds))


@formula
def _total(
    function: np.ufunc,
    skips_nans: bool,
    t: Tracer,
    /,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    out: Value = NONE,
    keepdims: Value = FALSE,
    initial: Value = NULL,
    where: Value = TRUE,
) -> Value:
    def compute(array: Traced, over: Over) -> Value:
        if skips_nans and function.identity is not None:
            array = without_nans(t, array, function.identity)
        total = reduce(t, function, array, over, dtype, initial)
        if skips_nans and function.identity is None and total.type.dtype.kind == "f":
            require_all(t, ufunc(t, np.isnan, total), False)  # NumPy warns of a slice of NaNs
        return total

    return along_axes(t, compute, a, axis, keepdims, out, where)


def _extreme(
    function: np.ufunc,
    skips_nans: bool,
    t: Tracer,
    /,
    a: Value,
    axis: Value = NONE,
    out: Value = NONE,
    keepdims: Value = FALSE,
    initial: Value = NULL,
    where: Value = TRUE,
) -> Value | None:
    if skips_nans and not is_array(a):  # NumPy goes another way, which ends in `maximum`
        return None
    return _total(function, skips_nans, t, a, axis, NONE, out, keepdims, initial, where)


def _truth(
    function: np.ufunc,
    t: Tracer,
    /,
    a: Value,
    axis: Value = NONE,
    *,
    out: Value = NONE,
    keepdims: Value = FALSE,
    where: Value = TRUE,
) -> Value | None:
    return _total(function, False, t, a, axis, NONE, out, keepdims, NULL, where)


_each: np.ufunc
for _name, _each in {"sum": np.add, "prod": np.multiply}.items():
    function_and_method(_name, partial(_total, _each, False))
    translates(getattr(np, f"nan{_name}"))(partial(_total, _each, True))
function_and_method("any", partial(_truth, np.logical_or))
function_and_method("all", partial(_truth, np.logical_and))
for _name, _each in {"max": np.maximum, "min": np.minimum}.items():
    function_and_method(_name, partial(_extreme, _each, False))
    translates(getattr(np, f"a{_name}"))(partial(_extreme, _each, False))
    translates(getattr(np, f"nan{_name}"))(partial(_extreme, getattr(np, f"f{_name}"), True))


def foldable(value: Value) -> np.ufunc | None:
    """A ufunc whose loop can be called to reduce. That of `power` may raise."""
    function = value.value if isinstance(value, Const) else None
    if function not in elementwise.declared_ufuncs() or function is np.power:
        return None
    return function if (function.nin, function.signature) == (2, None) else None


@method(np.ufunc, "reduce")
def _ufunc_reduce(
    t: Tracer,
    function: Value,
    /,
    array: Value,
    axis: Value = ZERO,
    dtype: Value = NONE,
    out: Value = NONE,
    keepdims: Value = FALSE,
    initial: Value = NULL,
    where: Value = TRUE,
) -> Value | None:
    known = foldable(function)
    return known and _total(known, False, t, array, axis, dtype, out, keepdims, initial, where)


@translates(np.count_nonzero)
@formula
def _count_nonzero(t: Tracer, /, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
    def compute(array: Traced, over: Over) -> Value:
        return reducing.reduce(t, np.add, converted(t, array, _BOOL), _INTP, over)

    total = along_axes(t, compute, a, axis, keepdims)
    is_python = is_none(axis) and not hasattr(np.count_nonzero(()), "dtype")  # before NumPy 2.3
    return numbers.convert(t, total, int) if is_python and not is_array(total) else total


@translates(np.trace)
@method(np.ndarray, "trace")
@formula
def _trace(
    t: Tracer, a: Value, /, offset: Value = ZERO, axis1: Value = ZERO, axis2: Value = ONE
) -> Value:
    lines = writeable_diagonal(t, a, offset, axis1, axis2)
    return reduce(t, np.add, lines, Over((lines.type.ndim - 1,)))
