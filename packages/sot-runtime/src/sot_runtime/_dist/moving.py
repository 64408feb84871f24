"""Brings each rank the elements that it needs, and nothing that it already has."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sot_infermeta import Sharding

from . import traffic, world
from .array import ShardedArray, block_shape
from .placing import Axes, project
from .strides import Box, Ints, shape_of, unsplit
from .world import RANK, Array

__sot_hidden__ = True


class Piece(NamedTuple):
    """Elements, and the indices that they have in the array that is wanted."""

    box: Box
    elements: Array


class Request(NamedTuple):
    """An array as `wanted` would hold it, after `np.roll` by the shifts if there are any."""

    array: Any
    wanted: Sharding
    shifts: Ints = ()


class _Plan(NamedTuple):
    kept: list[tuple[Box, tuple[Any, ...]]]  # where it goes, and its index in this rank's block
    sends: list[tuple[int, tuple[Any, ...]]]
    receives: list[tuple[int, Box]]
    moved: int  # elements, on all ranks together
    kind: str


def index_of(box: Box, within: Box) -> tuple[Any, ...]:
    pairs = zip(box, within, strict=True)
    return *(slice(a - first, b - first) for (a, b), (first, _) in pairs), ...


def volume(box: Box) -> int:
    return math.prod(shape_of(box))


def overlap(a: Box, b: Box) -> Box:
    ends = ((max(p[0], q[0]), min(p[1], q[1])) for p, q in zip(a, b, strict=True))
    return tuple([(start, max(start, stop)) for start, stop in ends])


def _parts(
    source: Sharding, wanted: Sharding, shifts: Ints, sender: int, receiver: int
) -> list[tuple[Box, tuple[Any, ...]]]:
    """Of the ranks that hold the same block, the one in line with the receiver supplies it."""
    places = source.mesh.positions[sender], source.mesh.positions[receiver]
    is_in_line = all(a == places[1][k] or k in source.mesh_axes for k, a in enumerate(places[0]))
    if not (is_in_line and source.is_held_by(sender) and wanted.is_held_by(receiver)):
        return []
    held, needed, parts = source.box(sender), wanted.box(receiver), []
    pairs = zip(shifts or [0] * len(held), source.shape, strict=True)
    for moves in itertools.product(*([by, by - size] if by else [0] for by, size in pairs)):
        lands = tuple([(a + by, b + by) for (a, b), by in zip(held, moves, strict=True)])
        if volume(common := overlap(lands, needed)):
            parts.append((common, index_of(common, lands)))
    return parts


@functools.lru_cache(maxsize=4096)
def plan(source: Sharding, wanted: Sharding, shifts: Ints = ()) -> _Plan:
    parts = functools.partial(_parts, source, wanted, shifts)
    others = [rank for rank in range(world.SIZE) if rank != RANK]
    needing = [rank for rank in range(world.SIZE) if wanted.is_held_by(rank)]
    needed = sum(volume(wanted.box(rank)) for rank in needing)
    moved = needed - sum(volume(box) for rank in needing for box, _ in parts(rank, rank))
    if source.dims_mapping == wanted.dims_mapping and source.mesh == wanted.mesh:
        is_spread = {along for along, _ in source.pins} - wanted.mesh_axes
        kind = "broadcast" if is_spread else "halo exchange"
    else:
        kind = "reshard" if wanted.mesh_axes else "gather"
    return _Plan(
        parts(RANK, RANK),
        [(rank, index) for rank in others for _, index in parts(RANK, rank)],
        [(rank, box) for rank in others for box, _ in parts(rank, RANK)],
        moved,
        kind,
    )


def _pieces_of_plain(array: Array, wanted: Sharding, shifts: Ints) -> list[Piece]:
    kept = plan(unsplit(wanted.mesh, array.shape), wanted, shifts).kept
    return [Piece(box, array[index]) for box, index in kept]


def fetch(requests: Sequence[Request], why: str, *, limited: bool = True) -> list[list[Piece]]:
    """For each request, the pieces that make up this rank's box. Those it held are views."""
    sends: list[tuple[int, Array]] = []
    receives: list[tuple[int, Array]] = []
    results, moved = [], dict[str, int]()
    for array, wanted, shifts in requests:
        if type(array) is not ShardedArray:
            results.append(_pieces_of_plain(array, wanted, shifts))
            continue
        route, block = plan(array.sharding, wanted, shifts), array._block
        if route.moved:
            moved[route.kind] = moved.get(route.kind, 0) + route.moved * array.itemsize
            if limited and not wanted.mesh_axes:
                traffic.allow_gather(volume(wanted.box(RANK)) * array.itemsize, why)
        pieces = []
        if block is not None:
            pieces += [Piece(box, block[index]) for box, index in route.kept]
            sends += [(rank, np.asarray(block[index], order="C")) for rank, index in route.sends]
        for rank, box in route.receives:
            pieces.append(Piece(box, np.empty(shape_of(box), array.dtype)))
            receives.append((rank, pieces[-1].elements))
        results.append(pieces)
    for kind, size in moved.items():
        traffic.note(kind, size, why)
    if moved:
        world.exchange(sends, receives)
    return results


def assemble(pieces: Sequence[Piece], box: Box, dtype: np.dtype[Any]) -> Array:
    """A view if one piece has all of the box, and else a copy."""
    whole = None
    for piece in pieces:
        if (common := overlap(piece.box, box)) == box:
            return piece.elements if piece.box == box else piece.elements[index_of(box, piece.box)]
        if volume(common):
            whole = np.empty(shape_of(box), dtype) if whole is None else whole
            whole[index_of(common, box)] = piece.elements[index_of(common, piece.box)]
    return np.empty(shape_of(box), dtype) if whole is None else whole


def block_of(pieces: Sequence[Piece], wanted: Sharding, dtype: np.dtype[Any]) -> Array:
    if not wanted.is_held_by(RANK):
        return np.empty(block_shape(wanted), dtype)
    return assemble(pieces, wanted.box(RANK), dtype)


def move(array: Any, wanted: Sharding, why: str, *, limited: bool = True) -> Array:
    """This rank's block under another sharding. It may be a view of the array."""
    (pieces,) = fetch([Request(array, wanted)], why, limited=limited)
    return block_of(pieces, wanted, array.dtype)


def block_for(space: Sharding, array: Any, axes: Axes, why: str) -> Array:
    """What this rank needs of an operand, for its part of the space."""
    return move(array, project(space, axes, array.shape), why)


def gathered(array: Any, why: str, *, limited: bool = True) -> Any:
    """All of an array, to be read only. Anything that is not sharded is given back."""
    if type(array) is not ShardedArray:
        return array
    if not array._is_scattered:
        return move(array, unsplit(array.mesh, array.shape), why, limited=limited)
    memory = np.asarray(gathered(array._owner, why, limited=limited), order="C")
    return np.ndarray(array.shape, array.dtype, memory, array._window.offset, array.strides)


def in_boxes(value: Any) -> Any:
    """An operand that can be read block by block: a scattered view is gathered."""
    if type(value) is ShardedArray and value._is_scattered:
        return gathered(value, "no rank holds a whole block of this view")
    return value


def store(target: Any, source: ShardedArray, why: str) -> None:
    """`target[...] = source` for one shape and dtype. The target need not be sharded."""
    if type(target) is not ShardedArray:
        target[...] = gathered(source, why)
        return
    block = move(source, target.sharding, why)
    if target._block is not None:
        target._block[...] = block


def resharded(array: Any, wanted: Sharding, why: str, *, limited: bool = True) -> ShardedArray:
    block = move(array, wanted, why, limited=limited)
    held = array._memory.block if type(array) is ShardedArray else array
    return ShardedArray._of(wanted, block.copy() if np.may_share_memory(block, held) else block)


def copied(array: ShardedArray) -> ShardedArray:
    return resharded(array, array.sharding, "it is copied")
