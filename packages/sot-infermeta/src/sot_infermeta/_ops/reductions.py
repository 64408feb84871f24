"""Ops that combine the items along axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._context import Out
from .._errors import Refused
from .._layout import DataLayout
from .._meta_tensor import MetaConfig, MetaTensor, ValueKind
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import (
    Array,
    DType,
    array_or_element,
    common_place,
    require_array,
    require_ints,
    require_same_dtype,
    wrong_operand,
)
from .shapes import ONE, Shape, broadcast_shapes, differ, is_ordered, long_axes, show
from .ufuncs import UFUNCS

COMPUTES = Effect.READS | Effect.WARNS | Effect.ALLOCATES


def _reduce_array(x: Array, name: str, axes: Sequence[int], keepdims: bool) -> Any:
    if name not in UFUNCS:
        raise ValueError(f"{name!r} is not the name of an elementwise ufunc")
    return UFUNCS[name].reduce(x, tuple(axes), x.dtype.type, keepdims=keepdims)


def _in_c_order_if_empty(result: Any, *operands: Array) -> Any:
    """An empty array is C whatever its strides, yet NumPy lays the result out by those strides."""
    if isinstance(result, np.ndarray) and any(x.size == 0 for x in operands):
        return result.copy("C")
    return result


def _reduced_shape(x: MetaTensor, axes: Sequence[int], keepdims: bool) -> Shape:
    sizes = enumerate(x.shape)
    return tuple(ONE if axis in axes else n for axis, n in sizes if keepdims or axis not in axes)


def _reduced_layout(x: MetaTensor, shape: Shape) -> DataLayout:
    return DataLayout.C if is_ordered(x) or long_axes(shape) <= 1 else DataLayout.ANY


@declare("reduce", OpCategory.REDUCTION, COMPUTES)
def reduce(
    x: MetaTensor,
    ufunc: str,
    axes: list[int],
    keepdims: bool = False,
    batch: int = 0,
    *,
    out: Out[MetaTensor],
) -> None:
    """With `batch`, all the items are reduced, so many at a time, as NumPy's buffering does."""
    require_array(x)
    reduced = normalize_axis_tuple(axes, x.ndim)
    if batch < 0 or (batch and len(reduced) != x.ndim):
        raise ValueError("batch must be 0, or positive in a reduction over every axis")
    # Reducing one element, or none, makes NumPy raise its own error for a missing loop, a missing
    # identity or a ufunc that cannot be reordered.
    sample = np.ones([int(size != 0) for size in x.shape], x.dtype)
    result = _reduce_array(sample, ufunc, reduced, keepdims=True)
    dtype = x.dtype if x.dtype.kind == "O" else result.dtype
    shape = _reduced_shape(x, reduced, keepdims)
    out.set(array_or_element(dtype, shape, _reduced_layout(x, shape), x.place))


@reduce.kernel()
def _reduce(
    x: Array, ufunc: str, axes: list[int], keepdims: bool, batch: int, out: Out[Any]
) -> None:
    if 0 < batch < x.size:
        parts = np.split(x.ravel(), range(batch, x.size, batch))
        totals = np.array([_reduce_array(part, ufunc, [0], False) for part in parts])
        x = UFUNCS[ufunc].accumulate(totals, dtype=x.dtype)[-1:].reshape([1] * x.ndim)
    out.set(_in_c_order_if_empty(_reduce_array(x, ufunc, axes, keepdims), x))


@declare("reduce_strided", OpCategory.OTHER, COMPUTES | Effect.EXITS)
def reduce_strided(
    x: MetaTensor,
    options: list[MetaTensor],
    ufunc: str,
    axes: list[int],
    keepdims: bool,
    dtype: DType,
    out: Out[MetaTensor],
) -> None:
    """Among the options, an array is NumPy's `where` and a scalar is its `initial`."""
    require_array(x)
    masks = [each for each in options if each.kind is ValueKind.ARRAY]
    if len(masks) > 1 or len(options) - len(masks) > 1:
        raise TypeError("a reduction takes at most one mask and one first value")
    for each in options:
        if each.dtype != (np.bool_ if each in masks else dtype):
            raise wrong_operand("an option", f"a mask or a scalar of {dtype}", each)
    _reduce_array(np.ones(1, dtype), ufunc, [0], True)  # raises if there is no such loop
    shape = _reduced_shape(x, normalize_axis_tuple(axes, x.ndim), keepdims)
    out.set(array_or_element(dtype, shape, _reduced_layout(x, shape), x.place))


@reduce_strided.kernel()
def _reduce_strided(
    x: Array,
    options: list[Value],
    ufunc: str,
    axes: list[int],
    keepdims: bool,
    dtype: DType,
    out: Out[Any],
) -> None:
    named = {"where" if isinstance(each, np.ndarray) else "initial": each for each in options}
    try:
        result = UFUNCS[ufunc].reduce(x, tuple(axes), dtype, keepdims=keepdims, **named)
    except ValueError as error:
        raise Refused(str(error)) from error
    out.set(_in_c_order_if_empty(result, x))


@declare("per_item", OpCategory.SCALAR)
def per_item(total: MetaTensor, count: MetaTensor, out: Out[MetaTensor]) -> None:
    require_ints([count], "count")
    if total.kind is not ValueKind.NUMPY_SCALAR or total.dtype.kind != "f":
        raise wrong_operand("total", "a NumPy float", total)
    out.set(total)


@per_item.kernel()
def _per_item(total: Value, count: Value, out: Out[Any]) -> None:
    with np.errstate(all="ignore"):
        out.set(total.dtype.type(total / np.intp(count)))


def _require_c_axis(x: MetaTensor, axis: int) -> int:
    require_array(x)
    if x.layout is not DataLayout.C:
        raise ValueError(f"x must be in C order, not {x}")
    return normalize_axis_index(axis, x.ndim)


@declare("arg_reduce", OpCategory.OTHER, Effect.READS | Effect.ALLOCATES | Effect.EXITS)
def arg_reduce(
    x: MetaTensor, largest: bool, axis: int, keepdims: bool = False, *, out: Out[MetaTensor]
) -> None:
    axis = _require_c_axis(x, axis)
    shape = [*x.shape[:axis], *[ONE] * keepdims, *x.shape[axis + 1 :]]
    out.set(array_or_element(np.dtype(np.intp), shape, DataLayout.C, x.place))


@arg_reduce.kernel()
def _arg_reduce(x: Array, largest: bool, axis: int, keepdims: bool, out: Out[Any]) -> None:
    if x.shape[axis] == 0:
        raise Refused("an empty axis has no extreme")
    find: Any = np.argmax if largest else np.argmin
    out.set(find(x, axis, keepdims=keepdims))


@declare("accumulate", OpCategory.OTHER, COMPUTES)
def accumulate(x: MetaTensor, ufunc: str, axis: int, out: Out[MetaTensor]) -> None:
    _require_c_axis(x, axis)
    _reduce_array(np.ones(1, x.dtype), ufunc, [0], True)  # raises if there is no such loop
    out.set(x)


@accumulate.kernel()
def _accumulate(x: Array, ufunc: str, axis: int, out: Out[Any]) -> None:
    out.set(_in_c_order_if_empty(UFUNCS[ufunc].accumulate(x, axis, x.dtype.type), x))


@declare("matmul", OpCategory.OTHER, COMPUTES, ufunc=np.matmul)
def matmul(
    a: MetaTensor, b: MetaTensor, as_dot: bool = False, *, config: MetaConfig, out: Out[MetaTensor]
) -> None:
    """With `as_dot` it rounds as `np.dot` does, which copies some operands before it calls BLAS."""
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions")
    if as_dot and max(a.ndim, b.ndim) > 2:
        raise ValueError("matmul: as_dot is for vectors and matrices")
    require_array(a, "a")
    require_array(b, "b")
    require_same_dtype(a, b)
    dtype = np.matmul.resolve_dtypes((a.dtype, b.dtype, None))[-1]
    if differ(a.shape[-1], b.shape[-min(b.ndim, 2)], config):
        raise ValueError(f"matmul: the inner sizes of {show(a.shape)} and {show(b.shape)} differ")
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]], config)
    rows = a.shape[-2:-1]
    columns = b.shape[-1:] if b.ndim > 1 else ()
    # Only the batch axes follow the operands' order.
    in_order = long_axes(batch) <= 1 or (is_ordered(a) and is_ordered(b))
    layout = DataLayout.C if in_order else DataLayout.ANY
    out.set(array_or_element(dtype, batch + rows + columns, layout, common_place([a, b])))


@matmul.kernel()
def _matmul(a: Array, b: Array, as_dot: bool, out: Out[Any]) -> None:
    out.set(_in_c_order_if_empty(np.dot(a, b) if as_dot else np.matmul(a, b), a, b))
