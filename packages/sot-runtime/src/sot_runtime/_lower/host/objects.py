"""Code that touches Python objects: boxing, unboxing, calls and polling."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from sot_infermeta import DataLayout, MetaTensor, ValueKind
from sot_runtime._lower.kernels import llvm_type
from sot_runtime._queries import is_array, is_object, type_of
from sot_sir import ApiStatement, MethodStatement, Snapshot, Statement, Symbol

from . import complex_scalars, containers, math_functions  # noqa: F401  (they fill LOWERINGS)
from .control import Detour
from .function import LIKELY, HostFunction, lowers

_LAYOUT_CODES = {DataLayout.C: 0, DataLayout.F: 1, DataLayout.ORDERED: 2, DataLayout.ANY: 3}
# Python's complex numbers and NumPy's scalars keep their value right after the object's header.
_NUMBER_OFFSET = object.__basicsize__
_CLASS_OFFSET = _NUMBER_OFFSET - 8
_PYTHON_CODES = {"b": -1, "i": -2, "f": -3}


def _box_python(h: HostFunction, symbol: Symbol) -> str:
    value, kind = h.values[symbol], type_of(symbol).dtype.kind
    if kind == "b":
        return h.call("ptr", "PyBool_FromLong", f"i64 {h.out.value(f'zext i1 {value} to i64')}")
    if kind == "i":
        return h.call("ptr", "PyLong_FromLongLong", f"i64 {value}")
    return h.call("ptr", "PyFloat_FromDouble", f"double {value}")


def _box_numpy(h: HostFunction, symbol: Symbol) -> str:
    cell = h.words(["i64 0"])
    h.store_words(cell, [h.stored(symbol)])
    return h.call(
        "ptr", "sot_scalar_box", f"i64 {type_of(symbol).dtype.num}", f"i64 {h.word(cell, 0)}"
    )


@lowers("box")
def _box(h: HostFunction, stmt: ApiStatement) -> None:
    (symbol,), (result,) = stmt.inputs, stmt.outputs
    if symbol in h.given:
        table, index = h.given[symbol]
        boxed = h.word(f"%{table}s", 8 * int(index), "ptr")
        h.call("void", "Py_IncRef", f"ptr {boxed}")
    elif is_array(symbol):
        boxed = h.call("ptr", "sot_array_box", f"ptr {h.pointer(symbol)}")
    elif type_of(symbol).kind is ValueKind.PYTHON_SCALAR:
        boxed = _box_python(h, symbol)
    else:
        boxed = _box_numpy(h, symbol)
    h.own(result, h.non_null(boxed))


@lowers("box_either")
def _box_either(h: HostFunction, stmt: ApiStatement) -> None:
    (symbol, is_numpy), out = stmt.inputs, h.out
    labels, done = [out.new_label(), out.new_label()], out.new_label()
    out.line(f"br i1 {h.values[is_numpy]}, label %{labels[0]}, label %{labels[1]}")
    arms = []
    for label, box in zip(labels, (_box_numpy, _box_python), strict=True):
        out.start_block(label)
        arms.append(f"[{box(h, symbol)}, %{label}]")
        out.line(f"br label %{done}")
    out.start_block(done)
    h.own(stmt.outputs[0], h.non_null(out.value(f"phi ptr {', '.join(arms)}")))


def unbox_scalar(h: HostFunction, source: str, type_: MetaTensor) -> tuple[str, str]:
    """Whether the object is of exactly this type, and its value if so."""
    is_python = type_.kind is ValueKind.PYTHON_SCALAR
    code, cell = _PYTHON_CODES[type_.dtype.kind] if is_python else type_.dtype.num, h.reserve(8)
    matches = h.call("i64", "sot_scalar_unbox", f"ptr {source}", f"i64 {code}", f"ptr {cell}")
    return h.out.value(f"icmp ne i64 {matches}, 0"), h.from_memory(cell, type_.dtype)


def _is_of_class(h: HostFunction, source: str, cls: str) -> str:
    return h.out.value(f"icmp eq ptr {h.word(source, _CLASS_OFFSET, 'ptr')}, {cls}")


@lowers("has_class")
def _has_class(h: HostFunction, stmt: ApiStatement) -> str:
    source, cls = stmt.inputs
    return _is_of_class(h, h.values[source], h.values[cls])


def _int_value(h: HostFunction, source: str, type_: MetaTensor, at: Snapshot | None) -> str:
    """An int has a word for its sign and its count of digits, and then the digits."""
    out, detour, head = h.out, Detour(h), h.word(source, _NUMBER_OFFSET)
    if sys.version_info >= (3, 12):
        detour.unless(out.value(f"icmp ult i64 {head}, 16"))
        sign = out.value(f"sub i64 1, {out.value(f'and i64 {head}, 3')}")
    else:
        detour.unless(out.value(f"icmp ult i64 {out.value(f'add i64 {head}, 1')}, 3"))
        sign = head
    digit = f"i{8 * sys.int_info.sizeof_digit}"
    size = out.value(f"zext {digit} {h.word(source, _NUMBER_OFFSET + 8, digit)} to i64")
    detour.turn(h.multiply(sign, size))
    fits, value = unbox_scalar(h, source, type_)
    h.require(fits, at)
    return detour.join(["i64"], [value])[0]


def _scalar_value(h: HostFunction, source: str, type_: MetaTensor, at: Snapshot | None) -> str:
    is_python = type_.kind is ValueKind.PYTHON_SCALAR
    cls = type(type_.dtype.type().item()) if is_python else type_.dtype.type
    h.require(_is_of_class(h, source, h.object_constant(cls)), at)
    if cls is bool:
        return h.out.value(f"icmp eq ptr {source}, {h.object_constant(True)}")
    if cls is int:
        return _int_value(h, source, type_, at)
    return h.from_memory(h.offset(source, _NUMBER_OFFSET), type_.dtype)


@lowers("unbox")
def _unbox(h: HostFunction, stmt: ApiStatement) -> str | None:
    source, (result,) = h.values[stmt.inputs[0]], stmt.outputs
    type_ = type_of(result)
    if not is_array(result):
        return _scalar_value(h, source, type_, stmt.snapshot)
    codes = type_.dtype.num, type_.ndim, _LAYOUT_CODES[type_.layout]
    handle = h.call("ptr", "sot_array_unbox", f"ptr {source}", *(f"i64 {code}" for code in codes))
    h.own(result, h.non_null(handle, stmt.snapshot))
    for axis, size in enumerate(type_.shape):
        if size.constant is not None:
            h.require(h.out.value(f"icmp eq i64 {h.size(handle, axis)}, {size}"), stmt.snapshot)
    return None


@lowers("cell")
def _cell(h: HostFunction, stmt: ApiStatement) -> None:
    (number,), (result,) = stmt.inputs, stmt.outputs
    h.allocate(result, ["1"], stmt.snapshot, zeroed=True)
    if is_object(number):
        type_ = llvm_type(type_of(result).dtype)
        address = h.offset(h.values[number], _NUMBER_OFFSET)
        value = f"{type_} {h.out.value(f'load {type_}, ptr {address}, align 1')}"
    else:
        value = h.stored(number)
    h.out.line(f"store {value}, ptr {h.arrays[result].data}, align 1")


@lowers("object")
def _object(h: HostFunction, stmt: ApiStatement) -> str:
    h.given[stmt.outputs[0]] = "constant", h.constant_index(stmt.attr("value"))
    return h.object_constant(stmt.attr("value"))


@lowers("undefined")
def _undefined(h: HostFunction, stmt: ApiStatement) -> str | None:
    (result,) = stmt.outputs
    if is_array(result):
        sizes = [str(size.constant or 0) for size in type_of(result).shape]
        h.allocate(result, sizes, None)
    elif is_object(result):
        h.values[result] = h.object_constant(None)
        h.own(result, h.retain(result))
    else:
        return "0.0" if type_of(result).dtype.kind == "f" else "0"
    return None


def _pointers(h: HostFunction, symbols: Sequence[Symbol]) -> str:
    return f"ptr {h.words([f'ptr {h.values[symbol]}' for symbol in symbols])}"


@lowers("pack")
def _pack(h: HostFunction, stmt: ApiStatement) -> None:
    is_list = f"i64 {int(stmt.attr('container') == 'list')}"
    packed = h.call(
        "ptr", "sot_pack", is_list, _pointers(h, stmt.inputs), f"i64 {len(stmt.inputs)}"
    )
    h.own(stmt.outputs[0], h.non_null(packed))


@lowers("same")
def _same(h: HostFunction, stmt: ApiStatement) -> str:
    a, b = map(h.pointer, stmt.inputs)
    return h.out.value(f"icmp eq ptr {a}, {b}")


def _site(h: HostFunction, stmt: Statement) -> str:
    return f"ptr {h.object_constant(stmt.stack[-1].site)}"


def _vectorcall(
    h: HostFunction,
    name: str,
    first: Sequence[str],
    args: Sequence[Symbol],
    keywords: tuple[str, ...],
    at: Snapshot | None,
) -> str:
    names = f"ptr {h.object_constant(keywords) if keywords else 'null'}"
    count = f"i64 {len(args) - len(keywords)}"
    return h.non_null(h.call("ptr", name, *first, _pointers(h, args), count, names), at)


@lowers("call")
def _call(h: HostFunction, stmt: ApiStatement) -> None:
    callee, *args = stmt.inputs
    name, first = "PyObject_Vectorcall", [f"ptr {h.values[callee]}"]
    if stmt.attr("traced"):
        name, first = "sot_call_at", [_site(h, stmt), *first]
    h.own(stmt.outputs[0], _vectorcall(h, name, first, args, stmt.attr("keywords"), stmt.snapshot))


def lower_method_call(h: HostFunction, stmt: MethodStatement) -> None:
    first = _site(h, stmt), f"ptr {h.object_constant(stmt.name)}"
    result = _vectorcall(h, "sot_call_method_at", first, stmt.inputs, stmt.keywords, stmt.snapshot)
    h.own(stmt.outputs[0], result)


@lowers("poll")
def _poll(h: HostFunction, stmt: ApiStatement) -> None:
    out = h.out
    out.declare("declare ptr @sot_attention()")
    if (fetch := "  %attention = call ptr @sot_attention()") not in h.stack_space:
        h.stack_space.append(fetch)  # each thread has its own flag
    flag = out.value("load volatile i8, ptr %attention")
    attend, onward = out.new_label(), out.new_label()
    calm = out.value(f"icmp eq i8 {flag}, 0")
    out.line(f"br i1 {calm}, label %{onward}, label %{attend}, {LIKELY}")
    out.start_block(attend)
    # If other code has run, it may have changed a variable that the loop reads.
    relation = "eq" if stmt.attr("revalidate") else "sge"
    goes_on = out.value(f"icmp {relation} i64 {h.call('i64', 'sot_poll', _site(h, stmt))}, 0")
    out.line(f"br i1 {goes_on}, label %{onward}, label %{h.exit_label(stmt.snapshot)}")
    out.start_block(onward)
