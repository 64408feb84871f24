"""The ufuncs on booleans, integers and floats."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from .casts import cast
from .division import DIVISIONS, divide_floats, divide_integers
from .exponential import exponential
from .integer_loops import gcd, lcm, magnitude, power
from .lanes import BOOL, Lanes
from .libm import hypot
from .trigonometry import sine_or_cosine


def compare_mixed(x: Lanes, y: Lanes, relation: str, a: str, b: str) -> str:
    """Compare an int64 with a uint64, in either order."""
    unsigned, flags = (y if x.signed else x), x.of(BOOL)
    below_zero = x.negative(a) if x.signed else y.negative(b)
    holds = relation in (("lt", "le", "ne") if x.signed else ("gt", "ge", "ne"))
    return flags.select(below_zero, flags.constant(int(holds)), unsigned.compare(relation, a, b))


def _extreme(relation: str) -> Callable[..., str]:
    def emit(x: Lanes, a: str, b: str) -> str:
        keep_first = x.compare(relation, a, b)
        if x.dtype.kind == "f":
            keep_first = x.of(BOOL).binary("or", keep_first, x.fcmp("uno", a, a))
        return x.select(keep_first, a, b)

    return emit


def _shift(x: Lanes, instruction: str, a: str, count: str) -> str:
    in_range = x.binary("icmp ult", count, x.constant(x.bits))
    if instruction == "ashr":
        return x.binary("ashr", a, x.select(in_range, count, x.constant(x.bits - 1)))
    return x.select(in_range, x.binary(instruction, a, count), "zeroinitializer")


def _sign(x: Lanes, a: str) -> str:
    positive = x.compare("gt", a, "zeroinitializer")
    if x.dtype.kind != "f":
        return x.select(x.negative(a), x.constant(-1), x.of(BOOL).convert("zext", positive, x))
    rest = x.select(x.fcmp("uno", a, a), a, "zeroinitializer")
    return x.select(positive, x.constant(1.0), x.select(x.negative(a), x.constant(-1.0), rest))


def _signbit(x: Lanes, a: str) -> str:
    bits = x.integers()
    return bits.negative(x.convert("bitcast", a, bits))


def _against_infinity(x: Lanes, predicate: str, a: str) -> str:
    return x.fcmp(predicate, x.intrinsic("fabs", a), x.number(math.inf))


def _scaled(numerator: float, denominator: float) -> Callable[..., str]:
    """NumPy works the factor out in the operand's own precision."""
    return lambda x, a: x.arithmetic(
        "fmul", a, x.number(x.dtype.type(numerator) / x.dtype.type(denominator))
    )


def _heaviside(x: Lanes, a: str, at_zero: str) -> str:
    step = x.select(x.negative(a), "zeroinitializer", x.number(1))
    return x.select(x.fcmp("uno", a, a), a, x.select(x.truth(a), step, at_zero))


def ldexp(x: Lanes, counts: Lanes, a: str, count: str) -> str:
    """One product rounds as `ldexp` does, if the power of two is a normal number."""
    info, bits = np.finfo(x.dtype), x.integers()
    bias = info.maxexp - 1
    biased = counts.binary("add", count, counts.constant(bias))
    beyond = counts.binary(
        "icmp uge", counts.binary("sub", biased, counts.constant(1)), counts.constant(2 * bias)
    )
    exponent = cast(counts, counts.select(beyond, counts.constant(bias), biased), bits)
    factor = bits.convert("bitcast", bits.binary("shl", exponent, bits.constant(info.nmant)), x)
    limit = 1 << 16
    clipped = counts.intrinsic(
        "smin", counts.intrinsic("smax", count, counts.constant(-limit)), counts.constant(limit)
    )
    narrow = counts.of(np.dtype(np.int32))
    return x.patched(
        x.arithmetic("fmul", a, factor),
        beyond,
        lambda one, value, by: one.libm("ldexp", value, exponent=by),
        (x, a),
        (narrow, cast(counts, clipped, narrow)),
    )


def _bit_count(x: Lanes, a: str) -> str:
    return cast(x, x.intrinsic("ctpop", magnitude(x, a)), x.of(np.dtype(np.uint8)))


def _same(x: Lanes, a: str) -> str:
    return a


def _instruction(name: str) -> Callable[..., str]:
    return lambda x, a, b: x.binary(name, a, b)


def _logical(name: str) -> Callable[..., str]:
    return lambda x, a, b: x.of(BOOL).binary(name, x.truth(a), x.truth(b))


RELATIONS = {
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}

# Each table maps a ufunc to a function of the operands' lanes and the operands.
LOGICAL: dict[str, Callable[..., str]] = {
    "logical_and": _logical("and"),
    "logical_or": _logical("or"),
    "logical_xor": _logical("xor"),
    "logical_not": lambda x, a: x.of(BOOL).invert(x.truth(a)),
}
_ANY_KIND: dict[str, Callable[..., str]] = {
    **LOGICAL,
    "maximum": _extreme("gt"),
    "minimum": _extreme("lt"),
    "positive": _same,
    "conjugate": _same,
}
_EXACT: dict[str, Callable[..., str]] = {
    **_ANY_KIND,
    "bitwise_and": _instruction("and"),
    "bitwise_or": _instruction("or"),
    "bitwise_xor": _instruction("xor"),
    "invert": Lanes.invert,
    "fmax": _extreme("gt"),
    "fmin": _extreme("lt"),
    "floor": _same,
    "ceil": _same,
    "trunc": _same,
    "isnan": lambda x, a: x.of(BOOL).constant(0),
    "isinf": lambda x, a: x.of(BOOL).constant(0),
    "isfinite": lambda x, a: x.of(BOOL).constant(1),
}
_BOOLEAN: dict[str, Callable[..., str]] = {
    **_EXACT,
    "add": _instruction("or"),
    "multiply": _instruction("and"),
    "absolute": _same,
}
_INTEGER: dict[str, Callable[..., str | None]] = {
    **_EXACT,
    "add": _instruction("add"),
    "subtract": _instruction("sub"),
    "multiply": _instruction("mul"),
    "square": lambda x, a: x.binary("mul", a, a),
    "negative": lambda x, a: x.binary("sub", "zeroinitializer", a),
    "absolute": magnitude,
    "bitwise_count": _bit_count,
    "gcd": gcd,
    "lcm": lcm,
    "power": power,
    **{op: partial(divide_integers, op) for op in DIVISIONS},
    "sign": _sign,
    "left_shift": lambda x, a, b: _shift(x, "shl", a, b),
    "right_shift": lambda x, a, b: _shift(x, "ashr" if x.signed else "lshr", a, b),
}
_FLOAT: dict[str, Callable[..., str | None]] = {
    **_ANY_KIND,
    "add": lambda x, a, b: x.arithmetic("fadd", a, b),
    "subtract": lambda x, a, b: x.arithmetic("fsub", a, b),
    "multiply": lambda x, a, b: x.arithmetic("fmul", a, b),
    "divide": lambda x, a, b: x.arithmetic("fdiv", a, b),
    "square": lambda x, a: x.arithmetic("fmul", a, a),
    "reciprocal": lambda x, a: x.arithmetic("fdiv", x.constant(1.0), a),
    "negative": Lanes.negated,
    **{op: partial(divide_floats, op) for op in DIVISIONS},
    **dict.fromkeys(("radians", "deg2rad"), _scaled(math.pi, 180)),
    **dict.fromkeys(("degrees", "rad2deg"), _scaled(180, math.pi)),
    "heaviside": _heaviside,
    "hypot": hypot,
    "exp": exponential,
    **{name: partial(sine_or_cosine, name) for name in ("sin", "cos")},
    "absolute": lambda x, a: x.intrinsic("fabs", a),
    "fabs": lambda x, a: x.intrinsic("fabs", a),
    "copysign": lambda x, a, b: x.intrinsic("copysign", a, b),
    "sign": _sign,
    "signbit": _signbit,
    "sqrt": lambda x, a: x.math("sqrt", a, rounds=True),
    "floor": lambda x, a: x.math("floor", a),
    "ceil": lambda x, a: x.math("ceil", a),
    "trunc": lambda x, a: x.math("trunc", a),
    "rint": lambda x, a: x.math("rint", a, rounds=True),
    "isnan": lambda x, a: x.fcmp("uno", a, a),
    "isinf": lambda x, a: _against_infinity(x, "oeq", a),
    "isfinite": lambda x, a: _against_infinity(x, "olt", a),
}
BY_KIND: dict[str, Mapping[str, Callable[..., str | None]]] = {
    "b": _BOOLEAN,
    "i": _INTEGER,
    "u": _INTEGER,
    "f": _FLOAT,
}
