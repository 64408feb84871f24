"""Rules for the functions that join, repeat and pad arrays. Each fills one new array by parts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..core.numbers import compute, expression, size_of
from ..core.registry import method, translates
from ..core.stops import Break
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    NULL,
    Const,
    DType,
    Traced,
    Value,
    is_array,
    is_none,
    is_python,
    is_tuple,
    python_class,
    scalar_type,
    tuple_of,
)
from . import elementwise
from .array_arguments import (
    declining,
    given,
    integer,
    integers,
    known_axis,
    listed,
    only_if,
    option,
    require,
    sizes_of,
)
from .array_building import (
    ONE,
    ZERO,
    allocate,
    as_array,
    at_least_vector,
    common_size,
    converted,
    cut,
    expand,
    flat,
    is_ordered,
    long_axes,
    reshape,
    with_rank,
    write,
)

_CONSTANT, _XY = Const("constant"), Const("xy")
_BACKWARDS = Const(-1)


def joined(t: Tracer, arrays: Sequence[Traced], along: int, dtype: DType | None = None) -> Traced:
    rank = arrays[0].type.ndim
    only_if(along < rank and all(array.type.ndim == rank for array in arrays))
    lengths = [size_of(t, array, along) for array in arrays]
    total = reduce(lambda a, b: compute(t, "add", a, b), lengths)
    sizes = [
        total if axis == along else common_size(t, [(array, axis) for array in arrays])
        for axis in range(rank)
    ]
    # NumPy orders the result's axes as the operands' are, and in C order where they disagree.
    count = sum(expression(size) != 1 for size in sizes)
    only_if(
        all(map(is_ordered, arrays)) or any(is_ordered(a) and long_axes(a) == count for a in arrays)
    )
    result = allocate(t, sizes, dtype or np.result_type(*(array.type.dtype for array in arrays)))
    start: Value = ZERO
    for array, length in zip(arrays, lengths, strict=True):
        write(t, cut(t, result, along, start, length), array)
        start = compute(t, "add", start, length)
    return result


def _operands(t: Tracer, sequence: Value) -> list[Value]:
    return given(listed(t, sequence) or None)


@translates(np.concatenate)
@declining
def _concatenate(t: Tracer, sequence: Value, /, axis: Value = ZERO) -> Value:
    arrays = [as_array(t, item) for item in _operands(t, sequence)]
    if is_none(axis):
        return joined(t, [flat(t, array) for array in arrays], 0)
    return joined(t, arrays, known_axis(t, axis, arrays[0].type.ndim))


@translates(np.stack)
@declining
def _stack(t: Tracer, /, arrays: Value, axis: Value = ZERO) -> Value:
    items = _operands(t, arrays)
    if all(map(scalar_type, items)):
        return joined(t, [at_least_vector(t, item) for item in items], known_axis(t, axis, 1))
    parts = [as_array(t, item) for item in items]
    only_if(all(part.type.ndim == parts[0].type.ndim for part in parts))
    along = known_axis(t, axis, parts[0].type.ndim + 1)
    return joined(t, [expand(t, part, [along]) for part in parts], along)


@translates(np.vstack)
@declining
def _vstack(t: Tracer, /, tup: Value) -> Value:
    return joined(t, [with_rank(t, at_least_vector(t, item), 2) for item in _operands(t, tup)], 0)


@translates(np.hstack)
@declining
def _hstack(t: Tracer, /, tup: Value) -> Value:
    arrays = [at_least_vector(t, item) for item in _operands(t, tup)]
    return joined(t, arrays, int(arrays[0].type.ndim > 1))


@translates(np.column_stack)
@declining
def _column_stack(t: Tracer, /, tup: Value) -> Value:
    arrays = [at_least_vector(t, item) for item in _operands(t, tup)]
    return joined(t, [expand(t, a, [1]) if a.type.ndim == 1 else a for a in arrays], 1)


@translates(np.dstack)
@declining
def _dstack(t: Tracer, /, tup: Value) -> Value:
    arrays = [with_rank(t, at_least_vector(t, item), 2) for item in _operands(t, tup)]
    return joined(t, [expand(t, a, [2]) if a.type.ndim == 2 else a for a in arrays], 2)


@translates(np.append)
@declining
def _append(t: Tracer, /, arr: Value, values: Value, axis: Value = NONE) -> Value | None:
    parts = [at_least_vector(t, each) if is_none(axis) else each for each in (arr, values)]
    return _concatenate(t, tuple_of(*parts), axis)


@method(type(np.r_), "__getitem__")
@method(type(np.c_), "__getitem__")
@declining
def _row(t: Tracer, trick: Value, index: Value, /) -> Value:
    if t.class_of(index) is str:
        raise Break(
            "opaque-call", "a matrix that is spelt in a string reads the caller's variables"
        )
    only_if(isinstance(trick, Const) and trick.value is np.r_)
    items = [t.untag(item) for item in (_operands(t, index) if is_tuple(index) else [index])]
    parts = [item if scalar_type(item) else as_array(t, item) for item in items]
    types = [given(elementwise.type_of(part)) for part in parts]
    only_if(any(map(is_array, parts)))
    dtype = np.result_type(*(python_class(x)() if is_python(x) else x.dtype for x in types))
    return joined(t, [at_least_vector(t, converted(t, part, dtype)) for part in parts], 0, dtype)


def _repeated(t: Tracer, array: Traced, counts: dict[int, Value], whole: bool) -> Traced:
    """Along each axis in `counts`, repeat the `whole` run of elements, or else each of them."""
    sizes, split, new_axes = sizes_of(t, array), list[Value](), []
    for axis, size in enumerate(sizes):
        count = counts.get(axis, ONE)
        require(t, count, "ge", 0)
        if expression(count) == 1:
            split.append(size)
            continue
        new_axes.append(len(split) + (not whole))
        split += [count, size] if whole else [size, count]
        sizes[axis] = compute(t, "mul", size, count)
    result = allocate(t, sizes, array.type.dtype)
    write(t, reshape(t, result, split), expand(t, array, new_axes))
    return result


@translates(np.tile)
@declining
def _tile(t: Tracer, a: Value, /, reps: Value) -> Value:
    counts = integers(t, reps)
    array = with_rank(t, at_least_vector(t, a), len(counts))
    only_if(is_ordered(array))  # a single tile keeps its layout
    return _repeated(t, array, dict(enumerate(counts, array.type.ndim - len(counts))), whole=True)


@translates(np.repeat)
@method(np.ndarray, "repeat")
@declining
def _repeat(t: Tracer, a: Value, /, repeats: Value, axis: Value = NONE) -> Value:
    count = integer(t, repeats)
    only_if(np.can_cast(given(scalar_type(repeats)).dtype, np.intp))
    array = flat(t, at_least_vector(t, a)) if is_none(axis) else as_array(t, a)
    along = 0 if is_none(axis) else known_axis(t, axis, array.type.ndim)
    return _repeated(t, array, {along: count}, whole=False)


@translates(np.meshgrid)
@declining
def _meshgrid(t: Tracer, /, *vectors: Value, indexing: Value = _XY) -> Value:
    only_if(len(vectors) > 1)
    lines, axes = [flat(t, as_array(t, vector)) for vector in vectors], list(range(len(vectors)))
    if option(indexing, "xy", "ij") == "xy":
        axes[:2] = 1, 0
    sizes = [size_of(t, lines[axis], 0) for axis in axes]
    return tuple_of(
        *(
            write(t, allocate(t, sizes, line.type.dtype), expand(t, line, set(axes) - {axis}))
            for line, axis in zip(lines, axes, strict=True)
        )
    )


def _pad_widths(t: Tracer, widths: Value, rank: int) -> list[list[Value]]:
    """For each axis, the widths before and after."""
    items = listed(t, widths) or [widths]
    rows = [items] if all(map(scalar_type, items)) else [_operands(t, item) for item in items]
    only_if(len(rows) in (1, rank) and {len(row) for row in rows} in ({1}, {2}))
    for width in (width for row in rows for width in row):
        only_if(given(scalar_type(width)).dtype.kind == "i")
        require(t, integer(t, width), "ge", 0)
    return [[integer(t, row[0]), integer(t, row[-1])] for row in rows] * (rank // len(rows))


def _border_sources(
    t: Tracer, mode: str, inside: Traced, axis: int, widths: Sequence[Value]
) -> list[Traced]:
    """The views of `inside` that the borders before and after it repeat."""
    size, skipped = size_of(t, inside, axis), int(mode == "reflect")
    require(t, size, "gt", 0)
    last = compute(t, "sub", size, 1)
    if mode == "edge":
        return [cut(t, inside, axis, start, ONE) for start in (ZERO, last)]
    for width in widths:  # a wider border would have to repeat itself
        require(t, width, "le", compute(t, "sub", size, skipped))
    if mode == "wrap":
        starts, step = [compute(t, "sub", size, widths[0]), ZERO], ONE
    else:
        starts = [compute(t, "sub", widths[0], 1 - skipped), compute(t, "sub", last, skipped)]
        step = _BACKWARDS
    return [cut(t, inside, axis, at, width, step) for at, width in zip(starts, widths, strict=True)]


@translates(np.pad)
@declining
def _pad(
    t: Tracer,
    /,
    array: Value,
    pad_width: Value,
    mode: Value = _CONSTANT,
    *,
    constant_values: Value = NULL,
) -> Value:
    source, kind = (
        as_array(t, array),
        option(mode, "constant", "edge", "wrap", "reflect", "symmetric"),
    )
    only_if(is_ordered(source) and (kind == "constant" or constant_values is NULL))
    filler = ZERO if constant_values is NULL else constant_values
    filler = converted(t, filler, given(scalar_type(filler)).dtype)  # it is not weak
    filler = Traced(given(elementwise.element(t, filler, source.type.dtype)))
    widths, sizes = _pad_widths(t, pad_width, source.type.ndim), sizes_of(t, source)
    ends = [compute(t, "add", size, pair[0]) for size, pair in zip(sizes, widths, strict=True)]
    padded = [compute(t, "add", end, pair[1]) for end, pair in zip(ends, widths, strict=True)]
    # Each of these is one axis narrower than the last, and the narrowest takes the array itself.
    frames = [allocate(t, padded, source.type.dtype)]
    for axis, size in enumerate(sizes):
        frames.append(cut(t, frames[-1], axis, widths[axis][0], size))
    write(t, frames[-1], source)
    for axis, pair in reversed(list(enumerate(widths))):
        fills = (
            [filler] * 2
            if kind == "constant"
            else _border_sources(t, kind, frames[axis + 1], axis, pair)
        )
        for start, width, fill in zip((ZERO, ends[axis]), pair, fills, strict=True):
            if expression(width) != 0:
                write(t, cut(t, frames[axis], axis, start, width), fill)
    return frames[0]
