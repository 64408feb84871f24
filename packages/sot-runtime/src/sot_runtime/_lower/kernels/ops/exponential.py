"""The C library's `exp` of doubles, on vectors.

glibc errs by at most 0.511 of a last place, and the series here by 0.003. It is called only for
the lanes that are nearly a tie, about one in thirty.
"""

from __future__ import annotations

import math
from fractions import Fraction
from functools import cache

import numpy as np

from sot_runtime._lower.llvm import has_fma

from .lanes import DOUBLE, Lanes
from .libm import IS_KNOWN, SHIFTER, by_series, is_clear_of_ties, normalised, polynomial

_LEAST, _GREATEST = 2.0**-60, 512.0  # below, the result is 1; above, glibc scales it another way
_LOG_2_REST = 2.3190468138462996e-17
_TERMS, _EXACT_TERMS = 15, 4


@cache
def _numpy_calls_exp() -> bool:
    """With AVX-512, NumPy has vector code of its own, which rounds otherwise."""
    if not (IS_KNOWN and has_fma()):
        return False
    powers = np.arange(1, 2049) ** 1.5 * 0.00037 - 17
    return bool(np.exp(powers).tolist() == list(map(math.exp, powers.tolist())))


def exponential(x: Lanes, power: str) -> str | None:
    if x.dtype != DOUBLE or not _numpy_calls_exp():
        return None
    return by_series(x, "exp", power, lambda: _series(x, power))


def _series(x: Lanes, power: str) -> tuple[str, str]:
    """The result, and the lanes in which the C library is sure to agree."""
    size, bits = x.intrinsic("fabs", power), x.integers()
    is_covered = x.compare("lt", size, x.number(_GREATEST))
    matters = x.both(is_covered, x.compare("gt", size, x.number(_LEAST)))
    power = x.select(matters, power, "zeroinitializer")
    shifted = x.fma(power, x.number(1 / math.log(2)), x.number(SHIFTER))
    back = x.arithmetic("fsub", x.number(SHIFTER), shifted)
    rest = x.fma(back, x.number(math.log(2)), power)  # exact
    series = [Fraction(1, math.factorial(term)) for term in range(_TERMS)]
    high, low = polynomial(
        x, lambda term, part: x.number(part(series[term])), _TERMS, _EXACT_TERMS, rest
    )
    low = x.fma(x.arithmetic("fmul", back, x.number(_LOG_2_REST)), high, low)
    result = normalised(x, high, low)
    doublings = bits.binary("shl", x.convert("bitcast", shifted, bits), bits.constant(52))
    scaled = bits.binary("add", x.convert("bitcast", result[0], bits), doublings)
    return bits.convert("bitcast", scaled, x), x.both(is_covered, is_clear_of_ties(x, result))
