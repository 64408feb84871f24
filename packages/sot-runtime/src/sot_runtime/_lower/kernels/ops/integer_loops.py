"""Integer ufuncs that repeat a step until every lane is done."""

from __future__ import annotations

import numpy as np

from .lanes import Lanes

_ZERO = "zeroinitializer"


def magnitude(x: Lanes, a: str) -> str:
    return x.select(x.negative(a), x.binary("sub", _ZERO, a), a)


def _trailing_zeros(x: Lanes, a: str) -> str:
    """Of a zero, one fewer than its bits, so that the count is always a valid shift."""
    a = x.binary("or", a, x.constant(-(1 << x.bits - 1)))
    below = x.binary("and", x.binary("sub", a, x.constant(1)), x.invert(a))
    return x.intrinsic("ctpop", below)


def _odd_part(x: Lanes, a: str) -> str:
    return x.binary("lshr", a, _trailing_zeros(x, a))


def gcd(x: Lanes, a: str, b: str) -> str:
    """Stein's method, which needs no division."""
    a, b, x = magnitude(x, a), magnitude(x, b), x.of(np.dtype(f"u{x.dtype.itemsize}"))
    both = x.binary("or", a, b)

    def step(odd: str, other: str) -> tuple[list[str], str]:
        other = x.select(x.truth(other), _odd_part(x, other), odd)
        least = x.intrinsic("umin", odd, other)
        difference = x.binary("sub", x.intrinsic("umax", odd, other), least)
        return [least, difference], x.truth(difference)

    odd, _ = x.repeated(step, _odd_part(x, x.select(x.truth(a), a, b)), b)
    return x.binary("shl", odd, _trailing_zeros(x, both))


def lcm(x: Lanes, a: str, b: str) -> str:
    divisor = x.intrinsic("umax", gcd(x, a, b), x.constant(1))
    return x.binary("mul", x.binary("udiv", magnitude(x, a), divisor), magnitude(x, b))


def power(x: Lanes, base: str, exponent: str) -> str | None:
    """By squaring. A negative exponent raises, and only the caller of one lane rules that out."""
    if x.signed and x.width > 1:
        return None

    def step(value: str, square: str, bits: str) -> tuple[list[str], str]:
        is_odd = x.truth(x.binary("and", bits, x.constant(1)))
        value = x.select(is_odd, x.binary("mul", value, square), value)
        bits = x.binary("lshr", bits, x.constant(1))
        return [value, x.binary("mul", square, square), bits], x.truth(bits)

    return x.repeated(step, x.constant(1), base, exponent)[0]
