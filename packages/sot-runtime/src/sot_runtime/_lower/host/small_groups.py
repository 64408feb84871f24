"""Fusion groups over a few elements of known shape, as vectors in registers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sot_runtime._lower.kernels import FloatPolicy, LoopNest, Node
from sot_runtime._lower.kernels.ops import has_vector_code
from sot_runtime._queries import type_of
from sot_sir import Snapshot, Symbol

from .function import MAX_SMALL_ELEMENTS, ArrayValue, HostFunction
from .lane_nodes import compute, fits_host, fold, is_checked, known_shifts
from .lanes import (
    LaneValue,
    define,
    load_array,
    padded,
    padded_width,
    pick,
    splat,
    static_shape,
    store_array,
)

_MAX_WORK = 2048  # elements times operations


def is_small(nest: LoopNest, policy: FloatPolicy) -> bool:
    count = math.prod(size.constant or 0 for size in nest.shape)
    limit = min(MAX_SMALL_ELEMENTS, _MAX_WORK // len(nest.nodes))
    return 0 < count <= limit and fits_host(nest, policy)


def _spanning(h: HostFunction, symbol: Symbol, shape: Sequence[int]) -> ArrayValue:
    """The array, with the group's size for each of its own that is known only when it runs."""
    array = h.arrays[symbol]
    sizes = zip(static_shape(symbol), shape[len(shape) - len(array.shape) :], strict=True)
    return replace(array, shape=tuple(str(own or size) for own, size in sizes))


def load_spread(
    h: HostFunction, symbol: Symbol, shape: Sequence[int], shifts: Sequence[int | None] = ()
) -> LaneValue:
    """The array rolled by `shifts` and broadcast to `shape`, in C order and padded."""
    lanes, places = load_array(h, _spanning(h, symbol, shape), type_of(symbol).dtype)
    for axis, shift in enumerate(shifts):
        places = np.roll(places, shift or 0, axis)
    return pick(h, lanes, padded(np.broadcast_to(places, shape).ravel()))


def slices_along(
    h: HostFunction, lanes: LaneValue, shape: Sequence[int], axes: Sequence[int]
) -> list[LaneValue]:
    """The successive slices along some adjacent axes."""
    outer, inner = math.prod(shape[: axes[0]]), math.prod(shape[axes[-1] + 1 :])
    places = np.arange(math.prod(shape)).reshape(outer, -1, inner)
    return [pick(h, lanes, each.ravel()) for each in places.swapaxes(0, 1)]


class SmallGroup:
    """Everything is loaded and checked before anything is stored, so an exit is always safe."""

    def __init__(self, h: HostFunction, nest: LoopNest, snapshot: Snapshot | None) -> None:
        self._h, self._nest, self._snapshot = h, nest, snapshot

    def _compute(self, node: Node, operands: list[LaneValue], count: int) -> LaneValue:
        """What is computed lane by lane is spared the padding."""
        h, dtypes = self._h, [each.dtype for each in operands]
        if not is_checked(node) and has_vector_code(node.op, dtypes, node.dtype):
            return compute(h, self._nest, node, operands, self._snapshot)
        operands = [pick(h, each, range(count)) for each in operands]
        return pick(h, compute(h, self._nest, node, operands, self._snapshot), padded(range(count)))

    def lower(self, outputs: Sequence[Symbol]) -> None:
        h, nest, at = self._h, self._nest, self._snapshot
        shape = [size.constant or 0 for size in nest.shape]
        h.watch_snapshot, count = at, math.prod(shape)
        values: list[LaneValue] = []
        for node in nest.nodes:
            if node.op == "load":
                load = nest.loads[node.index]
                values.append(load_spread(h, load.array, shape, known_shifts(load)))
            elif node.op == "scalar":
                scalar = h.values[nest.scalars[node.index]]
                values.append(splat(h, scalar, node.dtype, padded_width(count)))
            else:
                values.append(self._compute(node, [values[i] for i in node.operands], count))
        results = [(symbol, values[node]) for symbol, node in nest.results]
        if reduction := nest.reduction:
            terms = slices_along(h, values[reduction.node], shape, reduction.axes)
            pairwise = math.prod(shape[reduction.axes[-1] + 1 :]) == 1
            results.append((reduction.symbol, fold(h, reduction.ufunc, terms, pairwise)))
        h.settle_floats()
        for symbol, lanes in results:
            if symbol in outputs:
                define(h, symbol, lanes, at)
        for symbol, index in nest.stores:
            store_array(h, _spanning(h, symbol, shape), values[index])
