"""Rules for the functions that repeat an array or its elements."""

from __future__ import annotations

import functools
from functools import partial

import numpy as np

from sot_infermeta import MetaTensor

from ..core.numbers import compute, expression, size_of
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import FALSE, INT, NONE, Const, Traced, Value, is_none, scalar_type, tuple_of
from .array_arguments import (
    declining,
    element_count,
    integer,
    integers,
    known_axis,
    only_if,
    option,
    require,
    roomy,
    sizes_of,
)
from .array_building import (
    ONE,
    allocate,
    as_array,
    at_least_vector,
    converted,
    copied,
    expand,
    flat,
    in_c_order,
    is_ordered,
    reshape,
    with_rank,
    write,
)

_XY = Const("xy")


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
    counts = integers(t, roomy(t, reps))
    array = with_rank(t, at_least_vector(t, a), len(counts))
    require(t, element_count(t, array), "gt", 0)  # NumPy gives a view of an empty array
    if not is_ordered(array):  # a single tile keeps its layout
        require(t, functools.reduce(partial(compute, t, "mul"), counts), "ne", 1)
    return _repeated(t, array, dict(enumerate(counts, array.type.ndim - len(counts))), whole=True)


def _by_counts(t: Tracer, array: Traced, counts: Traced, axis: int) -> Traced:
    only_if(counts.type.ndim == 1 and np.can_cast(counts.type.dtype, INT.dtype))
    require(t, size_of(t, counts, 0), "eq", size_of(t, array, axis))
    shape = list(array.type.shape)
    shape[axis] = t.graph.new_size()
    operands = in_c_order(t, array).symbol, converted(t, counts, INT.dtype).symbol
    return Traced(t.emit("repeat", *operands, typed=MetaTensor(array.type.dtype, shape), axis=axis))


@translates(np.repeat)
@method(np.ndarray, "repeat")
@declining
def _repeat(t: Tracer, /, a: Value, repeats: Value, axis: Value = NONE) -> Value:
    array = flat(t, at_least_vector(t, a)) if is_none(axis) else as_array(t, a)
    along = 0 if is_none(axis) else known_axis(t, axis, array.type.ndim)
    if (type_ := scalar_type(repeats)) is None:
        return _by_counts(t, array, as_array(t, repeats), along)
    only_if(np.can_cast(type_.dtype, np.intp))
    return _repeated(t, array, {along: integer(t, repeats)}, whole=False)


@translates(np.meshgrid)
@declining
def _meshgrid(t: Tracer, /, *vectors: Value, sparse: Value = FALSE, indexing: Value = _XY) -> Value:
    only_if(len(vectors) > 1)
    lines, axes = [flat(t, as_array(t, vector)) for vector in vectors], list(range(len(vectors)))
    if option(indexing, "xy", "ij") == "xy":
        axes[:2] = 1, 0
    spread = [expand(t, line, set(axes) - {axis}) for line, axis in zip(lines, axes, strict=True)]
    if option(sparse, True, False):
        return tuple_of(*(copied(t, each) for each in spread))
    sizes = [size_of(t, lines[axis], 0) for axis in axes]
    return tuple_of(*(write(t, allocate(t, sizes, each.type.dtype), each) for each in spread))
