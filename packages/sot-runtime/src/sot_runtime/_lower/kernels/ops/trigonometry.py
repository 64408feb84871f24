"""The C library's `sin` and `cos` of doubles, and its complex `exp`, on vectors.

glibc adds a small correction to an exact leading term, and rounds once. So before that rounding it
errs by no more than the correction's own last bits. Where every number that close to the true
value rounds alike, we know its answer. In the other lanes, about one in thirty, it is called.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache

import numpy as np

from sot_runtime._lower.llvm import has_fma

from .complex_numbers import from_parts, split
from .lanes import BOOL, DOUBLE, Lanes
from .libm import IS_KNOWN, MIN_WIDTH, SHIFTER, Pair, by_series, polynomial, product

_ZERO = "zeroinitializer"
_LEAST, _GREATEST = 2.0**-60, 2.0**26  # nothing underflows, and two doubles hold enough of pi
_HALF_PI_REST = 6.123233995736766e-17
_MAX_GROWTH = 600.0  # `cexp` rescales beyond some 709
_TERMS, _EXACT_TERMS = 10, 3

# The correction is below 2**-8, and for results under 1/8 it is below a sixth of their cube. Its
# two roundings then come to at most 2**-61. The margin is twice that, which covers our error too.
_CUBIC_UP_TO, _CUBIC_MARGIN = 0.125, 2.0**-51
_REDUCTION_MARGIN = 2.0**-96  # of the angle


@cache
def numpy_calls_libm() -> bool:
    """On some processors NumPy has vector code of its own, which rounds otherwise."""
    if not (IS_KNOWN and has_fma()):
        return False
    angles = np.arange(1, 513) ** 1.5 * 0.0137
    points = angles * (1j - 0.03)
    return bool(
        np.sin(angles).tolist() == list(map(math.sin, angles.tolist()))
        and np.cos(angles).tolist() == list(map(math.cos, angles.tolist()))
        and np.exp(points).tolist() == list(map(cmath.exp, points.tolist()))
    )


def _reduced(x: Lanes, angle: str) -> tuple[str, Pair]:
    """A count of quarter turns, in an integer's last bits, and what is left of the angle."""
    shifted = x.fma(angle, x.number(2 / math.pi), x.number(SHIFTER))
    back = x.arithmetic("fsub", x.number(SHIFTER), shifted)
    rough = x.fma(back, x.number(math.pi / 2), angle)  # exact
    high = x.fma(back, x.number(_HALF_PI_REST), rough)
    low = x.fma(back, x.number(_HALF_PI_REST), x.arithmetic("fsub", rough, high))
    return x.convert("bitcast", shifted, x.integers()), (high, low)


def _series(x: Lanes, rest: Pair, is_cosine: str) -> Pair:
    """Taylor's series of the sine or the cosine, whose first terms keep their rounding errors."""

    def coefficient(term: int, part: Callable[[Fraction], float]) -> str:
        cosine, sine = (
            x.number(part(Fraction((-1) ** term, math.factorial(2 * term + odd)))) for odd in (0, 1)
        )
        return sine if sine == cosine else x.select(is_cosine, cosine, sine)

    square, square_low = product(x, rest[0], rest[0])
    square_low = x.fma(x.arithmetic("fadd", rest[0], rest[0]), rest[1], square_low)
    high, low = polynomial(x, coefficient, _TERMS, _EXACT_TERMS, square, square_low)
    factor = x.select(is_cosine, x.number(1), rest[0])
    value, error = product(x, factor, high)
    error = x.fma(x.select(is_cosine, _ZERO, rest[1]), high, error)
    return value, x.fma(factor, low, error)


class Angle:
    """Lanes of angles, reduced once for both functions."""

    def __init__(self, x: Lanes, angle: str) -> None:
        self._x, self._angle = x, angle
        size = x.intrinsic("fabs", angle)
        self._is_zero = x.compare("eq", angle, _ZERO)
        usual = x.both(
            x.compare("gt", size, x.number(_LEAST)), x.compare("lt", size, x.number(_GREATEST))
        )
        self._is_covered = x.either(usual, self._is_zero)
        self._turns, self._rest = _reduced(x, x.select(usual, angle, _ZERO))
        self._slack = x.arithmetic(
            "fmul", x.select(usual, size, _ZERO), x.number(_REDUCTION_MARGIN)
        )

    def evaluate(self, name: str) -> tuple[str, str]:
        """`sin` or `cos`, and the lanes in which the C library is sure to agree."""
        x, bits = self._x, self._x.integers()
        turns = self._turns if name == "sin" else bits.binary("add", self._turns, bits.constant(1))
        high, low = _series(x, self._rest, bits.truth(bits.binary("and", turns, bits.constant(1))))
        size, cap = x.intrinsic("fabs", high), x.number(_CUBIC_UP_TO)
        size = x.select(x.compare("lt", size, cap), size, cap)
        scaled = x.arithmetic("fmul", size, x.number(_CUBIC_MARGIN))
        margin = x.fma(x.arithmetic("fmul", size, size), scaled, self._slack)
        above, below = (
            x.arithmetic("fadd", high, x.arithmetic(step, low, margin)) for step in ("fadd", "fsub")
        )
        sign = bits.binary("shl", bits.binary("and", turns, bits.constant(2)), bits.constant(62))
        value = bits.convert(
            "bitcast", bits.binary("xor", x.convert("bitcast", above, bits), sign), x
        )
        if name == "sin":  # a zero keeps its sign
            value = x.select(self._is_zero, self._angle, value)
        return value, x.both(self._is_covered, x.compare("eq", above, below))


def sine_or_cosine(name: str, x: Lanes, angle: str) -> str | None:
    if x.dtype != DOUBLE or not numpy_calls_libm():
        return None
    return by_series(x, name, angle, lambda: Angle(x, angle).evaluate(name))


def _call_cexp(one: Lanes, number: str) -> str:
    out, parts, pair = one.out, split(one, number)[1:], "{double, double}"
    out.declare(f"declare {pair} @cexp(double, double)")
    arguments = ", ".join(f"double {part}" for part in parts)
    result = out.value(f"call {pair} @cexp({arguments}) nobuiltin{' strictfp' * one.strict}")
    real, imag = (out.value(f"extractvalue {pair} {result}, {n}") for n in (0, 1))
    return from_parts(one, real, imag)


def complex_exponential(x: Lanes, number: str) -> str | None:
    """Short of overflow, `cexp` multiplies the sine and the cosine by the real part's `exp`."""
    if x.dtype != np.complex128 or not numpy_calls_libm():
        return None
    flags = x.of(BOOL)
    if x.width < MIN_WIDTH:
        return x.patched(number, flags.constant(1), _call_cexp, (x, number))
    part, real, imag = split(x, number)
    angle = Angle(part, imag)
    (cosine, cosine_is_sure), (sine, sine_is_sure) = map(angle.evaluate, ("cos", "sin"))
    is_moderate = part.compare("lt", part.intrinsic("fabs", real), part.number(_MAX_GROWTH))
    is_sure = x.both(is_moderate, x.both(cosine_is_sure, sine_is_sure))
    grows = x.both(is_sure, part.truth(real))
    size = part.patched(part.number(1), grows, lambda one, v: one.libm("exp", v), (part, real))
    value = from_parts(
        x, part.arithmetic("fmul", size, cosine), part.arithmetic("fmul", size, sine)
    )
    return x.patched(value, flags.invert(is_sure), _call_cexp, (x, number))
