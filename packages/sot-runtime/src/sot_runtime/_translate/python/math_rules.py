"""Rules for `math`, and for the builtins and methods on Python's real numbers."""

from __future__ import annotations

import math
import operator
from functools import partial

import numpy as np

from ..arrays import arithmetic, elementwise
from ..arrays.array_arguments import given, listed
from ..core import numbers
from ..core.numbers import compute, convert
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import FALSE, FLOAT, Const, Traced, Value, scalar_type, tuple_of

# CPython takes these straight from the C library.
_LIBM = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 fabs log log10
log1p log2 sin sinh sqrt tan tanh""".split()  # noqa: SIM905
_LIBM_BINARY = ("atan2", "copysign", "fmod", "pow")
_MAX_COORDINATES = 4
_EXACT_POWERS_OF_TEN = 22
_TRUNCATE = (int, float, np.float64)  # NumPy's other scalars have no `__trunc__`


def _is_number(value: Value) -> bool:
    return isinstance(value, Traced) and scalar_type(value) is not None


for _cls in (int, float):
    translates(_cls)(
        partial(lambda cls, t, x, /: convert(t, x, cls) if _is_number(x) else None, _cls)
    )
translates(operator.index)(lambda t, value, /: numbers.as_index(t, value))


@translates(divmod)
def _divmod(t: Tracer, a: Value, b: Value, /) -> Value | None:
    if not (scalar_type(a) and scalar_type(b)):
        return None
    quotient = arithmetic.operate(t, "floordiv", a, b)
    remainder = quotient and arithmetic.operate(t, "mod", a, b)
    return tuple_of(quotient, remainder) if quotient and remainder else None


def _to_int(ufunc: np.ufunc, t: Tracer, value: Value, /) -> Value | None:
    if not isinstance(value, Traced) or not _is_number(value):
        return None
    if value.type.dtype.kind != "f":
        return convert(t, value, int) if arithmetic.tag_of(value) is FALSE else None
    whole = elementwise.apply(t, ufunc, value)
    return whole and convert(t, whole, int)


translates(round)(partial(_to_int, np.rint))


@translates(round)
def _to_places(t: Tracer, x: Value, ndigits: Value, /) -> Value | None:
    """Python rounds the exact value. Scaling it first gives the same, unless that makes a tie."""
    if not _is_number(x) or not isinstance(ndigits, Const) or type(ndigits.value) is not int:
        return None
    if t.class_of(x := t.untag(x)) is not float or not 0 <= ndigits.value <= _EXACT_POWERS_OF_TEN:
        return None
    scale = Const(10.0**ndigits.value)
    scaled = compute(t, "mul", x, scale)
    whole = convert(t, given(elementwise.apply(t, np.rint, scaled)), float)
    is_clear = compute(t, "lt", compute(t, "abs", compute(t, "sub", scaled, whole)), Const(0.5))
    has_halves = compute(t, "lt", compute(t, "abs", scaled), Const(2.0**52))
    if t.decide(compute(t, "and", is_clear, has_halves)):
        return compute(t, "truediv", whole, scale)
    return Traced(t.emit("unbox", t.call_quietly(round, *t.box_all([x, ndigits])), like=FLOAT))


translates(math.floor)(partial(_to_int, np.floor))
translates(math.trunc)(
    lambda t, x, /: convert(t, x, int) if _is_number(x) and t.class_of(x) in _TRUNCATE else None
)
translates(math.ceil)(partial(_to_int, np.ceil))


def _libm(name: str, arity: int, t: Tracer, /, *args: Value) -> Value | None:
    if len(args) != arity or not all(map(scalar_type, args)) or not any(map(_is_number, args)):
        return None
    operands = [t.operand(convert(t, arg, float)) for arg in args]
    return Traced(t.emit("py_math", *operands, name=name))


@translates(math.hypot)
def _hypot(t: Tracer, /, *args: Value) -> Value | None:
    return _libm("hypot", len(args), t, *args) if 1 < len(args) <= _MAX_COORDINATES else None


@translates(math.dist)
def _distance(t: Tracer, p: Value, q: Value, /) -> Value | None:
    first, second = listed(t, p) or [], listed(t, q) or []
    if len(first) != len(second) or not all(map(scalar_type, first + second)):
        return None
    pairs = ([convert(t, each, float) for each in pair] for pair in zip(first, second, strict=True))
    return _hypot(t, *(compute(t, "sub", *pair) for pair in pairs))


@translates(math.log)
def _logarithm_to_base(t: Tracer, x: Value, base: Value, /) -> Value | None:
    if not (scalar_type(x) and scalar_type(base) and (_is_number(x) or _is_number(base))):
        return None
    operands = (t.operand(convert(t, each, float)) for each in (x, base))
    return compute(t, "truediv", *(Traced(t.emit("py_math", v, name="log")) for v in operands))


def _scaled(factor: float, t: Tracer, x: Value, /) -> Value | None:
    return compute(t, "mul", convert(t, x, float), Const(factor)) if _is_number(x) else None


translates(math.radians)(partial(_scaled, math.pi / 180))
translates(math.degrees)(partial(_scaled, 180 / math.pi))


@translates(math.isqrt)
def _whole_root(t: Tracer, n: Value, /) -> Value | None:
    if not _is_number(n) or (whole := numbers.as_index(t, n)) is None:
        return None
    root = convert(
        t, Traced(t.emit("py_math", t.operand(convert(t, whole, float)), name="sqrt")), int
    )
    # Above 2**52 the float's root may have been rounded up to the next whole number.
    return compute(
        t, "sub", root, convert(t, compute(t, "gt", compute(t, "mul", root, root), whole), int)
    )


def _on_magnitudes(ufunc: np.ufunc, t: Tracer, *args: Value) -> Value | None:
    wholes = [whole for arg in args if (whole := numbers.as_index(t, arg))]
    if len(wholes) != ufunc.nin or len(args) != ufunc.nin or not any(map(_is_number, args)):
        return None
    result = elementwise.apply(t, ufunc, *(compute(t, "abs", whole) for whole in wholes))
    return result and convert(t, result, int)


translates(math.gcd)(partial(_on_magnitudes, np.gcd))
method(int, "bit_count")(partial(_on_magnitudes, np.bitwise_count))


@method(int, "bit_length")
def _bit_length(t: Tracer, n: Value, /) -> Value | None:
    if not _is_number(n):
        return None
    filled = compute(t, "abs", n)
    for shift in (1, 2, 4, 8, 16, 32):
        filled = compute(t, "or", filled, compute(t, "rshift", filled, shift))
    return _on_magnitudes(np.bitwise_count, t, filled)


def _classify(ufunc: np.ufunc, t: Tracer, value: Value, /) -> Value | None:
    found = _is_number(value) and elementwise.apply(t, ufunc, convert(t, value, float))
    return convert(t, found, bool) if found else None


for _name in (*_LIBM, *_LIBM_BINARY):
    translates(getattr(math, _name))(partial(_libm, _name, 1 + (_name in _LIBM_BINARY)))
for _name in ("isnan", "isinf", "isfinite"):
    translates(getattr(math, _name))(partial(_classify, getattr(np, _name)))
