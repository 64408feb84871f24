"""Subscripts of arrays. Integer arrays and masks become gathers and scatters over a basic view."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sot_infermeta import DataLayout

from ..core.numbers import as_index, count_of, expression, size_of
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import (
    INT,
    MAX_RANK,
    NONE,
    Composite,
    Const,
    Ref,
    Traced,
    Value,
    is_array,
    is_native,
    is_none,
    is_tuple,
    scalar_type,
    tuple_of,
)
from . import elementwise, masking, slicing
from .array_arguments import (
    array_of,
    declining,
    given,
    known_axis,
    only_if,
    option,
    require,
    sizes_of,
)
from .array_building import (
    allocate,
    as_array,
    broadcast_sizes,
    converted,
    copied,
    emitted,
    flat,
    from_nested,
    is_ordered,
    is_range,
    long_axes,
    move_axes,
    moved_in_memory,
    reshape,
    select,
    transpose,
    with_rank,
    write,
)
from .formulas import formula
from .searching import coordinates

_UPDATES = (np.add, np.subtract, np.multiply, np.maximum, np.minimum)


@dataclass(frozen=True, slots=True)
class _Picks:
    """An advanced index, as positions of one shape along the first axes of a view."""

    view: Traced
    indices: list[Traced]
    place: int  # of the positions' axes among the result's
    is_ordered: bool  # whether NumPy visits the positions in C order


def _parts(t: Tracer, index: Value) -> list[Value]:
    index = t.read(index)
    return [t.read(part) for part in index.parts] if is_tuple(index) else [index]


def _is_advanced(part: Value) -> bool:
    return is_array(part) or is_tuple(part) or is_range(part) or isinstance(part, Ref)


def _is_mask(part: Value) -> bool:
    return is_array(part) and part.type.dtype.kind == "b"


def _axes_taken(part: Value) -> int:
    if _is_mask(part):
        return array_of(part).type.ndim
    return 0 if is_none(part) or slicing.is_ellipsis(part) else 1


def _mask_positions(t: Tracer, view: Traced, first: int, mask: Traced) -> list[Traced]:
    for axis in range(mask.type.ndim):
        require(t, size_of(t, mask, axis), "eq", size_of(t, view, first + axis))
    return coordinates(t, mask)


def _of_one_shape(t: Tracer, indices: list[Traced]) -> list[Traced]:
    """Positions as the routines take them: vectors of int64, or arrays of it in C order."""
    sizes, found = broadcast_sizes(t, indices), []
    for index in indices:
        only_if(index.type.dtype.kind in "iu")
        spans = [size != 1 for size in index.type.shape] == [expression(n) != 1 for n in sizes]
        usable = index.type.ndim == 1 or index.type.layout is DataLayout.C
        if not (spans and usable):
            index = write(t, allocate(t, sizes, INT.dtype), index)
        found.append(converted(t, index, INT.dtype))
    return found


def _pick(t: Tracer, array: Traced, index: Value) -> _Picks:
    parts = [as_array(t, part) if _is_advanced(part) else part for part in _parts(t, index)]
    skipped = array.type.ndim - sum(map(_axes_taken, parts))
    only_if(skipped >= 0)

    basic: list[Value] = []
    arrays: dict[int, Traced] = {}  # by the first axis of the view that each indexes
    advanced: list[tuple[int, int]] = []  # the number and axis of each. Here integers count too.
    axis = 0
    for number, part in enumerate(parts):
        if is_array(part) or scalar_type(part):
            advanced.append((number, axis))
        if is_array(part):
            arrays[axis] = part
        basic += [slicing.WHOLE] * _axes_taken(part) if is_array(part) else [part]
        if not scalar_type(part):
            axis += skipped if slicing.is_ellipsis(part) else _axes_taken(part) or 1
    view = array_of(given(slicing.get_item(t, array, tuple_of(*basic))))

    indices: list[Traced] = []
    picked: list[int] = []
    for axis, part in arrays.items():
        indices += _mask_positions(t, view, axis, part) if _is_mask(part) else [part]
        picked += range(axis, axis + _axes_taken(part))
    positions = _of_one_shape(t, indices)
    only_if(positions[0].type.ndim + view.type.ndim - len(picked) <= MAX_RANK)
    # The routine itself refuses several vectors of which one runs backwards.
    in_order = len(indices) == indices[0].type.ndim == 1 or all(
        old.type.layout is DataLayout.C or old == new
        for old, new in zip(indices, positions, strict=True)
    )
    order = [*picked, *(axis for axis in range(view.type.ndim) if axis not in picked)]
    adjacent = advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    place = advanced[0][1] if adjacent else 0
    return _Picks(transpose(t, view, order), positions, place, in_order)


@declining
def _gather(t: Tracer, array: Traced, index: Value) -> Traced:
    picks = _pick(t, array, index)
    view, rank = picks.view, picks.indices[0].type.ndim
    # NumPy orders the result's axes as those of the indices and of the array are ordered.
    only_if(rank == 1 or picks.is_ordered)
    only_if(is_ordered(array) or long_axes(view, slice(len(picks.indices), None)) <= 1)
    return move_axes(t, emitted(t, "gather", view, *picks.indices), 0, rank, picks.place)


def _fitted(t: Tracer, picks: _Picks, values: Traced) -> Traced:
    """`values` with one axis along the positions, and then the view's other axes."""
    outer, inner = sizes_of(t, picks.indices[0]), sizes_of(t, picks.view)[len(picks.indices) :]
    rank = len(outer) + len(inner)
    only_if(values.type.ndim <= rank)
    values = move_axes(t, with_rank(t, values, rank), picks.place, len(outer), 0)
    own = sizes_of(t, values)
    for size, wanted in zip(own, outer + inner, strict=True):
        if expression(size) != 1:
            require(t, size, "eq", wanted)
    if len(outer) > 1 and long_axes(values, slice(len(outer))):
        whole = allocate(t, outer + own[len(outer) :], values.type.dtype)
        count = count_of(t, whole, range(len(outer)))
        return reshape(t, write(t, whole, values), [count, *own[len(outer) :]])
    for _ in outer[1:]:
        values = select(t, values, 0, 0)
    return values


@formula  # NumPy checks the indices first, so the cast must not warn before that
def _scatter(t: Tracer, array: Traced, index: Value, value: Value, update: str) -> Value:
    picks, dtype = _pick(t, array, index), array.type.dtype
    only_if(picks.is_ordered)
    elementwise.require_writeable(t, array)
    if is_array(value):
        values = converted(t, _fitted(t, picks, value), dtype)
    else:
        values = Traced(given(elementwise.element(t, value, dtype)))
    indices = [flat(t, each) for each in picks.indices]
    emitted(t, "scatter", picks.view, values, *indices, update=update)
    return NONE


def get_item(t: Tracer, array: Traced, index: Value) -> Value | None:
    if any(map(_is_advanced, _parts(t, index))):
        return masking.compress(t, array, t.read(index)) or _gather(t, array, index)
    return slicing.get_item(t, array, index)


def set_item(t: Tracer, array: Traced, index: Value, value: Value) -> bool:
    """`array[index] = value`, where `value` may be a nested sequence. False if nothing was done."""
    index, value = t.read(index), t.read(value)
    source = value if isinstance(value, Traced | Const) else from_nested(t, value, array.type.dtype)
    if source is None:
        return False
    if not any(map(_is_advanced, _parts(t, index))):
        return slicing.set_item(t, array, index, source)
    if masking.assign(t, array, index, source):
        return True
    return _scatter(t, array, index, source, "assign") is not None


@method(np.ufunc, "at")
@declining
def _at(t: Tracer, ufunc: Value, array: Value, index: Value, value: Value, /) -> Value | None:
    function, target = option(ufunc, *_UPDATES), array_of(array)
    dtype = target.type.dtype
    only_if(dtype.kind in "iuf")
    only_if(any(map(_is_advanced, _parts(t, index))))
    if isinstance(value, Composite | Ref):
        value = as_array(t, value)
    # A Python number is not weak here.
    only_if(np.result_type(dtype, given(elementwise.type_of(value)).dtype) == dtype)
    return _scatter(t, target, index, value, function.__name__)


@translates(np.take)
@method(np.ndarray, "take")
@declining
def _take(t: Tracer, a: Value, /, indices: Value, axis: Value = NONE) -> Value:
    array = flat(t, array_of(a)) if is_none(axis) else array_of(a)
    along = 0 if is_none(axis) else known_axis(t, axis, array.type.ndim)
    if (position := as_index(t, indices)) is not None:
        only_if(np.can_cast(given(scalar_type(indices)).dtype, INT.dtype))
        only_if(array.type.ndim > 1 or is_native(array.type.dtype))  # no register holds the others
        taken = given(slicing.get_item(t, array, tuple_of(*[slicing.WHOLE] * along, position)))
        return copied(t, taken) if is_array(taken) else taken
    index = as_array(t, indices)
    only_if(np.can_cast(index.type.dtype, INT.dtype))
    only_if(index.type.ndim + array.type.ndim - 1 <= MAX_RANK)
    if along and index.type.ndim == 1 and array.type.layout is DataLayout.C:
        return emitted(t, "take", array, *_of_one_shape(t, [index]), axis=along)
    taken = emitted(t, "gather", move_axes(t, array, along, 1, 0), *_of_one_shape(t, [index]))
    return moved_in_memory(t, taken, 0, index.type.ndim, along)
