"""Code for Python's numbers and NumPy's scalars."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot_infermeta import ValueKind, all_ops
from sot_runtime._lower.kernels import emit_op, find_loop, llvm_type
from sot_runtime._lower.kernels.float_flags import OVER
from sot_runtime._lower.kernels.ops import DType, has_vector_code, literal
from sot_runtime._lower.kernels.ops.lanes import BOOL, DOUBLE, INT
from sot_runtime._lower.llvm import pointer_to
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Snapshot

from .fastmath import relaxed_value
from .function import LIKELY, HostFunction, lowers, memory_type, value_type

_EXACT_IN_FLOAT = 2**53
_MEMO_BITS = 5
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64  # spreads similar keys over the table

_CHECKED = {"add": "add", "subtract": "sub", "multiply": "mul"}
AS_UFUNC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "min": "minimum",
    "max": "maximum",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "invert": "invert",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "neg": "negative",
    "abs": "absolute",
    "not": "logical_not",
}
_DIVISIONS = ("divide", "floor_divide", "remainder", "fmod")


def call_loop(h: HostFunction, loop: tuple[int, int], *arrays: Sequence[str]) -> None:
    """Call one of NumPy's inner loops on its three arrays: pointers, sizes and steps."""
    arguments = "".join(f"ptr {h.words(array)}, " for array in arrays)
    address, data = map(pointer_to, loop)
    h.out.line(f"call void {address}({arguments}ptr {data})")


def evaluate(
    h: HostFunction,
    op: str,
    dtypes: Sequence[DType],
    result: DType,
    operands: Sequence[str],
    width: int = 1,
    uniform: Sequence[bool] = (),
    function: np.ufunc | None = None,
) -> str:
    """One operation on `width` lanes. `uniform` tells the operands that are scalars to NumPy."""
    if (value := relaxed_value(h, op, dtypes, operands, width, uniform)) is not None:
        return value
    if (value := emit_op(h.out, op, dtypes, result, operands, width, plain=True)) is not None:
        return value
    loop = find_loop(function or getattr(np, op), [*dtypes, result])
    assert loop is not None
    buffers = [h.reserve(width * dtype.itemsize) for dtype in (*dtypes, result)]
    for buffer, operand, dtype in zip(buffers, operands, dtypes, strict=False):
        store_lanes(h, buffer, operand, dtype, width)
    steps = [dtype.itemsize for dtype in (*dtypes, result)]
    if op == "power" and uniform and uniform[1]:  # its loop has short cuts for a scalar exponent
        steps[1] = 0
    call_loop(h, loop, [f"ptr {b}" for b in buffers], [f"i64 {width}"], [f"i64 {n}" for n in steps])
    return load_lanes(h, buffers[-1], result, width)


def load_lanes(h: HostFunction, pointer: str, dtype: DType, width: int) -> str:
    if width == 1:
        return h.from_memory(pointer, dtype)
    vector = f"<{width} x {memory_type(dtype)}>"
    value = h.out.value(f"load {vector}, ptr {pointer}, align {dtype.itemsize}")
    return h.out.value(f"icmp ne {vector} {value}, zeroinitializer") if dtype.kind == "b" else value


def store_lanes(h: HostFunction, pointer: str, value: str, dtype: DType, width: int) -> None:
    if width == 1:
        h.out.line(f"store {h.to_memory(value, dtype)}, ptr {pointer}")
        return
    vector = f"<{width} x {memory_type(dtype)}>"
    if dtype.kind == "b":
        value = h.out.value(f"zext <{width} x i1> {value} to {vector}")
    h.out.line(f"store {vector} {value}, ptr {pointer}, align {dtype.itemsize}")


def operands_of(h: HostFunction, stmt: ApiStatement) -> tuple[list[str], list[DType], DType]:
    values = [h.values[symbol] for symbol in stmt.inputs]
    return values, [type_of(s).dtype for s in stmt.inputs], type_of(stmt.outputs[0]).dtype


def _within(h: HostFunction, value: str, low: int, high: int, snapshot: Snapshot | None) -> None:
    shifted = h.out.value(f"sub i64 {value}, {low}")
    h.require(h.out.value(f"icmp ule i64 {shifted}, {high - low}"), snapshot)


def checked(h: HostFunction, op: str, dtype: DType, a: str, b: str, at: Snapshot | None) -> str:
    type_ = llvm_type(dtype)
    name = f"llvm.{'s' if dtype.kind == 'i' else 'u'}{op}.with.overflow.{type_}"
    pair_type = f"{{{type_}, i1}}"
    pair = h.call(pair_type, name, f"{type_} {a}", f"{type_} {b}")
    overflows = h.out.value(f"extractvalue {pair_type} {pair}, 1")
    h.require(h.out.value(f"xor i1 {overflows}, true"), at)
    return h.out.value(f"extractvalue {pair_type} {pair}, 0")


def checked_integer(
    h: HostFunction, op: str, dtype: DType, values: list[str], at: Snapshot | None, wraps: bool
) -> str | None:
    """Check what can go wrong in an integer operation, and give its result if that made it."""
    type_, least = llvm_type(dtype), -(1 << 8 * dtype.itemsize - 1)
    if op in _DIVISIONS:
        h.require(h.out.value(f"icmp ne {type_} {values[1]}, 0"), at)
        if dtype.kind == "i":
            tests = [
                h.out.value(f"icmp ne {type_} {v}, {n}")
                for v, n in zip(values, (least, -1), strict=True)
            ]
            h.require(h.out.value(f"or i1 {tests[0]}, {tests[1]}"), at)
    elif op == "power" and dtype.kind == "i":
        h.require(h.out.value(f"icmp sge {type_} {values[1]}, 0"), at)
    elif wraps:
        return None
    elif op in _CHECKED:
        return checked(h, _CHECKED[op], dtype, values[0], values[1], at)
    elif op == "negative":
        return checked(h, "sub", dtype, "0", values[0], at)
    elif op == "absolute" and dtype.kind == "i":
        h.require(h.out.value(f"icmp ne {type_} {values[0]}, {least}"), at)
    return None


def _remembered(h: HostFunction, op: str, dtype: DType, x: str) -> str:
    """NumPy's loop takes some 100 cycles for one element, and looking it up takes a few.

    Simulations often apply a function to a handful of values over and over. An unused entry has
    every bit set, so it says that this NaN gives a NaN, which is true.
    """
    out, type_, bits = h.out, llvm_type(dtype), f"i{8 * dtype.itemsize}"
    table = h.reserve(16 << _MEMO_BITS, fill=-1)
    key = out.value(f"bitcast {type_} {x} to {bits}")
    wide = key if bits == "i64" else out.value(f"zext {bits} {key} to i64")
    folded = out.value(f"xor i64 {wide}, {out.value(f'lshr i64 {wide}, 32')}")
    row = out.value(f"lshr i64 {h.multiply(folded, str(_GOLDEN_RATIO))}, {64 - _MEMO_BITS}")
    entry = h.offset(table, h.multiply(row, "16"))
    hit = out.value(f"icmp eq {bits} {h.word(entry, 0, bits)}, {key}")
    miss, done = out.new_label(), out.new_label()
    out.line(f"br i1 {hit}, label %{done}, label %{miss}")
    out.start_block(miss)
    h.store_words(entry, [f"{bits} {key}", f"{type_} {evaluate(h, op, [dtype], dtype, [x])}"])
    out.line(f"br label %{done}")
    out.start_block(done)
    return h.word(entry, 8, type_)


def _watched(h: HostFunction, stmt: ApiStatement, op: str) -> str:
    values, dtypes, result = operands_of(h, stmt)
    if dtypes == [result] and result.kind == "f" and not has_vector_code(op, dtypes, result):
        value = _remembered(h, op, result, values[0])
    else:
        value = evaluate(h, op, dtypes, result, values, uniform=[True] * len(values))
    if stmt.snapshot is not None:
        h.watch_snapshot = stmt.snapshot
        h.watch.add(op, (value, result), list(zip(values, dtypes, strict=True)), 1)
    return value


@lowers(*(op.name for op in all_ops() if op.ufunc is not None and op.name != "matmul"))
def _ufunc(h: HostFunction, stmt: ApiStatement) -> str:
    values, dtypes, result = operands_of(h, stmt)
    if result.kind in "iu" and dtypes[0] == result:
        wraps = not h.policy.watched & OVER
        if (
            value := checked_integer(h, stmt.op.name, result, values, stmt.snapshot, wraps)
        ) is not None:
            return value
    return _watched(h, stmt, stmt.op.name)


@lowers("ufunc")
def _foreign_ufunc(h: HostFunction, stmt: ApiStatement) -> str:
    (values, dtypes, result), function = operands_of(h, stmt), stmt.attr("function")
    h.constant_index(function)  # its loop must live as long as this code
    value = evaluate(h, "ufunc", dtypes, result, values, function=function)
    failed, onward = h.out.new_label(), h.out.new_label()
    is_calm = h.out.value(f"icmp eq ptr {h.call('ptr', 'PyErr_Occurred')}, null")
    h.out.line(f"br i1 {is_calm}, label %{onward}, label %{failed}, {LIKELY}")
    h.out.start_block(failed)
    h.call("void", "PyErr_Clear")
    h.out.line(f"br label %{h.exit_label(stmt.snapshot)}")
    h.out.start_block(onward)
    h.watch_snapshot = stmt.snapshot
    h.watch.add("ufunc", (value, result), list(zip(values, dtypes, strict=True)), 1)
    return value


@lowers("cast")
def _cast(h: HostFunction, stmt: ApiStatement) -> str:
    (value,), (source,), target = operands_of(h, stmt)
    is_python = type_of(stmt.inputs[0]).kind is ValueKind.PYTHON_SCALAR
    if is_python and source == INT and target.kind in "iu" and target != INT:
        limits = np.iinfo(target)
        _within(h, value, limits.min, min(limits.max, 2**63 - 1), stmt.snapshot)
    return _watched(h, stmt, "cast")


@lowers("per_item")
def _per_item(h: HostFunction, stmt: ApiStatement) -> str:
    values, dtypes, result = operands_of(h, stmt)
    wide = [evaluate(h, "cast", [d], DOUBLE, [v]) for v, d in zip(values, dtypes, strict=True)]
    return evaluate(
        h, "cast", [DOUBLE], result, [evaluate(h, "divide", [DOUBLE] * 2, DOUBLE, wide)]
    )


@lowers("py_cast")
def _python_cast(h: HostFunction, stmt: ApiStatement) -> str:
    (value,), (source,), target = operands_of(h, stmt)
    if target == INT and source.kind == "f":
        size = evaluate(h, "fabs", [source], source, [value])
        h.require(
            evaluate(h, "less", [source] * 2, BOOL, [size, literal(2.0**63, source)]),
            stmt.snapshot,
        )
    elif target == INT and source == np.uint64:
        h.require(h.out.value(f"icmp sge i64 {value}, 0"), stmt.snapshot)
    return evaluate(h, "cast", [source], target, [value])


@lowers(*(f"py_{name}" for name in AS_UFUNC))
def _python_operator(h: HostFunction, stmt: ApiStatement) -> str:
    op, at = AS_UFUNC[stmt.op.name.removeprefix("py_")], stmt.snapshot
    values, dtypes, result = operands_of(h, stmt)
    if op == "divide" and dtypes[0] == INT:
        for value in values:  # beyond this, Python rounds the exact quotient once
            _within(h, value, -_EXACT_IN_FLOAT, _EXACT_IN_FLOAT, at)
        values = [evaluate(h, "cast", [INT], DOUBLE, [value]) for value in values]
        dtypes = [DOUBLE, DOUBLE]
    if dtypes[0] == DOUBLE and op in _DIVISIONS:
        h.require(h.out.value(f"fcmp une double {values[1]}, 0.0"), at)
    elif result == INT and (exact := checked_integer(h, op, INT, values, at, wraps=False)):
        return exact
    return evaluate(h, op, dtypes, result, values)


@lowers("py_lshift", "py_rshift")
def _shift(h: HostFunction, stmt: ApiStatement) -> str:
    (value, count), dtypes, _ = operands_of(h, stmt)
    h.require(h.out.value(f"icmp sge i64 {count}, 0"), stmt.snapshot)
    if stmt.op.name == "py_rshift":
        return evaluate(h, "right_shift", dtypes, INT, [value, count])
    shifted = evaluate(h, "left_shift", dtypes, INT, [value, count])
    restored = evaluate(h, "right_shift", dtypes, INT, [shifted, count])
    h.require(h.out.value(f"icmp eq i64 {restored}, {value}"), stmt.snapshot)
    return shifted


@lowers("constant")
def _constant(h: HostFunction, stmt: ApiStatement) -> str:
    h.given[stmt.outputs[0]] = "constant", h.constant_index(stmt.attr("value"))
    return literal(stmt.attr("value"), type_of(stmt.outputs[0]).dtype)


@lowers("choose")
def _choose(h: HostFunction, stmt: ApiStatement) -> str:
    (condition, a, b), _, _ = operands_of(h, stmt)
    type_ = value_type(type_of(stmt.outputs[0]))
    return h.out.value(f"select i1 {condition}, {type_} {a}, {type_} {b}")


@lowers("index")
def _index(h: HostFunction, stmt: ApiStatement) -> str:
    (index, size), _, _ = operands_of(h, stmt)
    # A branch and no select, so that the load need not wait for the test.
    out = h.out
    start, wrap, done = out.current_label, out.new_label(), out.new_label()
    inside = out.value(f"icmp ult i64 {index}, {size}")
    out.line(f"br i1 {inside}, label %{done}, label %{wrap}, {LIKELY}")
    out.start_block(wrap)
    position = out.value(f"add i64 {index}, {size}")
    inside = out.value(f"icmp ult i64 {position}, {size}")
    out.line(f"br i1 {inside}, label %{done}, label %{h.exit_label(stmt.snapshot)}, {LIKELY}")
    out.start_block(done)
    return out.value(f"phi i64 [{index}, %{start}], [{position}, %{wrap}]")


@lowers("check")
def _check(h: HostFunction, stmt: ApiStatement) -> None:
    h.require(h.values[stmt.inputs[0]], stmt.snapshot)
