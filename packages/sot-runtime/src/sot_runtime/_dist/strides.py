"""Where the elements of a strided view lie, given how the memory under it is split."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from sot_infermeta import ProcessMesh, Sharding

Ints: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[tuple[int, int], ...]  # a start and a stop for each axis


class Window(NamedTuple):
    """Some elements of a buffer. Offsets and strides are in bytes."""

    offset: int
    shape: Ints
    strides: Ints
    itemsize: int

    def reach(self, axes: Iterable[int]) -> tuple[int, int]:
        """The first and the last byte that these axes lead to, from the offset."""
        lengths = [(self.shape[axis] - 1) * self.strides[axis] for axis in axes]
        backwards = sum(length for length in lengths if length < 0)
        return backwards, sum(lengths) - backwards + self.itemsize - 1

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = self.reach(range(len(self.shape)))
        return self.offset + low, self.offset + high + 1


def c_strides(shape: Sequence[int], itemsize: int) -> Ints:
    sizes = [max(size, 1) for size in shape]
    return tuple([itemsize * math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))])


def shape_of(box: Box) -> Ints:
    return tuple([stop - start for start, stop in box])


@functools.lru_cache(maxsize=1024)
def unsplit(mesh: ProcessMesh, shape: Ints) -> Sharding:
    return Sharding.even(mesh, shape, [-1] * len(shape))


def restrided(view: Window, shape: Sequence[int]) -> Ints | None:
    """The strides of the same elements in another shape, or None if that takes a copy."""
    if 0 in shape:
        return c_strides(shape, view.itemsize)
    old = [pair for pair in zip(view.shape, view.strides, strict=True) if pair[0] != 1]
    strides, run, stride = [], 1, view.itemsize  # what is left of a run of evenly spaced elements
    for size in reversed(shape):
        while run % size:
            length, step = old.pop()
            if run > 1 and step != run * stride:
                return None
            run, stride = run * length, stride if run > 1 else step
        strides.append(stride)
        run, stride = run // size, stride * size
    return tuple(reversed(strides))


def _inside(first: int, step: int, count: int, low: int, high: int) -> tuple[int, int]:
    """The span of the `i` below `count` for which `low <= first + i * step <= high`."""
    if step < 0:
        first, step, low, high = -first, -step, -high, -low
    start = min(max(-((first - low) // step), 0), count)
    return start, min(max((high - first) // step + 1, start), count)


def _sharding_of(whole: Sharding, itemsize: int, view: Window) -> Sharding | None:
    """Each split of the memory must fall across one axis of the view, or else miss the view."""
    mapping, pins = [-1] * len(view.shape), list(whole.pins)
    spans = list(unsplit(whole.mesh, view.shape).spans)
    units = c_strides(whole.shape, itemsize)
    for along, blocks, size, unit in zip(
        whole.dims_mapping, whole.spans, whole.shape, units, strict=True
    ):
        if along == -1:
            continue
        start = view.offset % (period := size * unit)
        moving = [k for k, n in enumerate(view.shape) if n > 1 and view.strides[k] % period]
        moving.sort(key=lambda k: abs(view.strides[k]))
        first, last = ((start + end) // unit for end in view.reach(moving))
        if first == last:
            pins.append((along, next(at for at, (a, b) in enumerate(blocks) if a <= first < b)))
            continue
        if moving and mapping[axis := moving.pop()] == -1:
            (low, high), line = view.reach(moving), (start, view.strides[axis], view.shape[axis])
            held = [_inside(*line, a * unit - low, b * unit - 1 - high) for a, b in blocks]
            if sum(stop - start for start, stop in held) == view.shape[axis]:
                mapping[axis], spans[axis] = along, tuple(held)
                continue
        if len(blocks) > 1:
            return None
    return Sharding(whole.mesh, view.shape, tuple(mapping), tuple(spans), tuple(sorted(pins)))


@functools.lru_cache(maxsize=4096)
def locate(
    whole: Sharding, itemsize: int, view: Window, rank: int
) -> tuple[Sharding | None, Window | None]:
    """A view of a C array that is split as `whole`: its sharding, and its part of a rank's block.

    There is no sharding if the ranks' parts of the view are not boxes.
    """
    if 0 in view.shape:
        sharding: Sharding | None = unsplit(whole.mesh, view.shape)
    else:
        sharding = _sharding_of(whole, itemsize, view)
    if sharding is None or not sharding.is_held_by(rank):
        return sharding, None
    box, block = sharding.box(rank), whole.box(rank)
    shape = shape_of(box)
    if 0 in shape:
        return sharding, Window(0, shape, (0,) * len(shape), view.itemsize)
    units = c_strides(whole.shape, itemsize), c_strides(shape_of(block), itemsize)

    def in_block(address: int) -> int:
        local = 0
        for (start, _), unit, local_unit in zip(block, *units, strict=True):
            index, address = divmod(address, unit)
            local += (index - start) * local_unit
        return local + address

    first = view.offset + sum(a * step for (a, _), step in zip(box, view.strides, strict=True))
    offset = in_block(first)
    steps = zip(shape, view.strides, strict=True)
    strides = tuple([in_block(first + step) - offset if n > 1 else step for n, step in steps])
    return sharding, Window(offset, shape, strides, view.itemsize)
