"""Python's operators on numbers and arrays: whose rules apply depends on the operands' classes."""

from __future__ import annotations

import sys
from functools import reduce

import numpy as np

from sot_infermeta import MetaTensor

from ..core import numbers
from ..core.numbers import COMPARISONS, compute, convert
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    TRUE,
    Const,
    Traced,
    Value,
    is_array,
    is_python,
    python_class,
    scalar_type,
)
from . import elementwise
from .error_state import may_report_underflow

UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}
_BITWISE = ("and", "or", "xor")
_INTEGRAL = (*_BITWISE, "lshift", "rshift", "invert")
_DIVISIONS = ("truediv", "floordiv", "mod")
# Python and NumPy give the same values for these, or else one of them leaves by a side exit.
_SHARED = ("add", "sub", "mul", "neg", "abs", *_DIVISIONS, *COMPARISONS)
_POWER_SHORTCUTS = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
_HAS_MORE_SHORTCUTS = np.lib.NumpyVersion(np.__version__) < "2.3.0"
_INVERTING_A_BOOL_WARNS = sys.version_info >= (3, 12)
EXACT_IN_FLOAT = 2**53
_LIKELY_INT = 8


def tag_of(value: Value) -> Value:
    """Whether a number is a NumPy scalar."""
    if isinstance(value, Traced) and value.tag is not None:
        return Traced(value.tag)
    type_ = scalar_type(value)
    return FALSE if type_ is not None and is_python(type_) else TRUE


def with_tag(t: Tracer, value: Value, tag: Value) -> Value:
    type_ = scalar_type(value)
    assert type_ is not None
    if isinstance(tag, Const) and not tag.value:
        return convert(t, value, python_class(type_))
    symbol = elementwise.cast_scalar(t, value, type_.dtype)
    assert symbol is not None
    return Traced(symbol, None if isinstance(tag, Const) else t.operand(tag))


def _for_comparing(t: Tracer, value: Value, other: Value) -> Value:
    """The size of a complex number need not be worked out to its last bit, to compare it."""
    parts, type_ = t.state.facts.get(("modulus", value)), scalar_type(other)
    if parts is None or type_ is None or type_.dtype not in (np.int64, np.float64):
        return value
    if ("modulus", other) in t.state.facts:
        return value
    size = Traced(t.emit("modulus", *parts, t.operand(convert(t, other, float))))
    return with_tag(t, size, tag_of(value))


def operate(t: Tracer, name: str, *operands: Value, out: Traced | None = None) -> Value | None:
    """The operator `name` on values that have been read, or None if they are not all numeric."""
    types = [type_ for value in operands if (type_ := elementwise.type_of(value)) is not None]
    if len(types) < len(operands):
        return None
    if name in COMPARISONS:
        operands = _for_comparing(t, *operands), _for_comparing(t, *operands[::-1])
    if all(map(is_python, types)):
        return _on_python(t, name, operands, types)
    if TRUE not in map(tag_of, operands):
        return _on_tagged(t, name, operands, types)
    if name == "pow":
        return _power(t, operands[0], operands[1], out)
    return elementwise.apply(t, UFUNCS[name], *operands, out=out)


def _is_negative(t: Tracer, exponent: Value) -> bool:
    """It decides the class of a power. An exponent like `n` is expected not to be, unlike `-n`."""
    known = numbers.expression(exponent)
    hints = {name: t.graph.hints.get(name, _LIKELY_INT) for name in known.symbols}
    try:
        may_be = known.evaluate(hints) < 0
    except ZeroDivisionError:
        may_be = False
    return may_be and t.decide(compute(t, "lt", exponent, 0))


def _on_python(
    t: Tracer, name: str, operands: tuple[Value, ...], types: list[MetaTensor]
) -> Value | None:
    classes = set(map(python_class, types))
    common = float if float in classes else bool if classes == {bool} and name in _BITWISE else int
    if common is float and name in _INTEGRAL:
        return None
    if name == "invert" and classes == {bool} and _INVERTING_A_BOOL_WARNS:
        return None
    if name == "pow" and common is int and _is_negative(t, convert(t, operands[1], int)):
        common = float
    if common is float and name in COMPARISONS:
        for value, type_ in zip(operands, types, strict=True):
            if python_class(type_) is int:  # Python compares an int with a float exactly
                t.check(compute(t, "le", compute(t, "abs", value), EXACT_IN_FLOAT))
    converted = [convert(t, value, common) for value in operands]
    return converted[0] if name == "pos" else compute(t, name, *converted)


def _on_tagged(
    t: Tracer, name: str, operands: tuple[Value, ...], types: list[MetaTensor]
) -> Value | None:
    """No operand is surely NumPy's, so the result is NumPy's only if one of them turns out so."""
    kinds = {type_.dtype.kind for type_ in types}
    traced = [t for value, t in zip(operands, types, strict=True) if isinstance(value, Traced)]
    rounds_an_int = (
        name in COMPARISONS and "f" in kinds and any(x.dtype.kind == "i" for x in traced)
    )
    if name not in _SHARED or "b" in kinds or rounds_an_int:
        return operate(t, name, *map(t.untag, operands))
    if "f" in kinds:
        if name in _DIVISIONS:
            t.check(convert(t, operands[1], bool))
        result = elementwise.apply(t, UFUNCS[name], *operands)
    else:
        result = compute(t, name, *(convert(t, value, int) for value in operands))
    tags = [tag for tag in map(tag_of, operands) if tag is not FALSE]
    return result and with_tag(t, result, reduce(lambda a, b: compute(t, "or", a, b), tags))


def power_shortcut(exponent: Value) -> np.ufunc | None:
    """The ufunc that NumPy calls for `array ** exponent` instead of `power`."""
    if not isinstance(exponent, Const):
        return None
    return _POWER_SHORTCUTS.get((type(exponent.value), exponent.value))


def power_is_in_doubt(exponent: Value) -> bool:
    """Before 2.3, NumPy had a short cut for more exponents, of any class of scalar."""
    if not _HAS_MORE_SHORTCUTS or scalar_type(exponent) is None or power_shortcut(exponent):
        return False
    return not isinstance(exponent, Const) or exponent.value in (-1, 0, 0.5, 1, 2)


def _power(t: Tracer, base: Value, exponent: Value, out: Traced | None) -> Value | None:
    if is_array(base):
        kind = base.type.dtype.kind
        if kind == "b" or power_is_in_doubt(exponent):
            return None
        shortcut = power_shortcut(exponent)
        if shortcut is np.square or (shortcut is not None and kind == "f"):
            return elementwise.apply(t, shortcut, base, out=out)
    if is_array(base) or is_array(exponent):
        return elementwise.apply(t, np.power, base, exponent, out=out)

    base, exponent = t.untag(base), t.untag(exponent)
    types = [type_ for value in (base, exponent) if (type_ := scalar_type(value)) is not None]
    if all(map(is_python, types)):
        return operate(t, "pow", base, exponent)
    dtype = np.result_type(*(python_class(x)() if is_python(x) else x.dtype for x in types))
    if dtype.kind == "f" and may_report_underflow(t):  # generated code does not look for that
        return None
    if dtype.kind == "f" and all(is_python(x) or x.dtype != dtype for x in types):
        # Neither scalar's own class can hold the result, so NumPy hands both to the ufunc.
        return elementwise.apply(t, np.power, base, exponent)
    if dtype == np.float64:  # NumPy's scalars call the C library's pow, as Python's floats do
        result = compute(t, "pow", convert(t, base, float), convert(t, exponent, float))
        return with_tag(t, result, TRUE)
    if dtype == np.float32:
        pair = [elementwise.cast_scalar(t, value, dtype) for value in (base, exponent)]
        return Traced(t.emit("scalar_power", pair[0], pair[1])) if pair[0] and pair[1] else None
    squares = isinstance(exponent, Const) and type(exponent.value) is int and exponent.value == 2
    if squares and dtype.kind in "iu" and types[0].dtype == dtype:
        return elementwise.apply(t, np.multiply, base, base)
    return elementwise.apply(t, np.power, base, exponent) if dtype.kind in "iu" else None


def select(t: Tracer, condition: Value, a: Value, b: Value) -> Value:
    """`a if condition else b`, without a branch where both are numbers of one representation."""
    first, second = scalar_type(a), scalar_type(b)
    if isinstance(condition, Const) or not first or not second or first.dtype != second.dtype:
        return a if t.decide(condition) else b
    tags = tag_of(a), tag_of(b)
    if tags == (FALSE, FALSE):
        return numbers.choose(t, condition, a, b)
    if tags != (TRUE, TRUE) and first.dtype not in (np.bool_, np.int64, np.float64):
        return a if t.decide(condition) else b
    chosen = numbers.choose(t, condition, with_tag(t, a, TRUE), with_tag(t, b, TRUE))
    return with_tag(
        t, chosen, TRUE if tags == (TRUE, TRUE) else numbers.choose(t, condition, *tags)
    )
