"""Ops that give a new view of an array's memory."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from sot_symbolic import DimExpr

from .._context import Out
from .._layout import DataLayout
from .._meta_tensor import MetaConfig, MetaTensor
from .._op import OpCategory, declare
from .._schema import Value
from .operands import Array, constant_of, require_array, require_ints
from .shapes import ONE, check_index, check_position, differ, long_axes, show, size_of, strongest

VIEW = OpCategory.VIEW
C, F, ORDERED, ANY = DataLayout.C, DataLayout.F, DataLayout.ORDERED, DataLayout.ANY


def _view(x: MetaTensor, shape: tuple[DimExpr, ...], layout: DataLayout) -> MetaTensor:
    return MetaTensor(x.dtype, shape, strongest(layout, shape), x.place)


def _narrowed(x: MetaTensor, axis: int) -> DataLayout:
    """The layout left when `axis` is cut down to a run of neighbours, or to one element."""
    layout = strongest(x.layout, x.shape)
    if x.shape[axis] == 1:
        return layout
    if layout is C:
        return ORDERED if long_axes(x.shape[:axis]) else C
    if layout is F:
        return ANY if long_axes(x.shape[axis + 1 :]) else F
    return layout


def _strided(x: MetaTensor, axis: int, step: int | None) -> DataLayout:
    """The layout left when `axis` is read backwards or with gaps."""
    layout = strongest(x.layout, x.shape)
    # In a C array, a step that still reaches a second element is shorter than the axis before.
    keeps_order = layout is C or step == -1 or not long_axes(x.shape[:axis])
    return ORDERED if layout.implies(ORDERED) and keeps_order else ANY


def _check_slice(
    start: int | None, length: int | None, step: int | None, size: int | None, axis: int
) -> None:
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if length is not None and length < 0:
        raise ValueError(f"the length of a slice cannot be negative, got {length}")
    if length and start is not None:
        check_position(start, size, axis)
        if step is not None:
            check_position(start + (length - 1) * step, size, axis)


@declare("slice", VIEW)
def slice_(
    x: MetaTensor,
    start: MetaTensor,
    length: MetaTensor,
    step: MetaTensor,
    axis: int,
    out: Out[MetaTensor],
) -> None:
    require_array(x)
    require_ints([start, length, step], "a slice's start, length or step")
    axis = normalize_axis_index(axis, x.ndim)
    size, stride = size_of(length), constant_of(step)
    _check_slice(constant_of(start), size.constant, stride, x.shape[axis].constant, axis)
    if stride == 1 and size == x.shape[axis]:
        layout = x.layout
    elif stride == 1 or size == 1:
        layout = _narrowed(x, axis)
    else:
        layout = _strided(x, axis, stride)
    out.set(_view(x, (*x.shape[:axis], size, *x.shape[axis + 1 :]), layout))


@slice_.kernel()
def _slice(x: Array, start: Value, length: Value, step: Value, axis: int, out: Out[Array]) -> None:
    axis = normalize_axis_index(axis, x.ndim)
    _check_slice(start, length, step, x.shape[axis], axis)
    stop = start + length * step
    chosen = slice(start, stop if stop >= 0 else None, step) if length else slice(0, 0)
    out.set(x[(slice(None),) * axis + (chosen,)])


@declare("select", VIEW)
def select(x: MetaTensor, index: MetaTensor, axis: int, out: Out[MetaTensor]) -> None:
    require_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    check_index(index, x.shape[axis], axis)
    out.set(_view(x, x.shape[:axis] + x.shape[axis + 1 :], _narrowed(x, axis)))


@select.kernel()
def _select(x: Array, index: Value, axis: int, out: Out[Array]) -> None:
    axis = normalize_axis_index(axis, x.ndim)
    check_position(index, x.shape[axis], axis)
    out.set(x[(slice(None),) * axis + (index, ...)])


@declare("expand", VIEW)
def expand(x: MetaTensor, axis: int, out: Out[MetaTensor]) -> None:
    require_array(x)
    axis = normalize_axis_index(axis, x.ndim + 1)
    out.set(_view(x, (*x.shape[:axis], ONE, *x.shape[axis:]), x.layout))


@expand.kernel()
def _expand(x: Array, axis: int, out: Out[Array]) -> None:
    out.set(x[(slice(None),) * normalize_axis_index(axis, x.ndim + 1) + (np.newaxis,)])


@declare("transpose", VIEW)
def transpose(x: MetaTensor, axes: list[int], out: Out[MetaTensor]) -> None:
    require_array(x)
    if len(axes) != x.ndim:
        raise ValueError(f"axes {axes} don't match an array of {x.ndim} axes")
    order = normalize_axis_tuple(axes, x.ndim)
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        layout = x.layout
    elif moved == sorted(moved, reverse=True):
        layout = {C: F, F: C}.get(x.layout, ANY)
    else:
        layout = ANY
    out.set(_view(x, tuple(x.shape[axis] for axis in order), layout))


@transpose.kernel()
def _transpose(x: Array, axes: list[int], out: Out[Array]) -> None:
    out.set(x.transpose(axes))


@declare("reshape", VIEW)
def reshape(
    x: MetaTensor, sizes: list[MetaTensor], config: MetaConfig, out: Out[MetaTensor]
) -> None:
    require_array(x)
    if strongest(x.layout, x.shape) is not C:
        raise ValueError(f"reshape gives a view, so it needs layout C, not {x.layout.name}")
    shape = [size_of(size) for size in sizes]
    total = math.prod(x.shape, start=ONE)
    mismatch = f"cannot reshape an array of size {total} into shape"
    wildcards = [axis for axis, size in enumerate(shape) if (size.constant or 0) < 0]
    if len(wildcards) > 1:
        raise ValueError("can only specify one unknown dimension")
    resolved = shape.copy()
    for axis in wildcards:
        rest = math.prod(shape[:axis] + shape[axis + 1 :], start=ONE)
        if rest == 0:
            raise ValueError(f"{mismatch} {show(shape)}")
        resolved[axis] = total // rest
    if differ(total, math.prod(resolved, start=ONE), config):
        raise ValueError(f"{mismatch} {show(shape)}")
    out.set(MetaTensor(x.dtype, resolved, C, x.place))


@reshape.kernel()
def _reshape(x: Array, sizes: list[Value], out: Out[Array]) -> None:
    if not x.flags.c_contiguous:
        raise ValueError("reshape gives a view, so it needs layout C")
    out.set(x.reshape(sizes))


@declare("alias", VIEW)
def alias(x: MetaTensor, out: Out[MetaTensor]) -> None:
    require_array(x)
    out.set(x)


@alias.kernel()
def _alias(x: Array, out: Out[Array]) -> None:
    out.set(x.view())
