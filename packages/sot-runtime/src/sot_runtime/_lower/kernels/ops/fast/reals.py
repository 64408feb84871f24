"""Floats in LLVM text that can be written as formulas, and the polynomials that use them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from ..lanes import SINGLE, Lanes


@dataclass(frozen=True, slots=True)
class Real:
    """One float or a vector of them. A comparison gives the name of a mask."""

    x: Lanes
    name: str

    @property
    def info(self) -> np.finfo[np.floating]:
        return np.finfo(self.x.dtype)

    def by_precision(self, single: int, double: int) -> int:
        return single if self.x.dtype == SINGLE else double

    def like(self, value: Real | float) -> Real:
        return value if isinstance(value, Real) else Real(self.x, self.x.number(value))

    def _with(self, instruction: str, other: Real | float) -> Real:
        return Real(self.x, self.x.arithmetic(instruction, self.name, self.like(other).name))

    def __add__(self, other: Real | float) -> Real:
        return self._with("fadd", other)

    def __sub__(self, other: Real | float) -> Real:
        return self._with("fsub", other)

    def __rsub__(self, other: float) -> Real:
        return self.like(other) - self

    def __mul__(self, other: Real | float) -> Real:
        return self._with("fmul", other)

    def __truediv__(self, other: Real | float) -> Real:
        return self._with("fdiv", other)

    def __rtruediv__(self, other: float) -> Real:
        return self.like(other) / self

    def __neg__(self) -> Real:
        return Real(self.x, self.x.negated(self.name))

    def __abs__(self) -> Real:
        return Real(self.x, self.x.intrinsic("fabs", self.name))

    def __gt__(self, other: Real | float) -> str:
        return self.test("ogt", other)

    def test(self, predicate: str, other: Real | float) -> str:
        return self.x.fcmp(predicate, self.name, self.like(other).name)

    def fma(self, factor: Real | float, term: Real | float) -> Real:
        return Real(self.x, self.x.fma(self.name, self.like(factor).name, self.like(term).name))

    def sqrt(self) -> Real:
        return Real(self.x, self.x.math("sqrt", self.name, rounds=True))

    def signed_as(self, other: Real) -> Real:
        return Real(self.x, self.x.intrinsic("copysign", self.name, other.name))

    def unless(self, mask: str, other: Real | float) -> Real:
        return Real(self.x, self.x.select(mask, self.like(other).name, self.name))

    def at_most(self, limit: float) -> Real:
        """A NaN stays."""
        return self.unless(self > limit, limit)

    def bits(self) -> Bits:
        return Bits(self.x, self.x.convert("bitcast", self.name, self.x.integers()))

    def bits_of(self, number: float) -> int:
        return int(np.array(number, self.x.dtype).view(self.x.integers().dtype))

    def outside(self, low: float, high: float) -> str:
        """Whether this is not in a range of positive numbers, as a NaN never is."""
        start = self.bits_of(low)
        return (self.bits() - start).test("ugt", self.bits_of(high) - start)

    def parts(self, number: Fraction, count: int) -> list[float]:
        """Ever smaller floats of this precision that add up to `number`."""
        found = []
        for _ in range(count):
            found.append(float(self.x.dtype.type(float(number))))
            number -= Fraction(found[-1])
        return found

    def rounded(self, factor: float, offset: int = 0) -> tuple[Real, Bits]:
        """The integer nearest to `self * factor`, and low bits that hold it plus `offset`."""
        shift = 1.5 * 2.0**self.info.nmant + offset
        shifted = self.fma(factor, shift)
        return shifted - shift, shifted.bits()

    def polynomial(self, coefficients: Sequence[float]) -> Real:
        """Lowest power first. A long one runs as two chains, which halves its latency."""
        if len(coefficients) > 7:
            square = self * self
            even, odd = (square.polynomial(coefficients[start::2]) for start in (0, 1))
            return odd.fma(self, even)
        value = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            value = value.fma(self, coefficient)
        return value

    def or_library(self, mask: str, function: str, *operands: Real) -> Real:
        """The lanes of `mask` come from the C library, which also sets their float flags."""
        typed = ((self.x, operand.name) for operand in operands)
        redone = self.x.patched(self.name, mask, lambda one, *a: one.libm(function, *a), *typed)
        return Real(self.x, redone)


@dataclass(frozen=True, slots=True)
class Bits:
    """The bits of a `Real`, as an unsigned integer."""

    x: Lanes  # of the floats
    name: str

    def _with(self, instruction: str, other: Bits | int) -> Bits:
        integers = self.x.integers()
        operand = other.name if isinstance(other, Bits) else integers.constant(other)
        return Bits(self.x, integers.binary(instruction, self.name, operand))

    def __add__(self, other: Bits | int) -> Bits:
        return self._with("add", other)

    def __sub__(self, other: Bits | int) -> Bits:
        return self._with("sub", other)

    def __and__(self, other: int) -> Bits:
        return self._with("and", other)

    def __xor__(self, other: Bits) -> Bits:
        return self._with("xor", other)

    def __lshift__(self, count: int) -> Bits:
        return self._with("shl", count)

    def __rshift__(self, count: int) -> Bits:
        return self._with("lshr", count)

    def test(self, predicate: str, other: int) -> str:
        return self._with(f"icmp {predicate}", other).name

    def real(self) -> Real:
        return Real(self.x, self.x.integers().convert("bitcast", self.name, self.x))


@cache
def economised(series: tuple[float, ...], low: float, high: float, count: int) -> tuple[float, ...]:
    """The `count` coefficients that equal a power series at the Chebyshev nodes of an interval.

    That is nearly the best polynomial of its length. It is the remainder of the series on division
    by the polynomial whose roots are the nodes.
    """
    divisor = [1.0]
    for k in range(count):
        node = (low + high + (high - low) * math.cos(math.pi * (k + 0.5) / count)) / 2
        divisor = [a - node * b for a, b in zip([0.0, *divisor], [*divisor, 0.0], strict=True)]
    rest = list(series)
    while len(rest) > count:
        top = rest.pop()
        rest[-count:] = [a - top * b for a, b in zip(rest[-count:], divisor, strict=False)]
    return tuple(rest)
