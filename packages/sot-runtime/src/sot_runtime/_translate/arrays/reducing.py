"""Reducing and accumulating an array in NumPy's own order, which decides how floats round."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import ALWAYS_BATCHES, BUFFER_SIZE, can_cast, find_loop

from ..core import numbers
from ..core.tracer import Tracer
from ..core.values import Const, DType, Traced, Value, is_array, is_none, is_tuple
from .construction import from_nested, known_axes

REORDERABLE = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.logical_and, np.logical_or, np.logical_xor),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)


@dataclass(frozen=True, slots=True)
class Over:
    """The axes that a call reduces, ascending, and whether they stay with size 1."""

    axes: tuple[int, ...]
    keepdims: bool


def flag(value: Value) -> bool | None:
    return value.value if isinstance(value, Const) and type(value.value) is bool else None


def as_array(t: Tracer, value: Value) -> Value:
    """A short list or tuple of numbers as an array. Anything else is returned as it is."""
    if is_tuple(value) or t.holds(value, list):
        return from_nested(t, value, None) or value
    return value


def one_axis(t: Tracer, array: Traced, axis: Value) -> int | None:
    axes = known_axes(t, axis, array.type.ndim) if isinstance(axis, Const | Traced) else None
    return axes[0] if axes else None


def is_ordered(array: Traced) -> bool:
    return array.type.ndim == 1 or array.type.layout.implies(DataLayout.ORDERED)


def _reversed(t: Tracer, array: Traced) -> Traced:
    return Traced(t.emit("transpose", array.symbol, axes=tuple(range(array.type.ndim))[::-1]))


def in_memory_order(
    t: Tracer,
    array: Value,
    axis: Value,
    keepdims: Value,
    compute: Callable[[Traced, Over], Value | None],
) -> Value | None:
    """Parse a call's axes and `compute`. NumPy treats a Fortran array as its C transpose."""
    array, keeps = as_array(t, array), flag(keepdims)
    if not is_array(array) or keeps is None:
        return None
    rank = array.type.ndim
    if not (is_tuple(axis) or isinstance(axis, Const | Traced)):
        return None
    axes = list(range(rank)) if is_none(axis) else known_axes(t, axis, rank)
    if not axes or len(set(axes)) < len(axes):
        return None
    if is_ordered(array):
        return compute(array, Over(tuple(sorted(axes)), keeps))
    if array.type.layout is not DataLayout.F:
        return (
            compute(array, Over(tuple(range(rank)), False))
            if len(axes) == rank and not keeps
            else None
        )
    mirrored = Over(tuple(sorted(rank - 1 - each for each in axes)), keeps)
    result = compute(_reversed(t, array), mirrored)
    if result is None or not is_array(result) or result.type.ndim == 1:
        return result
    # A copy, because NumPy's result owns its memory.
    return Traced(t.emit("cast", _reversed(t, result).symbol, dtype=result.type.dtype))


def count(t: Tracer, array: Traced, over: Over) -> Value:
    return numbers.count_of(t, array, over.axes)


def _runs(axes: tuple[int, ...]) -> list[tuple[int, ...]]:
    starts = [i for i, axis in enumerate(axes) if axis - 1 not in axes]
    return [axes[a:b] for a, b in zip(starts, [*starts[1:], len(axes)], strict=True)]


def _is_long(t: Tracer, array: Traced, axes: range) -> bool:
    """Whether these axes surely hold more than one element, so that NumPy cannot drop them."""
    return any(t.graph.at_most(2, array.type.shape[axis]) for axis in axes)


def _count_at_most(array: Traced, axes: Iterable[int]) -> float:
    return math.prod(array.type.shape[axis].constant or math.inf for axis in axes)


def _rounds_like_numpy(t: Tracer, ufunc: np.ufunc, array: Traced, over: Over) -> bool:
    """Whether NumPy groups the terms as it does for a contiguous array, one run at a time."""
    type_, (*earlier, last) = array.type, _runs(over.axes)
    if not earlier:
        # Which strided axes NumPy joins depends on its buffering.
        return len(last) == 1 or type_.layout is DataLayout.C or ufunc is np.multiply
    if ufunc is not np.add or type_.layout is not DataLayout.C or len(earlier) > 1:
        return False
    if ALWAYS_BATCHES and _count_at_most(array, last) > BUFFER_SIZE:
        return False
    return last[-1] == type_.ndim - 1 and _is_long(t, array, range(earlier[0][-1] + 1, last[0]))


def _batch(t: Tracer, array: Traced, dtype: DType, over: Over) -> int | None:
    """How many converted terms NumPy sums at a time: 0 for any number, or None if in doubt."""
    type_ = array.type
    is_exact = type_.dtype.kind != "f" and type_.dtype.itemsize <= 2 and dtype == np.float64
    if type_.dtype == dtype or is_exact:
        return 0
    if len(_runs(over.axes)) > 1:
        return None
    if _is_long(t, array, range(over.axes[-1] + 1, type_.ndim)):  # row is added to row
        return 0
    if _count_at_most(array, range(type_.ndim)) <= BUFFER_SIZE:
        return 0
    return BUFFER_SIZE if len(over.axes) == type_.ndim else None


def _convertible(ufunc: np.ufunc, array: Traced, dtype: DType) -> bool:
    source = array.type.dtype
    # A flag from narrowing a float would be reported under the name of the reduction.
    may_flag = source.kind == "f" and dtype.kind != "b" and not np.can_cast(source, dtype)
    return can_cast(source, dtype) and not may_flag and bool(find_loop(ufunc, [dtype] * 3))


def reduce(t: Tracer, ufunc: np.ufunc, array: Traced, dtype: DType, over: Over) -> Traced | None:
    """`ufunc.reduce` in `dtype`."""
    rounds = dtype.kind == "f" and ufunc in (np.add, np.multiply)
    any_order = not rounds and len(over.axes) == array.type.ndim and not over.keepdims
    if not (is_ordered(array) or any_order) or not _convertible(ufunc, array, dtype):
        return None
    if ufunc.identity is None and any(array.type.shape[axis] == 0 for axis in over.axes):
        return None
    runs, batch = _runs(over.axes), 0
    if rounds:
        found = _batch(t, array, dtype, over) if ufunc is np.add else 0
        if found is None or not _rounds_like_numpy(t, ufunc, array, over):
            return None
        batch = found
    elif dtype.kind == "f" and len(runs) > 1:  # the order decides between 0.0 and -0.0
        return None
    symbol = array.symbol
    if array.type.dtype != dtype or not (array.type.layout is DataLayout.C or array.type.ndim == 1):
        symbol = t.emit("cast", symbol, dtype=dtype)
    for run in reversed(runs):
        symbol = t.emit(
            "reduce", symbol, ufunc=ufunc.__name__, axes=run, keepdims=over.keepdims, batch=batch
        )
    return Traced(symbol)


def contiguous(t: Tracer, array: Traced, dtype: DType) -> Traced | None:
    """The array, or a copy, in C order and of `dtype`."""
    if array.type.layout is DataLayout.C and array.type.dtype == dtype:
        return array
    return Traced(t.emit("cast", array.symbol, dtype=dtype)) if is_ordered(array) else None


def flattened(t: Tracer, array: Traced) -> Traced | None:
    if array.type.ndim == 1:
        return array
    if (whole := contiguous(t, array, array.type.dtype)) is None:
        return None
    size = numbers.count_of(t, array, range(array.type.ndim))
    return Traced(t.emit("reshape", whole.symbol, t.operand(size)))


def accumulate(t: Tracer, ufunc: np.ufunc, array: Traced, dtype: DType, axis: int) -> Traced | None:
    source = contiguous(t, array, dtype) if _convertible(ufunc, array, dtype) else None
    return source and Traced(t.emit("accumulate", source.symbol, ufunc=ufunc.__name__, axis=axis))
