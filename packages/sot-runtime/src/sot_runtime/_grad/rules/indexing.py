"""Rules for reading and writing parts of an array.

A write hands the adjoint of what it covered to its source, and leaves zero there.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..step import NoRule, Step
from ..terms import Size, Term, Writer, is_wide
from .table import derivative

_INDEX, _SINGLE = np.dtype(np.int64), np.dtype(np.float32)


def product(w: Writer, sizes: Sequence[Size]) -> Size:
    return reduce(lambda a, b: w.emit("py_mul", a, b), sizes) if sizes else 1


def counting(w: Writer, length: Size) -> Term:
    return w.emit("progression", np.int64(0), np.int64(1), length)


def scatter(target: Term, values: Term, indices: Sequence[Term], update: str = "add") -> None:
    w = target.writer
    if update == "assign" or not is_wide(target.dtype):
        w.emit("scatter", target, values, *indices, update=update)
    elif target.dtype.kind == "c":
        for imaginary in (False, True):
            scatter(target.part(imaginary), values.part(imaginary), indices, update)
    else:
        scatter(single := target.astype(_SINGLE), values.astype(_SINGLE), indices, update)
        w.assign(target, single)


def _element(array: Term, indices: Sequence[Term]) -> Term:
    """As an array of one element."""
    for index in indices[:-1]:
        array = array.selected(0, index)
    return array.sliced(0, indices[-1], 1) if indices else array.expanded(0)


@derivative("load")
def _load(step: Step) -> None:
    w, target, indices = step.w, step.target(), step.operands[1:]
    if is_wide(target.dtype):
        w.assign(element := _element(target, indices), element + step.thin)
    else:
        w.emit("store", target, w.emit("load", target, *indices) + step.thin, *indices)


@derivative("store")
def _store(step: Step) -> None:
    w, target, indices = step.w, step.target(), step.operands[2:]
    if is_wide(target.dtype):
        g = w.copy(element := _element(target, indices))
        w.assign(element, 0)
    else:
        g = w.emit("load", target, *indices)
        w.emit("store", target, w.number(0, target.dtype), *indices)
    step.add(1, g)


@derivative("assign")
def _assign(step: Step) -> None:
    adjoints, target = step.adjoints, step.statement.inputs[0]
    if target in adjoints.known:  # the whole of a base
        g = adjoints.take(target)
    else:
        covered = step.target()
        g = step.w.copy(covered) if step.wanted[1] else None
        step.w.assign(covered, 0)
    if g is not None:
        step.add_summed(1, g)


@derivative("regroup", "contiguous")
def _regroup(step: Step) -> None:
    step.add(0, step.g.reshaped(step.sizes(0), step.operands[0].shape))


def picked_rows(step: Step) -> tuple[list[Term], Term]:
    """The indices of a gather as vectors, and the result's adjoint with a row for each."""
    indices, g = step.operands[1:], step.g
    if (rank := indices[0].ndim) == 1:
        return indices, g
    count = product(step.w, indices[0].sizes)
    return [each.reshaped([count]) for each in indices], g.reshaped([count, *g.sizes[rank:]])


@derivative("gather")
def _gather(step: Step) -> None:
    indices, rows = picked_rows(step)
    with step.accumulating(0) as target:
        scatter(target, rows, indices)


def _add_along(step: Step, axis: int, index: Term) -> None:
    order = [axis, *(each for each in range(step.g.ndim) if each != axis)]
    with step.accumulating(0) as target:
        scatter(target.transposed(order), step.g.transposed(order), [index])


@derivative("take")
def _take(step: Step) -> None:
    _add_along(step, step.attr("axis") % step.g.ndim, step.operands[1])


@derivative("repeat")
def _repeat(step: Step) -> None:
    axis, counts = step.attr("axis") % step.g.ndim, step.operands[1]
    _add_along(step, axis, step.w.emit("repeat", counting(step.w, counts.size(0)), counts, axis=0))


@derivative("sort")
def _sort(step: Step) -> None:
    w, x = step.w, step.operands[0].in_c_order()
    *outer, length = x.sizes
    rows = product(w, outer)
    order = w.emit("sort", x, stable=True, positions=True).reshaped([rows, length])
    flat = order + counting(w, rows).expanded(1) * w.term(length).astype(_INDEX)
    count = w.emit("py_mul", rows, length)
    unsorted = w.emit("empty", count, dtype=x.dtype)
    scatter(unsorted, step.g.reshaped([count]), [flat.reshaped([count])], "assign")
    step.add(0, unsorted.reshaped(x.sizes, x.shape))


def _zero(target: Term, indexed_axes: int) -> Term:
    zero = target.writer.number(0, target.dtype)
    return zero.expanded(*range(target.ndim - indexed_axes)) if zero.ndim else zero


def _last_writes(step: Step, indices: Sequence[Term]) -> Term:
    """Which of the writes no later one to the same place has covered."""
    w, numbers = step.w, counting(step.w, indices[0].size(0))
    latest = w.emit("empty", *step.sizes(0)[: len(indices)], dtype=_INDEX)
    scatter(latest, numbers, indices, "assign")
    return w.apply(np.equal, [w.emit("gather", latest, *indices), numbers])


def _scatter_extremes(step: Step, target: Term, indices: Sequence[Term]) -> None:
    """All that equal the extreme share its adjoint, what was there before among them."""
    w, (before, values, *_), after = step.w, step.operands, step.result
    wins = (w.emit("gather", after, *indices) == values).astype(target.dtype)
    kept = (before == after).astype(target.dtype)
    scatter(count := w.copy(kept), wins, indices)
    share = w.copy(target / count)
    w.assign(target, share * kept)
    step.add_fitted(1, w.emit("gather", share, *indices) * wins)


@derivative("scatter")
def _scatter(step: Step) -> None:
    w, update, indices = step.w, step.attr("update"), step.operands[2:]
    if update == "multiply":
        raise NoRule
    target = step.target()
    if update in ("maximum", "minimum"):
        _scatter_extremes(step, target, indices)
        return
    g = w.emit("gather", target, *indices) if step.wanted[1] else None
    if update == "assign":
        scatter(target, _zero(target, len(indices)), indices, "assign")
    if g is not None:
        if update == "assign":
            g = w.where(_last_writes(step, indices).expanded(*range(1, g.ndim)), g, 0)
        step.add_fitted(1, -g if update == "subtract" else g)


@derivative("compress")
def _compress(step: Step) -> None:
    w, mask, count = step.w, *step.operands[1:]
    with step.accumulating(0) as target:
        w.emit("place", target, w.emit("compress", target, mask, count) + step.g, mask, count)


@derivative("place")
def _place(step: Step) -> None:
    w, target, mask, count = step.w, step.target(), *step.operands[2:]
    g = w.emit("compress", target, mask, count) if step.wanted[1] else None
    w.emit("place", target, _zero(target, mask.ndim), mask, count)
    if g is not None:
        step.add_fitted(1, g)


@derivative("bincount")
def _bincount(step: Step) -> None:
    step.add(2, step.w.emit("gather", step.g, step.operands[0]), is_fresh=True)


@derivative("interp")
def _interp(step: Step) -> None:
    w, (keys, xs, ys, *_) = step.w, step.operands
    count = product(w, keys.sizes)
    at, g = (
        each.reshaped([count]) if each.is_array else w.emit("cell", each, dtype=xs.dtype)
        for each in (keys.astype(xs.dtype), step.g)
    )
    last = w.emit("py_sub", xs.size(0), 1)
    is_left, is_right = at < w.emit("load", xs, 0), at > w.emit("load", xs, last)
    found = w.emit("searchsorted", xs, at, right=True)
    above: Any = w.apply(np.minimum, [w.apply(np.maximum, [found, 1]), last])
    ends = np.maximum(above - 1, 0), above
    (x0, x1), (y0, y1) = ([w.emit("gather", table, end) for end in ends] for table in (xs, ys))
    inside, width = w.where(is_left | is_right, 0, g), w.where(x1 == x0, 1, x1 - x0)
    weights = 1 - (at - x0) / width, (at - x0) / width
    along = inside * (y1 - y0) / width
    if step.wanted[0]:
        step.add(0, along.reshaped(keys.sizes, keys.shape) if keys.is_array else along.reduced([0]))
    for operand, whole in ((1, -along), (2, inside)):
        if step.wanted[operand]:
            with step.accumulating(operand) as target:
                for end, weight in zip(ends, weights, strict=True):
                    scatter(target, whole * weight, [end])
    for operand, is_beyond in ((3, is_left), (4, is_right)):
        if step.wanted[operand]:
            step.add(operand, w.where(is_beyond, g, 0).reduced([0]))
