"""The circular functions and their inverses."""

from __future__ import annotations

import math
from fractions import Fraction

from .reals import Bits, Real, economised

_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")
# Each series is in the square of the argument, and lacks its first term.
_SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(1, 12))
_COS_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(1, 12))
_ATAN_SERIES = tuple((-1) ** k / (2 * k + 1) for k in range(1, 36))
_ASIN_SERIES = tuple(math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(1, 36))


def _quadrant(a: Real, first: int) -> tuple[Real, Real, Bits, str]:
    """The sine and cosine of what `abs(a)` has over whole right angles, how many those are from
    `first`, and the lanes that are too large for three parts of π to reduce."""
    size = abs(a)
    is_large = size > 2.0 ** a.by_precision(17, 40)
    r = size.unless(is_large, 0)
    n, turns = r.rounded(float(1 / _HALF_PI), first)
    for part in a.parts(_HALF_PI, 3):
        r = n.fma(-part, r)
    square = r * r
    sine = square.polynomial(economised(_SIN_SERIES, 0, 0.63, a.by_precision(3, 6)))
    cosine = square.polynomial(economised(_COS_SERIES, 0, 0.63, a.by_precision(4, 7)))
    return sine.fma(square * r, r), cosine.fma(square, 1), turns, is_large


def _is_odd(turns: Bits) -> str:
    return (turns & 1).test("ne", 0)


def _flipped(value: Real, sign: Bits) -> Real:
    """Negated where the top bit of `sign` is set."""
    return (value.bits() ^ (sign & -(1 << value.x.bits - 1))).real()


def sin(a: Real) -> Real:
    sine, cosine, turns, is_large = _quadrant(a, 0)
    sign = (turns << a.x.bits - 2) ^ a.bits()
    return _flipped(sine.unless(_is_odd(turns), cosine), sign).or_library(is_large, "sin", a)


def cos(a: Real) -> Real:
    sine, cosine, turns, is_large = _quadrant(a, 1)
    sign = turns << a.x.bits - 2
    return _flipped(sine.unless(_is_odd(turns), cosine), sign).or_library(is_large, "cos", a)


def tan(a: Real) -> Real:
    sine, cosine, turns, is_large = _quadrant(a, 0)
    odd = _is_odd(turns)
    ratio = sine.unless(odd, cosine) / cosine.unless(odd, sine)
    return _flipped(ratio, (turns << a.x.bits - 1) ^ a.bits()).or_library(is_large, "tan", a)


def _odd_series(t: Real, square: Real, series: tuple[float, ...]) -> Real:
    """For `t` up to a half."""
    return square.polynomial(economised(series, 0, 0.25, t.by_precision(5, 13))).fma(square * t, t)


def _from_right_angles(count: Real, angle: Real) -> Real:
    high, low = angle.parts(_HALF_PI, 2)
    return count.fma(high, count.fma(low, angle))


def _first_quadrant(rise: Real, run: Real) -> tuple[Real, Real]:
    """The angle of two sizes, as a number of right angles and the rest."""
    is_steep = rise > run
    small, large = rise.unless(is_steep, run), run.unless(is_steep, rise)
    is_middle = small + small > large
    top, bottom = small.unless(is_middle, small - large), large.unless(is_middle, small + large)
    t = top / bottom.unless(rise.x.both(large.test("oeq", 0), small.test("ord", 0)), 1)
    rest = _odd_series(t, t * t, _ATAN_SERIES)
    return t.like(0).unless(is_steep, 1).unless(is_middle, 0.5), rest.unless(is_steep, -rest)


def arctan(a: Real) -> Real:
    count, rest = _first_quadrant(abs(a).at_most(2.0**60), a.like(1))
    return _from_right_angles(count, rest).signed_as(a)


def arctan2(a: Real, b: Real) -> Real:
    rise, run, limit = abs(a), abs(b), a.info.max / 2
    is_large = a.x.either(rise > limit, run > limit)
    count, rest = _first_quadrant(rise.unless(is_large, 0), run.unless(is_large, 0))
    is_behind = b.bits().test("slt", 0)
    value = _from_right_angles(count.unless(is_behind, 2 - count), rest.unless(is_behind, -rest))
    return value.signed_as(a).or_library(is_large, "atan2", a, b)


def _half_angle(a: Real) -> tuple[Real, str]:
    """`arcsin(abs(a))`, but in the lanes of the mask half of `arccos(abs(a))`."""
    size = abs(a).at_most(2)
    is_large = size > 0.5
    square = (size * size).unless(is_large, size.fma(-0.5, 0.5))
    return _odd_series(size.unless(is_large, square.sqrt()), square, _ASIN_SERIES), is_large


def arcsin(a: Real) -> Real:
    angle, is_large = _half_angle(a)
    high, low = a.parts(_HALF_PI, 2)
    return angle.unless(is_large, angle.fma(-2, low) + high).signed_as(a)


def arccos(a: Real) -> Real:
    angle, is_large = _half_angle(a)
    angle = angle.signed_as(a)
    count = a.like(1).unless(is_large, a.like(2).unless(a > 0, 0))
    return _from_right_angles(count, (-angle).unless(is_large, angle + angle))
