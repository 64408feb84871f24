"""Arithmetic on Python's own numbers, folded wherever the symbolic values allow."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sot_sir import Symbol
from sot_symbolic import DimExpr

from .stops import Raises
from .tracer import Tracer
from .values import INT, Const, Traced, Value, is_python, python_class, scalar_type

_FOLDS: dict[str, Callable[..., Any]] = {"min": min, "max": max}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_MAX_SYMBOLS = 6  # a longer expression proves little, and slows all that is built on it


def expression(value: Value) -> DimExpr:
    """What is known of a Python int."""
    if isinstance(value, Const):
        return DimExpr.of(int(value.value))
    assert isinstance(value, Traced) and value.type.value is not None
    return value.type.value


def _proved(t: Tracer, name: str, a: DimExpr, b: DimExpr) -> bool | None:
    if name in ("eq", "ne"):
        if a == b:
            return name == "eq"
        apart = t.graph.at_most(a, b) is False or t.graph.at_most(b, a) is False
        return name == "ne" if apart else None
    low, high = (a, b) if name in ("le", "gt") else (b, a)
    holds = t.graph.at_most(low, high)
    return holds if holds is None or name in ("le", "ge") else not holds


def _is_int(value: Value) -> bool:
    return isinstance(value, Traced) and value.type.value is not None


def compute(t: Tracer, name: str, *operands: Value | int) -> Value:
    """The operator `name` on Python numbers that are all of one class."""
    values = [Const(v) if isinstance(v, int) else v for v in operands]
    constants = [value.value for value in values if isinstance(value, Const)]
    if len(constants) == len(values):
        try:
            return Const((_FOLDS.get(name) or getattr(operator, f"__{name}__"))(*constants))
        except (ArithmeticError, ValueError):
            raise Raises from None
    if len(values) == 2 and any(map(_is_int, values)):
        a, b = map(expression, values)
        if name in COMPARISONS and (answer := _proved(t, name, a, b)) is not None:
            return Const(answer)
        if name in _FOLDS and (ascending := t.graph.at_most(a, b)) is not None:
            return values[ascending == (name == "max")]
        if (name in ("add", "sub") and b == 0) or (name in ("mul", "floordiv") and b == 1):
            return values[0]
        if len(a.symbols | b.symbols) > _MAX_SYMBOLS and name not in (*COMPARISONS, "truediv"):
            return Traced(t.emit(f"py_{name}", *map(t.operand, values), typed=INT))
    return folded(t.emit(f"py_{name}", *map(t.operand, values)))


def folded(symbol: Symbol) -> Value:
    value = Traced(symbol)
    known = value.type.value
    return value if known is None or known.constant is None else Const(known.constant)


def convert(t: Tracer, value: Value, cls: type) -> Value:
    """`bool(value)`, `int(value)` or `float(value)` of a number."""
    if isinstance(value, Const):
        try:
            return Const(cls(value.value))
        except (ArithmeticError, ValueError):
            raise Raises from None
    assert isinstance(value, Traced)
    if is_python(value.type) and python_class(value.type) is cls:
        return value
    return Traced(t.emit("py_cast", value.symbol, dtype=np.dtype(cls)))


def as_index(t: Tracer, value: Value) -> Value | None:
    """A Python or NumPy integer as a Python int. A bool means something else to NumPy."""
    value = t.read(value)
    type_ = scalar_type(value)
    return convert(t, value, int) if type_ is not None and type_.dtype.kind in "iu" else None


def choose(t: Tracer, condition: Value, a: Value, b: Value) -> Value:
    """`a if condition else b` without a branch, for numbers of one type."""
    if isinstance(condition, Const):
        return a if condition.value else b
    return Traced(t.emit("choose", *map(t.operand, (condition, a, b))))


def size_of(t: Tracer, array: Traced, axis: int) -> Value:
    size = array.type.shape[axis]
    if size.constant is not None:
        return Const(size.constant)
    if ("size", size) not in t.state.facts:
        t.state.facts["size", size] = t.emit("dim", array.symbol, axis=axis)
    return Traced(t.state.facts["size", size])


def count_of(t: Tracer, array: Traced, axes: range | tuple[int, ...]) -> Value:
    count: Value = Const(1)
    for axis in axes:
        count = compute(t, "mul", size_of(t, array, axis), count)
    return count
