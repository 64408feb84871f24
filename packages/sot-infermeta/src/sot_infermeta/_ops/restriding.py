"""Views whose elements may repeat, and ops that give a view or a copy as the strides decide."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._context import Out
from .._layout import DataLayout
from .._meta_tensor import MetaConfig, MetaTensor
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import Array, DType, require_array
from .shapes import ONE, Shape, differ, show, size_of, strongest

# The result may be the operand's memory, so these ops do not count as allocating.
_MAY_COPY = Effect.READS | Effect.EXITS


def _in_any_order(x: MetaTensor, shape: Shape) -> MetaTensor:
    return MetaTensor(x.dtype, shape, strongest(DataLayout.ANY, shape), x.place)


@declare("broadcast", OpCategory.VIEW)
def broadcast(
    x: MetaTensor, sizes: list[MetaTensor], config: MetaConfig, out: Out[MetaTensor]
) -> None:
    require_array(x)
    shape = tuple(map(size_of, sizes))
    pairs = zip(x.shape, shape, strict=False)
    if len(shape) != x.ndim or any(old != 1 and differ(old, new, config) for old, new in pairs):
        raise ValueError(f"cannot broadcast the shape {show(x.shape)} to {show(shape)}")
    out.set(_in_any_order(x, shape))


@broadcast.kernel()
def _broadcast(x: Array, sizes: list[Value], out: Out[Array]) -> None:
    view = np.broadcast_to(x, sizes)
    view.flags.writeable = x.flags.writeable
    out.set(view)


@declare("diagonal", OpCategory.VIEW)
def diagonal(x: MetaTensor, config: MetaConfig, out: Out[MetaTensor]) -> None:
    require_array(x)
    if x.ndim < 2 or differ(x.shape[-2], x.shape[-1], config):
        raise ValueError(f"the last two axes of {show(x.shape)} are not a square")
    out.set(_in_any_order(x, x.shape[:-1]))


@diagonal.kernel()
def _diagonal(x: Array, out: Out[Array]) -> None:
    view = x.diagonal(0, -2, -1)
    view.flags.writeable = x.flags.writeable
    out.set(view)


@declare("windows", OpCategory.VIEW)
def windows(x: MetaTensor, width: MetaTensor, axis: int, out: Out[MetaTensor]) -> None:
    require_array(x)
    axis, size = normalize_axis_index(axis, x.ndim), size_of(width)
    count = x.shape[axis] - size + 1
    if count.constant is not None and count.constant < 1:
        raise ValueError("a window cannot be wider than its axis")
    out.set(_in_any_order(x, (*x.shape[:axis], count, *x.shape[axis + 1 :], size)))


@windows.kernel()
def _windows(x: Array, width: Value, axis: int, out: Out[Array]) -> None:
    out.set(np.lib.stride_tricks.sliding_window_view(x, width, axis, writeable=True))


# Not of the category VIEW, whose results are writeable if their operands are.
@declare("read_only", OpCategory.OTHER)
def read_only(x: MetaTensor, out: Out[MetaTensor]) -> None:
    require_array(x)
    out.set(x)


@read_only.kernel()
def _read_only(x: Array, out: Out[Array]) -> None:
    view = x.view()
    view.flags.writeable = False
    out.set(view)


@declare("regroup", OpCategory.OTHER, _MAY_COPY)
def regroup(
    x: MetaTensor, sizes: list[MetaTensor], config: MetaConfig, out: Out[MetaTensor]
) -> None:
    require_array(x)
    shape = tuple(map(size_of, sizes))
    if differ(math.prod(x.shape, start=ONE), math.prod(shape, start=ONE), config):
        raise ValueError(f"cannot reshape an array of shape {show(x.shape)} into {show(shape)}")
    out.set(_in_any_order(x, shape))


@regroup.kernel()
def _regroup(x: Array, sizes: list[Value], out: Out[Array]) -> None:
    regrouped = x.reshape(sizes)
    is_view = not x.size or np.may_share_memory(regrouped, x)
    out.set(regrouped if is_view else regrouped.copy())  # NumPy's copy does not own its memory


@declare("contiguous", OpCategory.OTHER, _MAY_COPY)
def contiguous(x: MetaTensor, out: Out[MetaTensor]) -> None:
    require_array(x)
    out.set(x.replace(layout=DataLayout.C))


@contiguous.kernel()
def _contiguous(x: Array, out: Out[Array]) -> None:
    out.set(np.asarray(x, order="C"))


@declare("reinterpret", OpCategory.OTHER)
def reinterpret(x: MetaTensor, dtype: DType, offset: int, out: Out[MetaTensor]) -> None:
    require_array(x)
    if not 0 <= offset <= x.dtype.itemsize - dtype.itemsize or x.dtype.hasobject or dtype.hasobject:
        raise ValueError(f"an item of {x.dtype} has no {dtype} at offset {offset}")
    layout = x.layout
    if dtype.itemsize != x.dtype.itemsize:
        layout = DataLayout.ORDERED if layout.implies(DataLayout.ORDERED) else DataLayout.ANY
    out.set(MetaTensor(dtype, x.shape, strongest(layout, x.shape), x.place))


@reinterpret.kernel()
def _reinterpret(x: Array, dtype: DType, offset: int, out: Out[Array]) -> None:
    out.set(x.getfield(dtype, offset))
