"""Elementwise ops that are not ufuncs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sot_symbolic import DimExpr

from .._context import Out
from .._errors import Refused
from .._layout import DataLayout
from .._meta_tensor import MetaConfig, MetaTensor, ValueKind
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import (
    Array,
    DType,
    common_place,
    element_of,
    is_scalar,
    python_type,
    require_array,
    require_dense,
    require_ints,
    require_same_dtype,
    require_scalar,
)
from .shapes import broadcast_shapes, differ, result_layout, show, size_of, strongest
from .ufuncs import ALL_EFFECTS

ELEMENTWISE = OpCategory.ELEMENTWISE
COPIES = Effect.READS | Effect.ALLOCATES


def _where_effects(inputs: Sequence[MetaTensor]) -> Effect:
    cond, a, b = inputs
    casts_nothing = cond.dtype.kind in "biu" and a.dtype == b.dtype
    return COPIES if casts_nothing else COPIES | Effect.WARNS


@declare("where", ELEMENTWISE, COPIES | Effect.WARNS, narrow_effects=_where_effects)
def where(
    cond: MetaTensor, a: MetaTensor, b: MetaTensor, config: MetaConfig, out: Out[MetaTensor]
) -> None:
    operands = (cond, a, b)
    require_dense(operands)
    dtype = np.result_type(
        *(x.dtype if (weak := python_type(x)) is None else weak() for x in (a, b))
    )
    shape = broadcast_shapes([x.shape for x in operands], config)
    out.set(MetaTensor(dtype, shape, result_layout(shape, operands), common_place(operands)))


@where.kernel()
def _where(cond: Value, a: Value, b: Value, out: Out[Any]) -> None:
    out.set(np.where(cond, a, b))


def _cast_effects(inputs: Sequence[MetaTensor]) -> Effect:
    (x,) = inputs
    if x.dtype.kind == "b":
        return Effect.NONE if is_scalar(x) else COPIES
    return Effect.EXITS if is_scalar(x) else COPIES | Effect.WARNS


@declare("cast", ELEMENTWISE, ALL_EFFECTS, narrow_effects=_cast_effects)
def cast(x: MetaTensor, dtype: DType, implicit: bool = False, *, out: Out[MetaTensor]) -> None:
    require_dense([x])
    if dtype.kind in "SUVmM":
        # NumPy fills in a missing length or unit from the source.
        dtype = np.empty(0, x.dtype).astype(dtype).dtype
    if is_scalar(x):
        out.set(element_of(dtype))
    else:
        out.set(MetaTensor(dtype, x.shape, result_layout(x.shape, [x]), x.place))


def _as_a_ufunc_sees_it(x: Array, dtype: DType) -> Array:
    """An axis of stride zero has no say in a ufunc's layout, so it keeps that stride."""
    if 0 not in x.strides or not x.size:
        return x.astype(dtype)
    distinct = x[tuple(slice(None if stride else 1) for stride in x.strides)]
    result = distinct.astype(dtype)
    return result if result.shape == x.shape else np.broadcast_to(result, x.shape)


@cast.kernel()
def _cast(x: Value, dtype: DType, implicit: bool = False, *, out: Out[Any]) -> None:
    if isinstance(x, np.ndarray):
        out.set(_as_a_ufunc_sees_it(x, dtype) if implicit else x.astype(dtype))
        return
    try:
        with np.errstate(all="raise"):
            out.set(x.astype(dtype) if isinstance(x, np.generic) else np.array(x, dtype)[()])
    except (ArithmeticError, ValueError) as error:
        raise Refused(f"cast: {error}") from error


@declare("roll", ELEMENTWISE, COPIES)
def roll(x: MetaTensor, shifts: list[MetaTensor], out: Out[MetaTensor]) -> None:
    require_array(x)
    require_ints(shifts, "a shift")
    if len(shifts) != x.ndim:
        raise ValueError(f"roll needs one shift for each of {x.ndim} axes, got {len(shifts)}")
    out.set(x.replace(layout=result_layout(x.shape, [x])))


@roll.kernel()
def _roll(x: Array, shifts: list[Value], out: Out[Array]) -> None:
    out.set(np.roll(x, shifts, tuple(range(x.ndim))) if x.ndim else x.copy())


@declare("cell", OpCategory.OTHER, Effect.ALLOCATES)
def cell(number: MetaTensor, dtype: DType, out: Out[MetaTensor]) -> None:
    if number.kind is not ValueKind.OBJECT:
        require_scalar(number, "number")
    out.set(MetaTensor(dtype, (1,)))


@cell.kernel()
def _cell(number: Value, dtype: DType, out: Out[Array]) -> None:
    out.set(np.array([number], dtype))


@declare("stretch", OpCategory.VIEW)
def stretch(x: MetaTensor, size: MetaTensor, axis: int, out: Out[MetaTensor]) -> None:
    require_array(x)
    shape = list(x.shape)
    shape[normalize_axis_index(axis, x.ndim)] = size_of(size)
    out.set(x.replace(shape=shape, layout=strongest(DataLayout.ANY, shape)))


@stretch.kernel()
def _stretch(x: Array, size: Value, axis: int, out: Out[Array]) -> None:
    shape = list(x.shape)
    shape[axis] = size
    out.set(np.broadcast_to(x, shape))


@declare("assign", ELEMENTWISE, Effect.READS | Effect.WRITES)
def assign(dst: MetaTensor, src: MetaTensor, config: MetaConfig) -> None:
    require_array(dst, "dst")
    require_dense([src])
    require_same_dtype(dst, src)
    common_place([dst, src])

    def fits(size: DimExpr, target: DimExpr) -> bool:
        if size == 1 or not differ(size, target, config):
            return True
        return size.constant is None and not config.is_runtime  # it may yet turn out to be 1

    if src.ndim > dst.ndim or not all(map(fits, src.shape[::-1], dst.shape[::-1])):
        raise ValueError(
            f"could not broadcast input array from shape {show(src.shape)} "
            f"into shape {show(dst.shape)}"
        )


@assign.kernel()
def _assign(dst: Array, src: Value) -> None:
    dst[...] = src
