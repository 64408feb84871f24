"""Ufuncs, casts and assignment, with NumPy's promotion and broadcasting made explicit.

A function here returns None where it has no generated code, and also where NumPy would raise.
The caller then calls NumPy itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from sot_infermeta import MetaTensor, all_ops, get_op
from sot_runtime._lower.kernels import can_cast, find_loop
from sot_sir import Symbol
from sot_symbolic import DimExpr

from . import numbers
from .tracer import Tracer
from .values import (
    Const,
    DType,
    Traced,
    Value,
    is_array,
    is_native,
    is_python,
    python_class,
    scalar_type,
)

Shape = tuple[DimExpr, ...]


@cache
def declared_ufuncs() -> frozenset[np.ufunc]:
    return frozenset(op.ufunc for op in all_ops() if op.ufunc is not None)


def type_of(value: Value) -> MetaTensor | None:
    return value.type if isinstance(value, Traced) else scalar_type(value)


def _promotes_as(value: Value, weak: bool) -> Any:
    type_ = type_of(value)
    assert type_ is not None
    tagged = isinstance(value, Traced) and value.tag is not None
    if type_.dtype.kind != "b" and (is_python(type_) or (tagged and weak)):
        return python_class(type_)
    return type_.dtype


def _loop_for(ufunc: np.ufunc, operands: Sequence[Value], weak: bool) -> tuple[DType, ...] | None:
    try:
        loop = ufunc.resolve_dtypes((*(_promotes_as(value, weak) for value in operands), None))
    except TypeError:
        return None
    return loop if all(map(is_native, loop)) and find_loop(ufunc, loop) else None


def cast_scalar(t: Tracer, value: Value, dtype: DType) -> Symbol | None:
    """A number as the NumPy scalar that a ufunc's loop is given."""
    if isinstance(value, Const):
        try:
            with np.errstate(all="raise"):
                return t.graph.constant(dtype.type(value.value))
        except (ArithmeticError, ValueError):
            return None
    assert isinstance(value, Traced)
    type_ = value.type
    if type_.dtype == dtype and not is_python(type_):
        return value.symbol
    if not can_cast(type_.dtype, dtype):
        return None
    if is_python(type_) and dtype.kind == "f":
        value = numbers.convert(t, value, float)  # NumPy takes a Python int by way of a float
    return t.emit("cast", t.operand(value), dtype=dtype)


def cast(t: Tracer, value: Value, dtype: DType) -> Symbol | None:
    if not is_array(value):
        return cast_scalar(t, value, dtype)
    if value.type.dtype == dtype:
        return value.symbol
    possible = can_cast(value.type.dtype, dtype)
    return t.emit("cast", value.symbol, dtype=dtype) if possible else None


def element(t: Tracer, value: Value, dtype: DType) -> Symbol | None:
    """A number as `array[i] = value` converts it, which refuses what does not fit."""
    type_ = scalar_type(value)
    if type_ is None:
        return None
    if dtype.kind in "iu" and type_.dtype != dtype:
        value = numbers.convert(t, value, int)
    return cast_scalar(t, value, dtype)


def _agree(t: Tracer, axes: Sequence[tuple[Traced, int]], fixed: bool) -> DimExpr | None:
    """The one size of these axes, checked on each run unless it is proved."""
    sizes = {array.type.shape[axis]: (array, axis) for array, axis in reversed(axes)}
    first = axes[0][0].type.shape[axes[0][1]]
    if len(sizes) == 1:
        return first
    hints = {size: t.graph.hint(size) for size in sizes}
    if len(set(hints.values()) - {None}) > 1:
        return None
    # The best known size is kept, since other statements are the most likely to share it.
    best = min(reversed(sizes), key=lambda size: (size.constant is None, hints[size] is None))
    kept = first if fixed else best
    for size, place in sizes.items():
        if size != kept:
            pair = numbers.size_of(t, *place), numbers.size_of(t, *sizes[kept])
            t.check(numbers.compute(t, "eq", *pair))
    return kept


def broadcast(t: Tracer, arrays: Sequence[Traced], onto_first: bool = False) -> Shape | None:
    """The common shape. Only an axis whose size is the constant 1 is stretched."""
    rank = max(array.type.ndim for array in arrays)
    if onto_first and arrays[0].type.ndim < rank:
        return None
    shape = []
    for back in range(rank, 0, -1):
        axes = [(a, a.type.ndim - back) for a in arrays if a.type.ndim >= back]
        spanning = [(array, axis) for array, axis in axes if array.type.shape[axis] != 1]
        if onto_first and spanning and spanning[0][0] is not arrays[0]:
            return None
        size = _agree(t, spanning, onto_first) if spanning else DimExpr.of(1)
        if size is None:
            return None
        shape.append(size)
    return tuple(shape)


def combine(
    t: Tracer,
    op: str,
    operands: Sequence[Value],
    dtypes: Sequence[DType],
    onto: Traced | None = None,
) -> Traced | None:
    """The elementwise `op` on `operands` cast to `dtypes`. The result must fit `onto`."""
    arrays = [value for value in operands if is_array(value)]
    shape = None
    if arrays:
        shape = broadcast(t, [onto, *arrays], True) if onto else broadcast(t, arrays)
        if shape is None:
            return None
        if onto is not None and not any(a.type.shape == shape for a in arrays):
            shape = broadcast(t, arrays)
    symbols = []
    for value, dtype in zip(operands, dtypes, strict=True):
        if (symbol := cast(t, value, dtype)) is None:
            return None
        symbols.append(symbol)
    if shape is None:
        return Traced(t.emit(op, *symbols))
    # The sizes are checked, so the rule is asked about operands that plainly agree.
    types = [_within(Traced(symbol).type, shape) for symbol in symbols]
    return Traced(t.emit(op, *symbols, typed=get_op(op).infer(types, {})[0]))


def _within(type_: MetaTensor, shape: Shape) -> MetaTensor:
    own = shape[len(shape) - type_.ndim :]
    if type_.shape == own:
        return type_
    return type_.replace(shape=[1 if a == 1 else b for a, b in zip(type_.shape, own, strict=True)])


def apply(t: Tracer, ufunc: np.ufunc, *operands: Value, out: Traced | None = None) -> Value | None:
    """`ufunc(*operands, out=out)` for operands that have been read."""
    if ufunc not in declared_ufuncs() or any(type_of(value) is None for value in operands):
        return None
    loop = _loop_for(ufunc, operands, weak=False)
    tagged = any(isinstance(value, Traced) and value.tag for value in operands)
    if tagged and loop != _loop_for(ufunc, operands, weak=True):
        return apply(t, ufunc, *map(t.untag, operands), out=out)
    if loop is None or not _is_generated(ufunc, loop, operands):
        return None
    if out is not None and not (
        np.can_cast(loop[-1], out.type.dtype, "same_kind") and can_cast(loop[-1], out.type.dtype)
    ):
        return None
    result = combine(t, ufunc.__name__, operands, loop[:-1], out)
    if result is None or out is None:
        return result
    return out if assign(t, out, result) else None


def _is_generated(ufunc: np.ufunc, loop: Sequence[DType], operands: Sequence[Value]) -> bool:
    if loop[0].kind == "f":
        return True
    if ufunc is np.power:  # its loop raises on a negative exponent
        exponent = operands[1]
        return isinstance(exponent, Const) and exponent.value >= 0 and is_array(operands[0])
    # The flags of NumPy's integer loops do not show in a scalar's result.
    return any(map(is_array, operands)) or ufunc not in (np.fmod, np.reciprocal)


def require_writeable(t: Tracer, array: Traced) -> None:
    t.check(Traced(t.emit("writeable", array.symbol)))


def assign(t: Tracer, target: Traced, value: Value) -> bool:
    """`target[...] = value`. False if nothing was done."""
    if is_array(value):
        if broadcast(t, [target, value], onto_first=True) is None:
            return False
        source = cast(t, value, target.type.dtype)
    else:
        source = element(t, value, target.type.dtype)
    if source is None:
        return False
    require_writeable(t, target)
    t.emit("assign", target.symbol, source)
    return True


def where(t: Tracer, condition: Value, a: Value, b: Value) -> Traced | None:
    operands = [condition, t.untag(a), t.untag(b)]
    if not any(map(is_array, operands)) or any(type_of(value) is None for value in operands):
        return None
    classes = [_promotes_as(value, weak=False) for value in operands[1:]]
    dtype = np.result_type(*(cls() if isinstance(cls, type) else cls for cls in classes))
    if not is_native(dtype):
        return None
    return combine(t, "where", operands, (np.dtype(bool), dtype, dtype))
