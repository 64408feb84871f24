"""One operation on one element: the CPU's code where that is portable, and else libdevice."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from sot_runtime._lower.kernels.ops import DIVISIONS, DType, Lanes, emit_op, literal
from sot_runtime._lower.kernels.ops.complex_numbers import from_parts, split

from .text import BOOL, INT, KernelText, Unsupported

HALF, SINGLE, DOUBLE = map(np.dtype, "efd")

_SAME_NAME = """cbrt cos cosh erf erfc erfcinv erfcx erfinv exp exp2 expm1 fmax fmin hypot j0 j1 log
    log10 log1p log2 nextafter sin sinh tan tanh"""
# By the name of a ufunc of NumPy or of `scipy.special`.
LIBDEVICE = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "power": "pow",
    "float_power": "pow",
    "gammaln": "lgamma",
    "ndtr": "normcdf",
    "ndtri": "normcdfinv",
}
# What the CPU's code may call, since libdevice has it too.
_C_FUNCTIONS = frozenset(
    name + suffix for name in (*LIBDEVICE.values(), "fmod", "ldexp") for suffix in ("", "f")
)
_NEEDS_THE_HOST = re.compile(r"@address\.|@llvm\.(x86|aarch64)|\basm\b")
_CALLED = re.compile(r"@(\w+)\(")


def _lanes(out: KernelText, dtype: DType) -> Lanes:
    return Lanes(out, dtype, 1, strict=False)


def _divide_integers(out: KernelText, op: str, dtype: DType, a: str, b: str) -> str:
    """NumPy gives zero for a divisor of zero, and wraps the one quotient that overflows."""
    x = _lanes(out, dtype)
    by_zero = x.compare("eq", b, "0")
    special = x.either(by_zero, x.compare("eq", b, "-1")) if x.signed else by_zero
    usual = _portable(out, op, [dtype] * 2, dtype, [a, x.select(special, "1", b)])
    if op != "floor_divide":
        return usual
    return x.select(special, x.select(by_zero, "0", x.binary("sub", "0", a)), usual)


def _integer_power(out: KernelText, dtype: DType, base: str, exponent: str) -> str:
    """A negative exponent gives 1: the caller must refuse it."""
    x = _lanes(out, dtype)

    def trip(result: str, square: str, rest: str) -> list[str]:
        times = x.select(x.truth(x.binary("and", rest, "1")), square, "1")
        halved = x.binary("lshr", rest, "1")
        return [x.binary("mul", result, times), x.binary("mul", square, square), halved]

    carried = [(dtype, "1"), (dtype, base), (dtype, exponent)]
    return out.loop(carried, lambda _, __, rest: x.compare("gt", rest, "0"), trip)[0]


def _log_add_exp(x: Lanes, a: str, b: str) -> str:
    gap = x.negated(x.intrinsic("fabs", x.arithmetic("fsub", a, b)))
    gap = x.select(x.compare("eq", a, b), "0.0", gap)  # two infinities have no difference
    larger = x.select(x.compare("gt", a, b), a, b)
    return x.arithmetic("fadd", larger, x.libm("log1p", x.libm("exp", gap)))


def _complex_absolute_or_exp(out: KernelText, op: str, dtype: DType, a: str) -> str:
    x = _lanes(out, dtype)
    part, real, imag = split(x, a)
    if op == "absolute":
        return part.libm("hypot", real, imag)
    size = part.libm("exp", real)
    cos, sin = (part.arithmetic("fmul", size, part.libm(name, imag)) for name in ("cos", "sin"))
    return from_parts(x, cos, part.select(part.truth(imag), sin, imag))


def _portable(
    out: KernelText, op: str, dtypes: Sequence[DType], result: DType, operands: Sequence[str]
) -> str:
    start = len(out.lines)
    value = emit_op(out, op, dtypes, result, operands, 1, plain=True)
    written = "\n".join(out.lines[start:])
    called = set(_CALLED.findall(written))
    if value is None or _NEEDS_THE_HOST.search(written) or called - _C_FUNCTIONS:
        raise Unsupported(f"{op} of {' and '.join(map(str, dtypes))} has no GPU code")
    return value


def emit(
    out: KernelText, op: str, dtypes: Sequence[DType], result: DType, operands: Sequence[str]
) -> str:
    """Write a cast, a `where` or a ufunc, or raise `Unsupported`."""
    dtype = dtypes[0]
    x, uniform = _lanes(out, dtype), all(each == result for each in dtypes)
    if uniform and dtype == HALF and op in LIBDEVICE and op != "nextafter":
        singles = [emit(out, "cast", [HALF], SINGLE, [each]) for each in operands]
        value = emit(out, op, [SINGLE] * len(singles), SINGLE, singles)
        return emit(out, "cast", [SINGLE], HALF, [value])
    if uniform and dtype in (SINGLE, DOUBLE):
        if op in LIBDEVICE:
            return x.libm(LIBDEVICE[op], *operands)
        if op == "logaddexp":
            return _log_add_exp(x, *operands)
        if op == "expit":
            decay = x.libm("exp", x.negated(operands[0]))
            return x.arithmetic("fdiv", "1.0", x.arithmetic("fadd", "1.0", decay))
    if uniform and dtype.kind in "iu":
        if op in DIVISIONS:
            return _divide_integers(out, op, dtype, *operands)
        if op == "power":
            return _integer_power(out, dtype, *operands)
    if dtype.kind == "c" and op in ("absolute", "exp"):
        return _complex_absolute_or_exp(out, op, dtype, operands[0])
    if op == "cast" and dtype.kind == "f" and result == np.uint32:
        return emit(out, op, [INT], result, [emit(out, op, dtypes, INT, operands)])
    return _portable(out, op, dtypes, result, operands)


def must_refuse(
    out: KernelText, op: str, dtypes: Sequence[DType], operands: Sequence[str]
) -> str | None:
    """Whether NumPy raises for these operands whatever its error state, if it can."""
    if op == "power" and dtypes[1].kind == "i":
        return _lanes(out, dtypes[1]).negative(operands[1])
    return None


def float_error(
    out: KernelText,
    op: str,
    dtypes: Sequence[DType],
    result: DType,
    operands: Sequence[str],
    value: str,
) -> str | None:
    """Whether NumPy may set a flag other than underflow. A GPU has none, so values must tell."""
    flags = _lanes(out, BOOL)
    if op in DIVISIONS and result.kind in "iu":
        x = _lanes(out, result)
        least = x.compare("eq", operands[0], literal(np.iinfo(result).min, result))
        overflows = x.both(least, x.compare("eq", operands[1], "-1")) if x.signed else "false"
        return x.either(x.compare("eq", operands[1], "0"), overflows)
    if op == "cast" and dtypes[0] in (SINGLE, DOUBLE) and result.kind in "iu":
        x, limit = _lanes(out, dtypes[0]), math.ldexp(1, max(8 * result.itemsize, 32) - 1)
        return x.fcmp("uge", x.intrinsic("fabs", operands[0]), x.number(limit))
    if result.kind not in "fc" or op == "where":
        return None

    def test(name: str, dtype: DType, operand: str) -> str:
        return emit(out, name, [dtype], BOOL, [operand])

    new_nan, new_infinity = test("isnan", result, value), test("isinf", result, value)
    for dtype, operand in zip(dtypes, operands, strict=True):
        if dtype.kind in "fc":
            new_nan = flags.both(new_nan, flags.invert(test("isnan", dtype, operand)))
            new_infinity = flags.both(new_infinity, test("isfinite", dtype, operand))
    return flags.either(new_nan, new_infinity)


def identity(ufunc: str, dtype: DType) -> str:
    """The value that a reduction or a scan starts from."""
    value: object
    if dtype == HALF or (dtype.kind == "c" and ufunc not in ("add", "multiply")):
        raise Unsupported(f"a reduction by {ufunc} of {dtype} has no GPU code")
    if ufunc in ("add", "logical_or", "logical_xor", "bitwise_or", "bitwise_xor", "hypot"):
        value = 0
    elif ufunc in ("multiply", "logical_and"):
        value = 1
    elif ufunc == "bitwise_and":
        value = ~np.zeros((), dtype)
    elif ufunc in ("fmax", "fmin") and dtype.kind == "f":
        value = math.nan
    elif ufunc in ("maximum", "minimum", "fmax", "fmin", "logaddexp"):
        limits: tuple[object, object] = (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype).min, np.iinfo(dtype).max
        value = limits[ufunc in ("minimum", "fmin")]
    else:
        raise Unsupported(f"a reduction by {ufunc} depends on its order")
    return literal(value, dtype)
