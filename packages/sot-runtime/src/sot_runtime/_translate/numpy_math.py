"""Rules for ufuncs, `where` and the reductions."""

from __future__ import annotations

from functools import partial

import numpy as np

from sot_infermeta import DataLayout

from . import elementwise, error_state, numbers  # noqa: F401
from .construction import known_axes
from .registry import method, translates
from .tracer import Tracer
from .values import FALSE, NONE, Const, DType, Ref, Traced, Value, is_array, is_none

_BOOL, _FLOAT64 = np.dtype(bool), np.dtype(np.float64)
_BUFFER_SIZE = 8192  # NumPy casts this many elements at a time, and sums each batch apart


def _ufunc(ufunc: np.ufunc, t: Tracer, /, *operands: Value, out: Value = NONE) -> Value | None:
    if len(operands) == ufunc.nin + 1 and is_none(out):
        operands, out = operands[:-1], operands[-1]
    if len(operands) != ufunc.nin or all(isinstance(value, Const) for value in operands):
        return None
    if is_array(out):
        return elementwise.apply(t, ufunc, *operands, out=out)
    return elementwise.apply(t, ufunc, *operands) if is_none(out) else None


for _each in elementwise.declared_ufuncs():
    if _each is not np.matmul:
        translates(_each)(partial(_ufunc, _each))

translates(np.where)(lambda t, condition, a, b, /: elementwise.where(t, condition, a, b))


def _axes(t: Tracer, array: Traced, axis: Value) -> tuple[int, ...] | None:
    """The reduced axes, if they are one run of neighbours."""
    if isinstance(axis, Ref):
        return None
    rank = array.type.ndim
    axes = sorted(range(rank) if is_none(axis) else known_axes(t, axis, rank) or ())
    return tuple(axes) if axes and axes == list(range(axes[0], axes[-1] + 1)) else None


def _reduce(
    t: Tracer, ufunc: np.ufunc, array: Traced, dtype: DType, axes: tuple[int, ...], keepdims: Value
) -> Traced | None:
    type_ = array.type
    if not isinstance(keepdims, Const) or type(keepdims.value) is not bool:
        return None
    in_order = type_.layout is DataLayout.C or type_.ndim == 1
    # How NumPy groups the terms of a strided or converted array depends on its buffering.
    if dtype.kind == "f" and ufunc in (np.add, np.multiply):
        count = np.prod([size.constant or np.inf for size in type_.shape])
        exact = type_.dtype == dtype or type_.dtype.itemsize <= 2 or count <= _BUFFER_SIZE
        if not (in_order and exact):
            return None
    if not type_.layout.implies(DataLayout.ORDERED):
        return None
    symbol = array.symbol
    if type_.dtype != dtype or not in_order:
        symbol = t.emit("cast", symbol, dtype=dtype)
    name = ufunc.__name__
    return Traced(t.emit("reduce", symbol, ufunc=name, axes=axes, keepdims=keepdims.value))


def _reduction(
    ufunc: np.ufunc, t: Tracer, a: Value, /, axis: Value = NONE, *, keepdims: Value = FALSE
) -> Value | None:
    if not is_array(a) or (axes := _axes(t, a, axis)) is None:
        return None
    if ufunc.identity is None and any(a.type.shape[each] == 0 for each in axes):
        return None
    dtype = np.dtype(ufunc.reduce(np.ones(1, a.type.dtype)).dtype)
    return _reduce(t, ufunc, a, dtype, axes, keepdims)


for _name, _each in {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
}.items():
    _rule = method(np.ndarray, _name)(partial(_reduction, _each))
    translates(getattr(np, _name), getattr(np, f"a{_name}", getattr(np, _name)))(_rule)


@translates(np.mean)
@method(np.ndarray, "mean")
def _mean(t: Tracer, a: Value, /, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value | None:
    if not is_array(a) or (axes := _axes(t, a, axis)) is None:
        return None
    count = numbers.count_of(t, a, axes)
    t.check(numbers.compute(t, "gt", count, 0))
    dtype = a.type.dtype if a.type.dtype.kind == "f" else _FLOAT64
    if (total := _reduce(t, np.add, a, dtype, axes, keepdims)) is None:
        return None
    # NumPy divides by a count of type intp, so in double precision, and then narrows.
    quotient = elementwise.combine(t, "divide", [total, count], [_FLOAT64, _FLOAT64])
    symbol = quotient and elementwise.cast(t, quotient, dtype)
    return symbol and Traced(symbol)


@translates(np.count_nonzero)
def _count_nonzero(t: Tracer, a: Value, /) -> Value | None:
    if not is_array(a) or type(np.count_nonzero(())) is int:  # a Python int before NumPy 2.3
        return None
    flags = elementwise.cast(t, a, _BOOL)
    return flags and _reduction(np.add, t, Traced(flags))
