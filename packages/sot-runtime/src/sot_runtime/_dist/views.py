"""The views of a sharded array. None takes any communication."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .array import ShardedArray
from .strides import Ints, restrided


def _with(items: Ints, axis: int, *new: int) -> Ints:
    return (*items[:axis], *new, *items[axis + 1 :])


def slice_(x: ShardedArray, start: int, length: int, step: int, axis: int) -> ShardedArray:
    _, shape, strides, _ = x._window
    offset, stride = (
        start * strides[axis] * (length > 0),
        strides[axis] * (step if length > 1 else 1),
    )
    return x._view(offset, _with(shape, axis, length), _with(strides, axis, stride))


def select(x: ShardedArray, index: int, axis: int) -> ShardedArray:
    return x._view(index * x.strides[axis], _with(x.shape, axis), _with(x.strides, axis))


def expand(x: ShardedArray, axis: int) -> ShardedArray:
    shape, strides = x.shape, x.strides
    return x._view(0, (*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))


def transpose(x: ShardedArray, axes: Sequence[int]) -> ShardedArray:
    return x._view(0, [x.shape[axis] for axis in axes], [x.strides[axis] for axis in axes])


def alias(x: ShardedArray) -> ShardedArray:
    return x._view(0, x.shape, x.strides)


def read_only(x: ShardedArray) -> ShardedArray:
    view = alias(x)
    view._writeable = False
    return view


def broadcast(x: ShardedArray, *sizes: int) -> ShardedArray:
    steps = zip(x.shape, x.strides, strict=True)
    return x._view(0, sizes, [0 if size == 1 else stride for size, stride in steps])


def stretch(x: ShardedArray, size: int, axis: int) -> ShardedArray:
    return broadcast(x, *_with(x.shape, axis, size))


def diagonal(x: ShardedArray) -> ShardedArray:
    return x._view(0, x.shape[:-1], (*x.strides[:-2], sum(x.strides[-2:])))


def windows(x: ShardedArray, width: int, axis: int) -> ShardedArray:
    shape = _with(x.shape, axis, x.shape[axis] - width + 1)
    return x._view(0, (*shape, width), (*x.strides, x.strides[axis]))


def reinterpret(x: ShardedArray, dtype: np.dtype[Any], offset: int) -> ShardedArray:
    return x._view(offset, x.shape, x.strides, np.dtype(dtype))


def reshaped(x: ShardedArray, *sizes: Any) -> ShardedArray | None:
    """None if that takes a copy. The sizes are checked as NumPy checks them."""
    shape = np.broadcast_to(False, x.shape).reshape(*sizes or [()]).shape
    strides = restrided(x._window, shape)
    return None if strides is None else x._view(0, shape, strides)


def by_index(x: ShardedArray, index: Any) -> ShardedArray | None:
    """`x[index]` as a view, even of one element. None unless the index is a basic one."""
    items = list(index) if type(index) is tuple else [index]
    is_basic = (int, np.integer, slice, type(None), type(...))
    if not all(isinstance(each, is_basic) and type(each) is not bool for each in items):
        return None
    np.broadcast_to(False, x.shape)[index]  # raises what NumPy would
    axis, view = 0, alias(x)
    for item in items:
        if item is ...:
            axis += x.ndim - sum(each is not None for each in items) + 1
        elif item is None:
            view, axis = expand(view, axis), axis + 1
        elif isinstance(item, slice):
            chosen = range(view.shape[axis])[item]
            view, axis = slice_(view, chosen.start, len(chosen), chosen.step, axis), axis + 1
        else:
            view = select(view, int(item) % view.shape[axis], axis)
    return view
