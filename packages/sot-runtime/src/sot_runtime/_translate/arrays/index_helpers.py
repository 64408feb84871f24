"""Rules for the functions that come down to a subscript, or that make one."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..core.numbers import compute, count_of, size_of
from ..core.registry import FUNCTIONS, method, translates
from ..core.tracer import Tracer
from ..core.values import (
    BOOL,
    INT,
    NONE,
    TRUE,
    Const,
    Traced,
    Value,
    is_array,
    is_none,
    is_python,
    scalar_type,
    tuple_of,
)
from . import elementwise, indexing
from .arranging import stored
from .array_arguments import (
    array_of,
    declining,
    flag,
    given,
    integer,
    integers,
    known_axis,
    only_if,
    option,
    require,
    roomy,
    sizes_of,
)
from .array_building import ZERO, as_array, converted, emitted, expand, flat, is_ordered, write
from .formulas import all_or_nothing, formula, ufunc
from .ranges import arange
from .reductions import require_all
from .reshaping import diagonal_of
from .searching import coordinates

_SAME_KIND, _RAISE = Const("same_kind"), Const("raise")


def _positions(t: Tracer, count: Value) -> Traced:
    return array_of(given(arange(t, count)))


@translates(np.ix_)
@declining
def _ix(t: Tracer, /, *sequences: Value) -> Value:
    vectors = [as_array(t, each) for each in sequences]
    only_if(all(each.type.ndim == 1 and each.type.dtype.kind in "iu" for each in vectors))
    if len(vectors) == 1:  # still a new view
        return tuple_of(emitted(t, "alias", vectors[0]))
    axes = set(range(len(vectors)))
    return tuple_of(*(expand(t, each, axes - {axis}) for axis, each in enumerate(vectors)))


def _along_axis(t: Tracer, array: Traced, indices: Value, axis: Value) -> Value:
    """The subscript with `indices` along one axis, and every position along the others."""
    index, rank = array_of(indices), array.type.ndim
    only_if(index.type.dtype.kind in "iu" and index.type.ndim == rank)
    along, axes = known_axis(t, axis, rank), set(range(rank))
    parts = [
        index if own == along else expand(t, _positions(t, size), axes - {own})
        for own, size in enumerate(sizes_of(t, array))
    ]
    return tuple_of(*parts)


@translates(np.take_along_axis)
@declining
def _take_along_axis(t: Tracer, /, arr: Value, indices: Value, axis: Value) -> Value | None:
    array = array_of(arr)
    return indexing.get_item(t, array, _along_axis(t, array, indices, axis))


@translates(np.put_along_axis)
@declining
def _put_along_axis(t: Tracer, /, arr: Value, indices: Value, values: Value, axis: Value) -> Value:
    array = array_of(arr)
    only_if(indexing.set_item(t, array, _along_axis(t, array, indices, axis), values))
    return NONE


@translates(np.take, fallback=True)
@method(np.ndarray, "take", fallback=True)
@all_or_nothing
def _take(
    t: Tracer,
    /,
    a: Value,
    indices: Value,
    axis: Value = NONE,
    out: Value = NONE,
    mode: Value = _RAISE,
) -> Value:
    array, rule = array_of(a), option(mode, "raise", "wrap", "clip")
    only_if(rule != "raise" or not is_none(out))
    rank = array.type.ndim
    size = count_of(t, array, range(rank) if is_none(axis) else (known_axis(t, axis, rank),))
    require(t, size, "gt", 0)
    index = indices if scalar_type(indices) else as_array(t, indices)
    only_if(np.can_cast(given(elementwise.type_of(index)).dtype, INT.dtype))
    index = converted(t, index, INT.dtype)
    if rule == "wrap":
        index = ufunc(t, np.remainder, index, size)
    elif rule == "clip":
        index = ufunc(t, np.minimum, ufunc(t, np.maximum, index, ZERO), compute(t, "sub", size, 1))
    taken = given(FUNCTIONS[id(np.take)].usual()(t, [array, index, axis], {}))
    assert isinstance(taken, Value)
    return stored(t, taken, out)


@translates(np.compress)
@declining
def _compress(t: Tracer, /, condition: Value, a: Value) -> Value | None:
    mask = converted(t, as_array(t, condition), BOOL.dtype)
    only_if(mask.type.ndim == 1)
    return indexing.get_item(t, flat(t, array_of(a)), coordinates(t, mask)[0])


@translates(np.copyto)
@formula
def _copyto(
    t: Tracer, /, dst: Value, src: Value, casting: Value = _SAME_KIND, where: Value = TRUE
) -> Value:
    target, source = array_of(dst), src if scalar_type(src) else as_array(t, src)
    dtype, is_unsafe = target.type.dtype, option(casting, "same_kind", "unsafe") == "unsafe"
    only_if(is_unsafe or np.can_cast(given(elementwise.type_of(source)).dtype, dtype, "same_kind"))
    if flag(where) is not True:
        mask = array_of(where)
        only_if(mask.type.dtype.kind == "b")
        if dtype.kind == "b" and mask != target:  # NumPy reads the mask as it writes
            t.emit("check_disjoint", target.symbol, mask.symbol)
        source = given(elementwise.where(t, where, converted(t, source, dtype), target))
    write(t, target, source)
    return NONE


@translates(np.putmask)
@formula
def _putmask(t: Tracer, a: Value, /, mask: Value, values: Value) -> Value | None:
    target, flags = array_of(a), converted(t, array_of(mask), BOOL.dtype)
    # Operands of other shapes would be taken flat, and the values repeated.
    for each in filter(is_array, (flags, values)):
        only_if(each.type.ndim == target.type.ndim)
        for own, size in zip(sizes_of(t, each), sizes_of(t, target), strict=True):
            require(t, own, "eq", size)
    if is_array(values):
        only_if(np.can_cast(values.type.dtype, target.type.dtype))
    else:
        only_if(is_python(given(scalar_type(values))))
        values = Traced(given(elementwise.element(t, values, target.type.dtype)))
    return _copyto(t, target, values, where=flags)


@translates(np.fill_diagonal)
@formula
def _fill_diagonal(t: Tracer, /, a: Value, val: Value) -> Value:
    matrix = array_of(a)
    only_if(matrix.type.ndim == 2)
    line, type_ = diagonal_of(t, matrix, ZERO), given(elementwise.type_of(val))
    only_if(is_python(type_) or np.can_cast(type_.dtype, matrix.type.dtype))
    if is_array(val):
        only_if(val.type.ndim == 1)
        require(t, size_of(t, val, 0), "eq", size_of(t, line, 0))
        t.emit("check_disjoint", matrix.symbol, val.symbol)
    write(t, line, val)
    return NONE


def _triangle(t: Tracer, rows: Value, columns: Value, offset: Value) -> Traced:
    """True on and below a diagonal."""
    require(t, compute(t, "abs", offset), "le", np.iinfo(np.intc).max)
    ends = expand(t, ufunc(t, np.add, _positions(t, rows), offset), [1])
    return ufunc(t, np.greater_equal, ends, expand(t, _positions(t, columns), [0]))


@declining
def _half(is_lower: bool, t: Tracer, /, m: Value, k: Value = ZERO) -> Value | None:
    array = as_array(t, m)
    only_if(array.type.ndim > 1 and is_ordered(array))
    offset = compute(t, "sub", integer(t, roomy(t, k)), int(not is_lower))
    rows, columns = sizes_of(t, array)[-2:]
    zero = Const(array.type.dtype.type())
    choices = (array, zero) if is_lower else (zero, array)
    return elementwise.where(t, _triangle(t, rows, columns, offset), *choices)


translates(np.tril)(partial(_half, True))
translates(np.triu)(partial(_half, False))


@translates(np.unravel_index)
@declining
def _unravel_index(t: Tracer, /, indices: Value, shape: Value) -> Value:
    rest, positions = integer(t, indices), list[Value]()
    require(t, rest, "ge", 0)
    total: Value = Const(1)
    for size in reversed(integers(t, shape)):
        require(t, size, "gt", 0)
        total = compute(t, "mul", total, size)  # it exits if it overflows, as NumPy raises then
        only_if(not isinstance(total, Const) or total.value <= np.iinfo(np.intp).max)
        positions.insert(0, converted(t, compute(t, "mod", rest, size), INT.dtype))
        rest = compute(t, "floordiv", rest, size)
    require(t, integer(t, indices), "lt", total)
    return tuple_of(*positions)


@translates(np.searchsorted, fallback=True)
@method(np.ndarray, "searchsorted", fallback=True)
@all_or_nothing
def _search_through(
    t: Tracer, a: Value, v: Value, /, *side: Value, sorter: Value, **named: Value
) -> Value:
    table, order = array_of(a), array_of(sorter)
    only_if(table.type.ndim == order.type.ndim == 1 and order.type.dtype.kind == "i")
    require(t, size_of(t, order, 0), "eq", size_of(t, table, 0))
    require_all(t, ufunc(t, np.greater_equal, order, ZERO))
    arguments = [given(indexing.get_item(t, table, order)), v, *side]
    found = given(FUNCTIONS[id(np.searchsorted)].usual()(t, arguments, named))
    assert isinstance(found, Value)
    return found
