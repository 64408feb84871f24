"""Binary searches, and what is built on them."""

import functools
from typing import Any

import numpy as np

from sot_infermeta import Out, Refused, Value
from sot_runtime._lower.kernels.ops import DType

from ..codegen.formula import Formula, FormulaBuilder
from ..codegen.text import INT, Unsupported
from ..launch import Ramp, run_map, scalar_or_array, words_of
from ..memory import Array
from ..session import current
from .making import in_c_order
from .picking import device_address, taken
from .reducing import reduced, scanned
from .table import on_gpu

_DOUBLE = np.dtype(np.float64)


@functools.cache
def _searching(dtype: DType, right: bool) -> Formula:
    f = FormulaBuilder()
    return f.build(f.search((f.scalar(), f.scalar(), f.scalar()), f.load(dtype), right))


def _new_for_each_key(keys: object, dtype: DType) -> Array:
    if not isinstance(keys, np.ndarray) or not keys.ndim or keys.dtype.kind == "c":
        raise Unsupported("only an array of real keys is searched for on the GPU")
    return current().memory.fresh(keys.shape, dtype)


@on_gpu("searchsorted")
def _searchsorted(table: Array, keys: Value, right: bool, out: Out[Any]) -> None:
    result = _new_for_each_key(keys, INT)
    scalars = device_address(table), table.strides[0], len(table)
    run_map(_searching(table.dtype, right), result.shape, [keys], [result], scalars)
    out.set(result)


@functools.cache
def _interpolating() -> Formula:
    f = FormulaBuilder()
    xs, ys, count = (f.scalar(), f.scalar()), (f.scalar(), f.scalar()), f.scalar()
    left, right, key = f.scalar(_DOUBLE), f.scalar(_DOUBLE), f.load(_DOUBLE)
    zero, one = f.constant(0), f.constant(1)
    after, last = f.search((*xs, count), key, right=True), f("subtract", count, one)
    low, high = f("maximum", f("subtract", after, one), zero), f("minimum", after, last)
    x0, x1, y0, y1 = (
        f.fetch(f("add", start, f("multiply", position, stride)), _DOUBLE)
        for start, stride in (xs, ys)
        for position in (low, high)
    )
    slope = f("divide", f("subtract", y1, y0), f("subtract", x1, x0))
    onward, back = (
        f("add", f("multiply", slope, f("subtract", key, x)), y) for x, y in ((x0, y0), (x1, y1))
    )
    # Beside an infinity, NumPy tries the other end, and then a level stretch.
    back = f("where", f("logical_and", f("isnan", back), f("equal", y0, y1)), y0, back)
    value = f("where", f("isnan", onward), back, onward)
    value = f("where", f("equal", after, count), right, value)
    value = f("where", f("equal", after, zero), left, f("where", f("equal", key, x0), y0, value))
    return f.build(f("where", f("isnan", key), key, value))


@on_gpu("interp")
def _interp(keys: Value, xs: Array, ys: Array, left: Value, right: Value, out: Out[Any]) -> None:
    result = _new_for_each_key(keys, _DOUBLE)
    if len(xs) != len(ys) or len(xs) < 2:
        raise Unsupported("the table has fewer than two points")
    tables = [word for each in (xs, ys) for word in (device_address(each), each.strides[0])]
    scalars = (*tables, len(xs), *words_of(_DOUBLE, left, right))
    run_map(_interpolating(), result.shape, [keys], [result], scalars)
    out.set(result)


@functools.cache
def _finding_runs() -> Formula:
    f = FormulaBuilder()
    return f.build(f.search((f.scalar(), f.scalar(), f.scalar()), f.address(), right=True))


@on_gpu("repeat")
def _repeat(x: Array, counts: Array, axis: int, out: Out[Any]) -> None:
    if scalar_or_array(reduced("minimum", counts, [0])) < 0:
        raise Refused("a count is negative")
    ends = scanned("add", in_c_order(counts), 0)
    sources = current().memory.fresh([scalar_or_array(ends[-1, ...])], INT)
    table = device_address(ends), INT.itemsize, len(ends)
    run_map(_finding_runs(), sources.shape, [Ramp(0, (1,))], [sources], table)
    out.set(taken(x, sources, axis % x.ndim, in_range=True))
