"""The common shape of elementwise operands, where only the run knows some of their sizes."""

from __future__ import annotations

from collections.abc import Sequence

from sot_infermeta import DataLayout, MetaTensor
from sot_symbolic import DimExpr

from ..core import numbers
from ..core.tracer import Tracer
from ..core.values import Const, Traced, Value, is_array

Shape = tuple[DimExpr, ...]


def _agree(t: Tracer, axes: Sequence[tuple[Traced, int]], fixed: bool) -> DimExpr | None:
    """The one size of these axes, checked on each run unless it is proved."""
    sizes = {array.type.shape[axis]: (array, axis) for array, axis in reversed(axes)}
    first = axes[0][0].type.shape[axes[0][1]]
    if len(sizes) == 1:
        return first
    hints = {size: t.graph.hint(size) for size in sizes}
    if len(set(hints.values()) - {None}) > 1:
        return None
    # The best known size is kept, since other statements are the most likely to share it.
    best = min(reversed(sizes), key=lambda size: (size.constant is None, hints[size] is None))
    kept = first if fixed else best
    for size, place in sizes.items():
        if size != kept:
            pair = numbers.size_of(t, *place), numbers.size_of(t, *sizes[kept])
            t.check(numbers.compute(t, "eq", *pair))
    return kept


def broadcast(t: Tracer, arrays: Sequence[Traced], onto_first: bool = False) -> Shape | None:
    """The common shape. Only an axis whose size is the constant 1 is stretched."""
    rank = max(array.type.ndim for array in arrays)
    if onto_first and arrays[0].type.ndim < rank:
        return None
    shape = []
    for back in range(rank, 0, -1):
        axes = [(a, a.type.ndim - back) for a in arrays if a.type.ndim >= back]
        spanning = [(array, axis) for array, axis in axes if array.type.shape[axis] != 1]
        if onto_first and spanning and spanning[0][0] is not arrays[0]:
            return None
        size = _agree(t, spanning, onto_first) if spanning else DimExpr.of(1)
        if size is None:
            return None
        shape.append(size)
    return tuple(shape)


def _unknowns(t: Tracer, array: Traced) -> list[int]:
    shape = array.type.shape
    return [sum(t.graph.hint(n) is None for n in shape), sum(n.constant is None for n in shape)]


def stretched(t: Tracer, value: Value, model: Traced) -> Value:
    """`value`, with the sizes of `model` wherever its own may turn out to be 1."""
    if not is_array(value) or value.type.ndim > model.type.ndim:
        return value
    skipped = model.type.ndim - value.type.ndim
    for axis, size in enumerate(value.type.shape):
        wanted = model.type.shape[skipped + axis]
        if size.constant is not None or size == wanted or wanted == 1:
            continue
        if t.graph.hint(size) in (None, 1) and not t.graph.at_most(2, size):
            own, other = numbers.size_of(t, value, axis), numbers.size_of(t, model, skipped + axis)
            either = (numbers.compute(t, "eq", own, each) for each in (other, Const(1)))
            t.check(numbers.compute(t, "or", *either))
            shape = [wanted if each == axis else n for each, n in enumerate(value.type.shape)]
            layout = DataLayout.ORDERED if len(shape) == 1 else DataLayout.ANY
            typed = value.type.replace(shape=shape, layout=layout)
            value = Traced(
                t.emit("stretch", value.symbol, t.operand(other), typed=typed, axis=axis)
            )
    return value


def model_among(t: Tracer, arrays: Sequence[Traced]) -> Traced | None:
    """The best known operand that spans every axis, and so settles the result's layout."""
    rank = max(array.type.ndim for array in arrays)
    long = {back for a in arrays for back, n in enumerate(a.type.shape[::-1]) if n != 1}
    spanning = [
        array
        for array in arrays
        if array.type.ndim == rank
        and array.type.layout.implies(DataLayout.ORDERED)
        and all(array.type.shape[~back] != 1 for back in long)
    ]
    return min(spanning, key=lambda array: _unknowns(t, array), default=None)


def within(type_: MetaTensor, shape: Shape) -> MetaTensor:
    own = shape[len(shape) - type_.ndim :]
    if type_.shape == own:
        return type_
    return type_.replace(shape=[1 if a == 1 else b for a, b in zip(type_.shape, own, strict=True)])
