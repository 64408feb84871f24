"""Interval arithmetic over expressions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ._choice import Broadcast, Max, Min
from ._division import Div, Mod
from ._expr import Add, DimExpr, Integer, Mul, Negative, as_int

# An int, or an infinity. The two never meet in arithmetic: a wide int would overflow a float.
Bound: TypeAlias = int | float
Interval: TypeAlias = tuple[Bound, Bound]

EVERYTHING: Interval = (-math.inf, math.inf)


class Range(NamedTuple):
    """Inclusive bounds. `None` is no bound."""

    lower: int | None
    upper: int | None


def to_interval(lower: int | None, upper: int | None) -> Interval:
    low = -math.inf if lower is None else as_int(lower)
    high = math.inf if upper is None else as_int(upper)
    if low > high:
        raise ValueError(f"the lower bound {low} is above the upper bound {high}")
    return low, high


def to_range(interval: Interval) -> Range:
    return Range(*(bound if isinstance(bound, int) else None for bound in interval))


def range_over(expr: DimExpr, bounds: Mapping[str, tuple[int | None, int | None]]) -> Range:
    known = {DimExpr.symbol(name): to_interval(*pair) for name, pair in bounds.items()}
    return to_range(interval_of(expr, lambda part: known.get(part, EVERYTHING)))


def interval_of(expr: DimExpr, stated: Callable[[DimExpr], Interval]) -> Interval:
    """Bounds on `expr` wherever it is defined; `stated` gives what is known of any part."""
    if isinstance(expr, Integer):
        return expr.constant, expr.constant
    if isinstance(expr, Mul):
        powers = [
            _power(interval_of(factor, stated), len(list(repeats)))
            for factor, repeats in itertools.groupby(expr.operands)
        ]
        derived = functools.reduce(_product, powers)
    else:
        derived = _combine(expr, [interval_of(operand, stated) for operand in expr.operands])
    return intersect(derived, stated(expr))


def intersect(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), min(a[1], b[1])


def plus(a: Bound, b: Bound) -> Bound:
    return a if isinstance(a, float) else b if isinstance(b, float) else a + b


def times(a: Bound, b: Bound) -> Bound:
    if not a or not b:
        return 0
    if isinstance(a, float) or isinstance(b, float):
        return math.inf if (a > 0) == (b > 0) else -math.inf
    return a * b


def floor_divide(a: Bound, b: Bound) -> Bound:
    """`a // b` for a positive `b`, or its limit."""
    if isinstance(a, float):
        return a
    return a // b if isinstance(b, int) else -1 if a < 0 else 0


def ceil_divide(a: Bound, b: Bound) -> Bound:
    return -floor_divide(-a, b)


def _combine(expr: DimExpr, parts: Sequence[Interval]) -> Interval:
    lows, highs = [low for low, _ in parts], [high for _, high in parts]
    match expr:
        case Add():
            return functools.reduce(plus, lows), functools.reduce(plus, highs)
        case Negative():
            return _negated(parts[0])
        case Max():
            return max(lows), max(highs)
        case Min():
            return min(lows), min(highs)
        case Broadcast():
            unstretched = [(low, high) for low, high in parts if not low <= 1 <= high]
            return functools.reduce(intersect, unstretched, _hull(parts))
        case Div() | Mod():
            return _divided(expr, parts[0], parts[1])
    return EVERYTHING


def _divided(expr: DimExpr, dividend: Interval, divisor: Interval) -> Interval:
    """Take each sign of the divisor apart: `a // b == -a // -b` and `a % b == -(-a % -b)`."""
    rule = _quotient if isinstance(expr, Div) else _remainder
    sides = []
    if divisor[1] >= 1:
        sides.append(rule(dividend, (max(divisor[0], 1), divisor[1])))
    if divisor[0] <= -1:
        side = rule(_negated(dividend), (max(-divisor[1], 1), -divisor[0]))
        sides.append(side if isinstance(expr, Div) else _negated(side))
    return _hull(sides) if sides else EVERYTHING


def _quotient(dividend: Interval, divisor: Interval) -> Interval:
    corners = [floor_divide(a, b) for a in dividend for b in divisor]
    return min(corners), max(corners)


def _remainder(dividend: Interval, divisor: Interval) -> Interval:
    low, high = dividend
    if low >= 0 and high < divisor[0]:
        return dividend
    return 0, min(plus(divisor[1], -1), high if low >= 0 else math.inf)


def _negated(a: Interval) -> Interval:
    return -a[1], -a[0]


def _hull(parts: Sequence[Interval]) -> Interval:
    return min(low for low, _ in parts), max(high for _, high in parts)


def _product(a: Interval, b: Interval) -> Interval:
    corners = [times(x, y) for x in a for y in b]
    return min(corners), max(corners)


def _power(base: Interval, exponent: int) -> Interval:
    low, high = base
    if exponent % 2 == 0:
        low, high = max(low, -high, 0), max(-low, high)
    return low**exponent, high**exponent
