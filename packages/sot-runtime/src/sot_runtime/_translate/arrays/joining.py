"""Rules for the functions that join arrays. Each fills one new array by parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..core.numbers import compute, size_of
from ..core.registry import method, translates
from ..core.stops import Break
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    Composite,
    Const,
    DType,
    Traced,
    Value,
    is_none,
    is_tuple,
    scalar_type,
    tuple_of,
)
from . import elementwise, ranges
from .arranging import modelled_on, stored
from .array_arguments import (
    array_of,
    declining,
    dtype_of,
    given,
    known_axis,
    listed,
    only_if,
)
from .array_building import (
    ONE,
    ZERO,
    as_array,
    at_least_vector,
    common_size,
    converted,
    cut,
    expand,
    flat,
    is_ordered,
    with_rank,
    write,
)
from .formulas import formula


def joined(t: Tracer, arrays: Sequence[Traced], along: int, dtype: DType | None = None) -> Traced:
    rank = arrays[0].type.ndim
    only_if(along < rank and all(array.type.ndim == rank for array in arrays))
    lengths = [size_of(t, array, along) for array in arrays]
    total = reduce(lambda a, b: compute(t, "add", a, b), lengths)
    sizes = [
        total if axis == along else common_size(t, [(array, axis) for array in arrays])
        for axis in range(rank)
    ]
    dtypes = [array.type.dtype for array in arrays]
    only_if(dtype is None or all(np.can_cast(each, dtype, "same_kind") for each in dtypes))
    result = modelled_on(t, arrays, sizes, dtype or np.result_type(*dtypes))
    start: Value = ZERO
    for array, length in zip(arrays, lengths, strict=True):
        write(t, cut(t, result, along, start, length), array)
        start = compute(t, "add", start, length)
    return result


def _operands(t: Tracer, sequence: Value) -> list[Value]:
    return given(listed(t, sequence) or None)


def _asked(dtype: Value) -> DType | None:
    return None if is_none(dtype) else dtype_of(dtype, None)


@translates(np.concatenate)
@formula
def _concatenate(
    t: Tracer, sequence: Value, /, axis: Value = ZERO, out: Value = NONE, *, dtype: Value = NONE
) -> Value:
    arrays = [as_array(t, item) for item in _operands(t, sequence)]
    if is_none(axis):
        arrays, axis = [flat(t, array) for array in arrays], ZERO
    if not is_none(out):  # NumPy writes each part before it reads the next
        only_if(is_none(dtype))
        for array in arrays:
            t.emit("check_disjoint", array_of(out).symbol, array.symbol)
    along = known_axis(t, axis, arrays[0].type.ndim)
    return stored(t, joined(t, arrays, along, _asked(dtype)), out)


@translates(np.stack)
@formula
def _stack(t: Tracer, /, arrays: Value, axis: Value = ZERO, *, dtype: Value = NONE) -> Value:
    items = _operands(t, arrays)
    if all(map(scalar_type, items)):
        cells = [at_least_vector(t, item) for item in items]
        return joined(t, cells, known_axis(t, axis, 1), _asked(dtype))
    parts = [as_array(t, item) for item in items]
    only_if(all(part.type.ndim == parts[0].type.ndim for part in parts))
    along = known_axis(t, axis, parts[0].type.ndim + 1)
    return joined(t, [expand(t, part, [along]) for part in parts], along, _asked(dtype))


@translates(np.vstack)
@formula
def _vstack(t: Tracer, /, tup: Value, *, dtype: Value = NONE) -> Value:
    rows = [with_rank(t, at_least_vector(t, item), 2) for item in _operands(t, tup)]
    return joined(t, rows, 0, _asked(dtype))


@translates(np.hstack)
@formula
def _hstack(t: Tracer, /, tup: Value, *, dtype: Value = NONE) -> Value:
    arrays = [at_least_vector(t, item) for item in _operands(t, tup)]
    return joined(t, arrays, int(arrays[0].type.ndim > 1), _asked(dtype))


def _as_columns(t: Tracer, arrays: Sequence[Traced]) -> list[Traced]:
    return [expand(t, array, [1]) if array.type.ndim == 1 else array for array in arrays]


@translates(np.column_stack)
@declining
def _column_stack(t: Tracer, /, tup: Value) -> Value:
    return joined(t, _as_columns(t, [at_least_vector(t, item) for item in _operands(t, tup)]), 1)


@translates(np.atleast_3d)
@declining
def _with_depth(t: Tracer, value: Value, /) -> Traced:
    array = with_rank(t, at_least_vector(t, value), 2)
    return expand(t, array, [2]) if array.type.ndim == 2 else array


@translates(np.dstack)
@declining
def _dstack(t: Tracer, /, tup: Value) -> Value:
    return joined(t, [given(_with_depth(t, item)) for item in _operands(t, tup)], 2)


@translates(np.block)
@declining
def _block(t: Tracer, /, arrays: Value) -> Value:
    """A list of blocks, or a list of such lists."""
    only_if(t.holds(arrays, list))
    items = _operands(t, arrays)
    is_nested = all(t.holds(item, list) for item in items)
    rows = [_operands(t, item) for item in items] if is_nested else [items]
    only_if(all(isinstance(item, Traced | Const) for row in rows for item in row))
    grid = [[at_least_vector(t, item) for item in row] for row in rows]
    blocks = [block for row in grid for block in row]
    # NumPy promotes row by row only if the result is small, and of three dtypes that could tell.
    dtypes = {block.type.dtype for block in blocks}
    only_if(len(dtypes) <= 2 and all(map(is_ordered, blocks)))
    dtype = np.result_type(*dtypes)
    rank = max(1 + is_nested, *(block.type.ndim for block in blocks))
    bands = [joined(t, [with_rank(t, x, rank) for x in row], rank - 1, dtype) for row in grid]
    return joined(t, bands, rank - 2) if is_nested else bands[0]


@translates(np.append)
@declining
def _append(t: Tracer, /, arr: Value, values: Value, axis: Value = NONE) -> Value | None:
    parts = [at_least_vector(t, each) if is_none(axis) else each for each in (arr, values)]
    return _concatenate(t, tuple_of(*parts), axis)


def _steps(t: Tracer, span: Composite) -> Value:
    """What a slice stands for. An imaginary step is a number of points."""
    start, stop, step = map(t.read, span.parts)
    start = ZERO if is_none(start) else start
    only_if(not is_none(stop))
    if isinstance(step, Const) and type(step.value) is complex:
        only_if(math.isfinite(abs(step.value)))
        return given(ranges.linspace(t, start, stop, Const(int(abs(step.value)))))
    return given(ranges.arange(t, start, stop, ONE if is_none(step) else step))


@method(type(np.r_), "__getitem__")
@method(type(np.c_), "__getitem__")
@declining
def _spelt_out(t: Tracer, trick: Value, index: Value, /) -> Value:
    """`np.r_[...]` and `np.c_[...]`."""
    if t.class_of(index) is str:
        raise Break(
            "opaque-call", "a matrix that is spelt in a string reads the caller's variables"
        )
    makes_columns = isinstance(trick, Const) and trick.value is np.c_
    parts: list[Value] = []
    for item in map(t.untag, _operands(t, index) if is_tuple(index) else [index]):
        if isinstance(item, Composite) and item.cls is slice:
            item = _steps(t, item)
        parts.append(item if scalar_type(item) else as_array(t, item))
    dtype = given(elementwise.common_dtype(parts))
    arrays = [at_least_vector(t, converted(t, part, dtype)) for part in parts]
    if not makes_columns:
        return joined(t, arrays, 0)
    columns = _as_columns(t, arrays)
    return joined(t, columns, columns[0].type.ndim - 1)
