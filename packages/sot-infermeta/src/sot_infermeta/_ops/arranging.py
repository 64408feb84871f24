"""Ops that make an array whose layout or size only the run knows."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._context import Out
from .._errors import Refused
from .._layout import DataLayout
from .._meta_tensor import MetaConfig, MetaTensor, ValueKind
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import Array, DType, require_array, wrong_operand
from .shapes import differ, long_axes, size_of, unknown_size


@declare("arranged", OpCategory.OTHER, Effect.ALLOCATES)
def arranged(operands: list[MetaTensor], dtype: DType, out: Out[MetaTensor]) -> None:
    """The ints among the operands are the sizes, and the arrays are the models."""
    models = [x for x in operands if x.kind is ValueKind.ARRAY]
    shape = [size_of(x) for x in operands if x.kind is not ValueKind.ARRAY]
    for model in models:
        if model.ndim != len(shape):
            raise wrong_operand("a model", f"of {len(shape)} axes", model)
    layout = DataLayout.ANY if models else DataLayout.F
    out.set(MetaTensor(dtype, shape, DataLayout.C if long_axes(shape) <= 1 else layout))


def _outermost_first(models: list[Array]) -> list[int]:
    """An axis moves out past another if all the models that are long in both agree."""
    order: list[int] = []
    for axis in range(models[0].ndim):
        place = len(order)
        for before, other in reversed(list(enumerate(order))):
            long = [x for x in models if x.shape[axis] != 1 and x.shape[other] != 1]
            if any(abs(x.strides[axis]) <= abs(x.strides[other]) for x in long):
                break
            place = before if long else place
        order.insert(place, axis)
    return order


@arranged.kernel()
def _arranged(operands: list[Value], dtype: DType, out: Out[Array]) -> None:
    models = [x for x in operands if isinstance(x, np.ndarray)]
    sizes = [x for x in operands if not isinstance(x, np.ndarray)]
    order = _outermost_first(models) if models else list(range(len(sizes)))[::-1]
    stored = np.empty([sizes[axis] for axis in order], dtype)
    out.set(np.empty_like(stored.transpose(np.argsort(order))))  # which is not a view


@declare("repeat", OpCategory.OTHER, Effect.READS | Effect.EXITS | Effect.ALLOCATES)
def repeat(
    x: MetaTensor, counts: MetaTensor, axis: int, config: MetaConfig, out: Out[MetaTensor]
) -> None:
    require_array(x)
    require_array(counts, "counts")
    axis = normalize_axis_index(axis, x.ndim)
    if x.layout is not DataLayout.C:
        raise wrong_operand("x", "in C order", x)
    is_vector = counts.dtype == np.int64 and counts.ndim == 1
    if not is_vector or differ(counts.shape[0], x.shape[axis], config):
        raise wrong_operand("counts", "an int64 for each position along the axis", counts)
    out.set(x.replace(shape=[*x.shape[:axis], unknown_size(), *x.shape[axis + 1 :]]))


@repeat.kernel()
def _repeat(x: Array, counts: Array, axis: int, out: Out[Any]) -> None:
    if (counts < 0).any():
        raise Refused("a count is negative")
    out.set(x.repeat(counts, axis))
