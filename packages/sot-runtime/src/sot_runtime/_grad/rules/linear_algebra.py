"""Rules for matrix products and for `np.linalg`."""

from __future__ import annotations

import numpy as np

from sot_infermeta import DataLayout, MetaTensor

from ..step import Step
from ..terms import Term
from .indexing import counting, product
from .table import derivative


def _batched(
    op: str, operands: list[Term], core: list[Term], axes: list[int], **attrs: object
) -> Term:
    """An op on stacks of matrices. Each of its own axes is an axis of one of the operands."""
    rank = max(each.ndim for each in operands)
    batch = [
        min((x.shape[-back] for x in operands if x.ndim >= back), key=lambda size: size == 1)
        for back in range(rank, 2, -1)
    ]
    shape = [*batch, *(x.shape[axis] for x, axis in zip(core, axes, strict=True))]
    if len(batch) > 1:  # only then is the result sure to be in C order
        operands = [
            x if x.type.layout.implies(DataLayout.ORDERED) else x.in_c_order() for x in operands
        ]
    return operands[0].writer.emit(
        op, *operands, typed=MetaTensor(operands[0].dtype, shape), **attrs
    )


def _times(a: Term, b: Term) -> Term:
    if a.shape[-1] == 1:
        return a.writer.apply(np.multiply, [a, b])
    return _batched("matmul", [a, b], [a, b], [-2, -1], as_dot=False)


def _solved(a: Term, b: Term) -> Term:
    return _batched("linalg", [a, b], [b, b], [-2, -1], name="solve")


def _inverse(a: Term) -> Term:
    return _batched("linalg", [a], [a, a], [-2, -1], name="inv")


def _as_rows(x: Term) -> Term:
    return x.reshaped([product(x.writer, x.sizes[:-1]), x.size(-1)])


def _with_axes(x: Term, *axes: int) -> Term:
    """Like `expanded`, but a scalar is left to broadcast."""
    return x.expanded(*axes) if x.is_array else x


@derivative("matmul")
def _matmul(step: Step) -> None:
    a, b = step.operands
    if a.ndim == b.ndim == 1:
        for operand, other in enumerate((b, a)):
            if step.wanted[operand]:
                step.add(operand, step.thin * other.conj(), is_fresh=True)
        return
    g = step.g.in_c_order()
    g = g.expanded(-1) if b.ndim == 1 else g.expanded(-2) if a.ndim == 1 else g
    if step.wanted[0]:
        rows = _times(g, b.conj().expanded(0) if b.ndim == 1 else b.conj().mT)
        _add(step, 0, rows)
    if step.wanted[1]:
        left = a.conj().expanded(0) if a.ndim == 1 else a.conj()
        if b.ndim <= 2 < left.ndim:  # one product in place of a sum of them
            left, g = _as_rows(left), _as_rows(g)
        columns = _times(left.mT, g)
        _add(step, 1, columns.selected(-1, 0) if b.ndim == 1 else columns)


def _add(step: Step, operand: int, fresh: Term) -> None:
    if fresh.shape == step.operands[operand].shape:
        step.add(operand, fresh, is_fresh=True)
    else:
        step.add_fitted(operand, fresh)


def _solve(step: Step) -> None:
    (a, b), x, g = step.operands, step.result, step.g
    is_vector = b.ndim == 1
    moved = _solved(a.mT, g.expanded(-1) if is_vector else g)
    if step.wanted[0]:
        step.add_fitted(0, -_times(moved, x.expanded(-2) if is_vector else x.mT))
    step.add_fitted(1, moved.selected(-1, 0) if is_vector else moved)


def _cholesky(step: Step) -> Term:
    """NumPy reads the lower triangle alone, so that is where the gradient goes."""
    w, factor = step.w, step.result
    place = counting(w, factor.size(-1))
    halved = (np.sign(place.expanded(1) - place) + 1) / 2
    inner = _times(factor.mT, step.g.in_c_order()) * halved
    both = _solved(factor.mT, _solved(factor.mT, inner).mT)
    return w.apply(np.multiply, [both + both.mT, halved])


@derivative("linalg")
def _linalg(step: Step) -> None:
    a, y = step.operands[0], step.result
    match step.attr("name"):
        case "solve":
            _solve(step)
        case "inv":
            step.add(0, -_times(_times(y.mT, step.g.in_c_order()), y.mT))
        case "det":
            step.add(0, _with_axes(step.g * y, -1, -2) * _inverse(a).mT)
        case "slogdet":
            step.add(0, step.g.sliced(-1, 1, 1).expanded(-1) * _inverse(a).mT)
        case _:
            step.add(0, _cholesky(step))
