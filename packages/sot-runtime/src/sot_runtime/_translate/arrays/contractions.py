"""Rules for `einsum`, `tensordot` and `kron`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels.einsum_orders import Contraction, find_tree, read_subscripts
from sot_runtime._lower.kernels.sum_trees import Tree

from ..core.numbers import compute, count_of, expression, size_of
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import MAX_RANK, Const, Traced, Value
from .array_arguments import (
    array_of,
    distinct_axes,
    given,
    known_integer,
    listed,
    only_if,
    require,
    roomy,
)
from .array_building import (
    ZERO,
    common_size,
    copied,
    emitted,
    expand,
    is_ordered,
    reshape,
    select,
    transpose,
)
from .formulas import all_or_nothing, formula, ufunc
from .products import dot

_TWO = Const(2)
_MAX_TERMS = 36


def _factor(t: Tracer, array: Traced, labels: str, output: str, place: dict[str, int]) -> Traced:
    """An operand at one place along the summed axes, lined up with the result."""
    for axis in reversed(range(len(labels))):
        if labels[axis] in place:
            array = select(t, array, axis, place[labels[axis]])
    if not (kept := [label for label in labels if label in output]):
        return array
    order = [kept.index(label) for label in output if label in kept]
    array = array if order == sorted(order) else transpose(t, array, order)
    return expand(t, array, (axis for axis, label in enumerate(output) if label not in kept))


@translates(np.einsum)
@formula
def _einsum(t: Tracer, subscripts: Value, /, *operands: Value) -> Value:
    """A sum over a few terms, as elementwise arithmetic in the order that NumPy is seen to use."""
    text, arrays = given(t.specialise(subscripts)).value, list(map(array_of, operands))
    only_if(type(text) is str and arrays)
    inputs, output = given(read_subscripts(text, [each.type.ndim for each in arrays]))
    dtype, layouts = arrays[0].type.dtype, [each.type.layout for each in arrays]
    only_if(dtype.char in "fd" and all(each.type.dtype == dtype for each in arrays))
    only_if({DataLayout.C, DataLayout.F}.issuperset(layouts) and len(output) <= MAX_RANK)
    axes: dict[str, list[tuple[Traced, int]]] = {}
    for array, labels in zip(arrays, inputs, strict=True):
        for axis, label in enumerate(labels):
            axes.setdefault(label, []).append((array, axis))
    sizes = {label: common_size(t, each) for label, each in axes.items()}
    known = {label: expression(size).constant for label, size in sizes.items()}
    summed = {label: size or 0 for label, size in known.items() if label not in output}
    only_if(0 < math.prod(summed.values()) <= _MAX_TERMS and (summed or len(arrays) > 1))
    for label in output:  # NumPy's loops would pass over an axis of size 1
        require(t, sizes[label], "ge", 1 if known[label] else 2)
    orders = "".join("C" if layout is DataLayout.C else "F" for layout in layouts)
    tree = given(find_tree(Contraction(text, inputs, output, tuple(known.items()), orders, dtype)))
    places = [dict(zip(summed, each, strict=True)) for each in np.ndindex(*summed.values())]
    # Every read comes before the arithmetic, which then fuses.
    factors = [
        [_factor(t, x, labels, output, place) for x, labels in zip(arrays, inputs, strict=True)]
        for place in places
    ]

    def total(tree: Tree) -> Traced:
        if isinstance(tree, int):
            return reduce(lambda a, b: ufunc(t, np.multiply, a, b), factors[tree])
        return ufunc(t, np.add, total(tree.left), total(tree.right))

    result = ufunc(t, np.add, total(tree), ZERO)
    return result if is_ordered(result) else copied(t, result)


def _as_matrix(t: Tracer, array: Traced, rows: Sequence[int], columns: Sequence[int]) -> Traced:
    """A view where NumPy's `reshape` gives one, since BLAS rounds by the layout."""
    sizes, order = [count_of(t, array, tuple(axes)) for axes in (rows, columns)], [*rows, *columns]
    array = array if order == sorted(order) else transpose(t, array, order)
    if len(rows) == len(columns) == 1:
        return array
    if array.type.layout is DataLayout.C:
        return reshape(t, array, sizes)
    return emitted(t, "regroup", array, *sizes)


@translates(np.tensordot)
@all_or_nothing
def _tensordot(t: Tracer, /, a: Value, b: Value, axes: Value = _TWO) -> Value:
    left, right = array_of(a), array_of(b)
    ranks = left.type.ndim, right.type.ndim
    if (pair := listed(t, axes)) is None:
        count = known_integer(t, roomy(t, axes))
        only_if(0 < count <= min(ranks))
        ours, theirs = list(range(ranks[0] - count, ranks[0])), list(range(count))
    else:
        only_if(len(pair) == 2)
        ours, theirs = (distinct_axes(t, x, rank) for x, rank in zip(pair, ranks, strict=True))
    only_if(len(ours) == len(theirs) and 0 < sum(ranks) - 2 * len(ours) <= MAX_RANK)
    for i, j in zip(ours, theirs, strict=True):
        common_size(t, [(left, i), (right, j)])
    rows = [axis for axis in range(ranks[0]) if axis not in ours]
    columns = [axis for axis in range(ranks[1]) if axis not in theirs]
    sizes = [*(size_of(t, left, i) for i in rows), *(size_of(t, right, j) for j in columns)]
    matrices = _as_matrix(t, left, rows, ours), _as_matrix(t, right, theirs, columns)
    return reshape(t, array_of(given(dot(t, *matrices))), sizes)


@translates(np.kron)
@formula
def _kron(t: Tracer, /, a: Value, b: Value) -> Value:
    left, right = array_of(a), array_of(b)
    rank = left.type.ndim
    only_if(right.type.ndim == rank and left.type.layout is right.type.layout is DataLayout.C)
    sizes = [compute(t, "mul", size_of(t, left, i), size_of(t, right, i)) for i in range(rank)]
    spread = expand(t, left, range(1, 2 * rank, 2)), expand(t, right, range(0, 2 * rank, 2))
    blocks = ufunc(t, np.multiply, *spread)
    only_if(blocks.type.layout is DataLayout.C)
    return reshape(t, blocks, sizes)
