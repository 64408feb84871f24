"""Code for making arrays and views, for single elements, and for small matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sot_runtime._lower.kernels import find_loop
from sot_runtime._lower.kernels.nest import is_array, type_of
from sot_sir import ApiStatement, Symbol

from .function import ArrayValue, HostFunction, known_strides, lowers
from .scalars import call_loop, evaluate, load_lanes


def address(h: HostFunction, array: ArrayValue, indices: Sequence[str]) -> str:
    pointer = array.data
    for index, stride in zip(indices, array.strides, strict=False):
        pointer = h.offset(pointer, "0" if index == "0" else h.multiply(index, stride))
    return pointer


def _numbers(h: HostFunction, symbols: Sequence[Symbol]) -> list[str]:
    return [h.values[symbol] for symbol in symbols]


@lowers("empty", "zeros")
def _allocate(h: HostFunction, stmt: ApiStatement) -> None:
    (result,), zeroed = stmt.outputs, stmt.op.name == "zeros"
    h.allocate(result, _numbers(h, stmt.inputs), stmt.snapshot, zeroed)


@lowers("dim")
def _dim(h: HostFunction, stmt: ApiStatement) -> str:
    size: str = h.arrays[stmt.inputs[0]].shape[stmt.attr("axis")]
    return size


@lowers("writeable")
def _writeable(h: HostFunction, stmt: ApiStatement) -> str:
    return h.out.value(f"icmp ne i64 {h.arrays[stmt.inputs[0]].writeable}, 0")


@lowers("load")
def _load(h: HostFunction, stmt: ApiStatement) -> str:
    array, *indices = stmt.inputs
    return h.from_memory(address(h, h.arrays[array], _numbers(h, indices)), type_of(array).dtype)


@lowers("store")
def _store(h: HostFunction, stmt: ApiStatement) -> None:
    array, value, *indices = stmt.inputs
    h.out.line(f"store {h.stored(value)}, ptr {address(h, h.arrays[array], _numbers(h, indices))}")


@lowers("slice", "select", "expand", "transpose", "reshape", "alias")
def _view(h: HostFunction, stmt: ApiStatement) -> None:
    (source, *operands), (result,) = stmt.inputs, stmt.outputs
    base, numbers, type_ = h.arrays[source], _numbers(h, operands), type_of(result)
    data, shape, strides = base.data, list(base.shape), list(base.strides)
    axis, offset = stmt.attr("axis", None), base.offset
    if stmt.op.name in ("slice", "select"):
        step = h.multiply(numbers[0], strides[axis])
        data, offset = h.offset(data, step), h.out.value(f"add i64 {offset}, {step}")
    match stmt.op.name:
        case "slice":
            shape[axis], strides[axis] = numbers[1], h.multiply(strides[axis], numbers[2])
        case "select":
            del shape[axis], strides[axis]
        case "expand":
            shape.insert(axis, "1")
            strides.insert(axis, "0")
        case "transpose":
            shape = [shape[each] for each in stmt.attr("axes")]
            strides = [strides[each] for each in stmt.attr("axes")]
        case "reshape":
            shape, strides = numbers, [str(type_.dtype.itemsize)]
            for size in reversed(shape[1:]):
                at_least_one = h.call("i64", "llvm.smax.i64", f"i64 {size}", "i64 1")
                strides.insert(0, h.multiply(strides[0], at_least_one))
    for each, (size, stride) in enumerate(zip(type_.shape, known_strides(type_), strict=True)):
        shape[each] = shape[each] if size.constant is None else str(size.constant)
        strides[each] = stride if stride and size != 1 else strides[each]

    h.arrays[result] = replace(
        base, data=data, shape=tuple(shape), strides=tuple(strides), offset=offset
    )
    if h.ownership.owner[result] == result:
        arguments = f"ptr {base.handle}", f"ptr {data}", f"i64 {len(shape)}"
        layout = h.words(h.describe(result)[1:])
        h.own(result, h.non_null(h.call("ptr", "sot_array_view", *arguments, f"ptr {layout}")))


@lowers("check_disjoint")
def _check_disjoint(h: HostFunction, stmt: ApiStatement) -> None:
    arguments = []
    for symbol in stmt.inputs:
        type_, words = type_of(symbol), h.words(h.describe(symbol))
        arguments += [f"i64 {type_.dtype.itemsize}", f"i64 {type_.ndim}", f"ptr {words}"]
    disjoint = h.call("i64", "sot_disjoint", *arguments)
    h.require(h.out.value(f"icmp ne i64 {disjoint}, 0"), stmt.snapshot)


@lowers("matmul")
def _matmul(h: HostFunction, stmt: ApiStatement) -> str | None:
    """Call the loop for `(m, n), (n, p) -> (m, p)`. A missing axis has size 1 and stride 0."""
    a, b = (h.arrays[symbol] for symbol in stmt.inputs)
    (result,), dtype = stmt.outputs, type_of(stmt.outputs[0]).dtype
    rows, columns = a.shape[:-1], b.shape[1:]
    if is_array(result):
        h.allocate(result, [*rows, *columns], stmt.snapshot)
    data = h.arrays[result].data if is_array(result) else h.reserve(8)
    strides = h.arrays[result].strides if is_array(result) else ()
    sizes = ["1", *(rows or "1"), b.shape[0], *(columns or "1")]
    steps = [*"000", *"0" * (not rows), *a.strides, *b.strides, *"0" * (not columns)]
    steps += [*"0" * (not rows), *strides, *"0" * (not columns)]
    loop = find_loop(np.matmul, [dtype] * 3)
    assert loop is not None
    pointers = [f"ptr {pointer}" for pointer in (a.data, b.data, data)]
    call_loop(h, loop, pointers, [f"i64 {n}" for n in sizes], [f"i64 {n}" for n in steps])

    count = math.prod(map(int, (*rows, *columns)))
    value = load_lanes(h, data, dtype, count)
    if dtype.kind == "f" and h.policy.watched:  # NumPy decides whether that is worth a warning
        finite = evaluate(h, "isfinite", [dtype], np.dtype(bool), [value], count)
        bits = h.out.value(f"bitcast <{count} x i1> {finite} to i{count}") if count > 1 else finite
        h.require(h.out.value(f"icmp eq i{count} {bits}, -1"), stmt.snapshot)
    return None if is_array(result) else value
