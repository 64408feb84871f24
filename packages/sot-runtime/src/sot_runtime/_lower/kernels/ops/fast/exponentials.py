"""Exponentials, logarithms, powers and roots."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ..lanes import BOOL
from .reals import Bits, Real, economised

_LN2 = Fraction("0.6931471805599453094172321214581765680755")
_LOG10_2 = Fraction("0.3010299956639811952137388947244930267682")
_LOG2_E, _LOG10_E = float(1 / _LN2), float(_LOG10_2 / _LN2)
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(2, 20))  # after 1 + r
_ATANH_SERIES = tuple(2 / k for k in range(3, 31, 2))  # of 2 atanh(s) after 2 s, in s * s
_SQRT_HALF = math.sqrt(0.5)


def _largest_exponent(a: Real) -> float:
    """Within this of zero, `exp` is a normal number."""
    return math.floor(-a.info.minexp * _LN2)


def _exp_tail(r: Real) -> Real:
    """`(exp(r) - 1 - r) / r**2`, for `r` within `log(2) / 2` of zero."""
    return r.polynomial(economised(_EXP_SERIES, -0.3467, 0.3467, r.by_precision(5, 11)))


def _reduced(a: Real, offset: int) -> tuple[Real, Bits]:
    """`r`, and the bits of `n + offset`, such that `a` is `r + n * log(2)`."""
    n, bits = a.rounded(_LOG2_E, offset)
    high, low = a.parts(_LN2, 2)
    return n.fma(-low, n.fma(-high, a)), bits


def _bias(a: Real) -> int:
    return a.info.maxexp - 1


def _clipped(a: Real, limit: float) -> Real:
    return a.unless(abs(a) > limit, a.like(limit).signed_as(a))


def _scaled_exp(r: Real, exponent: Bits) -> Real:
    """The power of two has twice the bias. As two factors, it overflows and underflows rightly."""
    value = _exp_tail(r).fma(r, 1).fma(r, 1)
    first = (exponent >> 1) << r.info.nmant
    return value * first.real() * ((exponent << r.info.nmant) - first).real()


def exp(a: Real) -> Real:
    return _scaled_exp(*_reduced(_clipped(a, 1.5 * _largest_exponent(a)), 2 * _bias(a)))


def exp2(a: Real) -> Real:
    a = _clipped(a, 1.5 * _bias(a))
    n, bits = a.rounded(1, 2 * _bias(a))
    return _scaled_exp((a - n) * float(_LN2), bits)


def _expm1(a: Real) -> Real:
    """Within `_largest_exponent` of zero."""
    r, bits = _reduced(a, _bias(a))
    scale = (bits << a.info.nmant).real()
    return scale.fma(_exp_tail(r).fma(r * r, r), scale - 1)


def expm1(a: Real) -> Real:
    limit = _largest_exponent(a)
    return _expm1(_clipped(a, limit)).signed_as(a).or_library(a > limit, "expm1", a)


def tanh(a: Real) -> Real:
    size = abs(a).at_most(20)
    grown = _expm1(size + size)
    return (grown / (grown + 2)).signed_as(a)


def sinh(a: Real) -> Real:
    size, limit = abs(a), _largest_exponent(a)
    grown = _expm1(size.at_most(limit))
    value = (grown + grown / (grown + 1)) * 0.5
    return value.signed_as(a).or_library(size > limit, "sinh", a)


def cosh(a: Real) -> Real:
    size, limit = abs(a), _largest_exponent(a) - 1
    grown = exp(size.at_most(limit))
    return grown.fma(0.5, 0.5 / grown).or_library(size > limit, "cosh", a)


def _split(a: Real) -> tuple[Real, Real]:
    """`k` and `m`, such that `a` is `2**k * m` and `m` is within a factor of √2 of 1.

    Both are finite whatever `a` is, so the lanes that are redone set no flag before that.
    """
    width, least = a.info.nmant, a.bits_of(_SQRT_HALF)
    bits = a.bits() + (a.bits_of(1) - least)
    k = ((bits >> width) + a.bits_of(2.0**width)).real() - (2.0**width + _bias(a))
    return k, ((bits & (1 << width) - 1) + least).real()


def _atanh_tail(square: Real, count: int) -> Real:
    """`2 * atanh(s) / s - 2`, given `s * s`."""
    return square * square.polynomial(economised(_ATANH_SERIES, 0, 0.0295, count))


def _log1p(f: Real) -> Real:
    """For `f + 1` within a factor of √2 of 1. It is `2 * atanh(s)`, and `2 * s` is `f - s * f`."""
    s = f / (f + 2)
    return s.fma(_atanh_tail(s * s, f.by_precision(3, 7)) - f, f)


def _is_unusual(a: Real) -> str:
    return a.outside(float(a.info.tiny), float(a.info.max))


def log(a: Real) -> Real:
    k, m = _split(a)
    return k.fma(float(_LN2), _log1p(m - 1)).or_library(_is_unusual(a), "log", a)


def log2(a: Real) -> Real:
    k, m = _split(a)
    return _log1p(m - 1).fma(_LOG2_E, k).or_library(_is_unusual(a), "log2", a)


def log10(a: Real) -> Real:
    (k, m), (high, low) = _split(a), a.parts(_LOG10_2, 2)
    value = k.fma(high, _log1p(m - 1).fma(_LOG10_E, k * low))
    return value.or_library(_is_unusual(a), "log10", a)


def log1p(a: Real) -> Real:
    is_unusual = (a + 1).outside(float(a.info.tiny), 2.0 ** (_bias(a) - 2))
    usual = a.unless(is_unusual, 0)
    total = usual + 1
    k, m = _split(total)
    inverse = (m.bits() - total.bits() + a.bits_of(1)).real()  # 2**-k
    value = k.fma(float(_LN2), _log1p(usual.fma(inverse, inverse - 1)))
    return value.signed_as(a).or_library(is_unusual, "log1p", a)


def _long_log(a: Real) -> tuple[Real, Real]:
    """`log(a)` as a sum. Its error is a few last places of the second, smaller term."""
    k, m = _split(a)
    f, inverse = m - 1, 1 / (m + 1)
    s = f * inverse
    twice, square = s + s, s * s
    s_error = (-s).fma(f, f - twice) * inverse
    # This has so few bits that its product with `k` is exact.
    ln2_high = float(Fraction(round(_LN2 * (places := 2 ** a.by_precision(15, 40))), places))
    high = k.fma(ln2_high, twice)
    low = k.fma(float(_LN2 - Fraction(ln2_high)), k.fma(ln2_high, -high) + twice)
    return high, s.fma(
        _atanh_tail(square, a.by_precision(4, 8)), s_error.fma(square.fma(2, 2), low)
    )


def power(a: Real, b: Real) -> Real:
    x, (high, low) = a.x, _long_log(a)
    is_zero = x.both(a.bits().test("eq", 0), b > 0)
    exponent = b.unless(is_zero, 0)
    main = exponent * high
    rest = exponent.fma(low, exponent.fma(high, -main))
    # Beyond these the result is not a normal number, or the logarithm is too short for it.
    is_beyond = x.either(abs(main).test("ugt", _largest_exponent(a) - 2), abs(rest) > 0.5)
    is_unusual = x.both(x.either(_is_unusual(a), is_beyond), x.of(BOOL).invert(is_zero))
    n, bits = (main + rest).rounded(_LOG2_E, _bias(a))
    ln2_high, ln2_low = a.parts(_LN2, 2)
    r = (n.fma(-ln2_high, main) + n.fma(-ln2_low, rest)).unless(is_unusual, 0)
    value = _exp_tail(r).fma(r, 1).fma(r, 1) * (bits << a.info.nmant).real()
    return value.unless(is_zero, 0).or_library(is_unusual, "pow", a, b)


def power_by_scalar(a: Real, b: Real) -> Real:
    """NumPy has short cuts for some exponents, when one serves every element."""
    shortcuts: dict[float, Callable[[], Real]]
    shortcuts = {2: lambda: a * a, 0.5: a.sqrt, 1: lambda: a, -1: lambda: 1 / a}

    def choose(exponents: list[float]) -> str:
        if not exponents:
            return power(a, b).name
        first, *others = exponents
        return a.x.branch(
            b.test("oeq", first), lambda: shortcuts[first]().name, lambda: choose(others)
        )

    return Real(a.x, choose(list(shortcuts)))


def whole_power(a: Real, exponent: int) -> Real:
    base = value = 1 / a if exponent < 0 else a
    for bit in f"{abs(exponent):b}"[1:]:
        value = value * value * base if bit == "1" else value * value
    return value


def cbrt(a: Real) -> Real:
    """A third of the bits gives `size ** (-1 / 3)` to 4%, which improves with no division."""
    x, size = a.x, abs(a)
    is_unusual = x.both(_is_unusual(size), size > 0)
    size = size.unless(is_unusual, 1)
    # Only the top 32 bits are divided, since no processor multiplies wider lanes well.
    words, dropped = x.of(np.dtype(np.int32)), x.bits - 32
    top = (size.bits() >> dropped).name
    top = x.integers().convert("trunc", top, words) if dropped else top
    third = words.binary("udiv", top, words.constant(3))
    third = words.convert("zext", third, x.integers()) if dropped else third
    start = round((4 / 3 * _bias(a) - 0.067) * 2**a.info.nmant)
    inverse = (Bits(x, x.integers().constant(start)) - (Bits(x, third) << dropped)).real()
    for terms in (3, 2)[: a.by_precision(1, 2)]:
        error = (-(size * inverse)).fma(inverse * inverse, 1)
        inverse = (inverse * error).fma(error.polynomial((1 / 3, 2 / 9, 14 / 81)[:terms]), inverse)
    square = inverse * inverse
    root = size * square
    value = (-(root * root)).fma(root, size).fma(square * (1 / 3), root)
    return value.signed_as(a).or_library(is_unusual, "cbrt", a)


def hypot(a: Real, b: Real) -> Real:
    x, limit = a.x, 2.0 ** (_bias(a) // 2 - a.info.nmant // 2)
    total = abs(a) + abs(b)
    is_unusual = x.both(total.outside(1 / limit, limit), total.test("une", 0))
    first, second = a.unless(is_unusual, 0), b.unless(is_unusual, 0)
    return first.fma(first, second * second).sqrt().or_library(is_unusual, "hypot", a, b)
