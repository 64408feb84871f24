"""Rules for reductions and scans."""

from __future__ import annotations

import numpy as np

from ..partials import chained
from ..step import NoRule, Step
from ..terms import Term
from .indexing import counting, scatter
from .table import derivative

_EXTREMES = ("maximum", "minimum", "fmax", "fmin")


def _others_product(x: Term, axes: list[int]) -> Term:
    """For each element, the product of all the others. It holds where some are zero."""
    w, is_zero = x.writer, x == 0
    nonzero = w.where(is_zero, 1, x)
    zeros = is_zero.astype(np.dtype(np.int64))
    elsewhere = zeros.reduced(axes, keepdims=True) - zeros
    lone_zero = w.where(is_zero, x, 0).reduced(axes, keepdims=True) - w.where(is_zero, x, 0)
    rest = nonzero.reduced(axes, "multiply", keepdims=True) / nonzero
    # Multiplying by the zero itself keeps the second derivatives right.
    return w.where(elsewhere == 0, rest, w.where(elsewhere == 1, rest * lone_zero, 0))


@derivative("reduce", "reduce_strided")
def _reduce(step: Step) -> None:
    w, (x, *options), name = step.w, step.operands, step.attr("ufunc")
    axes = sorted(axis % x.ndim for axis in step.attr("axes"))
    mask = next((each for each in options if each.is_array), None)
    initial = next((each for each in options if not each.is_array), None)
    if name not in ("add", "multiply", "logaddexp", "hypot", *_EXTREMES) or (
        (name != "add" and any(step.wanted[1:])) or (name in _EXTREMES and x.dtype.kind == "c")
    ):
        raise NoRule

    def aligned(result: Term) -> Term:
        return result if step.attr("keepdims") or len(axes) == x.ndim else result.expanded(*axes)

    g = step.thin if not step.thin.is_array else aligned(step.g)
    if initial is not None:
        step.add_summed(1 + [*map(id, options)].index(id(initial)), step.thin)
    if name in _EXTREMES:  # those that tie share it
        ties = x == aligned(step.result)
        ties = (ties if mask is None else ties & mask).astype(g.dtype)
        g = ties * (g / np.maximum(ties.reduced(axes, keepdims=True), 1))
    elif name == "multiply":
        others = _others_product(x if mask is None else w.where(mask, x, 1), axes)
        g = chained(g, others if initial is None else others * initial)
    elif name != "add":
        y = aligned(step.result)
        g = chained(g, np.exp(x - y) if name == "logaddexp" else x / y)
    step.add(0, g if mask is None else w.where(mask, g, 0))


def _scanned(x: Term, ufunc: str, axis: int) -> Term:
    return x.writer.emit("accumulate", x.in_c_order(), ufunc=ufunc, axis=axis)


def _sums_from_end(x: Term, axis: int) -> Term:
    return _scanned(x.flipped(axis), "add", axis).flipped(axis)


def _running_extreme(step: Step, axis: int) -> Term:
    """Each result's adjoint goes to the latest element that equalled the extreme."""
    w, x, y = step.w, step.operands[0], step.result
    sizes, count = step.g.sizes, w.term(1)
    for size in sizes:
        count = w.emit("py_mul", count, size)
    places = counting(w, count).reshaped(sizes, x.shape)
    sources = _scanned(w.where((x == y) | np.isnan(x), places, 0), "maximum", axis)
    total = w.emit("zeros", count, dtype=x.dtype)
    scatter(total, step.g.reshaped([count]), [sources.reshaped([count])])
    return total.reshaped(sizes, x.shape)


@derivative("accumulate")
def _accumulate(step: Step) -> None:
    w, x, name = step.w, step.operands[0], step.attr("ufunc")
    axis = step.attr("axis") % x.ndim
    if name == "add":
        step.add(0, _sums_from_end(step.g, axis))
    elif name == "multiply" and x.dtype.kind == "f":
        zeros = _scanned((x == 0).astype(np.dtype(np.int64)), "add", axis)
        is_first_zero = (x == 0) & (zeros == 1)
        past_it = _sums_from_end(step.g * _scanned(w.where(is_first_zero, 1, x), name, axis), axis)
        usual = _sums_from_end(step.g * step.result, axis) / x
        step.add(0, w.where(zeros == 0, usual, w.where(is_first_zero, past_it, 0)))
    elif name in ("maximum", "minimum") and x.dtype.kind == "f":
        step.add(0, _running_extreme(step, axis))
    else:
        raise NoRule


@derivative("reduce_segments")
def _reduce_segments(step: Step) -> None:
    w, starts = step.w, step.operands[1]
    if step.attr("ufunc") != "add":
        raise NoRule
    # A segment runs to the next start, or is one element if that does not lie beyond it.
    (length,), last = step.sizes(0), w.emit("py_sub", starts.size(0), 1)
    following = w.where(
        counting(w, starts.size(0)) == last, w.term(length), w.emit("roll", starts, -1)
    )
    counts = np.maximum(following - starts, 1)
    segment = w.emit("repeat", counting(w, starts.size(0)), counts, axis=0)
    shift = w.emit("gather", starts - (_scanned(counts, "add", 0) - counts), segment)
    with step.accumulating(0) as target:
        scatter(target, w.emit("gather", step.g, segment), [counting(w, segment.size(0)) + shift])
