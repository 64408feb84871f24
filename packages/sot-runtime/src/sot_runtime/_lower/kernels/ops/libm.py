"""Short cuts to what the C library would return.

Its functions do not round correctly, but their error is known. So a result that is worked out in
higher precision is theirs too, unless it is nearly a tie. Then they are called after all.
"""

from __future__ import annotations

import platform
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from sot_runtime._lower.llvm import has_fma

from .casts import cast
from .lanes import BOOL, DOUBLE, SINGLE, Lanes

Pair: TypeAlias = tuple[str, str]  # a double, and the far smaller one that it falls short by

_LIBRARY, _VERSION = platform.libc_ver()
# The version that brought today's `pow`, `sin` and `cos`.
IS_KNOWN = _LIBRARY == "glibc" and tuple(map(int, _VERSION.split(".")[:2])) >= (2, 28)

MIN_WIDTH = 4  # fewer lanes are done sooner one by one
SHIFTER = 1.5 * 2.0**52  # adding it rounds to a whole number, and leaves that in the last bits

MAX_EXPONENT = 8
# For a result within this factor of 1, `pow` errs by at most 0.5142 of a last place.
_RANGE = 2.0**100
_MARGIN = 1.03125


def product(x: Lanes, a: str, b: str) -> Pair:
    high = x.arithmetic("fmul", a, b)
    return high, x.fma(a, b, x.negated(high))


def normalised(x: Lanes, high: str, low: str) -> Pair:
    total = x.arithmetic("fadd", high, low)
    return total, x.arithmetic("fsub", low, x.arithmetic("fsub", total, high))


def is_clear_of_ties(x: Lanes, result: Pair) -> str:
    """Whether a normalised pair is over 0.015 of a last place from the middle of two doubles."""
    value, error = result
    return x.compare("eq", x.fma(error, x.number(_MARGIN), value), value)


def polynomial(
    x: Lanes,
    coefficient: Callable[[int, Callable[[Fraction], float]], str],
    terms: int,
    exact_terms: int,
    at: str,
    at_low: str | None = None,
) -> Pair:
    """Horner's rule, with the rounding errors of the first terms, each of which outweighs the rest.

    `coefficient(term, part)` gives the lanes that hold `part` of that term's coefficient.
    """
    high, low = coefficient(terms - 1, float), None
    for term in reversed(range(terms - 1)):
        leading = coefficient(term, float)
        total = x.fma(at, high, leading)
        if term < exact_terms:
            error = x.fma(at, high, x.arithmetic("fsub", leading, total))
            carried = coefficient(term, lambda c: float(c - Fraction(float(c))))
            if at_low:
                carried = x.fma(at_low, high, carried)
            if carried != x.number(0):
                error = x.arithmetic("fadd", error, carried)
            low = error if low is None else x.fma(at, low, error)
        high = total
    assert low is not None
    return high, low


def by_series(x: Lanes, name: str, operand: str, series: Callable[[], tuple[str, str]]) -> str:
    """The function `name`. `series` gives its values, and the lanes in which they are certain."""
    value, doubtful = operand, x.of(BOOL).constant(1)
    if x.width >= MIN_WIDTH:
        value, is_sure = series()
        doubtful = x.of(BOOL).invert(is_sure)
    return x.patched(value, doubtful, lambda one, lane: one.libm(name, lane), (x, operand))


def _root(x: Lanes, high: str, low: str | None = None) -> Pair:
    root = x.math("sqrt", high, rounds=True)
    rest = x.fma(x.negated(root), root, high)
    rest = rest if low is None else x.arithmetic("fadd", rest, low)
    return root, x.arithmetic("fdiv", rest, x.arithmetic("fadd", root, root))


def _unless_doubtful(
    x: Lanes, result: Pair, is_zero: str, redo: Callable[..., str], operands: Sequence[str]
) -> str:
    value = result[0]
    size = x.intrinsic("fabs", value)
    in_range = x.both(
        x.compare("gt", size, x.number(1 / _RANGE)), x.compare("lt", size, x.number(_RANGE))
    )
    doubtful = x.of(BOOL).invert(x.either(x.both(in_range, is_clear_of_ties(x, result)), is_zero))
    return x.patched(value, doubtful, redo, *((x, operand) for operand in operands))


def power(x: Lanes, base: str, exponent: float) -> str:
    """`pow` of doubles, for a known exponent."""

    def call(one: Lanes, base: str) -> str:
        return one.libm("pow", base, one.number(exponent))

    whole, half = divmod(abs(exponent), 1)
    if not (IS_KNOWN and has_fma() and half in (0, 0.5) and 0 < abs(exponent) <= MAX_EXPONENT):
        return x.patched(base, x.of(BOOL).constant(1), call, (x, base))
    low: str | None
    high, low = _root(x, base) if half else (base, None)
    factors = int(whole) - (not half)
    for _ in range(factors):
        high, error = product(x, high, base)
        low = error if low is None else x.fma(low, base, error)
    if exponent < 0:
        inverse = x.arithmetic("fdiv", x.number(1), high)
        rest = x.fma(x.negated(inverse), high, x.number(1))
        rest = rest if low is None else x.fma(x.negated(inverse), low, rest)
        high, low = inverse, x.arithmetic("fmul", rest, inverse)
    if low is None:
        return base
    is_rounded = exponent in (2, 0.5, -1)  # by a single operation
    result = (high, low) if is_rounded else normalised(x, high, low)
    is_zero = x.compare("eq", base, "zeroinitializer") if exponent == 2 else "zeroinitializer"
    return _unless_doubtful(x, result, is_zero, call, [base])


def norm(x: Lanes, coordinates: Sequence[str], redo: Callable[..., str]) -> str:
    """`math.hypot`, which also rounds a root of higher precision. It needs an FMA."""
    high, low = product(x, coordinates[0], coordinates[0])
    for coordinate in coordinates[1:]:
        square, error = product(x, coordinate, coordinate)
        ordered = x.compare("gt", high, square)
        high, dropped = normalised(
            x, x.select(ordered, high, square), x.select(ordered, square, high)
        )
        low = x.arithmetic("fadd", x.arithmetic("fadd", low, error), dropped)
    result = normalised(x, *_root(x, high, low))
    return _unless_doubtful(x, result, "zeroinitializer", redo, coordinates)


def hypot(x: Lanes, a: str, b: str) -> str | None:
    """glibc's `hypotf` rounds the root of the squares as doubles, or else rounds correctly.

    The two agree for a normal result that is not nearly a tie.
    """
    if x.dtype != SINGLE or not IS_KNOWN:
        return None
    wide = x.of(DOUBLE)
    squares = [wide.arithmetic("fmul", each, each) for each in (cast(x, a, wide), cast(x, b, wide))]
    root, bits = wide.math("sqrt", wide.arithmetic("fadd", *squares), rounds=True), wide.integers()
    dropped = 1 << 29
    past_tie = bits.binary(
        "add", wide.convert("bitcast", root, bits), bits.constant(dropped // 2 + 2)
    )
    is_near = bits.compare(
        "le", bits.binary("and", past_tie, bits.constant(dropped - 1)), bits.constant(4)
    )
    is_odd = wide.both(wide.truth(root), wide.fcmp("ult", root, wide.number(np.finfo(SINGLE).tiny)))
    doubtful, value = x.either(is_near, is_odd), cast(wide, root, x)
    return x.patched(value, doubtful, lambda one, *pair: one.libm("hypot", *pair), (x, a), (x, b))


def modulus(x: Lanes, real: str, imag: str, bound: str | None = None) -> str:
    """`hypot` of doubles. A comparison with a moderate `bound` needs that only if it is close."""

    def call(one: Lanes, *parts: str) -> str:
        return one.libm("hypot", *parts)

    if bound is None:
        return x.patched(real, x.of(BOOL).constant(1), call, (x, real), (x, imag))
    squares = (x.arithmetic("fmul", part, part) for part in (real, imag))
    rough = x.math("sqrt", x.arithmetic("fadd", *squares), rounds=True)
    gap = x.intrinsic("fabs", x.arithmetic("fsub", rough, bound))
    is_near = x.fcmp("ule", gap, x.arithmetic("fmul", bound, x.number(2.0**-48)))
    size = x.intrinsic("fabs", bound)
    is_extreme = x.either(
        x.fcmp("ult", size, x.number(1 / _RANGE)), x.compare("gt", size, x.number(_RANGE))
    )
    return x.patched(rough, x.either(is_near, is_extreme), call, (x, real), (x, imag))
