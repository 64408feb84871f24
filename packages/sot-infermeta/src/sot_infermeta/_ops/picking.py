"""Ops that read, write, find or count by positions that are data."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._context import Out
from .._errors import Refused
from .._layout import DataLayout
from .._meta_tensor import MetaConfig, MetaTensor, python_int
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import (
    Array,
    array_or_element,
    is_scalar,
    require_array,
    require_dense,
    require_ints,
    require_same_dtype,
    require_scalar,
    wrong_operand,
)
from .shapes import Shape, differ, show, size_of, unknown_size

OTHER, C = OpCategory.OTHER, DataLayout.C
_FINDS = Effect.READS | Effect.ALLOCATES
UPDATES = ("assign", "add", "subtract", "multiply", "maximum", "minimum")


def require_vector(x: MetaTensor, name: str, dtype: Any = None) -> None:
    require_array(x, name)
    if x.ndim != 1 or (dtype is not None and x.dtype != dtype):
        raise wrong_operand(name, f"a vector of {np.dtype(dtype or x.dtype)}", x)


def _picked_shape(x: MetaTensor, indices: list[MetaTensor], config: MetaConfig) -> Shape:
    require_array(x)
    if not 0 < len(indices) <= x.ndim:
        raise IndexError(f"an array of {x.ndim} axes cannot take {len(indices)} indices")
    shape = indices[0].shape
    for index in indices:
        require_array(index, "an index")
        if index.dtype != np.int64:
            raise wrong_operand("an index", "of int64", index)
        pairs = zip(index.shape, shape, strict=False)
        if index.ndim != len(shape) or any(differ(a, b, config) for a, b in pairs):
            raise IndexError(f"indices of shapes {show(shape)} and {show(index.shape)} differ")
    return (*shape, *x.shape[len(indices) :])


def _in_range(x: Array, indices: list[Array]) -> tuple[Array, ...]:
    for index, size in zip(indices, x.shape, strict=False):
        if ((index < -size) | (index >= size)).any():
            raise Refused(f"an index is out of bounds for size {size}")
    return tuple(indices)


@declare("gather", OTHER, _FINDS | Effect.EXITS)
def gather(
    x: MetaTensor, indices: list[MetaTensor], config: MetaConfig, out: Out[MetaTensor]
) -> None:
    out.set(MetaTensor(x.dtype, _picked_shape(x, indices, config), C, x.place))


@gather.kernel()
def _gather(x: Array, indices: list[Array], out: Out[Array]) -> None:
    out.set(np.ascontiguousarray(x[_in_range(x, indices)]))


@declare("scatter", OTHER, Effect.READS | Effect.WRITES | Effect.EXITS)
def scatter(
    x: MetaTensor, values: MetaTensor, indices: list[MetaTensor], update: str, config: MetaConfig
) -> None:
    shape = _picked_shape(x, indices, config)
    require_vector(indices[0], "an index")
    if update not in UPDATES:
        raise ValueError(f"update must be one of {', '.join(UPDATES)}, not {update!r}")
    _require_fit(values, x, shape, config)


def _require_fit(values: MetaTensor, x: MetaTensor, shape: Shape, config: MetaConfig) -> None:
    require_dense([values])
    require_same_dtype(x, values)
    pairs = zip(values.shape, shape, strict=False)
    if not is_scalar(values) and (
        values.ndim != len(shape) or any(a != 1 and differ(a, b, config) for a, b in pairs)
    ):
        raise ValueError(f"values of shape {show(values.shape)} do not fit {show(shape)}")


@scatter.kernel()
def _scatter(x: Array, values: Value, indices: list[Array], update: str) -> None:
    if update == "assign":
        x[_in_range(x, indices)] = values
    else:
        getattr(np, update).at(x, _in_range(x, indices), values)


@declare("take", OTHER, _FINDS | Effect.EXITS)
def take(x: MetaTensor, index: MetaTensor, axis: int, out: Out[MetaTensor]) -> None:
    require_array(x)
    require_vector(index, "index", np.int64)
    along = normalize_axis_index(axis, x.ndim)
    shape = (*x.shape[:along], *index.shape, *x.shape[along + 1 :])
    out.set(MetaTensor(x.dtype, shape, C, x.place))


@take.kernel()
def _take(x: Array, index: Array, axis: int, out: Out[Array]) -> None:
    out.set(x.take(_in_range(np.moveaxis(x, axis, 0), [index])[0], axis))


def _require_mask(mask: MetaTensor) -> None:
    require_array(mask, "mask")
    if mask.dtype != bool or not mask.ndim:
        raise wrong_operand("mask", "a bool array with an axis", mask)


def _selected_shape(
    x: MetaTensor, mask: MetaTensor, count: MetaTensor, config: MetaConfig
) -> Shape:
    require_array(x)
    _require_mask(mask)
    pairs = zip(mask.shape, x.shape, strict=False)
    if mask.ndim > x.ndim or any(differ(a, b, config) for a, b in pairs):
        raise IndexError(f"a mask of shape {show(mask.shape)} does not fit {show(x.shape)}")
    return (size_of(count), *x.shape[mask.ndim :])


def _counted(mask: Array, count: int) -> Array:
    if np.count_nonzero(mask) != count:
        raise Refused(f"the mask does not have {count} true elements")
    return mask


@declare("count_true", OTHER, Effect.READS)
def count_true(mask: MetaTensor, out: Out[MetaTensor]) -> None:
    _require_mask(mask)
    out.set(python_int(unknown_size()))


@count_true.kernel()
def _count_true(mask: Array, out: Out[int]) -> None:
    out.set(int(np.count_nonzero(mask)))


@declare("compress", OTHER, _FINDS | Effect.EXITS)
def compress(
    x: MetaTensor, mask: MetaTensor, count: MetaTensor, config: MetaConfig, out: Out[MetaTensor]
) -> None:
    out.set(MetaTensor(x.dtype, _selected_shape(x, mask, count, config), C, x.place))


@compress.kernel()
def _compress(x: Array, mask: Array, count: Value, out: Out[Array]) -> None:
    out.set(np.ascontiguousarray(x[_counted(mask, count)]))


@declare("place", OTHER, Effect.READS | Effect.WRITES | Effect.EXITS)
def place(
    x: MetaTensor, values: MetaTensor, mask: MetaTensor, count: MetaTensor, config: MetaConfig
) -> None:
    _require_fit(values, x, _selected_shape(x, mask, count, config), config)


@place.kernel()
def _place(x: Array, values: Value, mask: Array, count: Value) -> None:
    x[_counted(mask, count)] = values


@declare("nonzero", OTHER, _FINDS)
def nonzero(mask: MetaTensor, out: Out[MetaTensor]) -> None:
    _require_mask(mask)
    out.set(MetaTensor(np.intp, (unknown_size(), mask.ndim), C, mask.place))


@nonzero.kernel()
def _nonzero(mask: Array, out: Out[Array]) -> None:
    out.set(np.ascontiguousarray(np.argwhere(mask)))


@declare("bincount", OTHER, _FINDS | Effect.EXITS)
def bincount(
    x: MetaTensor, length: MetaTensor, weights: list[MetaTensor], out: Out[MetaTensor]
) -> None:
    require_vector(x, "x", np.int64)
    require_ints([length], "a length")
    if len(weights) > 1:
        raise TypeError(f"bincount takes at most one array of weights, not {len(weights)}")
    for each in weights:
        require_vector(each, "weights", np.float64)
    out.set(MetaTensor(np.float64 if weights else np.intp, (unknown_size(),), C, x.place))


@bincount.kernel()
def _bincount(x: Array, length: Value, weights: list[Array], out: Out[Array]) -> None:
    if length < 0 or (x < 0).any() or (weights and not x.size):
        raise Refused("a bin or the length is negative, or there is nothing to weigh")
    out.set(np.bincount(x, weights[0] if weights else None, length))


@declare("searchsorted", OTHER, _FINDS)
def searchsorted(table: MetaTensor, keys: MetaTensor, right: bool, out: Out[MetaTensor]) -> None:
    require_vector(table, "table")
    require_dense([keys])
    require_same_dtype(table, keys)
    out.set(array_or_element(np.dtype(np.intp), keys.shape, C, table.place))


@searchsorted.kernel()
def _searchsorted(table: Array, keys: Value, right: bool, out: Out[Any]) -> None:
    out.set(table.searchsorted(keys, "right" if right else "left"))


@declare("interp", OTHER, _FINDS)
def interp(
    keys: MetaTensor,
    xs: MetaTensor,
    ys: MetaTensor,
    left: MetaTensor,
    right: MetaTensor,
    out: Out[MetaTensor],
) -> None:
    require_vector(xs, "xs", np.float64)
    require_vector(ys, "ys", np.float64)
    require_dense([keys])
    require_scalar(left, "left")
    require_scalar(right, "right")
    for each in (keys, left, right):
        require_same_dtype(xs, each)
    out.set(array_or_element(xs.dtype, keys.shape, C, xs.place))


@interp.kernel()
def _interp(keys: Value, xs: Array, ys: Array, left: Value, right: Value, out: Out[Any]) -> None:
    out.set(np.interp(keys, xs, ys, left, right))
