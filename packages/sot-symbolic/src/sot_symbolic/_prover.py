"""A bounded search for bounds, which unlike plain intervals sees that terms are related."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from ._choice import Broadcast, Extremum
from ._division import Div, Mod
from ._expr import DimExpr, ExpressionLimitError, Integer, from_linear, linear, weighted_sum
from ._range import (
    EVERYTHING,
    Bound,
    Interval,
    ceil_divide,
    interval_of,
    plus,
    times,
)

_MAX_STEPS = 300  # for each bound; past it the best one found so far stands
_MAX_CHAIN = 16


def primitive(expr: DimExpr) -> tuple[int, DimExpr, int]:
    """`scale`, `core` and `offset`, with one core for all of `scale*core + offset`."""
    terms, offset = linear(expr)
    scale = math.gcd(*terms.values())
    if next(iter(terms.values())) < 0:
        scale = -scale
    if scale == 1 and not offset:
        return 1, expr, 0
    return scale, from_linear({term: k // scale for term, k in terms.items()}), offset


class Prover:
    """Bounds that follow from `stated`, which holds an interval for each of some cores."""

    def __init__(self, stated: Mapping[DimExpr, Interval]) -> None:
        self._stated = stated
        self._steps = 0

    def interval(self, expr: DimExpr) -> Interval:
        return interval_of(expr, self._stated_interval)

    def lower_bound(self, expr: DimExpr, goal: Bound = math.inf) -> Bound:
        """The best lower bound found. The search ends early on reaching `goal`."""
        self._steps = 0
        return self._search(expr, goal, frozenset())

    def at_least(self, expr: DimExpr, bound: int) -> bool:
        return self.lower_bound(expr, bound) >= bound

    def _stated_interval(self, expr: DimExpr) -> Interval:
        if not self._stated:
            return EVERYTHING
        scale, core, offset = primitive(expr)
        low, high = self._stated.get(core, EVERYTHING)
        if scale < 0:
            low, high = high, low
        return plus(times(low, scale), offset), plus(times(high, scale), offset)

    def _search(self, expr: DimExpr, goal: Bound, gone: frozenset[DimExpr]) -> Bound:
        """Cancel one term at a time against a fact; `gone` holds those cancelled so far."""
        self._steps += 1
        best, ceiling = self.interval(expr)
        if len(gone) >= _MAX_CHAIN:
            return best
        goal = min(goal, ceiling)
        for term, coefficient in linear(expr)[0].items():
            if best >= goal or self._steps > _MAX_STEPS:
                break
            try:
                for bound in self._without(term, coefficient, expr, goal, gone):
                    best = max(best, bound)
                    if best >= goal or self._steps > _MAX_STEPS:
                        break
            except ExpressionLimitError:
                self._steps += 1  # this route grew too large, and others may not
        return best

    def _without(
        self, term: DimExpr, coefficient: int, expr: DimExpr, goal: Bound, gone: frozenset[DimExpr]
    ) -> Iterator[Bound]:
        """A lower bound on `expr` for each way to be rid of `term`."""
        deeper = gone | {term}
        if isinstance(term, Broadcast) or (
            isinstance(term, Extremum) and term.SIGN * coefficient < 0
        ):  # the term is one of its operands, so the worst of them gives a bound
            worst: Bound = math.inf
            for arm in term.operands:
                if worst == -math.inf or self._steps > _MAX_STEPS:
                    break
                case = weighted_sum([(expr, 1), (term, -coefficient), (arm, coefficient)])
                worst = min(worst, self._search(case, min(goal, worst), deeper))
            else:
                yield worst
        for fact in self._facts(term):
            terms = linear(fact)[0]
            weight = terms.get(term, 0)
            if weight * coefficient > 0 and gone.isdisjoint(terms):
                scale = abs(weight)  # scale*expr >= rest, since fact >= 0
                rest = weighted_sum([(expr, scale), (fact, -abs(coefficient))])
                rest_goal = plus(times(plus(goal, -1), scale), 1)
                yield ceil_divide(self._search(rest, rest_goal, deeper), scale)

    def _facts(self, term: DimExpr) -> Iterator[DimExpr]:
        """Expressions that hold `term` and are never negative."""
        if isinstance(term, Extremum):
            for arm in term.operands:
                yield weighted_sum([(term, term.SIGN), (arm, -term.SIGN)])
        elif isinstance(term, Div | Mod):
            yield from self._division_facts(term)
        for core, (low, high) in self._stated.items():
            if core != term and term in linear(core)[0]:  # intervals already use a lone term's
                if isinstance(low, int):
                    yield core - low
                if isinstance(high, int):
                    yield high - core

    def _division_facts(self, term: Div | Mod) -> Iterator[DimExpr]:
        a, b = term.operands
        if self.interval(b)[0] < 1:
            return
        if self.interval(a)[0] >= 0:
            yield a - term
        if isinstance(term, Mod):
            yield b - 1 - term
        elif isinstance(b, Integer):
            remainder = a - b * term
            yield remainder
            yield b - 1 - remainder
