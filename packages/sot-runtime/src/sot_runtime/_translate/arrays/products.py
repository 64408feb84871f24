"""Rules for products. Sums of products are left to NumPy's own loops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import find_loop

from ..core.numbers import expression, size_of
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import Const, Traced, Value
from . import elementwise
from .array_arguments import declining, given, only_if
from .array_building import (
    allocate,
    as_array,
    broadcast_sizes,
    common_size,
    converted,
    emitted,
    expand,
    flat,
    is_ordered,
    long_axes,
    place,
    select,
    transpose,
)

_BATCH = slice(-2)


def batch_sizes(t: Tracer, operands: Sequence[Traced]) -> list[Value]:
    """The batch's shape, if NumPy would lay it out in C order."""
    sizes = broadcast_sizes(t, operands, ignored=2)
    ordered = (is_ordered(each) or long_axes(each, _BATCH) <= 1 for each in operands)
    only_if(all(ordered))
    return sizes


def run_batch(
    t: Tracer, op: str, operands: Sequence[Traced], sizes: Sequence[Value], **attrs: object
) -> Traced:
    if not sizes:
        return emitted(t, op, *operands, **attrs)
    typed = operands[0].type.replace(shape=list(map(expression, sizes)), layout=DataLayout.C)
    return Traced(t.emit(op, *map(t.operand, operands), typed=typed, snapshot=None, **attrs))


def _multiplied(t: Tracer, left: Traced, right: Traced, **attrs: object) -> Traced:
    dtype = np.result_type(left.type.dtype, right.type.dtype)
    only_if(find_loop(np.matmul, [dtype] * 3))
    # NumPy converts an operand into C order, which decides its way through BLAS.
    only_if(all(each.type.dtype == dtype or is_ordered(each) for each in (left, right)))
    batch = batch_sizes(t, [left, right])
    # The op's rule can only prove this much about the layout.
    only_if(sum(expression(n) != 1 for n in batch) <= 1 or (is_ordered(left) and is_ordered(right)))
    rank = left.type.ndim, right.type.ndim
    common_size(t, [(left, rank[0] - 1), (right, max(rank[1] - 2, 0))])
    rows = [size_of(t, left, rank[0] - 2)] if rank[0] > 1 else []
    columns = [size_of(t, right, rank[1] - 1)] if rank[1] > 1 else []
    operands = [converted(t, each, dtype) for each in (left, right)]
    return run_batch(t, "matmul", operands, batch + rows + columns, **attrs)


@translates(np.matmul)
@declining
def product(t: Tracer, a: Value, b: Value, /) -> Value:
    return _multiplied(t, as_array(t, a), as_array(t, b))


@translates(np.dot)
@method(np.ndarray, "dot")
@declining
def dot(t: Tracer, a: Value, b: Value, /) -> Value:
    operands = [as_array(t, each) for each in (a, b)]
    only_if(all(each.type.ndim <= 2 for each in operands))
    return _multiplied(t, *operands, as_dot=True)


@translates(np.inner)
@declining
def _inner(t: Tracer, a: Value, b: Value, /) -> Value | None:
    right = as_array(t, b)
    return dot(t, a, transpose(t, right, (1, 0)) if right.type.ndim == 2 else right)


@translates(np.vdot)
@declining
def _vdot(t: Tracer, a: Value, b: Value, /) -> Value:
    """NumPy reshapes each operand, and calls the function that `matmul` calls for two vectors."""
    operands = [as_array(t, each) for each in (a, b)]
    only_if(all(each.type.ndim == 1 or each.type.layout is DataLayout.C for each in operands))
    return _multiplied(t, *(flat(t, each) for each in operands))


@translates(np.outer)
@declining
def _outer(t: Tracer, a: Value, b: Value, /) -> Value | None:
    column, row = (expand(t, flat(t, as_array(t, each)), [axis]) for each, axis in ((a, 1), (b, 0)))
    return elementwise.apply(t, np.multiply, column, row)


@translates(np.cross)
@declining
def _cross(t: Tracer, a: Value, b: Value, /) -> Value:
    operands = [as_array(t, each) for each in (a, b)]
    dtype = np.result_type(*(each.type.dtype for each in operands))
    only_if(all(each.type.shape[-1] == 3 for each in operands))
    result = allocate(t, [*broadcast_sizes(t, operands, ignored=1), Const(3)], dtype)
    u, v = (
        [converted(t, select(t, each, each.type.ndim - 1, i), dtype) for i in range(3)]
        for each in operands
    )
    for axis, (i, j) in enumerate(((1, 2), (2, 0), (0, 1))):
        terms = [given(elementwise.apply(t, np.multiply, u[p], v[q])) for p, q in ((i, j), (j, i))]
        place(
            t, result, result.type.ndim - 1, axis, given(elementwise.apply(t, np.subtract, *terms))
        )
    return result
