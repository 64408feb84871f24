"""Code for Python's containers. What is not done in line is in native/frames/containers.h."""

from __future__ import annotations

from collections.abc import Sequence

from sot_infermeta import ValueKind
from sot_runtime._queries import is_object, type_of
from sot_sir import ApiStatement, Snapshot, Symbol

from .function import HostFunction, lowers
from .references import increment

_SIZE = object.__basicsize__  # the first field of a list, tuple, str, dict or deque
_LENGTHS = {"length": _SIZE, "set_length": _SIZE + 8}
_LIST_ITEMS, _TUPLE_ITEMS = _SIZE + 8, tuple.__basicsize__
_PYTHON_CLASSES = {"b": bool, "i": int, "f": float}

# The operand that is stored, which native code takes as an `Item`. Then those that end in a `Key`.
_STORED = {"list_set": 2, "list_append": 1, "heap_push": 1, "dict_set": 1}
_KEYED = ("dict_item", "dict_get", "dict_has", "dict_set", "set_has", "set_add")
_OBJECT_KEY = -1


def _word(h: HostFunction, symbol: Symbol) -> str:
    return f"{'ptr' if is_object(symbol) else 'i64'} {h.values[symbol]}"


def _item(h: HostFunction, symbol: Symbol) -> list[str]:
    value, type_ = h.values[symbol], type_of(symbol)
    if is_object(symbol):
        return ["ptr null", f"i64 {h.out.value(f'ptrtoint ptr {value} to i64')}"]
    dtype, is_python = type_.dtype, type_.kind is ValueKind.PYTHON_SCALAR
    bits = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    if dtype.kind == "f":
        value = h.out.value(f"bitcast {h.stored(symbol)} to {bits}")
    if bits != "i64":
        value = h.out.value(f"zext {bits} {value} to i64")
    cls = _PYTHON_CLASSES[dtype.kind] if is_python else dtype.type
    return [f"ptr {h.object_constant(cls)}", f"i64 {value}"]


def _key(h: HostFunction, parts: Sequence[Symbol], packed: int) -> str:
    form = _OBJECT_KEY if is_object(parts[0]) else packed
    kinds = (type_of(part).kind for part in parts)
    of_numpy = sum((kind is ValueKind.NUMPY_SCALAR) << i for i, kind in enumerate(kinds))
    words = [f"i64 {form}", f"i64 {of_numpy}", *(_word(h, part) for part in parts)]
    return f"ptr {h.words(words)}"


def _sequence_item(h: HostFunction, name: str, owner: str, index: str, at: Snapshot | None) -> str:
    out, size = h.out, h.word(owner, _SIZE)
    from_end = out.value(f"select i1 {out.value(f'icmp slt i64 {index}, 0')}, i64 {size}, i64 0")
    position = out.value(f"add i64 {index}, {from_end}")
    h.require(out.value(f"icmp ult i64 {position}, {size}"), at)
    is_list = name == "list_item"
    items = h.word(owner, _LIST_ITEMS, "ptr") if is_list else h.offset(owner, _TUPLE_ITEMS)
    item = h.word(out.value(f"getelementptr ptr, ptr {items}, i64 {position}"), 0, "ptr")
    increment(out, item)
    return item


def _arguments(h: HostFunction, stmt: ApiStatement) -> list[str]:
    name, packed = stmt.attr("name"), stmt.attr("packed", 0)
    count = len(stmt.inputs) - (name in _KEYED and max(packed, 1))
    arguments = []
    for place, symbol in enumerate(stmt.inputs[:count]):
        arguments += _item(h, symbol) if place == _STORED.get(name) else [_word(h, symbol)]
    return [*arguments, _key(h, stmt.inputs[count:], packed)] if name in _KEYED else arguments


@lowers("access")
def _access(h: HostFunction, stmt: ApiStatement) -> str | None:
    name, (result,), owner = stmt.attr("name"), stmt.outputs, h.values[stmt.inputs[0]]
    if name in _LENGTHS:
        return h.word(owner, _LENGTHS[name])
    if name in ("list_item", "tuple_item"):
        h.own(result, _sequence_item(h, name, owner, h.values[stmt.inputs[1]], stmt.snapshot))
        return None
    value = h.call("ptr" if is_object(result) else "i64", f"sot_{name}", *_arguments(h, stmt))
    if is_object(result):
        h.own(result, h.non_null(value, stmt.snapshot))
        return None
    h.require(h.out.value(f"icmp sge i64 {value}, 0"), stmt.snapshot)
    return h.out.value(f"icmp ne i64 {value}, 0") if type_of(result).dtype.kind == "b" else value
