"""Arrays made of lists whose lengths only the run knows, such as those that a loop fills.

A native routine copies the items if they are all of the expected type. If not, NumPy is called.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from sot_infermeta import MetaTensor
from sot_runtime._native import _machine

from ..core import in_graph
from ..core.kinds import ANY_SIZE
from ..core.numbers import compute
from ..core.registry import FUNCTIONS, Result, Rules, translates
from ..core.tracer import Tracer
from ..core.values import MAX_RANK, NONE, Const, Traced, Value, is_traced
from .array_arguments import Declined, declining, dtype_of, known_axis, listed, only_if
from .array_building import ONE, ZERO


def _item_type(t: Tracer, items: Value) -> MetaTensor:
    only_if(t.holds(items, list) and listed(t, items) is None)
    kind = in_graph.element_kind(t, items)
    if not isinstance(kind, MetaTensor) or not is_traced(kind):
        raise Declined
    return kind


def _copied_by(t: Tracer, routine: Any, items: Value, type_: MetaTensor, *arguments: int) -> Traced:
    only_if(type_.ndim <= MAX_RANK)
    made = t.call_quietly(routine, *t.box_all([items, *map(Const, (type_.dtype.num, *arguments))]))
    refused = Traced(t.emit("same", made, t.box(NONE)))
    only_if(t.decide(compute(t, "not", refused)))
    shape = [t.graph.new_size() if size == ANY_SIZE else size for size in type_.shape]
    return Traced(t.emit("unbox", made, like=type_.replace(shape=shape)))


def _joined(t: Tracer, items: Value, axis: Value, stacks: bool) -> Traced:
    item = _item_type(t, items)
    only_if(item.ndim)
    shape = list(item.shape)
    along = known_axis(t, axis, item.ndim + stacks)
    shape[along : along + (not stacks)] = [ANY_SIZE]
    type_ = MetaTensor(item.dtype, shape)
    return _copied_by(t, _machine.joined_arrays, items, type_, len(shape), along, stacks)


@translates(np.array, np.asarray, np.asanyarray, fallback=True)
@declining
def _array(t: Tracer, items: Value, /, dtype: Value = NONE) -> Value:
    item = _item_type(t, items)
    only_if(dtype_of(dtype, item.dtype) == item.dtype)
    if item.ndim:
        return _joined(t, items, ZERO, stacks=True)
    return _copied_by(t, _machine.array_of_numbers, items, MetaTensor(item.dtype, [ANY_SIZE]))


@translates(np.stack, fallback=True)
@declining
def _stack(t: Tracer, /, arrays: Value, axis: Value = ZERO) -> Value:
    return _joined(t, arrays, axis, stacks=True)


@translates(np.concatenate, fallback=True)
@declining
def _concatenate(t: Tracer, arrays: Value, /, axis: Value = ZERO) -> Value:
    return _joined(t, arrays, axis, stacks=False)


@translates(np.vstack, fallback=True)
@declining
def _vstack(t: Tracer, /, tup: Value) -> Value:
    return _joined(t, tup, ZERO, stacks=_item_type(t, tup).ndim == 1)


@translates(np.hstack, fallback=True)
@declining
def _hstack(t: Tracer, /, tup: Value) -> Value:
    return _joined(t, tup, Const(int(_item_type(t, tup).ndim > 1)), stacks=False)


@translates(np.column_stack, fallback=True)
@declining
def _column_stack(t: Tracer, /, tup: Value) -> Value:
    return _joined(t, tup, ONE, stacks=_item_type(t, tup).ndim == 1)


def _of_list(
    rules: Rules, t: Tracer, items: Value, /, *args: Value, **named: Value
) -> Result | None:
    array = _array(t, items)
    return array and rules.usual()(t, [array, *args], named)


for _name in ("argmax", "argmin", "cumsum", "diff", "max", "mean", "min", "std", "sum", "var"):
    _function = getattr(np, _name)
    translates(_function, fallback=True)(
        partial(_of_list, FUNCTIONS.setdefault(id(_function), Rules()))
    )
