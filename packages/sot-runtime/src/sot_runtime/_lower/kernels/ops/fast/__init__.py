"""The operations of `fastmath`. Each has a name of its own, and needs a fused multiply-add.

A function's code covers the operands that programs usually give it, and leaves each other lane to
the C library. It sets the float flags that NumPy would, and seldom any more.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from sot_runtime._lower.llvm import has_fma

from ..lanes import DOUBLE, SINGLE, DType, Lanes
from . import exponentials, trigonometry
from .reals import Real

_PREFIX = "fast_"
WHOLE_EXPONENTS = (-4, -3, -2, -1, 1, 2, 3, 4, 5, 6, 7, 8)  # the error grows with each factor
_EXPONENTIALS = "exp exp2 expm1 log log2 log10 log1p sinh cosh tanh cbrt hypot power"
_CIRCULAR = "sin cos tan arcsin arccos arctan arctan2"
FUNCTIONS: dict[str, Callable[..., Real]] = {
    **{name: getattr(exponentials, name) for name in _EXPONENTIALS.split()},
    **{name: getattr(trigonometry, name) for name in _CIRCULAR.split()},
}

# By the operation, and by which of its operands is the product `a * b`.
FUSED = {
    ("add", 0): "multiply_add",
    ("add", 1): "multiply_add",
    ("subtract", 0): "multiply_subtract",
    ("subtract", 1): "subtract_multiply",
}
# A product that has been fused. It sets no flag of its own, so it runs only if something reads it.
SPARE_PRODUCT = "spare_product"

OPS: dict[str, Callable[..., Real]] = {
    **{_PREFIX + name: function for name, function in FUNCTIONS.items()},
    **{f"power_{n}": partial(exponentials.whole_power, exponent=n) for n in WHOLE_EXPONENTS},
    "fast_power_by_scalar": exponentials.power_by_scalar,
    "multiply_add": Real.fma,
    "multiply_subtract": lambda a, b, c: a.fma(b, -c),
    "subtract_multiply": lambda a, b, c: (-a).fma(b, c),
    SPARE_PRODUCT: Real.__mul__,
}
POLYNOMIALS = frozenset(op for op in OPS if op.startswith(_PREFIX))
COSTS = dict.fromkeys(POLYNOMIALS, 12.0)


def applies_to(dtypes: Sequence[DType]) -> bool:
    return has_fma() and dtypes[0] in (SINGLE, DOUBLE) and len(set(dtypes)) == 1


def faster(op: str, dtypes: Sequence[DType], exponent: float | None, by_scalar: bool) -> str:
    """The operation that stands for `op`. A power says what it knows of its exponent."""
    if op not in FUNCTIONS or not applies_to(dtypes):
        return op
    if op == "power" and exponent in WHOLE_EXPONENTS:
        return f"power_{exponent:.0f}"
    return "fast_power_by_scalar" if op == "power" and by_scalar else _PREFIX + op


def emit(op: str, x: Lanes, operands: Sequence[str]) -> str:
    used = operands[:1] if op.startswith("power_") else operands
    return OPS[op](*(Real(x, operand) for operand in used)).name
