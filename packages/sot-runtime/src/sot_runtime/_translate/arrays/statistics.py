"""Rules for means, variances and ranges, step for step as NumPy computes them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..core import numbers
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import FALSE, NONE, TRUE, Const, Traced, Value, is_array, is_none, scalar_type
from . import elementwise
from .arranging import laid_out_like
from .array_arguments import (
    array_of,
    assume,
    element_count,
    given,
    known_axis,
    only_if,
    require,
    sizes_of,
)
from .array_building import ZERO, as_array, converted, expand, is_ordered, write
from .error_state import may_report_underflow
from .formulas import formula, function_and_method, ufunc, where
from .reducing import Over, along_axes
from .reductions import reduce, require_all, without_nans
from .reshaping import broadcast

_FLOAT64 = np.dtype(np.float64)


def float_sum(t: Tracer, array: Traced, over: Over, dtype: Value = NONE) -> Traced:
    if is_none(dtype) and array.type.dtype.kind in "biu":
        dtype = Const(_FLOAT64)
    total = reduce(t, np.add, array, over, dtype)
    only_if(total.type.dtype.kind == "f")
    return total


def _per_item(t: Tracer, total: Traced, count: Value) -> Traced:
    """NumPy divides by a count of type intp, so in double precision, and then narrows."""
    if not is_array(total) and not may_report_underflow(t):
        # With no exit here, nothing keeps the terms alive, and they need never be stored.
        return Traced(t.emit("per_item", total.symbol, t.operand(count)))
    quotient = given(elementwise.combine(t, "divide", [total, count], [_FLOAT64, _FLOAT64]))
    if is_array(count) and not is_ordered(total):  # in place, so in the layout of the totals
        return write(t, total, quotient)
    return converted(t, quotient, total.type.dtype)


def _exceeding(t: Tracer, count: Value, least: Value) -> Value:
    """`count - least`, which must be positive, as NumPy warns otherwise."""
    if is_array(count):
        spare: Value = ufunc(t, np.subtract, count, least)
        require_all(t, ufunc(t, np.greater, spare, ZERO))
        return spare
    spare = numbers.compute(t, "sub", numbers.convert(t, count, int), least)
    assume(t, numbers.compute(t, "gt", spare, 0))
    return spare


def _count(t: Tracer, array: Traced, over: Over, skips_nans: bool) -> Value:
    """How many items count towards each sum."""
    if skips_nans and array.type.dtype.kind == "f":
        return reduce(t, np.add, ufunc(t, np.logical_not, ufunc(t, np.isnan, array)), over)
    if over.mask is None:
        return numbers.count_of(t, array, over.axes)
    mask = over.mask
    if mask.type.shape != array.type.shape:
        mask = broadcast(t, mask, sizes_of(t, array))
    return reduce(t, np.add, mask, replace(over, mask=None))


def mean_over(
    t: Tracer, array: Traced, over: Over, dtype: Value = NONE, skips_nans: bool = False
) -> Traced:
    count = _exceeding(t, _count(t, array, over, skips_nans), ZERO)
    terms = without_nans(t, array, 0) if skips_nans else array
    return _per_item(t, float_sum(t, terms, over, dtype), count)


@formula
def _mean(
    skips_nans: bool,
    t: Tracer,
    /,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    out: Value = NONE,
    keepdims: Value = FALSE,
    *,
    where: Value = TRUE,
) -> Value:
    compute = partial(mean_over, t, dtype=dtype, skips_nans=skips_nans)
    return along_axes(t, compute, a, axis, keepdims, out, where)


@translates(np.average)
@formula
def _average(
    t: Tracer, /, a: Value, axis: Value = NONE, weights: Value = NONE, *, keepdims: Value = FALSE
) -> Value | None:
    array = as_array(t, a)
    # It divides the array's size by the result's.
    t.check(numbers.compute(t, "gt", element_count(t, array), 0))
    if is_none(weights):
        return _mean(False, t, array, axis, keepdims=keepdims)
    scales, rank = as_array(t, weights), array.type.ndim
    axes = range(rank) if scales.type.ndim == rank else [known_axis(t, axis, rank)]
    only_if(len(axes) == scales.type.ndim)
    for own, each in zip(sizes_of(t, scales), axes, strict=True):
        require(t, own, "eq", numbers.size_of(t, array, each))
    scales = expand(t, scales, set(range(rank)).difference(axes))
    least = [_FLOAT64] * (array.type.dtype.kind != "f")
    dtype = np.result_type(array.type.dtype, scales.type.dtype, *least)
    summed = partial(float_sum, t, dtype=Const(dtype))
    weight = along_axes(t, summed, scales, axis, keepdims)
    require_all(t, ufunc(t, np.not_equal, weight, ZERO))
    products = given(elementwise.apply(t, np.multiply, array, scales, dtype=dtype))
    return ufunc(t, np.divide, along_axes(t, summed, products, axis, keepdims), weight)


def _whole_number(t: Tracer, value: Value) -> Value:
    type_ = given(scalar_type(value))
    if type_.dtype.kind != "f":
        return given(numbers.as_index(t, value))
    known = given(t.specialise(value)).value
    only_if(type(known) is float and known.is_integer() and abs(known) < 2**31)
    return Const(int(known))


@formula
def _spread(
    skips_nans: bool,
    takes_root: bool,
    t: Tracer,
    /,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    out: Value = NONE,
    ddof: Value = ZERO,
    keepdims: Value = FALSE,
    *,
    where: Value = TRUE,
) -> Value:
    def compute(array: Traced, over: Over) -> Value:
        freedom = _exceeding(t, _count(t, array, over, skips_nans), _whole_number(t, ddof))
        centred = replace(over, keepdims=len(over.axes) < array.type.ndim)
        mean = mean_over(t, array, centred, dtype, skips_nans)
        deviations = ufunc(t, np.subtract, array, mean)
        if skips_nans and array.type.dtype.kind == "f":
            deviations = _of_numbers(t, deviations, array, over)
        squares = ufunc(t, np.square, deviations)
        variance = _per_item(t, float_sum(t, squares, over, dtype), freedom)
        return ufunc(t, np.sqrt, variance) if takes_root else variance

    return along_axes(t, compute, a, axis, keepdims, out, where)


def _of_numbers(t: Tracer, deviations: Traced, array: Traced, over: Over) -> Traced:
    """`nanvar` keeps its deviations in a copy of the array, with zeros for the NaNs."""
    only_if(over.mask is None and deviations.type.dtype == array.type.dtype)
    kept = where(t, ufunc(t, np.isnan, array), ZERO, deviations)
    return kept if is_ordered(array) else laid_out_like(t, kept, array)


function_and_method("mean", partial(_mean, False))
translates(np.nanmean)(partial(_mean, True))
for _name in ("var", "std"):
    function_and_method(_name, partial(_spread, False, _name == "std"))
    translates(getattr(np, f"nan{_name}"))(partial(_spread, True, _name == "std"))


@translates(np.ptp)
@formula
def _ptp(
    t: Tracer, /, a: Value, axis: Value = NONE, out: Value = NONE, keepdims: Value = FALSE
) -> Value:
    def compute(array: Traced, over: Over) -> Value:
        if not is_none(out):  # NumPy writes the maxima there before it looks for the minima
            t.emit("check_disjoint", array_of(out).symbol, array.symbol)
        ends = [reduce(t, each, array, over) for each in (np.maximum, np.minimum)]
        return ufunc(t, np.subtract, *ends)

    return along_axes(t, compute, a, axis, keepdims, out)
