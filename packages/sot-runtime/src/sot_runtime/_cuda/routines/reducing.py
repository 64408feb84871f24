"""Scans, and the reductions that are not part of a fusion group."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot_infermeta import Out, Value
from sot_runtime._lower.kernels.ops import DType

from ..codegen.formula import Formula, FormulaBuilder
from ..codegen.scans import scan_text
from ..codegen.text import BLOCK, INT, WARP, Unsupported
from ..launch import Ramp, plain_reduction, run_map, run_reduction, scalar_or_array, words_of
from ..layout import THREADS
from ..memory import Array
from ..session import current
from .table import on_gpu

_LEAST_STEPS = 16  # that a thread takes through its chunk of a scan


def new_totals(
    shape: tuple[int, ...], axes: list[int], keepdims: bool, dtype: DType, order: list[int] | None
) -> Array:
    """The result of reducing an array whose axes lie in `order`, from the outermost."""
    present = [axis for axis in range(len(shape)) if keepdims or axis not in axes]
    sizes = [1 if axis in axes else shape[axis] for axis in present]
    own = None if order is None else [present.index(axis) for axis in order if axis in present]
    return current().memory.fresh(sizes, dtype, own)


def memory_order(array: Array) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def sample(shape: Sequence[int], strides: Sequence[int], dtype: Any = float) -> Array:
    """A tiny array whose axes lie in the same order, from which to learn what NumPy would do."""
    sizes, ranks = [min(size, 2) for size in shape], sorted(set(map(abs, strides)) | {0})
    steps = [(1 << ranks.index(abs(stride))) // 2 for stride in strides]
    zeros = np.zeros(sum(steps) + 1, dtype)
    return np.ndarray(sizes, dtype, zeros, 0, [step * zeros.itemsize for step in steps])


def reduced(ufunc: str, x: Array, axes: list[int], keepdims: bool = False) -> Array:
    totals = new_totals(x.shape, axes, keepdims, x.dtype, None)
    run_reduction(plain_reduction(ufunc, x.dtype), x.shape, axes, totals, [x])
    return totals


@functools.cache
def _masked(ufunc: str, source: DType, dtype: DType, has_mask: bool) -> Formula:
    f = FormulaBuilder()
    term = f.cast(f.load(source), dtype)
    if has_mask:
        term = f("where", f.load(bool), term, f.identity(ufunc, dtype))
    return f.build(reduction=(ufunc, term))


@functools.cache
def _with_initial(ufunc: str, dtype: DType) -> Formula:
    f = FormulaBuilder()
    return f.build(f(ufunc, f.scalar(dtype), f.load(dtype)))


@on_gpu("reduce_strided")
def _reduce_strided(
    x: Array,
    options: list[Value],
    ufunc: str,
    axes: list[int],
    keepdims: bool,
    dtype: np.dtype[Any],
    out: Out[Any],
) -> None:
    masks = [each for each in options if isinstance(each, np.ndarray)]
    initials = words_of(dtype, *(each for each in options if not isinstance(each, np.ndarray)))
    if masks and not initials and getattr(np, ufunc).identity is None:
        raise Unsupported("NumPy needs an initial value for this reduction")
    axes, masks = [axis % x.ndim for axis in axes], [np.broadcast_to(m, x.shape) for m in masks]
    totals = new_totals(x.shape, axes, keepdims, dtype, memory_order(x))
    run_reduction(_masked(ufunc, x.dtype, dtype, bool(masks)), x.shape, axes, totals, [x, *masks])
    if initials:
        run_map(_with_initial(ufunc, dtype), totals.shape, [totals], [totals], initials)
    out.set(scalar_or_array(totals))


@functools.cache
def _first_match(dtype: DType) -> Formula:
    f = FormulaBuilder()
    item, extreme, position = f.load(dtype), f.load(dtype), f.address()
    matches = f("logical_or", f("equal", item, extreme), f("isnan", item))
    return f.build(reduction=("minimum", f("where", matches, position, f.identity("minimum", INT))))


@on_gpu("arg_reduce")
def _arg_reduce(x: Array, largest: bool, axis: int, keepdims: bool, out: Out[Any]) -> None:
    axes = [axis % x.ndim]
    extremes = reduced("maximum" if largest else "minimum", x, axes, keepdims=True)
    positions = Ramp(0, tuple(int(each in axes) for each in range(x.ndim)))
    found = new_totals(x.shape, axes, keepdims, INT, None)
    run_reduction(_first_match(x.dtype), x.shape, axes, found, [x, extremes, positions])
    out.set(scalar_or_array(found))


def scanned(ufunc: str, x: Array, axis: int) -> Array:
    """The running totals of a C array. Long rows go in chunks, whose totals are scanned first."""
    session = current()
    memory, result = session.memory, session.memory.fresh(x.shape, x.dtype)
    if not x.size:
        return result
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    rows, width = x.size // length, WARP if inner == 1 and length >= WARP else 1
    chunk = width * max(_LEAST_STEPS, -(-length // (width * max(THREADS // (rows * width), 1))))
    chunks = -(-length // chunk)
    source, blocks = memory.readable(x), -(-rows * chunks * width // BLOCK)

    def launch(target: Array, carries: int, only_totals: bool) -> None:
        words = (
            source,
            memory.writable(target),
            carries,
            rows * chunks,
            length,
            inner,
            chunk,
            chunks,
        )
        session.queue.launch(scan_text(ufunc, x.dtype, width, only_totals), blocks, words)
        memory.written(target)

    if chunks == 1:
        launch(result, 0, only_totals=False)
    else:
        totals = memory.fresh([rows // inner, chunks, inner], x.dtype)
        launch(totals, 0, only_totals=True)
        carries = scanned(ufunc, totals, 1)
        launch(result, memory.readable(carries), only_totals=False)
    return result


@on_gpu("accumulate")
def _accumulate(x: Array, ufunc: str, axis: int, out: Out[Any]) -> None:
    out.set(scanned(ufunc, x, axis % x.ndim))
