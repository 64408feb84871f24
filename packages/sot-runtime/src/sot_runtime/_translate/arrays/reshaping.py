"""Rules for the functions that give an array's elements another shape or order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from sot_infermeta import DataLayout

from ..core.in_graph import MAX_KNOWN_ITEMS
from ..core.numbers import compute, expression, size_of
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import (
    MAX_RANK,
    NONE,
    NULL,
    Composite,
    Const,
    Record,
    Traced,
    Value,
    constant,
    is_none,
    tuple_of,
)
from . import slicing
from .arranging import is_fortran, is_only_fortran, order_of, reversed_axes
from .array_arguments import (
    array_of,
    declining,
    distinct_axes,
    dtype_of,
    element_count,
    given,
    integer,
    integers,
    known_axes,
    known_axis,
    known_integer,
    listed,
    only_if,
    require,
    roomy,
    sizes_of,
)
from .array_building import (
    ONE,
    ZERO,
    allocate,
    as_array,
    at_least_vector,
    cut,
    emitted,
    expand,
    flat,
    reshape,
    transpose,
    with_rank,
    write,
)

_REVERSED = constant(slice(None, None, -1))
_FIRST_TWO = constant((0, 1))
_SMALL = 256  # elements


def _read_in_order(t: Tracer, a: Value, order: Value) -> tuple[Traced, bool]:
    """An array whose C order is the one asked for, and whether its axes were reversed for that."""
    array, asked = as_array(t, a), order_of(order, "C")
    is_reversed = asked == "F" or (asked != "C" and is_only_fortran(t, array))
    return reversed_axes(t, array) if is_reversed else array, is_reversed


@method(np.ndarray, "reshape")
@declining
def _reshape(t: Tracer, a: Value, /, *shape: Value, order: Value = NONE) -> Value:
    only_if(order_of(order, "C") != "K")
    array, is_reversed = _read_in_order(t, a, order)
    sizes = integers(t, shape[0] if len(shape) == 1 else tuple_of(*shape))
    if is_reversed:
        return reversed_axes(t, _reshaped(t, array, sizes[::-1]))
    return _reshaped(t, array, sizes)


def _reshaped(t: Tracer, array: Traced, sizes: list[Value]) -> Traced:
    inferred = [axis for axis, size in enumerate(sizes) if expression(size) == -1]
    only_if(len(inferred) <= 1 and len(sizes) <= MAX_RANK)
    product: Value = ONE
    for axis, size in enumerate(sizes):
        if axis not in inferred:
            require(t, size, "ge", 0)
            product = compute(t, "mul", size, product)
    for axis in inferred:
        sizes[axis] = compute(t, "floordiv", element_count(t, array), product)
        product = compute(t, "mul", sizes[axis], product)
    require(t, product, "eq", element_count(t, array))
    if array.type.layout is DataLayout.C:
        return reshape(t, array, sizes)
    if is_fortran(t, array) and len(sizes) == 1:
        return flat(t, array)
    # A large result is better typed by the layout that NumPy is seen to give it.
    count = expression(product).constant
    only_if(sum(expression(size) != 1 for size in sizes) <= 1 or (count or _SMALL) < _SMALL)
    return emitted(t, "regroup", array, *sizes)


@translates(np.reshape)
def _reshape_function(t: Tracer, a: Value, /, shape: Value, order: Value = NONE) -> Value | None:
    return _reshape(t, a, shape, order=order)


@declining
def contiguous(t: Tracer, a: Value, /) -> Traced:
    array = as_array(t, a)
    if array.type.layout is DataLayout.C:
        return array
    if is_fortran(t, array):
        return write(t, allocate(t, sizes_of(t, array), array.type.dtype), array)
    return emitted(t, "contiguous", array)


@translates(np.ravel)
@method(np.ndarray, "ravel")
@declining
def _ravel(t: Tracer, a: Value, /, order: Value = NONE) -> Value:
    """A view of a contiguous array, and otherwise a copy that owns its memory."""
    array = _read_in_order(t, a, order)[0]
    if array.type.layout is DataLayout.C:
        return reshape(t, array, [element_count(t, array)])
    if is_fortran(t, array):
        return given(_flatten(t, array))
    return emitted(t, "contiguous", emitted(t, "regroup", array, element_count(t, array)))


@method(np.ndarray, "flatten")
@declining
def _flatten(t: Tracer, a: Value, /, order: Value = NONE) -> Value:
    array = _read_in_order(t, a, order)[0]
    result = allocate(t, [element_count(t, array)], array.type.dtype)
    write(t, reshape(t, result, sizes_of(t, array)), array)
    return result


@method(np.ndarray, "transpose")
@declining
def _transpose(t: Tracer, a: Value, /, *axes: Value) -> Value:
    array, chosen = array_of(a), axes[0] if len(axes) == 1 else tuple_of(*axes)
    rank = array.type.ndim
    order = range(rank)[::-1] if not axes or is_none(chosen) else distinct_axes(t, chosen, rank)
    only_if(len(order) == rank)
    return transpose(t, array, order)


translates(np.transpose)(lambda t, a, /, axes=NONE: _transpose(t, a, axes))


@translates(np.swapaxes)
@method(np.ndarray, "swapaxes")
@declining
def _swapaxes(t: Tracer, a: Value, axis1: Value, axis2: Value, /) -> Value:
    order = list(range(array_of(a).type.ndim))
    first, second = known_axis(t, axis1, len(order)), known_axis(t, axis2, len(order))
    order[first], order[second] = second, first
    return transpose(t, array_of(a), order)


translates(np.matrix_transpose, np.linalg.matrix_transpose)(
    lambda t, x, /: _swapaxes(t, x, Const(-1), Const(-2))
)


@method(np.ndarray, "view")
@declining
def _view(t: Tracer, a: Value, /, dtype: Value = NULL) -> Value:
    if dtype is NULL:
        return emitted(t, "alias", array_of(a))
    only_if(not is_none(dtype))
    target, source = dtype_of(dtype, None), array_of(a).type.dtype
    # Generated code takes a bool to be 0 or 1.
    only_if(target.itemsize == source.itemsize and target.kind != "b")
    return emitted(t, "reinterpret", a, dtype=target, offset=0)


@translates(np.moveaxis)
@declining
def _moveaxis(t: Tracer, /, a: Value, source: Value, destination: Value) -> Value:
    rank = array_of(a).type.ndim
    sources, places = distinct_axes(t, source, rank), distinct_axes(t, destination, rank)
    only_if(len(sources) == len(places))
    moved = dict(zip(places, sources, strict=True))
    others = (axis for axis in range(rank) if axis not in sources)
    return transpose(
        t, array_of(a), [moved[i] if i in moved else next(others) for i in range(rank)]
    )


@translates(np.expand_dims)
@declining
def _expand_dims(t: Tracer, /, a: Value, axis: Value) -> Value:
    array = as_array(t, a)
    return expand(t, array, distinct_axes(t, axis, array.type.ndim + len(integers(t, axis))))


@translates(np.atleast_1d)
@declining
def _atleast_1d(t: Tracer, a: Value, /) -> Value:
    return at_least_vector(t, a)


@translates(np.atleast_2d)
@declining
def _atleast_2d(t: Tracer, a: Value, /) -> Value:
    return with_rank(t, at_least_vector(t, a), 2)


@translates(np.squeeze)
@method(np.ndarray, "squeeze")
@declining
def _squeeze(t: Tracer, a: Value, /, axis: Value = NONE) -> Value:
    array = array_of(a)
    if is_none(axis):
        axes = [each for each, size in enumerate(array.type.shape) if size == 1]
        only_if(
            all(size.constant is not None or t.graph.at_most(2, size) for size in array.type.shape)
        )
    else:
        only_if(not t.holds(axis, list))
        axes = distinct_axes(t, axis, array.type.ndim)
    for each in sorted(axes, reverse=True):
        require(t, size_of(t, array, each), "eq", 1)
        array = emitted(t, "select", array, ZERO, axis=each)
    return array


@translates(np.flip)
@declining
def _flip(t: Tracer, /, m: Value, axis: Value = NONE) -> Value | None:
    every = range(array_of(m).type.ndim)
    axes = every if is_none(axis) else distinct_axes(t, axis, len(every))
    index = tuple_of(*(_REVERSED if each in axes else slicing.WHOLE for each in every))
    return slicing.get_item(t, array_of(m), index)


translates(np.flipud)(lambda t, m, /: _flip(t, m, ZERO))
translates(np.fliplr)(lambda t, m, /: _flip(t, m, ONE))


@translates(np.rot90)
@declining
def _rot90(t: Tracer, /, m: Value, k: Value = ONE, axes: Value = _FIRST_TWO) -> Value | None:
    turns = known_integer(t, k) % 4
    only_if(len(given(listed(t, axes))) == 2)
    first, second = map(Const, distinct_axes(t, axes, array_of(m).type.ndim))
    if turns % 2 == 0:
        return _flip(t, m, tuple_of(first, second)) if turns else _view(t, m)
    return _swapaxes(t, given(_flip(t, m, second if turns == 1 else first)), first, second)


@translates(np.roll)
@declining
def _roll(t: Tracer, /, a: Value, shift: Value, axis: Value = NONE) -> Value:
    array = array_of(a)
    if is_none(axis) and array.type.ndim > 1:
        rolled = array_of(given(_roll(t, flat(t, array), shift)))
        return reshape(t, rolled, sizes_of(t, array))
    axes = [0] if is_none(axis) else given(known_axes(t, axis, array.type.ndim))
    amounts = integers(t, shift)
    only_if(len(amounts) in (1, len(axes)))
    shifts: list[Value] = [ZERO] * array.type.ndim
    for each, amount in zip(axes, amounts * len(axes), strict=False):
        shifts[each] = compute(t, "add", amount, shifts[each])
    return emitted(t, "roll", array, *shifts)


def broadcast(t: Tracer, array: Traced, sizes: Sequence[Value]) -> Traced:
    source = with_rank(t, array, len(sizes))
    only_if(source.type.ndim == len(sizes))
    for own, size in zip(sizes_of(t, source), sizes, strict=True):
        if expression(own) == 1:
            require(t, size, "ge", 0)
        else:
            require(t, own, "eq", size)
    stretched = emitted(t, "broadcast", source, *sizes)
    # The product of the sizes exits if it overflows, as NumPy raises then.
    most = np.iinfo(np.intp).max // source.type.dtype.itemsize
    require(t, element_count(t, stretched), "le", most)
    return stretched


@translates(np.broadcast_to)
@declining
def _broadcast_to(t: Tracer, /, array: Value, shape: Value) -> Value:
    return emitted(t, "read_only", broadcast(t, at_least_vector(t, array), integers(t, shape)))


def diagonal_of(t: Tracer, array: Traced, offset: Value) -> Traced:
    """A writeable view of a diagonal of the last two axes."""
    rank, (rows, columns) = array.type.ndim, sizes_of(t, array)[-2:]
    top, left = compute(t, "max", compute(t, "neg", offset), 0), compute(t, "max", offset, 0)
    room = compute(t, "min", compute(t, "sub", rows, top), compute(t, "sub", columns, left))
    length = compute(t, "max", room, 0)
    square = cut(t, cut(t, array, rank - 1, left, length), rank - 2, top, length)
    return emitted(t, "diagonal", square)


@translates(np.diagonal)
@method(np.ndarray, "diagonal")
@declining
def diagonal(
    t: Tracer, a: Value, /, offset: Value = ZERO, axis1: Value = ZERO, axis2: Value = ONE
) -> Value:
    return emitted(t, "read_only", writeable_diagonal(t, a, offset, axis1, axis2))


def writeable_diagonal(t: Tracer, a: Value, offset: Value, axis1: Value, axis2: Value) -> Traced:
    array, shift = array_of(a), integer(t, offset)
    require(t, compute(t, "abs", shift), "le", np.iinfo(np.intc).max)
    pair = distinct_axes(t, tuple_of(axis1, axis2), array.type.ndim)
    order = [*(axis for axis in range(array.type.ndim) if axis not in pair), *pair]
    return diagonal_of(t, transpose(t, array, order), shift)


@translates(np.lib.stride_tricks.sliding_window_view)
@declining
def _sliding_windows(t: Tracer, /, x: Value, window_shape: Value, axis: Value = NONE) -> Value:
    array, widths = array_of(x), integers(t, roomy(t, window_shape))
    rank = array.type.ndim
    axes = range(rank) if is_none(axis) else given(known_axes(t, axis, rank))
    only_if(len(axes) == len(widths) and rank + len(widths) <= MAX_RANK)
    for each, width in zip(axes, widths, strict=True):
        require(t, width, "ge", 0)
        require(t, width, "le", size_of(t, array, each))
        array = emitted(t, "windows", array, width, axis=each)
    return emitted(t, "read_only", array)


def _split(
    evenly: bool, t: Tracer, /, ary: Value, indices_or_sections: Value, axis: Value = ZERO
) -> Value:
    array = array_of(ary)
    along = known_axis(t, axis, array.type.ndim)
    if (points := listed(t, indices_or_sections)) is not None:
        bounds = [NONE, *(integer(t, point) for point in points), NONE]
        spans = (Composite(slice, (*bounds[i : i + 2], NONE)) for i in range(len(points) + 1))
        indices = (tuple_of(*[slicing.WHOLE] * along, span) for span in spans)
        views = tuple(given(slicing.get_item(t, array, i)) for i in indices)
        return t.allocate(Record(list, items=views))
    count, size = known_integer(t, roomy(t, indices_or_sections)), size_of(t, array, along)
    only_if(0 < count <= MAX_KNOWN_ITEMS)
    if evenly:
        require(t, compute(t, "mod", size, count), "eq", 0)
    parts: list[Value] = []
    start: Value = ZERO
    for later in reversed(range(count)):  # the first parts take what is left over
        length = compute(t, "floordiv", size if evenly else compute(t, "add", size, later), count)
        parts.append(cut(t, array, along, start, length))
        start = compute(t, "add", start, length)
    return t.allocate(Record(list, items=tuple(parts)))


translates(np.split)(partial(declining(_split), True))
translates(np.array_split)(partial(declining(_split), False))


@declining
def _split_along(axis: int, t: Tracer, /, ary: Value, indices_or_sections: Value) -> Value:
    rank = array_of(ary).type.ndim
    only_if(rank > 1 or axis == 1)  # only `hsplit` takes a vector
    return _split(True, t, ary, indices_or_sections, Const(axis if rank > 1 else 0))


for _axis, _function in enumerate((np.vsplit, np.hsplit, np.dsplit)):
    translates(_function)(partial(_split_along, _axis))
