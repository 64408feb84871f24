"""Rules for the ops that work along an axis. Each returns NotImplemented to have it gathered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import local, moving
from .array import ShardedArray, block_shape, is_sharded
from .combining import REORDERABLE, Reduction, finished, summed
from .placing import Axes, choose, project
from .world import RANK

__sot_hidden__ = True

_REDUCES = "it reduces along an axis that is split"


def own_axes(array: Any) -> Axes:
    return tuple(range(array.ndim))


def reduce_strided(
    x: Any, *options: Any, ufunc: str, axes: Sequence[int], keepdims: bool, dtype: Any
) -> Any:
    if options or not x.size:
        return NotImplemented
    axes, dtype = [axis % x.ndim for axis in axes], np.dtype(dtype)
    space = choose(x.shape, [(x, own_axes(x))], () if ufunc in REORDERABLE else axes)
    block = moving.move(x, space, f"the terms of {ufunc}.reduce must stay in order")
    joining, reduce = Reduction(space, axes, keepdims), getattr(np, ufunc).reduce
    own = local.arithmetic(
        lambda: reduce(block, tuple(axes), dtype, keepdims=keepdims) if joining.has_terms else None
    )
    return joining.combine(own, ufunc, dtype, _REDUCES)


def arg_reduce(x: ShardedArray, largest: bool, axis: int, keepdims: bool = False) -> Any:
    if not x.size:
        return NotImplemented
    find: Any = np.argmax if largest else np.argmin
    space, axis, block = x.sharding, axis % x.ndim, x._block
    joining, places, extremes = Reduction(space, [axis], keepdims), None, None
    if block is not None and joining.has_terms:
        found = find(block, axis, keepdims=True)
        shape = block_shape(joining.result)
        extremes = np.take_along_axis(block, found, axis).reshape(shape)
        places = found.reshape(shape) + space.box(RANK)[axis][0]
    ranks, places = joining.partials(places, np.dtype(np.intp), _REDUCES)
    if len(joining.team.members) == 1:
        return finished(joining.result, places[0])
    extremes = joining.partials(extremes, x.dtype, _REDUCES)[1]
    order = np.argsort([space.box(rank)[axis][0] for rank in ranks])  # the first of equals wins
    best = find(extremes[order], 0, keepdims=True)
    return finished(joining.result, np.take_along_axis(places[order], best, 0)[0])


def count_true(mask: ShardedArray) -> int:
    own = 0 if mask._block is None else np.count_nonzero(mask._block)
    return int(summed(np.array([own]), mask.sharding, "it counts along an axis that is split")[0])


def _along(op: str, axis: int, length: int, x: ShardedArray, /, *others: Any, **attrs: Any) -> Any:
    """An op on whole runs along one axis. If that axis is split, another is split instead."""
    space = choose(x.shape, [(x, own_axes(x))], [axis])
    if not (x.size and space.mesh_axes):
        return NotImplemented
    block = moving.move(x, space, f"{op} needs all of axis {axis}")
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    result = project(space, tuple([None if k == axis else k for k in range(x.ndim)]), shape)
    one_run = [size if k == axis else 1 for k, size in enumerate(x.shape)]
    sample = block if block.size else np.ones(one_run, x.dtype)  # which tells the result's dtype
    made = local.arithmetic(lambda: local.run(op, sample, *others, **attrs))
    return ShardedArray._of(
        result, made if block.size else np.empty(block_shape(result), made.dtype)
    )


def sort(x: ShardedArray, **attrs: Any) -> Any:
    return _along("sort", x.ndim - 1, x.shape[-1], x, **attrs)


def fourier(x: ShardedArray, factor: Any, points: int, name: str, axis: int) -> Any:
    length = points // 2 + 1 if name == "rfft" else points
    return _along("fourier", axis % x.ndim, length, x, factor, points, name=name, axis=axis)


def accumulate(x: ShardedArray, ufunc: str, axis: int) -> Any:
    space, axis, function = x.sharding, axis % x.ndim, getattr(np, ufunc)
    if len(space.spans[axis]) == 1 or ufunc not in REORDERABLE or space.pins or not x.size:
        return _along("accumulate", axis, x.shape[axis], x, ufunc=ufunc, axis=axis)
    joining = Reduction(space, [axis], keepdims=True)
    block = local.arithmetic(lambda: function.accumulate(x._block, axis, x.dtype))
    last = block.take([-1], axis) if joining.has_terms else None
    ranks, totals = joining.partials(last, x.dtype, "it accumulates along an axis that is split")
    starts = np.array([space.box(rank)[axis][0] for rank in ranks])
    earlier = totals[np.argsort(starts)][: np.count_nonzero(starts < space.box(RANK)[axis][0])]
    local.arithmetic(
        lambda: len(earlier) and function(function.reduce(earlier, 0, x.dtype), block, block)
    )
    return ShardedArray._of(space, block)


def bincount(x: Any, length: int, *weights: Any) -> Any:
    if not x.size or any(each.shape != x.shape for each in weights):
        return NotImplemented
    space = choose(x.shape, [(each, (0,)) for each in (x, *weights)])
    why = "the weights lie on other ranks than their bins"
    bins, *blocks = (moving.move(each, space, why) for each in (x, *weights))
    why = "it counts along an axis that is split"
    size = summed(np.array([max(int(bins.max(initial=0)) + 1, length)]), space, why, "MAX")[0]
    if local.on_any_rank(length < 0 or bins.min(initial=0) < 0):
        return NotImplemented
    counts = np.bincount(bins, blocks[0] if blocks else None, size)
    return summed(counts.astype(float if blocks else np.intp, copy=False), space, why)


def histogram(x: Any, edges: Any) -> Any:
    if not is_sharded(x):
        return NotImplemented
    counts = np.histogram(x.local, moving.gathered(edges, "every rank needs the edges"))[0]
    return summed(counts, x.sharding, "it counts along an axis that is split")
