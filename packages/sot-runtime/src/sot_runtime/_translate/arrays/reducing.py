"""Reducing an array in NumPy's own order, which decides how floats round."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import ALWAYS_BATCHES, BUFFER_SIZE, can_cast, find_loop

from ..core import numbers
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    NONE,
    NULL,
    TRUE,
    Const,
    DType,
    Traced,
    Value,
    is_array,
    is_none,
    is_tuple,
)
from . import elementwise
from .arranging import reversed_axes, stored
from .array_arguments import array_of, distinct_axes, flag, given, only_if, require
from .array_building import as_array, at_least_vector, converted, emitted, is_ordered, long_axes

# Kernels take these. On floats, the first two round by the order of their terms.
_REORDERABLE = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.logical_and, np.logical_or, np.logical_xor),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)


@dataclass(frozen=True, slots=True)
class Over:
    """The axes that a call reduces, ascending, whether they stay with size 1, and its `where`."""

    axes: tuple[int, ...]
    keepdims: bool = False
    mask: Traced | None = None


def everything(array: Traced) -> Over:
    return Over(tuple(range(array.type.ndim)))


def _mask_for(t: Tracer, array: Traced, where: Value) -> Traced | None:
    if flag(where):
        return None
    mask = as_array(t, where)
    only_if(mask.type.dtype.kind == "b" and mask.type.ndim <= array.type.ndim)
    for axis, size in enumerate(mask.type.shape, -mask.type.ndim):
        if size != 1:
            require(t, numbers.size_of(t, mask, axis), "eq", numbers.size_of(t, array, axis))
    return mask


def along_axes(
    t: Tracer,
    compute: Callable[[Traced, Over], Value],
    a: Value,
    axis: Value,
    keepdims: Value = FALSE,
    out: Value = NONE,
    where: Value = TRUE,
) -> Value:
    """Parse the arguments that all reductions take, and `compute`."""
    keeps = given(flag(keepdims))
    array = at_least_vector(t, a) if is_none(axis) and not keeps else as_array(t, a)
    rank, mask = array.type.ndim, _mask_for(t, array, where)
    only_if(is_tuple(axis) or isinstance(axis, Const | Traced))
    only_if(mask is None or is_array(a))
    axes = range(rank) if is_none(axis) else sorted(distinct_axes(t, axis, rank))
    if not is_none(out):  # its strides too would have a say in the order of the terms
        in_order = is_ordered(array) and (mask is None or is_ordered(mask))
        only_if(long_axes(array_of(out)) <= 1 or (in_order and is_ordered(array_of(out))))
    if mask or is_ordered(array) or array.type.layout is not DataLayout.F:
        return stored(t, compute(array, Over(tuple(axes), keeps, mask)), out)
    # NumPy treats a Fortran array as its C transpose.
    result = compute(reversed_axes(t, array), Over(tuple(rank - 1 - n for n in axes[::-1]), keeps))
    if is_array(result) and result.type.ndim > 1:  # a copy, because NumPy's result owns its memory
        result = emitted(t, "cast", reversed_axes(t, result), dtype=result.type.dtype)
    return stored(t, result, out)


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
        # Which strided axes NumPy joins depends on its buffering, unless row is added to row.
        one_by_one = ufunc is np.multiply or _is_long(t, array, range(last[-1] + 1, type_.ndim))
        return len(last) == 1 or type_.layout is DataLayout.C or one_by_one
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


def has_loop(ufunc: np.ufunc, array: Traced, dtype: DType) -> bool:
    source = array.type.dtype
    # A flag from narrowing a float would be reported under the name of the reduction.
    may_flag = source.kind == "f" and dtype.kind != "b" and not np.can_cast(source, dtype)
    return can_cast(source, dtype) and not may_flag and bool(find_loop(ufunc, [dtype] * 3))


def _in_kernels(
    t: Tracer, ufunc: np.ufunc, array: Traced, dtype: DType, over: Over, batch: int = 0
) -> Traced:
    if array.type.dtype != dtype or not (array.type.layout is DataLayout.C or array.type.ndim == 1):
        array = emitted(t, "cast", array, dtype=dtype)
    for run in reversed(_runs(over.axes)):
        attrs = {"ufunc": ufunc.__name__, "axes": run, "keepdims": over.keepdims, "batch": batch}
        array = emitted(t, "reduce", array, **attrs)
    return array


def _fused(
    t: Tracer, ufunc: np.ufunc, array: Traced, dtype: DType, over: Over, first: Traced | None
) -> Traced | None:
    """The reduction by kernels, which fuse with what makes the terms, if their order serves."""
    if ufunc not in _REORDERABLE or dtype.kind not in "biuf" or dtype == np.float16:
        return None
    if dtype.kind == "f" and ufunc in (np.add, np.multiply):
        if over.mask or first or not is_ordered(array):
            return None
        batch = _batch(t, array, dtype, over) if ufunc is np.add else 0
        if batch is None or not _rounds_like_numpy(t, ufunc, array, over):
            return None
        return _in_kernels(t, ufunc, array, dtype, over, batch)
    sizes = [array.type.shape[axis] for axis in over.axes]
    is_whole = len(sizes) == array.type.ndim and not over.keepdims
    if not (is_whole or all(map(is_ordered, filter(None, (array, over.mask))))):
        return None
    if dtype.kind == "f" and len(_runs(over.axes)) > 1:  # the order decides between 0.0 and -0.0
        return None
    if ufunc.identity is None and first and not all(t.graph.at_most(1, size) for size in sizes):
        return None
    if over.mask:
        neutral = (
            first if ufunc.identity is None else Const(np.array(ufunc.identity).astype(dtype)[()])
        )
        array = given(elementwise.where(t, over.mask, converted(t, array, dtype), given(neutral)))
    total = _in_kernels(t, ufunc, array, dtype, over)
    if first is None:
        return total
    return given(elementwise.combine(t, ufunc.__name__, [first, total], [dtype] * 2))


def reduce(
    t: Tracer, ufunc: np.ufunc, array: Traced, dtype: DType, over: Over, initial: Value = NULL
) -> Traced:
    """`ufunc.reduce` in `dtype`."""
    only_if(has_loop(ufunc, array, dtype))
    first = None if initial is NULL else Traced(given(elementwise.element(t, initial, dtype)))
    if ufunc.identity is None and first is None:
        only_if(over.mask is None and all(array.type.shape[axis] != 0 for axis in over.axes))
    only_if(len(over.axes) == 1 or ufunc in _REORDERABLE or ufunc.identity is not None)
    if total := _fused(t, ufunc, array, dtype, over, first):
        return total
    if dtype.kind != "f":
        array = converted(t, array, dtype)
    options = filter(None, (over.mask, first))
    attrs = {"ufunc": ufunc.__name__, "axes": over.axes, "keepdims": over.keepdims, "dtype": dtype}
    return emitted(t, "reduce_strided", array, *options, **attrs)
