"""Runs a fusion group on each rank's block, with the halos that its operands need.

Most of a block needs only what the rank holds, so the kernel runs on that *interior* in place. The
thin *rim* around it is run afterwards, on small arrays put together from the halos.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sot_infermeta import Refused, Sharding
from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._lower.kernels.nest import statements_of
from sot_runtime._options import Options
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, StatementIR, Symbol

from . import moving, world
from .array import ShardedArray, block_shape, is_sharded, may_overlap
from .combining import REORDERABLE, Reduction
from .kernels import BlockKernel, allocate
from .mirror import call_on_whole
from .moving import Piece, Request, assemble, index_of, overlap, volume
from .placing import Axes, broadcasting, choose, project
from .strides import Box, Ints
from .world import RANK

__sot_hidden__ = True

_WHY = "an operand's elements lie on other ranks than the result's"
_space_shape = functools.lru_cache(maxsize=1024)(np.broadcast_shapes)


def _rim(box: Box, interior: Box) -> Iterator[Box]:
    for axis, ((first, last), (start, stop)) in enumerate(zip(box, interior, strict=True)):
        for span in ((first, start), (stop, last)):
            if span[0] < span[1]:
                yield (*interior[:axis], span, *box[axis + 1 :])


def _cells(box: Box, operands: Sequence[tuple[Axes, list[Piece]]]) -> list[Box]:
    """The interior and then the rim. It is all one cell if that would save no copying."""
    interior = list(box)
    for axes, pieces in operands:
        largest = max(pieces, key=lambda piece: piece.elements.size)
        for k, span in zip(axes, largest.box, strict=True):
            if k is not None and len(pieces) > 1:
                interior[k] = overlap((interior[k],), (span,))[0]
    inner = tuple(interior)
    return [inner, *_rim(box, inner)] if 2 * volume(inner) >= volume(box) else [box]


def _is_split(array: Any, axis: int) -> bool:
    return is_sharded(array) and len(array.sharding.spans[axis]) > 1


class Group:
    def __init__(
        self,
        group: StatementIR,
        slots: Mapping[Symbol, int],
        constants: Mapping[Symbol, ApiStatement],
        policy: FloatPolicy,
        options: Options,
    ) -> None:
        self._kernel = kernel = BlockKernel(group, constants, policy, options)
        self._arrays = [slots[each.source] for each in kernel.operands]
        self._shifts = [[slots[shift] for shift in each.shifts] for each in kernel.operands]
        self._scalars = [slots[each] for each in kernel.scalars]
        self._written = [at for at, each in enumerate(kernel.operands) if each.is_written]
        self._outputs = [
            (at, slots[s]) for at, s in enumerate(kernel.outputs) if s in group.outputs
        ]
        # Whether the elements of one rank alone could make it raise.
        self._may_raise = policy.interrupts or any(
            each.op.name == "ufunc"
            or (each.op.name == "power" and type_of(each.outputs[0]).dtype.kind == "i")
            for each in statements_of(group)
        )

    def __call__(self, values: list[Any]) -> None:
        arrays = [values[slot] for slot in self._arrays]
        shifts = [[values[slot] for slot in each] for each in self._shifts]
        scalars = [values[slot] for slot in self._scalars]

        def on_whole(*whole: Any) -> list[Any]:
            flat = [by for each in shifts for by in each]
            return self._or_refuse(lambda: self._kernel([*whole, *flat, *scalars], (), False))

        if any(is_sharded(arrays[at]) and arrays[at]._is_scattered for at in self._written):
            why = "no rank holds a whole block of the view that is written"
            results = call_on_whole(on_whole, arrays, {}, why)
        elif not any(map(is_sharded, arrays := list(map(moving.in_boxes, arrays)))):
            results = on_whole(*arrays)
        elif 0 in (shape := _space_shape(*(each.shape for each in arrays))):
            results = on_whole(*(np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in arrays))
        else:
            results = self._on_blocks(shape, arrays, shifts, scalars)
        for at, slot in self._outputs:
            values[slot] = results[at]

    def _or_refuse(self, work: Callable[[], list[Any]]) -> list[Any]:
        """CPython redoes what raised, so that the program can catch it, unless some rank wrote."""
        try:
            return work()
        except (ArithmeticError, ValueError, Warning) as error:
            if self._written:
                raise
            raise Refused(str(error)) from error

    def _space(self, shape: Ints, arrays: list[Any], axes: list[Axes]) -> Sharding:
        for at in self._written:
            if is_sharded(arrays[at]):
                return arrays[at].sharding  # type: ignore[no-any-return]
        reduction = self._kernel.reduction
        whole = reduction.axes if reduction and reduction.ufunc not in REORDERABLE else ()
        return choose(shape, zip(arrays, axes, strict=True), whole)

    def _on_blocks(
        self, shape: Ints, arrays: list[Any], shifts: list[list[int]], scalars: list[Any]
    ) -> list[Any]:
        kernel, axes = self._kernel, [broadcasting(each.shape, shape) for each in arrays]
        space = self._space(shape, arrays, axes)
        # A target that lies elsewhere is written as a copy, which is then sent there.
        strays = {
            at: arrays[at]
            for at in self._written
            if not is_sharded(arrays[at]) or arrays[at].sharding != space
        }
        for at, target in strays.items():
            arrays[at] = moving.resharded(target, space, _WHY)
        requests, numbers = [], []
        for array, along, by in zip(arrays, axes, shifts, strict=True):
            wanted = project(space, along, array.shape)
            # The kernel itself rolls along an axis that each rank has all of.
            is_cut = [_is_split(array, k) or len(wanted.spans[k]) > 1 for k in range(len(by))]
            sent = [by[k] % array.shape[k] if is_cut[k] else 0 for k in range(len(by))]
            numbers += [0 if is_cut[k] else by[k] for k in range(len(by))]
            requests.append(Request(array, wanted, tuple(sent) if any(sent) else ()))
        operands = list(zip(axes, moving.fetch(requests, _WHY), strict=True))

        def compute() -> list[Any]:
            if space.is_held_by(RANK) and volume(space.box(RANK)):
                return self._run_cells(space, arrays, operands, [*numbers, *scalars], any(numbers))
            made = [np.empty(block_shape(space), type_of(each).dtype) for each in kernel.results]
            return [*made, None]

        blocks = self._or_refuse(lambda: world.together(compute)) if self._may_raise else compute()
        for at, target in strays.items():
            moving.store(target, arrays[at], "the array that is written lies on other ranks")
        results = [ShardedArray._of(space, each) for each in blocks[: len(kernel.results)]]
        if (reduction := kernel.reduction) is None:
            return results
        joining = Reduction(space, reduction.axes, reduction.keepdims)
        dtype, why = type_of(reduction.symbol).dtype, "it reduces along an axis that is split"
        return [*results, joining.combine(blocks[-1], reduction.ufunc, dtype, why)]

    def _run_cells(
        self,
        space: Sharding,
        arrays: list[Any],
        operands: list[tuple[Axes, list[Piece]]],
        numbers: list[Any],
        rolls: bool,
    ) -> list[Any]:
        kernel, box = self._kernel, space.box(RANK)
        cells = [box] if kernel.reduction else _cells(box, operands)
        cut = [k for k, spans in enumerate(space.spans) if len(spans) > 1]
        trimmed = [k for k, span in enumerate(box) if cells[0][k] != span and k not in cut]
        if trimmed and rolls:  # the kernel needs all of an axis that it rolls along
            cells, trimmed = [box], []
        cut += trimmed

        def arguments(cell: Box) -> list[Any]:
            found = []
            for at, (array, (axes, pieces)) in enumerate(zip(arrays, operands, strict=True)):
                part = tuple([(0, 1) if k is None else cell[k] for k in axes])
                elements = assemble(pieces, part, array.dtype)
                is_at_risk = cell is not cells[0] and at not in self._written
                if is_at_risk and any(may_overlap(array, arrays[each]) for each in self._written):
                    elements = elements.copy()  # an earlier cell's writes must not show
                found.append(elements)
            return [*found, *numbers]

        if len(cells) == 1:
            return kernel(arguments(box), tuple(cut), False)
        blocks = [allocate(block_shape(space), type_of(each).dtype) for each in kernel.results]
        for cell, given in zip(cells, list(map(arguments, cells)), strict=True):
            kernel([*given, *(block[index_of(cell, box)] for block in blocks)], tuple(cut), True)
        return blocks
