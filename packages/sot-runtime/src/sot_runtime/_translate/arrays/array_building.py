"""The views, allocations and copies that the structural rules are made of. Each may decline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeGuard

import numpy as np

from sot_infermeta import DataLayout

from ..core.held import is_held
from ..core.numbers import compute, expression, size_of
from ..core.tracer import Tracer
from ..core.values import (
    INT,
    MAX_RANK,
    Composite,
    Const,
    DType,
    Traced,
    Value,
    is_array,
    scalar_type,
)
from . import elementwise
from .array_arguments import (
    Declined,
    declining,
    element_count,
    given,
    integer,
    listed,
    only_if,
    require,
    sizes_of,
)

ZERO, ONE = Const(0), Const(1)
_MAX_NESTED_LEAVES = 64
_MAX_SIZE = 2**48


def emitted(t: Tracer, op: str, *operands: Value, **attrs: object) -> Traced:
    return Traced(t.emit(op, *map(t.operand, operands), typed=None, snapshot=None, **attrs))


def long_axes(array: Traced, axes: slice = slice(None)) -> int:
    return sum(size != 1 for size in array.type.shape[axes])


def is_ordered(array: Traced) -> bool:
    """Whether NumPy lays out in C order the arrays that it makes like this one."""
    return array.type.layout.implies(DataLayout.ORDERED) or long_axes(array) <= 1


def allocate(t: Tracer, sizes: Sequence[Value], dtype: DType, op: str = "empty") -> Traced:
    only_if(0 < len(sizes) <= MAX_RANK and is_held(dtype))
    only_if(all(0 <= size.value < _MAX_SIZE for size in sizes if isinstance(size, Const)))
    return emitted(t, op, *sizes, dtype=dtype)


def write(t: Tracer, target: Traced, value: Value) -> Traced:
    only_if(elementwise.assign(t, target, value))
    return target


def converted(t: Tracer, value: Value, dtype: DType) -> Traced:
    return Traced(given(elementwise.cast(t, value, dtype)))


def cut(
    t: Tracer, array: Traced, axis: int, start: Value, length: Value, step: Value = ONE
) -> Traced:
    is_empty = isinstance(length, Const) and length.value == 0
    return emitted(t, "slice", array, ZERO if is_empty else start, length, step, axis=axis)


def select(t: Tracer, array: Traced, axis: int, position: int) -> Traced:
    """A view without the axis, or a vector's element."""
    if array.type.ndim == 1:
        return emitted(t, "load", array, Const(position))
    return emitted(t, "select", array, Const(position), axis=axis)


def place(t: Tracer, array: Traced, axis: int, position: int, value: Value) -> None:
    """Write at one position along an axis of an array that the rule has made."""
    if array.type.ndim > 1:
        write(t, select(t, array, axis, position), value)
        return
    element = given(elementwise.element(t, value, array.type.dtype))
    t.emit("store", array.symbol, element, t.operand(Const(position)))


def expand(t: Tracer, array: Traced, axes: Iterable[int]) -> Traced:
    """New axes of size 1, at these places in the result."""
    for axis in sorted(axes):
        only_if(array.type.ndim < MAX_RANK)
        array = emitted(t, "expand", array, axis=axis)
    return array


def with_rank(t: Tracer, array: Traced, rank: int) -> Traced:
    return expand(t, array, range(rank - array.type.ndim))


def transpose(t: Tracer, array: Traced, order: Iterable[int]) -> Traced:
    return emitted(t, "transpose", array, axes=tuple(order))


def move_axes(t: Tracer, array: Traced, first: int, count: int, to: int) -> Traced:
    """Move a run of axes so that it starts at `to`."""
    rest = [axis for axis in range(array.type.ndim) if not first <= axis < first + count]
    order = [*rest[:to], *range(first, first + count), *rest[to:]]
    return array if first == to else transpose(t, array, order)


def reshape(t: Tracer, array: Traced, sizes: Sequence[Value]) -> Traced:
    """A view of an array in C order, in a shape that is known to hold as many elements."""
    only_if(len(sizes) <= MAX_RANK)
    return emitted(t, "reshape", array, *sizes)


def copied(t: Tracer, array: Traced) -> Traced:
    """A copy in C order."""
    if is_ordered(array):
        return emitted(t, "cast", array, dtype=array.type.dtype)
    return write(t, allocate(t, sizes_of(t, array), array.type.dtype), array)


def in_c_order(t: Tracer, array: Traced) -> Traced:
    """The array or a copy, for a caller that only reads it."""
    return array if array.type.layout is DataLayout.C else copied(t, array)


def moved_in_memory(t: Tracer, fresh: Traced, first: int, count: int, to: int) -> Traced:
    """`move_axes` of a new array in C order, for a result that is such an array too."""
    return fresh if first == to else copied(t, move_axes(t, fresh, first, count, to))


def flat(t: Tracer, array: Traced) -> Traced:
    """The elements in C order as a vector, for a caller that only reads them."""
    if array.type.ndim == 1:
        return array
    return reshape(t, in_c_order(t, array), [element_count(t, array)])


def common_size(t: Tracer, axes: Iterable[tuple[Traced, int]]) -> Value:
    """The size that all these axes must have, in its best known form."""
    sizes = [size_of(t, array, axis) for array, axis in axes]
    best = min(sizes, key=lambda n: (not isinstance(n, Const), t.graph.hint(expression(n)) is None))
    for size in sizes:
        require(t, size, "eq", best)
    return best


def broadcast_sizes(t: Tracer, arrays: Sequence[Traced], ignored: int = 0) -> list[Value]:
    """The common shape of all axes but the last `ignored`. Only the constant 1 is stretched."""
    sizes = []
    for back in range(max(array.type.ndim for array in arrays), ignored, -1):
        axes = [(a, a.type.ndim - back) for a in arrays if a.type.ndim >= back]
        spanning = [(array, axis) for array, axis in axes if array.type.shape[axis] != 1]
        sizes.append(common_size(t, spanning) if spanning else ONE)
    return sizes


def _leaves(t: Tracer, value: Value, depth: int = 0) -> tuple[list[int], list[Value]]:
    """The lengths of evenly nested sequences, and the numbers or arrays at their bottom."""
    if isinstance(value, Traced) or scalar_type(value):
        return [], [value]
    only_if(depth < MAX_RANK)
    nested = [_leaves(t, item, depth + 1) for item in given(listed(t, value))]
    leaves = [leaf for _, found in nested for leaf in found]
    only_if(0 < len(leaves) <= _MAX_NESTED_LEAVES and all(n == nested[0][0] for n, _ in nested))
    return [len(nested), *nested[0][0]], leaves


@declining
def from_nested(t: Tracer, value: Value, dtype: DType | None) -> Traced:
    """`np.array(value, dtype)` for nested sequences of numbers, or of arrays of one shape."""
    lengths, leaves = _leaves(t, value)
    types = [given(elementwise.type_of(leaf)) for leaf in leaves]
    only_if(lengths and all(type_.ndim == types[0].ndim for type_ in types))
    arrays = [leaf for leaf in leaves if is_array(leaf)]
    inner = [common_size(t, [(each, axis) for each in arrays]) for axis in range(types[0].ndim)]
    dtype = dtype or np.result_type(*(type_.dtype for type_ in types))
    array = allocate(t, [*map(Const, lengths), *inner], dtype)
    for index, leaf in zip(np.ndindex(*lengths), leaves, strict=True):
        row = array
        for position in index[:-1]:
            row = select(t, row, 0, position)
        place(t, row, 0, index[-1], leaf)
    return array


def is_range(value: Value) -> TypeGuard[Composite]:
    return isinstance(value, Composite) and value.cls is range


def _from_range(t: Tracer, span: Composite) -> Traced:
    start, stop, step = (integer(t, part) for part in span.parts)
    length = compute(t, "neg", compute(t, "floordiv", compute(t, "sub", start, stop), step))
    require(t, length, "gt", 0)  # an empty range gives floats
    first_two = (converted(t, each, INT.dtype) for each in (start, compute(t, "add", start, step)))
    return emitted(t, "progression", *first_two, length)


def as_array(t: Tracer, value: Value) -> Traced:
    """`np.asarray(value)`, if that has an axis."""
    if isinstance(value, Traced | Const) and not is_array(value):
        raise Declined
    if is_range(value):
        return _from_range(t, value)
    return value if is_array(value) else given(from_nested(t, value, None))


def at_least_vector(t: Tracer, value: Value) -> Traced:
    if (type_ := scalar_type(value)) is None:
        return as_array(t, value)
    array = allocate(t, [ONE], type_.dtype)
    place(t, array, 0, 0, value)
    return array
