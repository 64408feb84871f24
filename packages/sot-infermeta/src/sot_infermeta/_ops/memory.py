"""Ops that make an array, ask about one, or touch one of its elements."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._context import Out
from .._errors import Refused
from .._meta_tensor import BOOL, INT, MetaTensor, python_int
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import (
    Array,
    DType,
    constant_of,
    element_of,
    require_array,
    require_ints,
    require_same_dtype,
    require_scalar,
)
from .python_scalars import int_result
from .shapes import check_index, check_position, size_of


def _declare_creation(name: str, create: Callable[[Any, DType], Array]) -> None:
    @declare(name, OpCategory.OTHER, Effect.ALLOCATES)
    def rule(sizes: list[MetaTensor], dtype: DType, out: Out[MetaTensor]) -> None:
        # NumPy gives a string dtype of no length one character.
        out.set(
            MetaTensor(dtype if dtype.itemsize else create(0, dtype).dtype, map(size_of, sizes))
        )

    @rule.kernel()
    def kernel(sizes: list[Value], dtype: DType, out: Out[Array]) -> None:
        out.set(create(sizes, dtype))


_declare_creation("empty", np.empty)
_declare_creation("zeros", np.zeros)


@declare("dim", OpCategory.SCALAR)
def dim(x: MetaTensor, axis: int, out: Out[MetaTensor]) -> None:
    require_array(x)
    out.set(python_int(x.shape[normalize_axis_index(axis, x.ndim)]))


@dim.kernel()
def _dim(x: Array, axis: int, out: Out[int]) -> None:
    out.set(x.shape[normalize_axis_index(axis, x.ndim)])


@declare("writeable", OpCategory.SCALAR)
def writeable(x: MetaTensor, out: Out[MetaTensor]) -> None:
    require_array(x)
    out.set(BOOL)


@writeable.kernel()
def _writeable(x: Array, out: Out[bool]) -> None:
    out.set(x.flags.writeable)


@declare("index", OpCategory.SCALAR, Effect.EXITS)
def index(i: MetaTensor, size: MetaTensor, out: Out[MetaTensor]) -> None:
    require_ints([i, size], "an index or a size")
    position, limit = constant_of(i), constant_of(size)
    if position is None:
        out.set(int_result(lambda i, size: i % size, i, size))
    elif limit is not None and not -limit <= position < limit:
        out.set(INT)  # it always exits
    else:
        out.set(i if position >= 0 else int_result(lambda i, size: i + size, i, size))


@index.kernel()
def _index(i: Value, size: Value, out: Out[int]) -> None:
    if not -size <= i < size:
        raise Refused(f"index {i} is out of bounds for size {size}")
    out.set(i + size if i < 0 else i)


def _check_count(indices: list[Any], ndim: int) -> None:
    if len(indices) != ndim:
        raise IndexError(f"an array of {ndim} axes needs as many indices, got {len(indices)}")


def _check_element(x: MetaTensor, indices: list[MetaTensor]) -> None:
    require_array(x)
    _check_count(indices, x.ndim)
    for axis, position in enumerate(indices):
        check_index(position, x.shape[axis], axis)


def _element(x: Array, indices: list[int]) -> tuple[int, ...]:
    # NumPy would wrap a negative index, and so hide a missing `index` op.
    _check_count(indices, x.ndim)
    for axis, position in enumerate(indices):
        check_position(position, x.shape[axis], axis)
    return tuple(indices)


@declare("load", OpCategory.OTHER, Effect.READS)
def load(x: MetaTensor, indices: list[MetaTensor], out: Out[MetaTensor]) -> None:
    _check_element(x, indices)
    out.set(element_of(x.dtype.newbyteorder("=")))


@load.kernel()
def _load(x: Array, indices: list[Value], out: Out[Any]) -> None:
    out.set(x[_element(x, indices)])


@declare("store", OpCategory.OTHER, Effect.WRITES)
def store(x: MetaTensor, value: MetaTensor, indices: list[MetaTensor]) -> None:
    _check_element(x, indices)
    require_scalar(value, "value")
    require_same_dtype(x, value)


@store.kernel()
def _store(x: Array, value: Value, indices: list[Value]) -> None:
    x[_element(x, indices)] = value
