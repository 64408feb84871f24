"""Rules for the ops whose positions are data. Each returns NotImplemented to have it gathered."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sot_infermeta import Refused, Sharding

from . import local, moving, traffic, views, world
from .array import ShardedArray, block_shape, is_sharded
from .combining import finished, summed
from .moving import block_for, gathered
from .placing import Use, broadcasting, choose, project
from .reducing import own_axes
from .world import RANK, Array

__sot_hidden__ = True

_ANYWHERE = "the positions could be on any rank"
_ALIGNED = "the operands are not split alike"


def _element(x: ShardedArray, indices: Sequence[int]) -> ShardedArray:
    return x._view(sum(map(int.__mul__, indices, x.strides)), (), ())


def load(x: ShardedArray, *indices: int) -> Any:
    return gathered(_element(x, indices), "every rank needs this element")[()]


def store(x: ShardedArray, value: Any, *indices: int) -> None:
    if (block := _element(x, indices)._block) is not None:
        block[()] = value


def _wrapped(x: Any, indices: Sequence[Array]) -> list[Array]:
    sizes = x.shape[: len(indices)]
    if any(((at < -n) | (at >= n)).any() for at, n in zip(indices, sizes, strict=True)):
        raise Refused("an index is out of bounds")
    return [np.where(at < 0, at + n, at) for at, n in zip(indices, sizes, strict=True)]


def _in_block(x: ShardedArray, indices: Sequence[Array]) -> tuple[Array, tuple[Array, ...]]:
    """Which of these positions this rank holds, and what they are in its block."""
    held, box = np.full(indices[0].shape, x._block is not None), x.sharding.box(RANK)
    for at, (start, stop) in zip(indices, box, strict=False):
        held &= (start <= at) & (at < stop)
    return held, tuple([at[held] - start for at, (start, _) in zip(indices, box, strict=False)])


def _joined(first: Sharding, second: Sharding, axes: slice) -> Sharding:
    """The axes of one, and then some of the other's."""
    fields = ("shape", "dims_mapping", "spans")
    return replace(first, **{k: getattr(first, k) + getattr(second, k)[axes] for k in fields})


def _pick_by_sharded(x: Any, indices: Sequence[Any]) -> ShardedArray:
    """Each rank picks for its own block of the indices, from its block of x if that is enough."""
    space = choose(indices[0].shape, [(each, own_axes(each)) for each in indices])
    blocks = [moving.move(each, space, _ALIGNED) for each in indices]
    blocks = local.checked(lambda: _wrapped(x, blocks))
    shape = (*space.shape, *x.shape[len(indices) :])
    result = project(space, (*range(len(space.shape)), *[None] * (x.ndim - len(indices))), shape)
    if is_sharded(x) and all(len(spans) == 1 for spans in x.sharding.spans[len(indices) :]):
        held, places = _in_block(x, blocks)
        if not local.on_any_rank(not held.all()):
            picked = x.local[places] if held.size else np.empty(0, x.dtype)
            return ShardedArray._of(result, picked.reshape(block_shape(result)))
    picked = gathered(x, _ANYWHERE)[tuple(blocks)]
    return ShardedArray._of(result, picked.reshape(block_shape(result)))


def gather(x: Any, *indices: Any) -> Any:
    if not (x.size and indices[0].size and indices[0].ndim):
        return NotImplemented
    if any(map(is_sharded, indices)):
        return _pick_by_sharded(x, indices)
    space, count = x.sharding, len(indices)
    shape = (*indices[0].shape, *x.shape[count:])
    result = project(space, (*[None] * indices[0].ndim, *range(count, x.ndim)), shape, False)
    team = world.team(space.mesh, space.mesh_axes - result.mesh_axes)
    picked = np.zeros(block_shape(result), x.dtype)
    if len(team.members) > 1:
        traffic.allow_gather(0 if result.mesh_axes else picked.nbytes, _ANYWHERE)
        traffic.note("all-reduce", int(np.prod(shape)) * x.itemsize * len(team.members), _ANYWHERE)
    held, places = _in_block(x, _wrapped(x, indices))
    if x._block is not None:
        picked[held] = x._block[places]
    team.all_reduce(picked.reshape(-1).view(np.uint8), "BOR")  # one rank has each element's bits
    return finished(result, picked)


def take(x: Any, index: Any, axis: int) -> Any:
    axis %= x.ndim
    order = [axis, *(k for k in range(x.ndim) if k != axis)]
    picked = gather(views.transpose(x, order) if is_sharded(x) else x.transpose(order), index)
    if picked is NotImplemented or not axis:
        return picked
    back = np.argsort(order).tolist()
    if is_sharded(picked):
        return moving.copied(views.transpose(picked, back))
    return picked.transpose(back).copy()


def _add_into_plain(x: Array, values: Any, indices: Sequence[Any]) -> None:
    """Each rank sums its own terms, and then the sums are added."""
    uses: list[Use] = [(each, (0,)) for each in indices]
    if values.ndim:
        (first,) = broadcasting(values.shape[:1], indices[0].shape)
        uses.append((values, (first, *[None] * (values.ndim - 1))))
    space = choose(indices[0].shape, uses)
    blocks = [block_for(space, each, axes, _ALIGNED) for each, axes in uses]
    places = local.checked(lambda: _wrapped(x, blocks[: len(indices)]))
    sums = np.zeros(x.shape, x.dtype)
    if places[0].size:
        np.add.at(sums, tuple(places), blocks[-1] if values.ndim else values)
    x += summed(sums, space, "the terms that are added lie on every rank")


def scatter(x: Any, values: Any, *indices: Any, update: str) -> Any:
    if not is_sharded(x):
        is_small = x.size <= indices[0].size * np.prod(x.shape[len(indices) :])
        if update != "add" or x.dtype.char not in "ilqfd" or not (x.size and is_small):
            return NotImplemented
        return _add_into_plain(x, values, indices)
    values = gathered(values, _ANYWHERE)
    held, places = _in_block(x, _wrapped(x, [gathered(each, _ANYWHERE) for each in indices]))
    if x._block is None:
        return None
    if values.ndim:
        spans = x.sharding.box(RANK)[len(indices) :]
        values = np.broadcast_to(values, (len(held), *x.shape[len(indices) :]))
        values = values[(held, *itertools.starmap(slice, spans))]
    if update == "assign":
        x._block[places] = values
    else:
        getattr(np, update).at(x._block, places, values)
    return None


def _selected(space: Sharding, mask: Array, ndim: int) -> Sharding:
    """The sharding of `x[mask]`, where only the first of the mask's `ndim` axes is split."""
    counts = world.ALL.all_gather(np.array(np.count_nonzero(mask)))
    if world.SIZE > 1:
        traffic.note("all-gather", counts.nbytes * (world.SIZE - 1), "the ranks' counts are needed")
    found = {space.box(r)[0]: int(counts[r]) for r in range(world.SIZE) if space.is_held_by(r)}
    total, places = 0, {}
    for block in sorted(found):
        places[block] = total, (total := total + found[block])
    spans = tuple([places[block] for block in space.spans[0]])
    rows = replace(space, shape=(total,), dims_mapping=space.dims_mapping[:1], spans=(spans,))
    return _joined(rows, space, slice(ndim, None))


def compress(x: Any, mask: Any, count: int) -> Any:
    if not (x.size and count):
        return NotImplemented if count else np.empty((0, *x.shape[mask.ndim :]), x.dtype)
    space = choose(x.shape, [(x, own_axes(x)), (mask, own_axes(mask))], range(1, mask.ndim))
    why = "the selected elements must stay in order"
    chosen, block = block_for(space, mask, own_axes(mask), why), moving.move(x, space, why)
    result = _selected(space, chosen, mask.ndim)
    if result.shape[0] != count:
        raise Refused(f"the mask does not have {count} true elements")
    return finished(result, block[chosen])


def place(x: Any, values: Any, mask: Any, count: int) -> Any:
    if not is_sharded(x) or not x.size:
        return NotImplemented
    space, is_by_row = x.sharding, values.ndim and values.shape[0] != 1
    if is_by_row and any(len(spans) > 1 for spans in space.spans[1 : mask.ndim]):
        rows = choose(x.shape, [(x, own_axes(x))], range(1, mask.ndim))
        why = "the selected elements must stay in order"
        place(by_rows := moving.resharded(x, rows, why), values, mask, count)
        return moving.store(x, by_rows, why)
    chosen = block_for(space, mask, own_axes(mask), _ALIGNED)
    if values.ndim:
        one_row = (None, *range(mask.ndim, x.ndim)), (1, *x.shape[mask.ndim :])
        target = _selected(space, chosen, mask.ndim) if is_by_row else project(space, *one_row)
        values = block_for(target, values, broadcasting(values.shape, target.shape), _ALIGNED)
    if x._block is not None:
        x._block[chosen] = values
    return None


def searchsorted(table: Any, keys: Any, right: bool) -> Any:
    if not (is_sharded(keys) and keys.ndim):
        return NotImplemented
    found = gathered(table, _ANYWHERE).searchsorted(keys.local, "right" if right else "left")
    return ShardedArray._of(keys.sharding, found)


def interp(keys: Any, xs: Any, ys: Any, left: Any, right: Any) -> Any:
    if not (is_sharded(keys) and keys.ndim):
        return NotImplemented
    table = gathered(xs, _ANYWHERE), gathered(ys, _ANYWHERE)
    return ShardedArray._of(keys.sharding, np.interp(keys.local, *table, left, right))
