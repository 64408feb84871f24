"""Code for making arrays and views, and for single elements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Symbol

from . import layouts, library_loops, products, routines  # noqa: F401  (they fill LOWERINGS)
from .function import WRITEABLE_FIELD, HostFunction, known_strides, lowers
from .lanes import address
from .native_calls import require_disjoint


def _numbers(h: HostFunction, symbols: Sequence[Symbol]) -> list[str]:
    return [h.values[symbol] for symbol in symbols]


@lowers("empty", "zeros")
def _allocate(h: HostFunction, stmt: ApiStatement) -> None:
    (result,), zeroed = stmt.outputs, stmt.op.name == "zeros"
    h.allocate(result, _numbers(h, stmt.inputs), stmt.snapshot, zeroed)
    if result in h.on_stack and not zeroed:
        # A check may read an item that was never set, and LLVM deletes code that branches on one.
        h.fill_on_entry(h.arrays[result].data, h.on_stack[result], 0)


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
@lowers("broadcast", "diagonal", "windows")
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
        case "broadcast":
            sizes = zip(type_of(source).shape, strides, strict=True)
            shape, strides = numbers, ["0" if old == 1 else step for old, step in sizes]
        case "diagonal":
            shape.pop()
            strides[-2:] = [h.out.value(f"add i64 {strides[-2]}, {strides[-1]}")]
        case "windows":
            spare = h.out.value(f"sub i64 {shape[axis]}, {numbers[0]}")
            shape[axis] = h.out.value(f"add i64 {spare}, 1")
            shape, strides = [*shape, numbers[0]], [*strides, strides[axis]]
        case "reshape":
            shape, strides = numbers, [str(type_.dtype.itemsize)]
            for length in reversed(shape[1:]):
                at_least_one = h.call("i64", "llvm.smax.i64", f"i64 {length}", "i64 1")
                strides.insert(0, h.multiply(strides[0], at_least_one))
    for each, (size, stride) in enumerate(zip(type_.shape, known_strides(type_), strict=True)):
        shape[each] = shape[each] if size.constant is None else str(size.constant)
        strides[each] = stride if stride and size != 1 else strides[each]

    h.arrays[result] = replace(
        base, data=data, shape=tuple(shape), strides=tuple(strides), offset=offset
    )
    if h.ownership.owner[result] == result:
        h.own(result, _new_view(h, result))


def _new_view(h: HostFunction, symbol: Symbol) -> str:
    array = h.arrays[symbol]
    arguments = f"ptr {array.handle}", f"ptr {array.data}", f"i64 {len(array.shape)}"
    layout = h.words(h.describe(symbol)[1:])
    return h.non_null(h.call("ptr", "sot_array_view", *arguments, f"ptr {layout}"))


@lowers("read_only")
def _read_only(h: HostFunction, stmt: ApiStatement) -> None:
    view = _new_view(h, stmt.inputs[0])
    h.store_words(h.offset(view, WRITEABLE_FIELD), ["i64 0"])
    h.own(stmt.outputs[0], view)


@lowers("check_disjoint")
def _check_disjoint(h: HostFunction, stmt: ApiStatement) -> None:
    require_disjoint(h, stmt.inputs, stmt)
