"""`power` of doubles by a known whole or half exponent, where NumPy calls the C library's `pow`."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from sot_runtime._lower.llvm import has_fma

from . import libm
from .lanes import BOOL, Lanes

_SHORTCUTS = (-1, 0, 0.5, 1, 2)  # NumPy's loop does these without `pow`
_HALVES = (n / 2 for n in range(-2 * libm.MAX_EXPONENT, 2 * libm.MAX_EXPONENT + 1))
OPS = {f"pow_{exponent}": exponent for exponent in _HALVES if exponent not in _SHORTCUTS}
_BINADES = 90  # results this near to 1 are within what `libm.power` covers


@cache
def _numpy_calls_pow() -> bool:
    """With AVX-512, NumPy has vector code of its own, which rounds otherwise."""
    if not (libm.IS_KNOWN and has_fma()):
        return False
    bases = np.arange(1, 1025) ** 0.5 * 0.137
    return bool((bases**2.5).tolist() == [math.pow(base, 2.5) for base in bases.tolist()])


def op_for(exponent: float | None) -> str:
    name = f"pow_{exponent}"
    return name if name in OPS and _numpy_calls_pow() else "power"


def emit(op: str, x: Lanes, base: str) -> str:
    """Other bases are replaced by 1 meanwhile, so that they raise only the flags of `pow`."""
    exponent = OPS[op]
    size, reach = base if exponent % 1 else x.intrinsic("fabs", base), _BINADES / abs(exponent)
    is_usual = x.both(
        x.compare("gt", size, x.number(2**-reach)), x.compare("lt", size, x.number(2**reach))
    )
    value, is_done = libm.power(x, x.select(is_usual, base, x.number(1)), exponent), is_usual
    if exponent > 0:
        is_zero = x.compare("eq", base, "zeroinitializer")
        value = x.select(is_zero, base if exponent % 2 == 1 else "zeroinitializer", value)
        is_done = x.either(is_usual, is_zero)
    return x.patched(
        value,
        x.of(BOOL).invert(is_done),
        lambda one, lane: one.libm("pow", lane, one.number(exponent)),
        (x, base),
    )
