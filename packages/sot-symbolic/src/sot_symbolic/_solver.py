"""Write one expression in terms of others whose values are at hand."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ._expr import DimExpr, Integer, Symbol, linear


class Solver:
    """Gaussian elimination over the integers, with each term as an unknown.

    `known` maps an expression to a formula for its value. A product is never divided by one of
    its factors, since that factor may be 0.
    """

    def __init__(self, known: Mapping[DimExpr, DimExpr]) -> None:
        self._known = known
        # Pivot term -> (expression, formula). No row holds the pivot of an earlier one.
        self._rows: dict[DimExpr, tuple[DimExpr, DimExpr]] = {}
        self._terms = dict.fromkeys(term for expr in known for term in linear(expr)[0])
        for expr in sorted(known, key=_difficulty):
            self._add_row(expr, known[expr])

        # A term such as `m*n` is known once its operands are, which may in turn solve others.
        waiting = [term for term in self._terms if term.operands]
        while ready := {t: f for t in waiting if (f := self._from_operands(t)) is not None}:
            for term, formula in ready.items():
                self._add_row(term, formula)
            waiting = [term for term in waiting if term not in ready]

    def solve(self, expr: DimExpr) -> DimExpr | None:
        """A formula for `expr`, if one is found."""
        if isinstance(expr, Integer):
            return expr
        if expr in self._known:
            return self._known[expr]
        scale, formula, rest = self._reduce(expr)
        terms, offset = linear(rest)
        for term, coefficient in terms.items():
            part = None if term in self._terms else self._from_operands(term)
            if part is None:
                return None
            formula += coefficient * part
        return (formula + offset) // scale

    def _from_operands(self, term: DimExpr) -> DimExpr | None:
        if isinstance(term, Symbol):
            return None
        formulas = []
        for operand in term.operands:
            formula = self.solve(operand)
            if formula is None:
                return None
            formulas.append(formula)
        return type(term)(*formulas)

    def _add_row(self, expr: DimExpr, value: DimExpr) -> None:
        scale, formula, rest = self._reduce(expr)
        if terms := linear(rest)[0]:
            self._rows[next(iter(terms))] = rest, scale * value - formula

    def _reduce(self, expr: DimExpr) -> tuple[int, DimExpr, DimExpr]:
        """`scale`, `formula` and a `rest` with no pivot, where `scale*expr == formula + rest`."""
        scale, formula, rest = 1, DimExpr.of(0), expr
        for pivot, (row, value) in self._rows.items():
            if wanted := linear(rest)[0].get(pivot):
                offered = linear(row)[0][pivot]
                grow = abs(offered) // math.gcd(wanted, offered)
                count = wanted * grow // offered
                scale *= grow
                formula, rest = grow * formula + count * value, grow * rest - count * row
        return scale, formula, rest


def _difficulty(expr: DimExpr) -> tuple[int, int, bool]:
    """Plain sizes come first, so that formulas read them in preference."""
    terms, offset = linear(expr)
    return len(terms), sum(map(abs, terms.values())), offset != 0
