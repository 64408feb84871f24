"""Rules for means, variances, norms and differences, step for step as NumPy computes them."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from sot_infermeta import DataLayout

from ..core import numbers
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    NONE,
    Const,
    Traced,
    Value,
    constant,
    is_array,
    is_none,
)
from . import elementwise, indexing, reducing
from .error_state import may_report_underflow
from .formulas import converted, formula, function_and_method, needed, ufunc, where
from .products import product
from .reducing import Over, in_memory_order
from .reductions import reduce, require_all

_FLOAT64 = np.dtype(np.float64)
_ZERO, _ONE, _LAST = Const(0), Const(1), Const(-1)
_MAX_DIFFERENCES = 8


def _float_sum(t: Tracer, array: Traced, over: Over, dtype: Value = NONE) -> Traced:
    if is_none(dtype) and array.type.dtype.kind != "f":
        dtype = Const(_FLOAT64)
    total = needed(reduce(t, np.add, array, over, dtype))
    return needed(total if total.type.dtype.kind == "f" else None)


def _per_item(t: Tracer, total: Traced, count: Value) -> Traced:
    """NumPy divides by a count of type intp, so in double precision, and then narrows."""
    if not is_array(total) and not may_report_underflow(t):
        # With no exit here, nothing keeps the terms alive, and they need never be stored.
        return Traced(t.emit("per_item", total.symbol, t.operand(count)))
    quotient = needed(elementwise.combine(t, "divide", [total, count], [_FLOAT64, _FLOAT64]))
    return converted(t, quotient, total.type.dtype)


def _exceeding(t: Tracer, count: Value, least: Value) -> Value:
    """`count - least`, which must be positive, as NumPy warns otherwise."""
    if is_array(count):
        spare: Value = ufunc(t, np.subtract, count, least)
        needed(require_all(t, ufunc(t, np.greater, spare, _ZERO)) or None)
        return spare
    spare = numbers.compute(t, "sub", numbers.convert(t, count, int), least)
    positive = numbers.compute(t, "gt", spare, 0)
    t.check(needed(None if reducing.flag(positive) is False else positive))
    return spare


def _terms(t: Tracer, array: Traced, over: Over, skips_nans: bool) -> tuple[Traced, Value]:
    """What is summed, and how many items count towards each sum."""
    if not skips_nans or array.type.dtype.kind != "f":
        return array, reducing.count(t, array, over)
    present = ufunc(t, np.logical_not, ufunc(t, np.isnan, array))
    count = needed(reduce(t, np.add, present, over))
    return where(t, ufunc(t, np.isnan, array), _ZERO, array), count


def _mean_over(t: Tracer, array: Traced, over: Over, dtype: Value, skips_nans: bool) -> Traced:
    terms, count = _terms(t, array, over, skips_nans)
    count = _exceeding(t, count, _ZERO)
    return _per_item(t, _float_sum(t, terms, over, dtype), count)


@formula
def _mean(
    skips_nans: bool,
    t: Tracer,
    a: Value,
    /,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = FALSE,
) -> Value | None:
    return in_memory_order(
        t, a, axis, keepdims, lambda array, over: _mean_over(t, array, over, dtype, skips_nans)
    )


@translates(np.average)
def _average(
    t: Tracer, a: Value, /, axis: Value = NONE, weights: Value = NONE, *, keepdims: Value = FALSE
) -> Value | None:
    if not is_array(a) or not is_none(weights):
        return None
    # It divides the array's size by the result's.
    t.check(numbers.compute(t, "gt", numbers.count_of(t, a, range(a.type.ndim)), 0))
    return _mean(False, t, a, axis, keepdims=keepdims)


@formula
def _spread(
    skips_nans: bool,
    takes_root: bool,
    t: Tracer,
    a: Value,
    /,
    axis: Value = NONE,
    *,
    ddof: Value = _ZERO,
    keepdims: Value = FALSE,
) -> Value | None:
    def compute(array: Traced, over: Over) -> Value:
        has_gaps = skips_nans and array.type.dtype.kind == "f"
        count = _terms(t, array, over, skips_nans)[1]
        freedom = _exceeding(t, count, needed(numbers.as_index(t, ddof)))
        whole = len(over.axes) == array.type.ndim
        mean = _mean_over(t, array, Over(over.axes, not whole), NONE, skips_nans)
        deviations = ufunc(t, np.subtract, array, mean)
        if has_gaps:
            deviations = where(t, ufunc(t, np.isnan, array), _ZERO, deviations)
        variance = _per_item(t, _float_sum(t, ufunc(t, np.square, deviations), over), freedom)
        return ufunc(t, np.sqrt, variance) if takes_root else variance

    return in_memory_order(t, a, axis, keepdims, compute)


function_and_method("mean", partial(_mean, False))
translates(np.nanmean)(partial(_mean, True))
for _name in ("var", "std"):
    function_and_method(_name, partial(_spread, False, _name == "std"))
    translates(getattr(np, f"nan{_name}"))(partial(_spread, True, _name == "std"))


@translates(np.ptp)
@formula
def _ptp(t: Tracer, a: Value, /, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value | None:
    def compute(array: Traced, over: Over) -> Value:
        ends = [needed(reduce(t, each, array, over)) for each in (np.maximum, np.minimum)]
        return ufunc(t, np.subtract, *ends)

    return in_memory_order(t, a, axis, keepdims, compute)


def _as_floats(t: Tracer, array: Traced) -> Traced:
    return array if array.type.dtype.kind == "f" else converted(t, array, _FLOAT64)


def _length(t: Tracer, array: Traced, over: Over) -> Value | None:
    """The norm of the whole array, which NumPy takes from a dot product."""
    if over.keepdims or array.type.layout is not DataLayout.C:
        return None
    flat = needed(reducing.flattened(t, _as_floats(t, array)))
    square = product(t, flat, flat)
    return ufunc(t, np.sqrt, square) if isinstance(square, Traced) else None


@translates(np.linalg.norm)
@formula
def _norm(
    t: Tracer, /, x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = FALSE
) -> Value | None:
    known = t.specialise(ord)
    if known is None or type(order := known.value) not in (int, float, str, type(None)):
        return None

    def compute(array: Traced, over: Over) -> Value | None:
        rank = len(over.axes)
        is_euclidean = order is None or (order, rank) in ((2, 1), ("fro", 2), ("f", 2))
        if is_euclidean and is_none(axis):
            return _length(t, array, over)
        array = _as_floats(t, array)
        if is_euclidean and (rank == 1 or (rank == 2 and not over.keepdims)):
            return ufunc(t, np.sqrt, _float_sum(t, ufunc(t, np.multiply, array, array), over))
        combine = {1: np.add, math.inf: np.maximum, -math.inf: np.minimum}.get(order)
        if combine is None or rank != 1:
            return None
        return reduce(t, combine, ufunc(t, np.absolute, array), over)

    return in_memory_order(t, x, axis, keepdims, compute)


@translates(np.diff)
@formula
def _diff(t: Tracer, /, a: Value, n: Value = _ONE, axis: Value = _LAST) -> Value | None:
    array = needed(a if is_array(a) else None)
    assert isinstance(array, Traced)
    times = needed(t.specialise(needed(numbers.as_index(t, n)))).value
    before = (slice(None),) * needed(reducing.one_axis(t, array, axis))
    if not 0 < times <= _MAX_DIFFERENCES:
        return None
    step = np.not_equal if array.type.dtype.kind == "b" else np.subtract
    for _ in range(times):
        indices = [constant((*before, part)) for part in (slice(1, None), slice(None, -1))]
        array = ufunc(t, step, *(needed(indexing.get_item(t, array, each)) for each in indices))
    return array
