"""Rules for the functions that sort, group and bin."""

from __future__ import annotations

from functools import partial

import numpy as np

from sot_infermeta import MetaTensor
from sot_runtime._lower.kernels import find_loop

from ..core.numbers import choose, compute, convert, size_of
from ..core.registry import FUNCTIONS, method, translates
from ..core.tracer import Tracer
from ..core.values import (
    BOOL,
    FALSE,
    FLOAT,
    INT,
    NONE,
    Const,
    Traced,
    Value,
    is_none,
    scalar_type,
    tuple_of,
)
from . import masking
from .arithmetic import EXACT_IN_FLOAT
from .array_arguments import (
    array_of,
    declining,
    given,
    integer,
    known_axis,
    listed,
    only_if,
    option,
    require,
)
from .array_building import (
    ONE,
    ZERO,
    allocate,
    as_array,
    converted,
    cut,
    emitted,
    flat,
    in_c_order,
    is_ordered,
    move_axes,
    moved_in_memory,
    write,
)
from .formulas import formula, ufunc
from .reducing import everything
from .reductions import reduce, require_all
from .searching import coordinates, searchsorted

_LAST, _TEN = Const(-1), Const(10)
_SEGMENTED = (np.add, np.multiply, np.maximum, np.minimum)


@declining
def _sort(
    positions: bool, t: Tracer, /, a: Value, axis: Value = _LAST, kind: Value = NONE
) -> Value:
    stable = option(kind, None, "quicksort", "stable", "mergesort") in ("stable", "mergesort")
    array = flat(t, array_of(a)) if is_none(axis) else array_of(a)
    last = array.type.ndim - 1
    along = last if is_none(axis) else known_axis(t, axis, array.type.ndim)
    only_if(is_ordered(array))
    rows = in_c_order(t, move_axes(t, array, along, 1, last))
    result = emitted(t, "sort", rows, stable=stable, positions=positions)
    return moved_in_memory(t, result, last, 1, along)


translates(np.sort)(partial(_sort, False))
translates(np.argsort)(method(np.ndarray, "argsort")(partial(_sort, True)))


@translates(np.median)
@declining
def _median(t: Tracer, /, a: Value, axis: Value = NONE) -> Value | None:
    """NumPy selects several ranks at once in scalar code, which is slower than its sort."""
    array = array_of(a)
    only_if((is_none(axis) or is_ordered(array)) and array.type.dtype.itemsize >= 4)
    if array.type.dtype.kind == "f":  # which NaN is the result depends on NumPy's selection
        nans = ufunc(t, np.isnan, array)
        has_nan = convert(t, reduce(t, np.logical_or, nans, everything(nans)), bool)
        only_if(t.decide(compute(t, "not", has_nan)))
    return _middle(t, array, axis)


@formula
def _middle(t: Tracer, a: Value, axis: Value) -> Value:
    array = flat(t, array_of(a)) if is_none(axis) else array_of(a)
    last = array.type.ndim - 1
    along = last if is_none(axis) else known_axis(t, axis, array.type.ndim)
    size = size_of(t, array, along)
    require(t, size, "gt", 0)
    rows = in_c_order(t, move_axes(t, array, along, 1, last))
    rows = emitted(t, "sort", rows, stable=False, positions=False)
    end = compute(t, "sub", size, 1)
    count = compute(t, "add", compute(t, "mod", end, 2), 1)
    middle = cut(t, rows, last, compute(t, "floordiv", end, 2), count)
    mean = FUNCTIONS[id(np.mean)](t, [middle, Const(last)], {})
    return given(mean if isinstance(mean, Traced) else None)


@translates(np.digitize)
@formula
def _digitize(t: Tracer, /, x: Value, bins: Value, right: Value = FALSE) -> Value:
    edges = as_array(t, bins)
    only_if(edges.type.ndim == 1)
    count = size_of(t, edges, 0)
    require(t, count, "gt", 1)
    last = compute(t, "sub", count, 1)
    ends = (convert(t, emitted(t, "load", edges, each), float) for each in (ZERO, last))
    falls = compute(t, "gt", *ends)
    step = choose(t, falls, _LAST, ONE)
    rising = cut(t, edges, 0, choose(t, falls, last, ZERO), count, step)
    neighbours = (cut(t, rising, 0, start, last) for start in (ZERO, ONE))
    require_all(t, ufunc(t, np.less_equal, *neighbours))
    side = Const("left" if option(right, False, True) else "right")
    places = ufunc(t, np.multiply, given(searchsorted(t, rising, x, side)), step)
    return ufunc(t, np.add, places, choose(t, falls, count, ZERO))


def _gaps(t: Tracer, starts: Traced, end: Value) -> Traced:
    count = size_of(t, starts, 0)
    inner, ends = compute(t, "sub", count, 1), allocate(t, [count], INT.dtype)
    write(t, cut(t, ends, 0, ZERO, inner), cut(t, starts, 0, ONE, inner))
    t.emit("store", ends.symbol, converted(t, end, INT.dtype).symbol, t.operand(inner))
    return ufunc(t, np.subtract, ends, starts)


@translates(np.unique)
@declining
def _unique(
    t: Tracer, /, ar: Value, *, return_inverse: Value = FALSE, return_counts: Value = FALSE
) -> Value:
    """Only integers, of which equal ones cannot be told apart."""
    inverse, counts = (option(each, False, True) for each in (return_inverse, return_counts))
    array = array_of(ar)
    only_if(array.type.dtype.kind in "iu" and (array.type.ndim == 1 or not inverse))
    # NumPy's hash table beats its sort of narrow integers, which few processors do in vectors.
    only_if(array.type.dtype.itemsize >= 4)
    items = in_c_order(t, flat(t, array))
    size = size_of(t, items, 0)
    require(t, size, "gt", 0)
    ordered = emitted(t, "sort", items, stable=False, positions=False)
    rest, is_first = compute(t, "sub", size, 1), allocate(t, [size], BOOL.dtype)
    t.emit("store", is_first.symbol, t.graph.constant(np.True_), t.operand(ZERO))
    neighbours = (cut(t, ordered, 0, start, rest) for start in (ONE, ZERO))
    write(t, cut(t, is_first, 0, ONE, rest), ufunc(t, np.not_equal, *neighbours))
    results = [given(masking.compress(t, ordered, is_first))]
    if inverse:
        results.append(emitted(t, "searchsorted", results[0], items, right=False))
    if counts:
        results.append(_gaps(t, coordinates(t, is_first)[0], size))
    return tuple_of(*results) if inverse or counts else results[0]


@method(np.ufunc, "reduceat")
@declining
def _reduceat(t: Tracer, function: Value, /, array: Value, indices: Value) -> Value:
    folds, items, starts = option(function, *_SEGMENTED), array_of(array), as_array(t, indices)
    only_if(items.type.ndim == starts.type.ndim == 1 and starts.type.dtype.kind == "i")
    dtype = items.type.dtype
    is_widened = folds in (np.add, np.multiply) and dtype.kind != "f" and dtype.itemsize < 8
    only_if(not is_widened and find_loop(folds, [dtype] * 3))
    return emitted(
        t, "reduce_segments", items, converted(t, starts, INT.dtype), ufunc=folds.__name__
    )


def _limits(t: Tracer, limits: Value) -> Value:
    """A histogram's range, if comparing with its ends as doubles changes nothing."""
    if is_none(limits):
        return limits
    ends = given(listed(t, limits))
    for end in ends:
        dtype = given(scalar_type(end)).dtype
        only_if(dtype in (INT.dtype, FLOAT.dtype))
        if dtype == INT.dtype:
            require(t, integer(t, end), "gt", -EXACT_IN_FLOAT)
            require(t, integer(t, end), "lt", EXACT_IN_FLOAT)
    return tuple_of(*ends)


@translates(np.histogram)
@declining
def _histogram(t: Tracer, /, a: Value, bins: Value = _TEN, range: Value = NONE) -> Value:
    array, count, limits = array_of(a), integer(t, bins), _limits(t, range)
    only_if(array.type.dtype.kind in "iu" or array.type.dtype == FLOAT.dtype)
    made = t.call(Const(np.histogram_bin_edges), [array, count, limits], {})
    like = MetaTensor(FLOAT.dtype, (t.graph.new_size(at_least=2),))
    edges = Traced(t.emit("unbox", made, like=like))
    return tuple_of(
        emitted(t, "histogram", converted(t, flat(t, array), FLOAT.dtype), edges), edges
    )
