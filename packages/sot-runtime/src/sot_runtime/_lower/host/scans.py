"""Code that calls the native routines which walk, sort or transform an array along one axis."""

from __future__ import annotations

import numpy as np

from sot_runtime._lower.kernels import find_loop
from sot_runtime._lower.kernels.library import find_fourier_loop
from sot_runtime._queries import type_of
from sot_sir import ApiStatement

from .function import ArrayValue, HostFunction, lowers
from .native_calls import (
    addresses,
    count,
    elements,
    integers,
    operand,
    require_done,
    result_space,
    result_value,
)
from .small_routines import lower_small_accumulate, lower_small_arg_reduce

_SCANS = {"add": 1, "multiply": 2}


def _split(h: HostFunction, array: ArrayValue, axis: int) -> str:
    runs = array.shape[:axis], array.shape[axis : axis + 1], array.shape[axis + 1 :]
    return "ptr " + h.words(integers(*(count(h, run) for run in runs)))


@lowers("arg_reduce")
def _arg_reduce(h: HostFunction, stmt: ApiStatement) -> str | None:
    (source,), axis = stmt.inputs, stmt.attr("axis")
    if lower_small_arg_reduce(h, stmt):
        return None
    array = h.arrays[source]
    h.require(h.out.value(f"icmp ne i64 {array.shape[axis]}, 0"), stmt.snapshot)
    kept = ["1"] * stmt.attr("keepdims")
    positions = result_space(h, stmt, [*array.shape[:axis], *kept, *array.shape[axis + 1 :]])
    what = f"i64 {type_of(source).dtype.num}", f"i64 {int(stmt.attr('largest'))}"
    where = _split(h, array, axis), f"ptr {array.data}", f"ptr {positions}"
    h.call("void", "sot_arg_reduce", *what, *where)
    return result_value(h, stmt, positions)


@lowers("accumulate")
def _accumulate(h: HostFunction, stmt: ApiStatement) -> None:
    (source,), (result,), name = stmt.inputs, stmt.outputs, stmt.attr("ufunc")
    if lower_small_accumulate(h, stmt):
        return
    array, dtype = h.arrays[source], type_of(source).dtype
    h.allocate(result, array.shape, stmt.snapshot)
    is_calm = h.call(
        "i64",
        "sot_accumulate",
        f"i64 {dtype.num}",
        f"i64 {_SCANS.get(name, 0) if dtype.kind in 'iuf' else 0}",
        *addresses(find_loop(getattr(np, name), [dtype] * 3)),
        _split(h, array, stmt.attr("axis")),
        f"ptr {array.data}",
        f"ptr {h.arrays[result].data}",
        f"i64 {h.policy.watched}",
    )
    require_done(h, is_calm, stmt)


@lowers("reduce_segments")
def _reduce_segments(h: HostFunction, stmt: ApiStatement) -> None:
    x, starts = stmt.inputs
    dtype, out = type_of(x).dtype, result_space(h, stmt, h.arrays[starts].shape)
    arguments = addresses(find_loop(getattr(np, stmt.attr("ufunc")), [dtype] * 3))
    arguments += [f"i64 {dtype.itemsize}", operand(h, x), operand(h, starts), f"ptr {out}"]
    status = h.call("i64", "sot_reduce_segments", *arguments, f"i64 {h.policy.watched}")
    require_done(h, status, stmt)


@lowers("sort")
def _sort(h: HostFunction, stmt: ApiStatement) -> None:
    (x,), name = stmt.inputs, "sot_argsort" if stmt.attr("positions") else "sot_sort"
    data, shape = elements(h, x)
    out = result_space(h, stmt, shape)
    how = integers(type_of(x).dtype.num, int(stmt.attr("stable")), count(h, shape[:-1]), shape[-1])
    require_done(h, h.call("i64", name, *how, f"ptr {data}", f"ptr {out}"), stmt)


@lowers("fourier")
def _fourier(h: HostFunction, stmt: ApiStatement) -> None:
    (x, factor, points), name, axis = stmt.inputs, stmt.attr("name"), stmt.attr("axis")
    (data, shape), length = elements(h, x), h.values[points]
    dtypes = [type_of(each).dtype for each in (x, factor, *stmt.outputs)]
    if name == "rfft":
        is_odd = h.out.value(f"trunc i64 {length} to i1")
        loops = (addresses(find_fourier_loop(f"rfft_n_{n}", dtypes)) for n in ("odd", "even"))
        choices = map(", ".join, zip(*loops, strict=True))
        arguments = ["ptr " + h.out.value(f"select i1 {is_odd}, {each}") for each in choices]
        length = h.out.value(f"add i64 {h.out.value(f'lshr i64 {length}, 1')}, 1")
    else:
        arguments = addresses(find_fourier_loop(name, dtypes))
    before, after = shape[:axis], shape[axis + 1 :]
    out = result_space(h, stmt, [*before, length, *after])
    split = count(h, before), shape[axis], count(h, after)
    sizes = h.words(integers(*split, length, dtypes[0].itemsize, dtypes[2].itemsize))
    arguments += [f"ptr {each}" for each in (sizes, data, elements(h, factor)[0], out)]
    require_done(h, h.call("i64", "sot_fourier", *arguments, f"i64 {h.policy.watched}"), stmt)


@lowers("histogram")
def _histogram(h: HostFunction, stmt: ApiStatement) -> None:
    (x, edges), (result,) = stmt.inputs, stmt.outputs
    data, (size,) = elements(h, edges)
    bins = h.out.value(f"sub i64 {size}, 1")
    h.allocate(result, [bins], stmt.snapshot, zeroed=True)
    arguments = operand(h, x), f"ptr {data}", f"i64 {bins}", f"ptr {h.arrays[result].data}"
    require_done(h, h.call("i64", "sot_histogram", *arguments), stmt)


@lowers("correlate")
def _correlate(h: HostFunction, stmt: ApiStatement) -> None:
    x, window, before, length = stmt.inputs
    out, arguments = result_space(h, stmt, [h.values[length]]), [f"i64 {type_of(x).dtype.num}"]
    for data, (size,) in (elements(h, x), elements(h, window)):
        arguments += [f"ptr {data}", f"i64 {size}"]
    arguments += integers(h.values[before], h.values[length])
    h.call("void", "sot_correlate", *arguments, f"ptr {out}")
