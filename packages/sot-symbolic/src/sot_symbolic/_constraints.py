"""What is known of some sizes, and what follows from it."""

from __future__ import annotations

import contextlib
import enum
import math
from collections.abc import Iterator

from ._choice import Broadcast, Extremum
from ._division import Div, Mod
from ._expr import (
    DimExpr,
    DimLike,
    ExpressionLimitError,
    Integer,
    Symbol,
    canonical_order,
    linear,
    rebuild,
)
from ._prover import Prover, primitive
from ._range import (
    EVERYTHING,
    Interval,
    Range,
    ceil_divide,
    floor_divide,
    intersect,
    plus,
    to_interval,
    to_range,
)


class Answer(enum.Enum):
    """A claim holds for every allowed value of the symbols, for none, or we cannot tell."""

    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"

    def __bool__(self) -> bool:
        raise TypeError("an Answer has three values: compare it, as in `is Answer.PROVED`")


class ContradictionError(ValueError):
    """A new constraint cannot hold together with the earlier ones."""


class Constraints:
    """A growing set of facts. Answers speak of the values where the expressions are defined."""

    __slots__ = ("_bounds", "_broadcastable", "_solved")

    def __init__(self) -> None:
        self._solved: dict[str, DimExpr] = {}  # a solved symbol appears nowhere else
        self._bounds: dict[DimExpr, Interval] = {}  # keyed as `primitive` gives
        self._broadcastable: set[frozenset[DimExpr]] = set()

    def copy(self) -> Constraints:
        """The same facts, to be added to independently."""
        twin = Constraints()
        twin._solved = self._solved.copy()
        twin._bounds = self._bounds.copy()
        twin._broadcastable = self._broadcastable.copy()
        return twin

    __copy__ = copy

    def add_bounds(self, expr: DimLike, lower: int | None = None, upper: int | None = None) -> None:
        """State that `lower <= expr <= upper`."""
        expr, interval = DimExpr.of(expr), to_interval(lower, upper)
        with self._adding("{} <= {} <= {}", interval[0], expr, interval[1]):
            self._bound(expr, interval)

    def add_equal(self, a: DimLike, b: DimLike) -> None:
        """State that `a == b`."""
        difference = DimExpr.of(a) - DimExpr.of(b)
        with self._adding("{} == {}", a, b):
            self._bound(difference, (0, 0))

    def add_broadcastable(self, a: DimLike, b: DimLike) -> None:
        """State that the sizes are equal, or that one of them is 1."""
        a, b = DimExpr.of(a), DimExpr.of(b)
        with self._adding("that {} broadcasts with {}", a, b):
            self._broadcastable.add(frozenset((self._resolve(a), self._resolve(b))))

    def equal(self, a: DimLike, b: DimLike) -> Answer:
        """Is `a == b`?"""
        prover = Prover(self._bounds)
        for form in self._differences(a, b):
            terms, offset = linear(form)
            if not terms:
                return Answer.REFUTED if offset else Answer.PROVED
            if offset % math.gcd(*terms.values()):
                return Answer.REFUTED
            low, high = prover.lower_bound(form, 1), -prover.lower_bound(-form, 1)
            if low > 0 or high < 0:
                return Answer.REFUTED
            if low == high:
                return Answer.PROVED
        return Answer.UNKNOWN

    def less_equal(self, a: DimLike, b: DimLike) -> Answer:
        """Is `a <= b`?"""
        prover = Prover(self._bounds)
        for form in self._differences(b, a):
            if prover.at_least(form, 0):
                return Answer.PROVED
            if prover.at_least(-form, 1):
                return Answer.REFUTED
        return Answer.UNKNOWN

    def broadcastable(self, a: DimLike, b: DimLike) -> Answer:
        """Are the sizes equal, or is one of them 1?"""
        answers = {self.equal(x, y) for x, y in ((a, b), (a, 1), (b, 1))}
        if Answer.PROVED in answers:
            return Answer.PROVED
        if answers == {Answer.REFUTED}:
            return Answer.REFUTED
        with contextlib.suppress(ArithmeticError, ValueError):
            if self._stated_broadcastable(self._resolve(a), self._resolve(b)):
                return Answer.PROVED
        return Answer.UNKNOWN

    def range_of(self, expr: DimLike, *, search: bool = True) -> Range:
        """Bounds that the value never leaves. They need not be the tightest.

        Without `search` they come from interval arithmetic alone, in time linear in `expr`.
        """
        if not search:
            return to_range(Prover(self._bounds).interval(DimExpr.of(expr)))
        prover, interval = Prover(self._bounds), EVERYTHING
        for form in self._differences(expr, 0):
            interval = intersect(interval, (prover.lower_bound(form), -prover.lower_bound(-form)))
        return to_range(interval)

    def simplify(self, expr: DimLike) -> DimExpr:
        """An expression of the same value, without what the facts decide."""
        return _simplify(self._resolve(expr), Prover(self._bounds))

    def _resolve(self, expr: DimLike) -> DimExpr:
        expr = DimExpr.of(expr)
        solved = {name: self._solved[name] for name in expr.symbols if name in self._solved}
        return expr.substitute(solved) if solved else expr

    def _differences(self, a: DimLike, b: DimLike) -> Iterator[DimExpr]:
        """Ways to write `a - b`, cheapest first: a fact may match any one of them."""
        a, b = DimExpr.of(a), DimExpr.of(b)
        # With no form to try, because it is too large or nowhere defined, the answer is unknown.
        with contextlib.suppress(ArithmeticError, ValueError):
            plain = self._resolve(a - b)
            yield plain
            simple = _simplify(plain, Prover(self._bounds))
            if simple != plain:
                yield simple
            expanded = _without_remainders(simple)
            if expanded != simple:
                yield expanded

    def _stated_broadcastable(self, a: DimExpr, b: DimExpr) -> bool:
        left, right = (set(x.operands) if isinstance(x, Broadcast) else {x} for x in (a, b))
        return frozenset((a, b)) in self._broadcastable or all(
            frozenset((x, y)) in self._broadcastable for x in left - right for y in right - left
        )

    @contextlib.contextmanager
    def _adding(self, claim: str, *parts: object) -> Iterator[None]:
        """Add a fact and its consequences, or else change nothing."""
        before = self.copy()
        try:
            yield
            self._settle_broadcasts()
        except BaseException as error:
            self._solved, self._bounds = before._solved, before._bounds
            self._broadcastable = before._broadcastable
            impossible = isinstance(error, ValueError | ZeroDivisionError)
            if impossible and not isinstance(error, ExpressionLimitError):
                message = f"the constraint {claim.format(*parts)} cannot hold"
                raise ContradictionError(message) from None
            raise

    def _bound(self, expr: DimExpr, interval: Interval) -> None:
        pending = [(expr, interval)]
        while pending:
            expr, (low, high) = pending.pop()
            expr = self._resolve(expr)
            prover = Prover(self._bounds)
            if isinstance(high, int) and prover.at_least(expr, high + 1):
                raise ContradictionError
            if isinstance(low, int) and prover.at_least(-expr, 1 - low):
                raise ContradictionError
            if isinstance(expr, Integer):
                continue
            scale, core, offset = primitive(expr)
            low, high = plus(low, -offset), plus(high, -offset)
            if scale < 0:
                scale, low, high = -scale, -high, -low
            tightened = ceil_divide(low, scale), floor_divide(high, scale)
            low, high = self._bounds[core] = intersect(
                tightened, self._bounds.get(core, EVERYTHING)
            )
            if low > high:
                raise ContradictionError
            if low == high and isinstance(low, int):
                pending += self._solve(core, low)

    def _solve(self, core: DimExpr, value: int) -> list[tuple[DimExpr, Interval]]:
        """Eliminate a symbol by `core == value`, and give the bounds that must be stated anew."""
        terms = linear(core)[0]
        for term, coefficient in reversed(list(terms.items())):
            if not isinstance(term, Symbol) or abs(coefficient) != 1:
                continue
            solution = (value - core) * coefficient + term
            if term.name in solution.symbols:
                continue
            change = {term.name: solution}
            self._solved = {k: old.substitute(change) for k, old in self._solved.items()} | change
            self._broadcastable = {
                frozenset(size.substitute(change) for size in pair) for pair in self._broadcastable
            }
            stale = [key for key in self._bounds if term.name in key.symbols]
            return [(key, self._bounds.pop(key)) for key in stale]
        return []

    def _settle_broadcasts(self) -> None:
        """Where only one of the three ways to broadcast is left, state it."""
        for _ in range(len(self._broadcastable)):  # each round settles one pair
            for pair in sorted(self._broadcastable, key=lambda pair: sorted(map(str, pair))):
                if len(pair) == 1 or Integer(1) in pair:
                    continue
                a, b = sorted(pair, key=canonical_order)
                ways = [x for x in (a - b, a - 1, b - 1) if self.equal(x, 0) is not Answer.REFUTED]
                if not ways:
                    raise ContradictionError
                if len(ways) == 1:
                    self._broadcastable.discard(pair)
                    self._bound(ways[0], (0, 0))
                    break
            else:
                return


def _simplify(expr: DimExpr, prover: Prover) -> DimExpr:
    low, high = prover.interval(expr)
    if low == high and isinstance(low, int):
        return Integer(low)
    expr = rebuild(expr, lambda operand: _simplify(operand, prover))
    if isinstance(expr, Extremum):
        arms = list(expr.operands)
        for arm in expr.operands:
            others = [other for other in arms if other is not arm]
            if any(prover.at_least((other - arm) * expr.SIGN, 0) for other in others):
                arms = others
        return type(expr)(*arms)
    if isinstance(expr, Broadcast):
        for size in expr.operands:
            if prover.at_least(size, 2) or prover.at_least(-size, 0):
                return size  # it is not 1, so it is never stretched
    if isinstance(expr, Div | Mod):
        a, b = expr.operands
        for quotient in {0, prover.interval(Div(a, b))[0]}:
            if isinstance(quotient, int):
                rest = a - quotient * b
                if prover.at_least(rest, 0) and prover.at_least(b - rest, 1):
                    return Integer(quotient) if isinstance(expr, Div) else rest
    return expr


def _without_remainders(expr: DimExpr) -> DimExpr:
    expr = rebuild(expr, _without_remainders)
    if isinstance(expr, Mod):
        a, b = expr.operands
        return a - b * Div(a, b)
    return expr
