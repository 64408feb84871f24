"""LLVM text for elementwise operations, giving the bits that NumPy's loops give.

A kernel's text is strict: it uses constrained intrinsics, because LLVM may otherwise drop or invent
floating-point flags, and its function must have the `strictfp` attribute. The host function reads
no flags, so its text is plain.
"""

from __future__ import annotations

from collections.abc import Sequence

from sot_runtime._lower.llvm import FunctionText, converts_halves

from . import complex_numbers, fast, known_powers, real_numbers
from .casts import NATIVE_DTYPES, WIDE_DTYPES, can_cast, cast
from .division import DIVISIONS
from .lanes import BOOL, HALF, SINGLE, DType, Lanes, literal, llvm_type
from .real_numbers import LOGICAL, RELATIONS
from .trigonometry import complex_exponential

__all__ = [
    "DIVISIONS",
    "NATIVE_DTYPES",
    "WIDE_DTYPES",
    "DType",
    "Lanes",
    "can_cast",
    "emit_op",
    "fast",
    "has_vector_code",
    "known_powers",
    "literal",
    "llvm_type",
    "may_flag",
    "vector_cost",
]

_ARITHMETIC = ("add", "subtract", "multiply", "divide", "square", "reciprocal", "sqrt")
_SCALINGS = ("radians", "deg2rad", "degrees", "rad2deg", "ldexp")
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")  # they flag a signalling NaN
_FLAGGING = frozenset({*_ARITHMETIC, *_SCALINGS, *_ROUNDINGS, "hypot", "sin", "cos", "exp"})
_FLAGGING |= known_powers.OPS.keys() | fast.OPS.keys() - {fast.SPARE_PRODUCT}
# On float16, NumPy gives what it gives on float32, rounded.
_BY_WAY_OF_SINGLE = frozenset(
    {
        *(*_ARITHMETIC, *_ROUNDINGS, *_SCALINGS, *RELATIONS, *DIVISIONS, *LOGICAL),
        *("negative", "positive", "conjugate", "absolute", "fabs", "copysign", "sign", "signbit"),
        *("isnan", "isinf", "isfinite", "heaviside", "hypot"),
    }
)
# For each, when the first operand is ahead, and which operand makes it the result by being NaN.
_EXTREMES = {"maximum": ("ge", 0), "minimum": ("le", 0), "fmax": ("ge", 1), "fmin": ("le", 1)}
_COSTS = {"divide": 5.0, "reciprocal": 5.0, "sqrt": 5.0, "hypot": 12.0}
_COSTS |= {"sin": 25.0, "cos": 25.0, "exp": 12.0, "gcd": 100.0, "lcm": 150.0, "power": 10.0}
_COSTS |= dict.fromkeys((*DIVISIONS, *known_powers.OPS), 8.0) | fast.COSTS


def _on_halves(op: str, x: Lanes, result_dtype: DType, operands: Sequence[str]) -> str | None:
    if not converts_halves() or op not in (*_BY_WAY_OF_SINGLE, *_EXTREMES):
        return None
    singles = x.of(SINGLE)
    widened = [cast(x, operand, singles) for operand in operands]
    if op in _EXTREMES:  # of two zeros, this loop keeps the first
        relation, tested = _EXTREMES[op]
        is_nan = singles.fcmp("uno", widened[tested], widened[tested])
        return x.select(x.either(singles.compare(relation, *widened), is_nan), *operands)
    value = _on_one_dtype(op, singles, result_dtype, widened)
    return value if value is None or result_dtype == BOOL else cast(singles, value, x)


def _on_one_dtype(op: str, x: Lanes, result_dtype: DType, operands: Sequence[str]) -> str | None:
    if x.dtype == HALF:
        return _on_halves(op, x, result_dtype, operands)
    if x.dtype.kind == "c" and op in LOGICAL:
        flags = x.of(BOOL)
        return LOGICAL[op](flags, *(cast(x, operand, flags) for operand in operands))
    if x.dtype.kind == "c":
        emit = complex_exponential if op == "exp" else complex_numbers.UFUNCS.get(op)
    elif op in RELATIONS:
        return x.compare(RELATIONS[op], *operands)
    else:
        emit = real_numbers.BY_KIND[x.dtype.kind].get(op)
    return None if emit is None else emit(x, *operands)


def emit_op(
    out: FunctionText,
    op: str,
    dtypes: Sequence[DType],
    result_dtype: DType,
    operands: Sequence[str],
    width: int,
    plain: bool = False,
) -> str | None:
    """Write one operation and return its value, or write nothing if it needs NumPy's loop.

    It may start new blocks, and call the C library. Vectors are strict unless `plain`. At width 1
    the caller of an integer division must have ruled out a zero divisor and overflow.
    """
    x = Lanes(out, dtypes[0], width, strict=width > 1 and not plain)
    result = x.of(result_dtype)
    if op == "cast":
        return cast(x, operands[0], result) if can_cast(x.dtype, result_dtype) else None
    if op in fast.OPS:
        return fast.emit(op, x, operands)
    if op in known_powers.OPS:
        return known_powers.emit(op, x, operands[0])
    if op == "where":
        select = complex_numbers.select if result_dtype.kind == "c" else Lanes.select
        return select(result, cast(x, operands[0], x.of(BOOL)), *operands[1:])
    if op == "ldexp" and x.dtype != HALF:
        return real_numbers.ldexp(x, x.of(dtypes[1]), *operands)
    if all(dtype == x.dtype for dtype in dtypes):
        return _on_one_dtype(op, x, result_dtype, operands)
    if op in RELATIONS and {dtype.str[1:] for dtype in dtypes} == {"i8", "u8"}:
        return real_numbers.compare_mixed(x, x.of(dtypes[1]), RELATIONS[op], *operands)
    return None


def has_vector_code(op: str, dtypes: Sequence[DType], result_dtype: DType) -> bool:
    return emit_op(FunctionText(), op, dtypes, result_dtype, ["%x"] * len(dtypes), 2) is not None


def may_flag(op: str, dtypes: Sequence[DType], result_dtype: DType) -> bool:
    """Whether the vector code of `op` can set a float flag. It sets at least those NumPy does."""
    if op == "cast":
        return (dtypes[0].kind in "fc" or result_dtype == HALF) and dtypes[0] != result_dtype
    return op in DIVISIONS or (op in _FLAGGING and result_dtype.kind in "fc")


def vector_cost(op: str, dtypes: Sequence[DType]) -> float:
    """Rough nanoseconds for one vector."""
    return _COSTS.get(op, 0.25) * (5 if op == "exp" and dtypes[0].kind == "c" else 1)
