"""Selecting by masks. A scan gives each true element its place in the result."""

import functools

import numpy as np

from sot_infermeta import Out, Refused, Value
from sot_runtime._lower.kernels.ops import DType

from ..codegen.formula import Formula, FormulaBuilder
from ..codegen.text import INT, Unsupported
from ..launch import Input, Ramp, run_map, run_reduction, scalar_or_array, words_of
from ..memory import Array
from ..session import current
from .picking import gather_into
from .reducing import scanned
from .scattering import apart_from, scatter_in_range
from .table import on_gpu


@functools.cache
def _counting(reduces: bool) -> Formula:
    f = FormulaBuilder()
    one = f.cast(f.load(bool), INT)
    return f.build(reduction=("add", one)) if reduces else f.build(one)


@on_gpu("count_true")
def _count_true(mask: Array, out: Out[int]) -> None:
    count = current().memory.fresh([], INT)
    run_reduction(_counting(reduces=True), mask.shape, range(mask.ndim), count, [mask])
    out.set(int(scalar_or_array(count)))


@functools.cache
def _listing(ndim: int) -> Formula:
    f = FormulaBuilder()
    is_set, row = f.load(bool), f("subtract", f.load(INT), f.constant(1))
    start = f("add", f.scalar(), f("multiply", row, f.constant(ndim * INT.itemsize)))
    for axis in range(ndim):
        f("put", f("add", start, f.constant(axis * INT.itemsize)), f.address(), is_set)
    return f.build()


def _coordinates(mask: Array, expected: int | None = None) -> Array:
    if not mask.size:
        raise Unsupported("an array has no elements")
    memory = current().memory
    ones = memory.fresh(mask.shape, INT)
    run_map(_counting(reduces=False), mask.shape, [mask], [ones])
    counts = scanned("add", ones.reshape(-1), 0)
    count = int(scalar_or_array(counts[-1, ...]))
    if expected not in (None, count):
        raise Refused(f"the mask does not have {expected} true elements")
    result = memory.fresh([count, mask.ndim], INT)
    if count:
        ramps = [Ramp(0, tuple(row)) for row in np.eye(mask.ndim, dtype=int).tolist()]
        inputs: list[Input] = [mask, counts.reshape(mask.shape), *ramps]
        run_map(_listing(mask.ndim), mask.shape, inputs, (), [memory.writable(result)])
        memory.written(result)
    return result


@on_gpu("nonzero")
def _nonzero(mask: Array, out: Out[Array]) -> None:
    out.set(_coordinates(mask))


@on_gpu("compress")
def _compress(x: Array, mask: Array, count: Value, out: Out[Array]) -> None:
    indices = list(_coordinates(mask, count).T)
    out.set(current().memory.fresh([count, *x.shape[mask.ndim :]], x.dtype))
    gather_into(out.get(), x, indices, in_range=True)


@functools.cache
def _filling(dtype: DType) -> Formula:
    f = FormulaBuilder()
    return f.build(f("where", f.load(bool), f.scalar(dtype), f.load(dtype)))


@on_gpu("place")
def _place(x: Array, values: Value, mask: Array, count: Value) -> None:
    if isinstance(values, np.ndarray):
        indices = list(_coordinates(mask, count).T)
        if count:
            scatter_in_range(x, apart_from(x, values), indices, "assign distinct")
    else:
        spread = mask[(..., *[None] * (x.ndim - mask.ndim))]
        run_map(_filling(x.dtype), x.shape, [spread, x], [x], words_of(x.dtype, values))
