"""Floor division and its remainder, with Python's signs."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ._expr import DimExpr, DimLike, Integer, factors, from_factors, from_linear, linear


class _Division(DimExpr):
    __slots__ = ()

    def _as_factor(self) -> str:
        return f"({self})"


class Div(_Division):
    """`dividend // divisor`."""

    __slots__ = ()
    _RANK = 2

    def __new__(cls, dividend: DimLike, divisor: DimLike) -> DimExpr:  # type: ignore[misc]
        a, b = DimExpr.of(dividend), DimExpr.of(divisor)
        if isinstance(a, Integer) and isinstance(b, Integer) and b:
            return Integer(a.constant // b.constant)
        if _leads_with_minus(b):
            a, b = -a, -b
        whole, a = _split(a, b)  # (q*b + a) // b == q + a // b
        if not a or (isinstance(a, Integer) and isinstance(b, Integer)):
            return whole
        common, small_a, small_b = _cancel(a, b)
        if common > 1:
            return whole + Div(small_a, small_b)
        if isinstance(b, Integer):
            offset = linear(a)[1]
            inner = a - offset
            if isinstance(inner, Div) and isinstance(inner.operands[1], Integer):
                x, c = inner.operands  # (x // c + k) // b == (x + k*c) // (b*c) for b > 0
                return whole + Div(x + offset * c, b * c)
        return whole + cls._node((a, b))

    def _compute(self, values: Sequence[int]) -> int:
        if not values[1]:
            raise ZeroDivisionError(f"the divisor of {self} is zero")
        return values[0] // values[1]

    def __str__(self) -> str:
        return " // ".join(operand._as_factor() for operand in self.operands)


class Mod(_Division):
    """`dividend % divisor`, which takes the divisor's sign."""

    __slots__ = ()
    _RANK = 3

    def __new__(cls, dividend: DimLike, divisor: DimLike) -> DimExpr:  # type: ignore[misc]
        a, b = DimExpr.of(dividend), DimExpr.of(divisor)
        if isinstance(a, Integer) and isinstance(b, Integer) and b:
            return Integer(a.constant % b.constant)
        if _leads_with_minus(b):
            return -Mod(-a, -b)
        a = _split(a, b)[1]  # (q*b + a) % b == a % b
        if not a or (isinstance(a, Integer) and isinstance(b, Integer)):
            return a
        common, small_a, small_b = _cancel(a, b)
        if common > 1:
            return common * Mod(small_a, small_b) + linear(a)[1] % common
        for term, coefficient in linear(a)[0].items():
            if isinstance(term, Mod) and not _split(term.operands[1], b)[1]:
                # x % (q*b) differs from x by a multiple of b
                return Mod(a + coefficient * (term.operands[0] - term), b)
        return cls._node((a, b))

    def _compute(self, values: Sequence[int]) -> int:
        if not values[1]:
            raise ZeroDivisionError(f"the divisor of {self} is zero")
        return values[0] % values[1]

    def __str__(self) -> str:
        return " % ".join(operand._as_factor() for operand in self.operands)


def _leads_with_minus(expr: DimExpr) -> bool:
    terms, offset = linear(expr)
    return next(iter(terms.values()), offset) < 0


def _split(a: DimExpr, b: DimExpr) -> tuple[DimExpr, DimExpr]:
    """`q` and `r` with `a == q*b + r`, where `q` takes the plain multiples of `b`."""
    terms, offset = linear(a)
    if isinstance(b, Integer):
        if not b:
            raise ZeroDivisionError(f"{a} is divided by zero")
        size = b.constant
        whole = {term: k // size for term, k in terms.items() if k % size == 0}
        rest = {term: k for term, k in terms.items() if k % size}
        return from_linear(whole, offset // size), from_linear(rest, offset % size)

    # Long division by b's term of highest degree. A step is kept only if it shortens the rest.
    leader, leading = max(linear(b)[0].items(), key=lambda item: len(factors(item[0])))
    quotient: DimExpr = Integer(0)
    while True:
        for term, coefficient in linear(a)[0].items():
            cofactor = _without(term, leader)
            if cofactor is None or coefficient % leading:
                continue
            step = cofactor * (coefficient // leading)
            remainder = a - step * b
            if _length(remainder) < _length(a):
                quotient, a = quotient + step, remainder
                break
        else:
            return quotient, a


def _length(expr: DimExpr) -> int:
    terms, offset = linear(expr)
    return len(terms) + bool(offset)


def _without(term: DimExpr, part: DimExpr) -> DimExpr | None:
    """`term` less the factors of `part`, if it has them all."""
    left = list(factors(term))
    for factor in factors(part):
        if factor not in left:
            return None
        left.remove(factor)
    return from_factors(left)


def _cancel(a: DimExpr, b: DimExpr) -> tuple[int, DimExpr, DimExpr]:
    """Take out a common integer factor `g`, by `(g*x + k) // (g*y) == (x + k // g) // y`."""
    (a_terms, a_offset), (b_terms, b_offset) = linear(a), linear(b)
    common = math.gcd(*a_terms.values(), *b_terms.values(), b_offset)
    if b_terms:  # the identity needs y > 0 unless g divides k, and y's sign is unknown
        common = math.gcd(common, a_offset)
    if common == 1:
        return 1, a, b
    return (
        common,
        from_linear({term: k // common for term, k in a_terms.items()}, a_offset // common),
        from_linear({term: k // common for term, k in b_terms.items()}, b_offset // common),
    )
