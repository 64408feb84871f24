"""Reading by positions that are data."""

import functools
from collections.abc import Sequence

import numpy as np

from sot_infermeta import Out
from sot_runtime._lower.kernels.ops import DType

from ..codegen.formula import Formula, FormulaBuilder
from ..codegen.text import INT, Unsupported, alignment
from ..launch import Ramp, run_map
from ..memory import Array
from ..session import current
from .table import on_gpu


def wrapped_positions(f: FormulaBuilder, count: int, refuses: bool) -> list[int]:
    """Takes `count` index arrays, and the size of each one's axis as a scalar."""
    positions, zero = [], f.constant(0)
    for _ in range(count):
        given, size = f.load(INT), f.scalar()
        position = f("where", f("less", given, zero), f("add", given, size), given)
        if refuses:
            outside = f("logical_or", f("less", position, zero), f("greater_equal", position, size))
            f("refuse", outside)
            position = f("where", outside, zero, position)
        positions.append(position)
    return positions


def picked_address(f: FormulaBuilder, positions: Sequence[int]) -> int:
    """Takes the operand and the scalars that `picking_from` gives."""
    address = f.address()
    for position in positions:
        address = f("add", address, f("multiply", position, f.scalar()))
    return address


def device_address(x: Array) -> int:
    """The address of an array that a kernel reaches by its own arithmetic."""
    if not x.size:
        raise Unsupported("an array has no elements")
    address = current().memory.readable(x)
    if any(offset % alignment(x.dtype) for offset in (address, *x.strides)):
        raise Unsupported("an array is not aligned as the GPU needs")
    return address


def picking_from(x: Array, indices: Sequence[Array]) -> tuple[Ramp, tuple[int, ...]]:
    count = len(indices)
    return Ramp(device_address(x), (0,) * indices[0].ndim + x.strides[count:]), x.strides[:count]


def spread_over_rest(x: Array, indices: Sequence[Array]) -> tuple[tuple[int, ...], list[Array]]:
    """The shape that the indices pick, and the indices with an axis for each of the others."""
    rest = x.shape[len(indices) :]
    return indices[0].shape + rest, [index[(..., *[None] * len(rest))] for index in indices]


@functools.cache
def _checking(count: int) -> Formula:
    f = FormulaBuilder()
    wrapped_positions(f, count, refuses=True)
    return f.build()


def require_in_range(x: Array, indices: Sequence[Array]) -> None:
    run_map(_checking(len(indices)), indices[0].shape, indices, (), x.shape[: len(indices)])


@functools.cache
def _gathering(dtype: DType, count: int, refuses: bool) -> Formula:
    f = FormulaBuilder()
    return f.build(f.fetch(picked_address(f, wrapped_positions(f, count, refuses)), dtype))


def gather_into(result: Array, x: Array, indices: Sequence[Array], in_range: bool = False) -> None:
    (shape, spread), (start, strides) = spread_over_rest(x, indices), picking_from(x, indices)
    formula = _gathering(x.dtype, len(indices), not in_range)
    run_map(formula, shape, [*spread, start], [result], (*x.shape[: len(indices)], *strides))
    if not result.size and not in_range:
        require_in_range(x, indices)


def taken(x: Array, index: Array, axis: int, in_range: bool = False) -> Array:
    shape = [len(index) if each == axis else size for each, size in enumerate(x.shape)]
    result = current().memory.fresh(shape, x.dtype)
    gather_into(np.moveaxis(result, axis, 0), np.moveaxis(x, axis, 0), [index], in_range)
    return result


@on_gpu("gather")
def _gather(x: Array, indices: list[Array], out: Out[Array]) -> None:
    out.set(current().memory.fresh(indices[0].shape + x.shape[len(indices) :], x.dtype))
    gather_into(out.get(), x, indices)


@on_gpu("take")
def _take(x: Array, index: Array, axis: int, out: Out[Array]) -> None:
    out.set(taken(x, index, axis % x.ndim))
