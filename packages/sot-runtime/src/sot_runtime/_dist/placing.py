"""Decides which rank computes which part of an operation.

An operation runs over a *space*: a box of indices with a `Sharding`. Each operand names, for each
of its axes, the axis of the space that it runs along, or None where every rank needs all of it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from sot_infermeta import Sharding

from .array import ShardedArray
from .strides import Ints, unsplit

Axes: TypeAlias = tuple[int | None, ...]
Use: TypeAlias = tuple[Any, Axes]  # an array, sharded or not

_BORDER = 16  # a new array is like another whose sizes are within this much of its own
_LARGE = 1 << 20  # elements; a new array of more is split even if it is like no other


@functools.lru_cache(maxsize=1024)
def broadcasting(shape: Ints, space: Ints) -> Axes:
    """The axes of an operand that is broadcast to the shape of the space."""
    first = len(space) - len(shape)
    return tuple([k if size == space[k] else None for k, size in enumerate(shape, first)])


@functools.lru_cache(maxsize=4096)
def project(space: Sharding, axes: Axes, shape: Ints, pinned: bool = True) -> Sharding:
    """What each rank needs of an operand, or makes of a result, for its part of the space."""
    mapping = tuple([-1 if k is None else space.dims_mapping[k] for k in axes])
    pairs = zip(axes, shape, strict=True)
    spans = tuple([((0, size),) if k is None else space.spans[k] for k, size in pairs])
    return Sharding(space.mesh, shape, mapping, spans, space.pins if pinned else ())


@functools.lru_cache(maxsize=4096)
def merge(shape: Ints, offers: tuple[tuple[Sharding, Axes], ...], whole: Ints = ()) -> Sharding:
    """A space that takes the splits of each operand in turn, where they are still free.

    No axis in `whole` is split. If that leaves an axis of the mesh idle, it splits another.
    """
    (first, first_axes), idle = offers[0], []
    mapping, spans = [-1] * len(shape), list(unsplit(first.mesh, shape).spans)
    for sharding, axes in offers:
        for along, blocks, k in zip(sharding.dims_mapping, sharding.spans, axes, strict=True):
            if sharding.mesh != first.mesh or along == -1 or k is None or along in mapping:
                continue
            if k in whole:
                idle.append(along)
            elif mapping[k] == -1:
                mapping[k], spans[k] = along, blocks
    free = [k for k, size in enumerate(shape) if mapping[k] == -1 and k not in whole and size > 1]
    for along, k in zip(dict.fromkeys(a for a in idle if a not in mapping), free, strict=False):
        mapping[k], spans[k] = along, Sharding.even(first.mesh, [shape[k]], [along]).spans[0]
    spans_it = all(size == 1 or k in first_axes for k, size in enumerate(shape))
    pins = tuple([pin for pin in first.pins if spans_it and pin[0] not in mapping])
    return Sharding(first.mesh, shape, tuple(mapping), tuple(spans), pins)


def _priority(use: Use) -> tuple[int, bool, int]:
    """The largest stays where it is. An owner's splits are more even than those of a slice."""
    array, axes = use
    splits = zip(axes, array.dims_mapping, strict=True)
    outermost = min((k for k, along in splits if k is not None and along != -1), default=len(axes))
    return -array.size, array.base is not None, outermost


def offers_of(uses: Iterable[Use]) -> tuple[tuple[Sharding, Axes], ...]:
    sharded = sorted((use for use in uses if type(use[0]) is ShardedArray), key=_priority)
    return tuple([(array.sharding, axes) for array, axes in sharded])


def choose(shape: Ints, uses: Iterable[Use], whole: Collection[int] = ()) -> Sharding:
    """The space that moves least. At least one operand is sharded."""
    return merge(shape, offers_of(uses), tuple(whole))


def _is_near(size: int, other: int) -> bool:
    return abs(size - other) <= min(_BORDER, max(min(size, other) // 2, 2)) and size > 1


def _centred(model: Sharding, axis: int, size: int) -> tuple[tuple[int, int], ...]:
    """The model's splits, on an axis that has a border more or less at both ends."""
    old = model.shape[axis]

    def moved(edge: int) -> int:
        return {0: 0, old: size}.get(edge, min(max(edge + (size - old) // 2, 0), size))

    return tuple([(moved(start), moved(stop)) for start, stop in model.spans[axis]])


def _nearest_axis(shape: Ints, size: int, expected: int) -> int | None:
    near = [k for k in range(len(shape)) if _is_near(shape[k], size)]
    return min(near, key=lambda k: (shape[k] != size, k != expected), default=None)


def _like(model: Sharding, shape: Ints, axes: Sequence[int | None]) -> Sharding:
    """`axes` has, for each axis of the model, the new array's that is split as it is."""
    mapping, spans = [-1] * len(shape), list(unsplit(model.mesh, shape).spans)
    for axis, (along, k) in enumerate(zip(model.dims_mapping, axes, strict=True)):
        if along != -1 and k is not None and mapping[k] == -1:
            mapping[k], spans[k] = along, _centred(model, axis, shape[k])
            if not _is_near(shape[k], model.shape[axis]):
                spans[k] = Sharding.even(model.mesh, [shape[k]], [along]).spans[0]
    return Sharding(model.mesh, shape, tuple(mapping), tuple(spans))


@functools.lru_cache(maxsize=1024)
def for_new_array(shape: Ints, models: tuple[Sharding, ...]) -> Sharding | None:
    """Nothing says how `np.zeros(shape)` will be used, so it is split like an input of its size."""
    if not models or 0 in shape or not shape:
        return None
    ranked = sorted(models, key=lambda model: (model.shape != shape, -math.prod(model.shape)))
    for model in ranked:  # all axes are alike, after any that only the new array has
        extra = len(shape) - len(model.shape)
        if extra >= 0 and all(map(_is_near, shape[extra:], model.shape)):
            return _like(model, shape, range(extra, len(shape)))
    for model in ranked:  # the split axes are alike, or all the others are, as when joining
        pairs = [*zip(model.shape, shape, strict=False)]
        joins = len(shape) == len(model.shape) > 1 and all(a <= b for a, b in pairs)
        if joins and sum(a != b for a, b in pairs) == 1:
            return _like(model, shape, range(len(shape)))
        axes = [_nearest_axis(shape, size, axis) for axis, size in enumerate(model.shape)]
        if (found := _like(model, shape, axes)).mesh_axes:
            return found
    if math.prod(shape) < _LARGE:
        return None
    longest = shape.index(max(shape))
    return Sharding.even(models[0].mesh, shape, [-(k != longest) for k in range(len(shape))])
