"""Code for `argmax`, `argmin` and `accumulate`, which call native/machine/scans.h."""

from __future__ import annotations

from functools import reduce

import numpy as np

from sot_runtime._lower.kernels import find_loop
from sot_runtime._lower.kernels.nest import is_array, type_of
from sot_runtime._lower.llvm import pointer_to
from sot_sir import ApiStatement

from .function import ArrayValue, HostFunction, lowers
from .small_groups import lower_small_arg_reduce

_SCANS = {"add": 1, "multiply": 2}


def _split(h: HostFunction, array: ArrayValue, axis: int) -> str:
    runs = array.shape[:axis], array.shape[axis : axis + 1], array.shape[axis + 1 :]
    return "ptr " + h.words([f"i64 {reduce(h.multiply, run, '1')}" for run in runs])


@lowers("arg_reduce")
def _arg_reduce(h: HostFunction, stmt: ApiStatement) -> str | None:
    (source,), (result,), axis = stmt.inputs, stmt.outputs, stmt.attr("axis")
    if lower_small_arg_reduce(h, stmt):
        return None
    array = h.arrays[source]
    h.require(h.out.value(f"icmp ne i64 {array.shape[axis]}, 0"), stmt.snapshot)
    if is_array(result):
        kept = ["1"] * stmt.attr("keepdims")
        h.allocate(result, [*array.shape[:axis], *kept, *array.shape[axis + 1 :]], stmt.snapshot)
    positions = h.arrays[result].data if is_array(result) else h.reserve(8)
    what = f"i64 {type_of(source).dtype.num}", f"i64 {int(stmt.attr('largest'))}"
    where = _split(h, array, axis), f"ptr {array.data}", f"ptr {positions}"
    h.call("void", "sot_arg_reduce", *what, *where)
    return None if is_array(result) else h.word(positions, 0)


@lowers("accumulate")
def _accumulate(h: HostFunction, stmt: ApiStatement) -> None:
    (source,), (result,), name = stmt.inputs, stmt.outputs, stmt.attr("ufunc")
    array, dtype = h.arrays[source], type_of(source).dtype
    h.allocate(result, array.shape, stmt.snapshot)
    loop = find_loop(getattr(np, name), [dtype] * 3)
    assert loop is not None
    is_calm = h.call(
        "i64",
        "sot_accumulate",
        f"i64 {dtype.num}",
        f"i64 {_SCANS.get(name, 0) if dtype.kind in 'iuf' else 0}",
        *(f"ptr {pointer_to(number)}" for number in loop),
        _split(h, array, stmt.attr("axis")),
        f"ptr {array.data}",
        f"ptr {h.arrays[result].data}",
        f"i64 {h.policy.watched}",
    )
    h.require(h.out.value(f"icmp ne i64 {is_calm}, 0"), stmt.snapshot)
