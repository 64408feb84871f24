"""Running a formula over arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from sot_infermeta import Refused
from sot_runtime._lower.kernels.ops import DType

from .codegen.formula import Formula, FormulaBuilder
from .codegen.text import Unsupported, alignment
from .layout import VECTOR_BYTES, Operand, lay_out
from .memory import Array, address_of, extent
from .session import Session, current

_OVERLAP_EFFORT: Any = 1000  # the exact test can take exponential time


class Ramp(NamedTuple):
    """An operand for an "address" node: a number that grows by a stride along each axis."""

    start: int
    strides: tuple[int, ...]


class Rolled(NamedTuple):
    array: Array
    shifts: tuple[int, ...]


Input: TypeAlias = "Array | Ramp | Rolled"


def words_of(dtype: DType, *values: Any) -> list[int]:
    """The bits of some scalars, as a kernel's parameters."""
    bits = np.array(values, dtype).view(f"i{min(dtype.itemsize, 8)}")
    return cast("list[int]", bits.tolist())


def _operand(array: Array, address: int, rank: int, shifts: Sequence[int] | None) -> Operand:
    shape, strides = array.shape, array.strides
    if address % alignment(array.dtype) or math.gcd(*strides) % alignment(array.dtype):
        raise Unsupported("an array is not aligned as the GPU needs")
    padding = (0,) * (rank - len(shape))
    if 1 in shape:
        strides = tuple([0 if n == 1 else s for n, s in zip(shape, strides, strict=True)])
    if shifts is not None:
        shifts = padding + tuple([-by % n for by, n in zip(shifts, shape, strict=True)])
    return Operand(padding + strides, shifts, array.itemsize, address % VECTOR_BYTES)


def may_overlap(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=_OVERLAP_EFFORT))
    except np.exceptions.TooHardError:
        return True


def _clash(source: Array, shifts: Sequence[int] | None, target: Array) -> bool:
    """Whether one thread could write an element of the target that another has yet to read."""
    in_place = (
        address_of(source) == address_of(target)
        and (source.shape, source.strides) == (target.shape, target.strides)
        and source.itemsize == target.itemsize
    )
    return any(shifts or ()) if in_place else may_overlap(source, target)


def snapshot(session: Session, array: Array) -> tuple[Array, int]:
    """A copy of the bytes that an array spans, and the address there of its first element."""
    memory, (start, end) = session.memory, extent(array)
    source = memory.readable(array) - (address_of(array) - start)
    lead = source % VECTOR_BYTES
    copy = memory.fresh([lead + end - start], np.uint8)
    target = memory.writable(copy) + lead
    session.queue.issue(session.queue.driver.copy, target, source, end - start)
    return copy, target + address_of(array) - start


def _launch(
    formula: Formula,
    shape: tuple[int, ...],
    inputs: Sequence[Input],
    outputs: Sequence[Array],
    scalars: Sequence[int],
    kept_order: tuple[int, ...] | None = None,
    totals: Array | None = None,
) -> Array | None:
    """Gives the partial totals, if a reduction was split."""
    session, rank = current(), len(shape)
    memory, queue = session.memory, session.queue
    targets = [(array, memory.region_of(array)) for array in outputs]
    addresses, operands, copies, replaced = [], [], [], []
    for each in inputs:
        if isinstance(each, Ramp):
            addresses.append(each.start)
            operands.append(Operand(each.strides, None, 0, 0))
            continue
        array, shifts = each if isinstance(each, Rolled) else (each, None)
        address, region = memory.readable(array), memory.region_of(array)
        for target, other in targets:
            if other is region and region not in replaced and _clash(array, shifts, target):
                if memory.covers(target, region) and not region.borrowed:
                    replaced.append(region)  # the result goes to another block, and no data moves
                else:
                    copy, address = snapshot(session, array)
                    copies.append(copy)
                break
        addresses.append(address)
        operands.append(_operand(array, address, rank, shifts))
    blocks = {region: queue.take(region.size) for region in replaced}
    for array, region in targets:
        if region in blocks:
            address = blocks[region].address + address_of(array) - region.start
        else:
            address = memory.writable(array)
        addresses.append(address)
        operands.append(_operand(array, address, rank, None))

    layout, parts = lay_out(formula, shape, tuple(operands), kept_order), None
    if totals is not None and layout.parts > 1:
        totals = parts = memory.fresh([layout.parts, totals.size], totals.dtype)
    total_address = 0 if totals is None else memory.writable(totals)
    with ExitStack() as checks:
        why = "for an index out of range or an arithmetic error"
        flag = checks.enter_context(session.refusable(why)) if formula.may_refuse else 0
        words = (*addresses, *scalars, flag, total_address, *layout.words)
        queue.launch(layout.text, layout.blocks, words)
        for region, block in blocks.items():
            assert region.block is not None
            queue.give_back(region.block)
            region.block = block
        for array in outputs if totals is None else (*outputs, totals):
            memory.written(array)
    return parts


def run_map(
    formula: Formula,
    shape: tuple[int, ...],
    inputs: Sequence[Input],
    outputs: Sequence[Array] = (),
    scalars: Sequence[int] = (),
) -> None:
    """Inputs broadcast to the shape. It is as if all were read before any output is written."""
    if 0 not in shape:
        _launch(formula, shape, inputs, outputs, scalars)


@functools.cache
def plain_reduction(ufunc: str, dtype: DType, refuses_float_errors: bool = False) -> Formula:
    f = FormulaBuilder()
    nodes = f.build(f.load(dtype)).nodes
    return Formula(nodes, (), (ufunc, 0), refuses_float_errors)


def run_reduction(
    formula: Formula,
    shape: tuple[int, ...],
    axes: Sequence[int],
    totals: Array,
    inputs: Sequence[Input],
    outputs: Sequence[Array] = (),
    scalars: Sequence[int] = (),
) -> None:
    """Reduce the axes into `totals`, a new array that has them with size 1 or not at all."""
    assert formula.reduction is not None
    if 0 in shape:
        raise Unsupported("there is nothing to reduce")
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    strides = totals.strides if totals.ndim == len(kept) else [totals.strides[a] for a in kept]
    order = tuple(a for _, a in sorted(zip(strides, kept, strict=True), reverse=True))
    parts = _launch(formula, shape, inputs, outputs, scalars, order, totals)
    again = plain_reduction(formula.reduction[0], totals.dtype, formula.refuses_float_errors)
    while parts is not None:
        parts = _launch(again, parts.shape, [parts], (), (), (1,), totals)


@functools.cache
def _copy_formula(dtype: DType) -> Formula:
    f = FormulaBuilder()
    return f.build(f.load(dtype))


def assign(target: Array, source: Array) -> None:
    run_map(_copy_formula(target.dtype), target.shape, [source], [target])


def dense_copy(array: Array) -> Array:
    copy = current().memory.fresh(array.shape, array.dtype)
    assign(copy, array)
    return copy


def scalar_or_array(result: Array) -> Any:
    """NumPy gives a result of no axes as a scalar, which only the host can hold."""
    return result if result.ndim else current().read(result, "the result is a scalar")[()]


@functools.cache
def _finite_check(dtype: DType) -> Formula:
    f = FormulaBuilder()
    f("refuse", f("logical_not", f("isfinite", f.load(dtype))))
    return f.build()


def require_finite(result: Any) -> None:
    """Raise `Refused` unless the values show that nothing overflowed or was invalid."""
    if isinstance(result, np.ndarray):
        run_map(_finite_check(result.dtype), result.shape, [result])
    elif not np.isfinite(result):
        raise Refused("the result is not finite")
