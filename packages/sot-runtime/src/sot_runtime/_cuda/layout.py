"""How a launch covers its elements: the order of the axes, and each thread's share."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from .codegen.formula import Formula
from .codegen.nests import ANY_STRIDE, NARROW, Form, Move, divisor, nest_text
from .codegen.text import BLOCK, WARP

VECTOR_BYTES = 16
# About as many threads as the largest GPUs hold. It is fixed, so that sums agree on all of them.
THREADS = 1 << 18
# Below this many elements a launch takes longer than its work, and the shortest kernel is best.
LARGE = 1 << 16
_MAX_NODES_IN_FLIGHT = 160
_LEAST_TERMS = 16  # for a thread of a reduction that is split into parts


class Operand(NamedTuple):
    """An array as a launch sees it. One that is only an address has no itemsize."""

    strides: tuple[int, ...]
    shifts: tuple[int, ...] | None  # what to add to each coordinate, modulo the size
    itemsize: int
    misalignment: int  # its address, modulo `VECTOR_BYTES`


class Layout(NamedTuple):
    text: str
    blocks: int
    words: tuple[int, ...]  # the parameters that follow the addresses and scalars
    parts: int  # of each total


class _Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # of each operand
    shifts: tuple[int, ...]


def _merged(axes: list[_Axis]) -> list[_Axis]:
    merged: list[_Axis] = []
    for axis in axes:
        if merged and not any(axis.shifts) and not any(merged[-1].shifts):
            outer = merged[-1]
            if outer.strides == tuple(stride * axis.size for stride in axis.strides):
                merged[-1] = axis._replace(size=outer.size * axis.size)
                continue
        merged.append(axis)
    return merged


def _pack(inner: _Axis, outer: list[_Axis], operands: tuple[Operand, ...], limit: int) -> int:
    """How many neighbours a thread can move as one aligned vector."""
    moving = [i for i, stride in enumerate(inner.strides) if stride]
    if any(inner.shifts) or any(inner.strides[i] != operands[i].itemsize for i in moving):
        return 1
    count = min([limit, *(VECTOR_BYTES // operands[i].itemsize for i in moving)])
    for i in moving:
        offsets = [operands[i].misalignment, *(axis.strides[i] for axis in outer)]
        count = math.gcd(count, *(offset // operands[i].itemsize for offset in offsets))
        if any(offset % operands[i].itemsize for offset in offsets):
            return 1
    return math.gcd(count, inner.size) if outer else count


def _width(terms: int) -> int:
    return 1 if terms < 16 else 8 if terms < 128 else WARP if terms < 4096 else BLOCK


@functools.lru_cache(4096)
def lay_out(
    formula: Formula,
    shape: tuple[int, ...],
    operands: tuple[Operand, ...],
    kept_order: tuple[int, ...] | None,
) -> Layout:
    """For a reduction, `kept_order` lists the axes of the totals from the outermost."""
    axes = {
        index: _Axis(
            size,
            tuple(each.strides[index] for each in operands),
            tuple(each.shifts[index] if each.shifts else 0 for each in operands),
        )
        for index, size in enumerate(shape)
        if size > 1
    }
    # The operand that spans the most axes leads, and of those the last, which is stored to.
    ranks = [(bool(x.itemsize), sum(map(bool, x.strides)), i) for i, x in enumerate(operands)]
    leader = max(ranks)[-1]
    order = sorted(axes, key=lambda index: -abs(axes[index].strides[leader]) or -math.inf)
    kept_order = tuple(order) if kept_order is None else kept_order
    kept = _merged([axes[index] for index in kept_order if index in axes])
    reduced = _merged([axes[index] for index in order if index not in kept_order])
    totals, terms = (math.prod(axis.size for axis in each) for each in (kept, reduced))

    limit = 1 << max(_MAX_NODES_IN_FLIGHT // len(formula.nodes), 1).bit_length() - 1
    limit = limit if totals * terms >= LARGE else 1
    items, packed, width, parts = min(limit, 4), False, 1, 1
    if formula.reduction is not None:
        width = _width(terms) if order and order[-1] not in kept_order else 1
        parts = min(THREADS // (totals * width), terms // (width * _LEAST_TERMS))
        parts = parts if parts >= 4 else 1
        threads = totals * parts * width
    elif kept and (count := _pack(kept[-1], kept[:-1], operands, min(limit, 8))) > 1:
        items, packed, threads = count, True, totals // count + totals % count
    else:
        threads = -(-totals // items)

    every = kept + reduced
    known = {0, *(each.itemsize for each in operands)}
    paths = [tuple((a.strides[i], a.shifts[i]) for a in every) for i in range(len(operands))]
    distinct = list(dict.fromkeys(paths))
    walks = tuple(
        tuple(
            Move(stride if stride in known else ANY_STRIDE, bool(shift)) for stride, shift in path
        )
        for path in distinct
    )
    words: list[int] = []
    for count, span in ((totals, slice(len(kept))), (terms, slice(len(kept), None))):
        words += [count, *(word for axis in every[span] for word in divisor(axis.size))]
        for path in distinct:
            for stride, shift in path[span]:
                words += [stride] * (stride not in known) + [shift] * bool(shift)
    if formula.reduction is not None:
        words += [*divisor(totals), parts]
    narrow = max(totals * parts + BLOCK, terms) < NARROW
    walk_of = tuple(map(distinct.index, paths))
    form = Form(len(kept), len(reduced), walks, walk_of, items, packed, width, narrow)
    return Layout(nest_text(formula, form), -(-threads // BLOCK), tuple(words), parts)
