"""Rules for arithmetic, on arrays and on scalars, and for conversions and random draws."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..partials import PARTIALS, SPECIAL_PARTIALS, Partial, chained, partials_of
from ..step import NoRule, Step
from ..terms import Term
from .table import derivative

_OPERATORS = {
    "py_add": "add",
    "py_sub": "subtract",
    "py_mul": "multiply",
    "py_truediv": "divide",
    "py_mod": "remainder",
    "py_pow": "power",
    "scalar_power": "power",
    "py_neg": "negative",
    "py_abs": "absolute",
    "py_min": "minimum",
    "py_max": "maximum",
    "modulus": "hypot",
}
_FLOAT, _COMPLEX = np.dtype(float), np.dtype(complex)


def _by_partials(step: Step, partials: Sequence[Partial] | None) -> None:
    if partials is None:
        raise NoRule
    operands, g = step.operands[: len(partials)], step.thin
    if step.statement.op.name == "conjugate":
        g = g.conj()
    try:
        terms = [
            chained(g, partial(step.result, *operands)) if wanted and partial else None
            for wanted, partial in zip(step.wanted, partials, strict=False)
        ]
    except NotImplementedError:
        raise NoRule from None
    for operand, term in enumerate(terms):
        if term is not None:
            step.add_summed(operand, term)


@derivative(*PARTIALS, *_OPERATORS)
def _arithmetic(step: Step) -> None:
    name = step.statement.op.name
    _by_partials(step, PARTIALS[_OPERATORS.get(name, name)])


@derivative("ufunc")
def _foreign(step: Step) -> None:
    _by_partials(step, partials_of(step.attr("function")))


@derivative("py_math")
def _math(step: Step) -> None:
    name = step.attr("name")
    known = "power" if name == "pow" else f"arc{name[1:]}" if name[0] == "a" else name
    _by_partials(step, PARTIALS.get(known) or SPECIAL_PARTIALS.get(name))


@derivative("cast", "py_cast")
def _convert(step: Step) -> None:
    step.add_summed(0, step.thin)


@derivative("per_item")
def _per_item(step: Step) -> None:
    step.add(0, step.thin / step.operands[1].astype(_FLOAT))


@derivative("where", "choose")
def _where(step: Step) -> None:
    condition, g = step.operands[0], step.thin
    for operand, arms in ((1, (g, 0)), (2, (0, g))):
        if step.wanted[operand]:
            step.add_summed(operand, step.w.where(condition, *arms))


@derivative("roll")
def _roll(step: Step) -> None:
    shifts = [step.w.emit("py_neg", shift) for shift in step.operands[1:]]
    step.add(0, step.w.emit("roll", step.g, *shifts), is_fresh=True)


def _first(cell: Term) -> Term:
    return cell.writer.emit("load", cell, *[0] * cell.ndim) if cell.is_array else cell


@derivative("cell")
def _cell(step: Step) -> None:
    step.add(0, _first(step.thin.astype(step.operands[0].dtype)))


@derivative("complex_of")
def _complex_of(step: Step) -> None:
    for operand in range(2):
        step.add(operand, _first(step.thin.part(imaginary=bool(operand))))


@derivative("complex_part")
def _complex_part(step: Step) -> None:
    cell = step.w.emit("zeros", 1, dtype=_COMPLEX)
    step.w.emit("store", cell.part(step.attr("imag")), step.thin, 0)
    step.add(0, cell)


@derivative("progression")
def _progression(step: Step) -> None:
    w, g = step.w, step.g
    later = (g * w.emit("progression", *map(g.dtype.type, (0, 1)), g.size(0))).reduced([0])
    step.add(0, g.reduced([0]) - later)
    step.add(1, later)


@derivative("draw")
def _draw(step: Step) -> None:
    """A draw is its location and its scale applied to noise, which is held fixed."""
    (_, a, b, *_), y, method = step.operands, step.result, step.attr("method")
    if method == "exponential":
        step.add_summed(2, step.thin * y / b)
    elif method == "normal":
        step.add_summed(1, step.thin)
        if step.wanted[2]:
            step.add_summed(2, step.thin * (y - a) / b)
    elif method == "uniform":
        upper = step.thin * (y - a) / (b - a)
        step.add_summed(1, step.thin - upper)
        step.add_summed(2, upper)
