"""Arithmetic on Python's own bool, int and float. An int that leaves 64 bits exits."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from sot_symbolic import DimExpr, ExpressionLimitError, Max, Min

from .._context import Out
from .._errors import Refused
from .._meta_tensor import (
    BOOL,
    FLOAT,
    INT,
    INT64_RANGE,
    PYTHON_DTYPES,
    MetaTensor,
    ValueKind,
    python_int,
)
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import DType, python_type, require_scalar, wrong_operand

SCALAR = OpCategory.SCALAR
ValueRule = Callable[..., DimExpr | None]
_TYPES = {bool: BOOL, int: INT, float: FLOAT}
_BITS = 64
_MAX_SYMBOLIC_POWER = 4

# Each maps the operands' Python type to the result's.
_ARITHMETIC = {bool: int, int: int, float: float}
_TRUE_DIVISION = dict.fromkeys(_TYPES, float)
_INTEGRAL = {bool: int, int: int}
_BITWISE = {bool: bool, int: int}
_SELECTION = {cls: cls for cls in _TYPES}
_TRUTH = dict.fromkeys(_TYPES, bool)


def int_result(rule: ValueRule | None, *operands: MetaTensor) -> MetaTensor:
    """A Python int, with the value that `rule` gives if the operands all have one."""
    values = [x.value for x in operands]
    if rule is None or any(value is None for value in values):
        return INT
    try:
        value = rule(*values)
    except (ExpressionLimitError, ZeroDivisionError):
        return INT
    return python_int(value) if value is not None and (value.constant or 0) in INT64_RANGE else INT


def _refusing(name: str, function: Callable[..., Any], *operands: object) -> Any:
    try:
        result = function(*operands)
    except (ArithmeticError, ValueError) as error:
        raise Refused(f"{name}: {error}") from error
    if type(result) is int and result not in INT64_RANGE:
        raise Refused(f"{name}: the result does not fit in 64 bits")
    return result


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int):
        if exponent < 0:
            raise ValueError("a negative power of an int is a float")
        if abs(base) > 1 and exponent >= _BITS:
            raise OverflowError("the result does not fit in 64 bits")
    result = base**exponent
    if isinstance(result, complex):
        raise ValueError("the result is complex")
    return result


def _left_shift(value: int, count: int) -> int:
    # Any longer shift overflows just the same, and would only waste memory.
    return value << min(count, _BITS)


def _power_value(base: DimExpr, exponent: DimExpr) -> DimExpr | None:
    count = exponent.constant
    if count is None or not 0 <= count <= _MAX_SYMBOLIC_POWER:
        return None
    return math.prod([base] * count, start=DimExpr.of(1))


def _shift_value(scale: Callable[[DimExpr, int], DimExpr]) -> ValueRule:
    def rule(value: DimExpr, shift: DimExpr) -> DimExpr | None:
        count = shift.constant
        return scale(value, 1 << count) if count is not None and 0 <= count < _BITS else None

    return rule


def _declare(
    name: str,
    function: Callable[..., Any],
    results: dict[Any, Any],
    value_rule: ValueRule | None = None,
    exits_on: tuple[type, ...] = (),
    *,
    unary: bool = False,
) -> None:
    def infer(*operands: MetaTensor) -> MetaTensor:
        cls = python_type(operands[0])
        if cls not in results or python_type(operands[-1]) is not cls:
            accepted = " or ".join(each.__name__ for each in results)
            raise TypeError(f"{name} needs Python scalars of one type ({accepted}), not {operands}")
        if results[cls] is not int:
            return _TYPES[results[cls]]
        constants = [None if x.value is None else x.value.constant for x in operands]
        if None in constants:
            return int_result(value_rule, *operands)
        try:
            return python_int(_refusing(name, function, *constants))
        except Refused:
            return INT

    def unary_rule(a: MetaTensor, out: Out[MetaTensor]) -> None:
        out.set(infer(a))

    def binary_rule(a: MetaTensor, b: MetaTensor, out: Out[MetaTensor]) -> None:
        out.set(infer(a, b))

    def unary_kernel(a: Value, out: Out[Any]) -> None:
        out.set(_refusing(name, function, a))

    def binary_kernel(a: Value, b: Value, out: Out[Any]) -> None:
        out.set(_refusing(name, function, a, b))

    def narrow(inputs: Sequence[MetaTensor]) -> Effect:
        return Effect.EXITS if python_type(inputs[0]) in exits_on else Effect.NONE

    declare_op = declare(
        name, SCALAR, Effect.EXITS if exits_on else Effect.NONE, narrow_effects=narrow
    )
    if unary:
        declare_op(unary_rule).kernel()(unary_kernel)
    else:
        declare_op(binary_rule).kernel()(binary_kernel)


_declare("py_add", operator.add, _ARITHMETIC, operator.add, exits_on=(int,))
_declare("py_sub", operator.sub, _ARITHMETIC, operator.sub, exits_on=(int,))
_declare("py_mul", operator.mul, _ARITHMETIC, operator.mul, exits_on=(int,))
_declare("py_truediv", operator.truediv, _TRUE_DIVISION, exits_on=(bool, int, float))
_declare("py_floordiv", operator.floordiv, _ARITHMETIC, operator.floordiv, (bool, int, float))
_declare("py_mod", operator.mod, _ARITHMETIC, operator.mod, exits_on=(bool, int, float))
_declare("py_pow", _power, _ARITHMETIC, _power_value, exits_on=(int, float))
_declare("py_lshift", _left_shift, _INTEGRAL, _shift_value(operator.mul), exits_on=(int,))
_declare("py_rshift", operator.rshift, _INTEGRAL, _shift_value(operator.floordiv), exits_on=(int,))
_declare("py_and", operator.and_, _BITWISE)
_declare("py_or", operator.or_, _BITWISE)
_declare("py_xor", operator.xor, _BITWISE)
_declare("py_min", min, _SELECTION, Min)
_declare("py_max", max, _SELECTION, Max)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _declare(f"py_{_name}", getattr(operator, _name), _TRUTH)
_declare("py_neg", operator.neg, _ARITHMETIC, operator.neg, exits_on=(int,), unary=True)
_declare("py_abs", abs, _ARITHMETIC, lambda a: Max(a, -a), exits_on=(int,), unary=True)
_declare("py_invert", lambda a: ~int(a), _INTEGRAL, lambda a: -a - 1, unary=True)
_declare("py_not", operator.not_, _TRUTH, unary=True)


@cache
def _math_function(name: str, arity: int) -> Callable[..., float]:
    """`math.<name>`, if it maps that many floats to a float."""
    function: Any = None if name.startswith("_") else getattr(math, name, None)
    if not callable(function):
        raise ValueError(f"math has no function named {name!r}")
    try:
        sample = function(*[0.5] * arity)
    except ValueError:
        sample = function(*[2.0] * arity)
    if type(sample) is not float:
        raise TypeError(f"math.{name} does not return a float")
    checked: Callable[..., float] = function
    return checked


@declare("py_math", SCALAR, Effect.EXITS)
def py_math(operands: list[MetaTensor], name: str, out: Out[MetaTensor]) -> None:
    for x in operands:
        if python_type(x) is not float:
            raise wrong_operand(f"an operand of math.{name}", "a Python float", x)
    _math_function(name, len(operands))
    out.set(FLOAT)


@py_math.kernel()
def _py_math(operands: list[Value], name: str, out: Out[float]) -> None:
    out.set(_refusing(f"math.{name}", _math_function(name, len(operands)), *operands))


def _python_class(dtype: DType) -> type:
    for cls, own in PYTHON_DTYPES.items():
        if dtype == own:
            return cls
    raise TypeError(f"a Python scalar is bool, int64 or float64, not {dtype}")


def _cast_effects(inputs: Sequence[MetaTensor]) -> Effect:
    return Effect.NONE if inputs[0].dtype.kind in "bi" else Effect.EXITS


@declare("py_cast", SCALAR, Effect.EXITS, narrow_effects=_cast_effects)
def py_cast(x: MetaTensor, dtype: DType, out: Out[MetaTensor]) -> None:
    require_scalar(x)
    if x.dtype.kind not in "biuf":
        raise wrong_operand("x", "a real number", x)
    cls = _python_class(dtype)
    out.set(x if python_type(x) is cls else _TYPES[cls])


@py_cast.kernel()
def _py_cast(x: Value, dtype: DType, out: Out[Any]) -> None:
    out.set(_refusing("py_cast", _python_class(dtype), x))


@declare("scalar_power", SCALAR, Effect.EXITS)
def scalar_power(base: MetaTensor, exponent: MetaTensor, out: Out[MetaTensor]) -> None:
    """`**` on NumPy's float scalars, which rounds otherwise than the ufunc."""
    if base != exponent or base.kind is not ValueKind.NUMPY_SCALAR or base.dtype.kind != "f":
        raise TypeError(f"scalar_power needs NumPy floats of one dtype, not {base} and {exponent}")
    out.set(base)


@scalar_power.kernel()
def _scalar_power(base: Value, exponent: Value, out: Out[Any]) -> None:
    with np.errstate(all="raise", under="ignore"):
        out.set(_refusing("scalar_power", operator.pow, base, exponent))
