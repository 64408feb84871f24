"""Subscripts that are one mask over an array's first axes. They need no list of positions."""

from __future__ import annotations

from sot_infermeta import DataLayout, Effect
from sot_sir import ApiStatement, Symbol

from ..core.numbers import compute, expression
from ..core.tracer import Tracer
from ..core.values import BOOL, INT, Traced, Value, is_array
from . import elementwise
from .array_arguments import array_of, declining, given, only_if, require, sizes_of
from .array_building import converted, emitted, in_c_order, is_ordered, long_axes, with_rank, write

_MOST_STATEMENTS_SEARCHED = 200


def _fitting_mask(t: Tracer, array: Traced, index: Value) -> Traced:
    mask = array_of(index)
    only_if(mask.type.dtype == BOOL.dtype and mask.type.ndim <= array.type.ndim)
    for own, size in zip(sizes_of(t, mask), sizes_of(t, array), strict=False):
        require(t, own, "eq", size)
    return mask


def _earlier_count(t: Tracer, mask: Traced) -> Symbol | None:
    """A count that still holds, unless the mask was written as another dtype. Its users check."""
    for each in t.graph.builder.last_statements(t.state.block, _MOST_STATEMENTS_SEARCHED):
        if not isinstance(each, ApiStatement) or Effect.OPAQUE in each.effects:
            break
        if each.op.name == "count_true" and each.inputs == (mask.symbol,):
            return each.outputs[0]
        target = each.inputs[0].type if Effect.WRITES in each.effects and each.inputs else None
        if target is not None and target.dtype == BOOL.dtype:
            break
    return None


def _counted(t: Tracer, array: Traced, mask: Traced) -> tuple[Traced, Traced]:
    """The mask in C order and its count. Sharing that shows selections to be of one size."""
    only_if(mask.type.ndim == 1 or array.type.layout is DataLayout.C)
    mask = in_c_order(t, mask)
    count = _earlier_count(t, mask)
    if count is None:
        size = t.graph.new_size()
        count = t.emit("count_true", mask.symbol, typed=INT.replace(value=size))
        t.state.facts["size", size] = count
    return mask, Traced(count)


@declining
def compress(t: Tracer, array: Traced, index: Value) -> Traced:
    """`array[index]`, if the index is a mask."""
    mask = _fitting_mask(t, array, index)
    only_if(is_ordered(array) or long_axes(array, slice(mask.type.ndim, None)) <= 1)
    return emitted(t, "compress", array, *_counted(t, array, mask))


@declining
def assign(t: Tracer, array: Traced, index: Value, value: Value) -> Traced:
    """`array[index] = value`, if the index is a mask."""
    mask, dtype = _fitting_mask(t, array, index), array.type.dtype
    inner = sizes_of(t, array)[mask.type.ndim :]
    if not is_array(value):
        value = Traced(given(elementwise.element(t, value, dtype)))
        if not inner:  # as an elementwise statement, this can fuse
            return write(t, array, given(elementwise.where(t, mask, value, array)))
    only_if(value.type.ndim <= 1 + len(inner))
    mask, count = _counted(t, array, mask)
    elementwise.require_writeable(t, array)
    if is_array(value):
        value = with_rank(t, value, 1 + len(inner))
        length, *rest = sizes_of(t, value)
        if expression(length) not in (1, expression(count)):
            t.check(compute(t, "or", compute(t, "eq", length, count), compute(t, "eq", length, 1)))
        for size, wanted in zip(rest, inner, strict=True):
            if expression(size) != 1:
                require(t, size, "eq", wanted)
        value = converted(t, value, dtype)
    return emitted(t, "place", array, value, mask, count)
