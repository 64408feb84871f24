"""What each instruction does to the state. A handler returns where the path goes next."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from sot_runtime._decode import Instruction, Opcode, takes_iterable

from ..core import numbers
from ..core.exits import PendingCall
from ..core.stops import Break, Raises, Unsupported
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    NULL,
    Composite,
    Const,
    Record,
    Ref,
    Unread,
    Value,
    is_array,
    tuple_of,
)
from ..python import containers, iteration
from ..python.calls import call, class_attribute
from .dispatch import Step, break_graph, handles, invoke

__sot_hidden__ = True  # some of the functions here run as part of the program

# Attributes


@handles(Opcode.LOAD_ATTRIBUTE)
def _load_attribute(t: Tracer, instruction: Instruction) -> Step:
    name, after_null = instruction.arg
    (owner,) = t.state.pop(1)
    t.state.push(*[NULL] * after_null)
    return invoke(t, Const(getattr), [owner, Const(name)])


def _through_super(cls: type, instance: object, name: str) -> object:
    return getattr(super(cls, instance), name)


@handles(Opcode.LOAD_SUPER_ATTRIBUTE)
def _load_super_attribute(t: Tracer, instruction: Instruction) -> Step:
    name, after_null = instruction.arg
    function, cls, instance = t.state.pop(3)
    function = t.read(function)
    if not isinstance(function, Const) or function.value is not super:
        raise Unsupported("unsupported-code", "the name `super` has been rebound")
    t.state.push(*[NULL] * after_null)
    try:
        proxy = call(t, function, [cls, instance], {})
    except Break as stop:
        pending = PendingCall(Const(_through_super), (cls, instance, Const(name)))
        return break_graph(t, stop, pending, False)
    assert isinstance(proxy, Value)
    return invoke(t, Const(getattr), [proxy, Const(name)])


@handles(Opcode.STORE_ATTRIBUTE)
def _store_attribute(t: Tracer, instruction: Instruction) -> Step:
    value, owner = t.state.pop(2)
    return invoke(t, Const(setattr), [owner, Const(instruction.arg), value], discards=True)


@handles(Opcode.DELETE_ATTRIBUTE)
def _delete_attribute(t: Tracer, instruction: Instruction) -> Step:
    return invoke(t, Const(delattr), [*t.state.pop(1), Const(instruction.arg)], discards=True)


# Operators


@handles(Opcode.OPERATE)
def _operate(t: Tracer, instruction: Instruction) -> Step:
    function, count = instruction.arg
    return invoke(t, Const(function), t.state.pop(count))


@handles(Opcode.STORE_ITEM)
def _store_item(t: Tracer, instruction: Instruction) -> Step:
    value, container, index = t.state.pop(3)
    return invoke(t, Const(operator.setitem), [container, index, value], discards=True)


@handles(Opcode.DELETE_ITEM)
def _delete_item(t: Tracer, instruction: Instruction) -> Step:
    return invoke(t, Const(operator.delitem), t.state.pop(2), discards=True)


def _lacks(container: object, item: object) -> bool:
    return item not in container  # type: ignore[operator]


@handles(Opcode.CONTAINS)
def _contains(t: Tracer, instruction: Instruction) -> Step:
    item, container = t.state.pop(2)
    if not instruction.arg:
        return invoke(t, Const(operator.contains), [container, item])
    try:
        found = call(t, Const(operator.contains), [container, item], {})
    except Break as stop:
        return break_graph(t, stop, PendingCall(Const(_lacks), (container, item)), False)
    assert isinstance(found, Value)
    t.state.push(numbers.compute(t, "not", found))
    return Step.NEXT


# Building and unpacking


@handles(Opcode.BUILD_SLICE)
def _build_slice(t: Tracer, instruction: Instruction) -> None:
    t.state.push(Composite(slice, (*t.state.pop(2), NONE)))


@handles(Opcode.BUILD_TUPLE)
def _build_tuple(t: Tracer, instruction: Instruction) -> None:
    t.state.push(tuple_of(*t.state.pop(instruction.arg)))


@handles(Opcode.BUILD_LIST)
def _build_list(t: Tracer, instruction: Instruction) -> None:
    t.state.push(containers.new_list(t, t.state.pop(instruction.arg)))


@handles(Opcode.BUILD_SET)
def _build_set(t: Tracer, instruction: Instruction) -> Step:
    return invoke(t, Const(set), [tuple_of(*t.state.pop(instruction.arg))])


def _build_pairs(t: Tracer, keys: Sequence[Value], values: Sequence[Value]) -> Step:
    return invoke(t, Const(dict), [tuple_of(*map(tuple_of, keys, values))])


@handles(Opcode.BUILD_DICT)
def _build_dict(t: Tracer, instruction: Instruction) -> Step:
    flat = t.state.pop(2 * instruction.arg)
    return _build_pairs(t, flat[::2], flat[1::2])


@handles(Opcode.BUILD_KEYED_DICT)
def _build_keyed_dict(t: Tracer, instruction: Instruction) -> Step:
    *values, keys = t.state.pop(instruction.arg + 1)
    names = t.read(keys)
    assert isinstance(names, Composite)
    return _build_pairs(t, names.parts, values)


@handles(Opcode.BUILD_STRING)
def _build_string(t: Tracer, instruction: Instruction) -> Step:
    join = Composite(BuiltinMethodType, (Const(""),), "join")
    return invoke(t, join, [tuple_of(*t.state.pop(instruction.arg))])


@handles(Opcode.FORMAT)
def _format(t: Tracer, instruction: Instruction) -> Step:
    conversion, has_spec = instruction.arg
    value, spec = t.state.pop(2) if has_spec else (*t.state.pop(1), Const(""))
    if conversion is None:
        return invoke(t, Const(format), [value, spec])
    template = Const(f"{{!{conversion.__name__[0]}:{{}}}}")
    return invoke(t, Composite(BuiltinMethodType, (template,), "format"), [value, spec])


@handles(Opcode.ADD_TO)
def _add_to(t: Tracer, instruction: Instruction) -> Step:
    name, depth, count = instruction.arg
    operands = t.state.pop(count)
    container = t.state.frame.stack[-depth]
    if name in ("extend", "update"):
        # These instructions word their errors in their own way, so CPython gets the odd cases.
        source = t.read(operands[0])
        is_table = t.holds(t.read(container), dict)
        if not (t.holds(source, dict) if is_table else _is_iterable(t, source)):
            raise Unsupported("unpacking", f"a {t.class_of(source).__name__} is unpacked")
    return invoke(t, Composite(BuiltinMethodType, (container,), name), operands, discards=True)


def _is_iterable(t: Tracer, value: Value) -> bool:
    cls = t.class_of(value)
    return iteration.is_iterable(t, value) or class_attribute(t, cls, "__iter__") is not NULL


def _keywords(t: Tracer, table: Value) -> dict[str, Value]:
    table = t.read(table)
    if not isinstance(table, Ref) or not t.holds(table, dict):
        raise Unsupported("unpacking", f"a {t.class_of(table).__name__} is unpacked with **")
    entries = containers.all_entries(t, t.record(table))
    if not all(type(key) is str for key in entries):
        raise Raises
    return entries


@handles(Opcode.MERGE_KEYWORDS)
def _merge_keywords(t: Tracer, instruction: Instruction) -> None:
    added = _keywords(t, *t.state.pop(1))
    stack, depth = t.state.frame.stack, instruction.arg
    entries = _keywords(t, stack[-depth])
    if entries.keys() & added.keys():
        raise Raises
    _, *above = t.state.pop(depth)
    t.state.push(containers.new_dict(t, entries | added), *above)


def _exactly(t: Tracer, sequence: Value, count: int) -> list[Value]:
    t.check(numbers.compute(t, "eq", iteration.length_of(t, sequence), count))
    return [iteration.item_at(t, sequence, Const(index)) for index in range(count)]


def _all_items(t: Tracer, iterable: Value) -> list[Value]:
    """The items of an iterable whose length decides the structure of what follows."""
    iterable = t.read(iterable)
    items = iteration.known_items(t, iterable)
    if items is None and is_array(iterable):
        length = t.specialise(iteration.length_of(t, iterable))
        if length is not None and length.value <= iteration.MAX_UNROLLED:
            items = _exactly(t, iterable, length.value)
    if items is None:
        raise Unsupported("unpacking", f"a {t.class_of(iterable).__name__} of unknown length")
    return items


@handles(Opcode.UNPACK)
def _unpack(t: Tracer, instruction: Instruction) -> None:
    before, after = instruction.arg
    source = t.read(*t.state.pop(1))
    if after is None:
        items = iteration.known_items(t, source)
        if items is None:
            is_sequence = iteration.is_sequence(t, source)
            items = _exactly(t, source, before) if is_sequence else _all_items(t, source)
        if len(items) != before:
            raise Raises
    else:
        items = _all_items(t, source)
        if (stop := len(items) - after) < before:
            raise Raises
        items[before:stop] = [containers.new_list(t, items[before:stop])]
    t.state.push(*reversed(items))


# Functions


@handles(Opcode.MAKE_FUNCTION)
def _make_function(t: Tracer, instruction: Instruction) -> None:
    *parts, code = t.state.pop(len(instruction.arg) + 1)
    entries = dict.fromkeys(("__closure__", "__defaults__", "__kwdefaults__"), NONE) | dict(
        zip(instruction.arg, parts, strict=True)
    )
    if isinstance(flat := t.read(entries.get("__annotations__", NONE)), Composite):
        names = [containers.key_of(t, name) for name in flat.parts[::2]]
        entries["__annotations__"] = containers.new_dict(
            t, dict(zip(names, flat.parts[1::2], strict=True))
        )
    code = Const(t.inputs.require_identity(code.symbol)) if isinstance(code, Unread) else code
    assert isinstance(code, Const)
    t.state.push(
        t.allocate(Record(FunctionType, entries, static=(code.value, t.state.frame.globals)))
    )


def _expects_iterator(t: Tracer, callee: Value) -> bool:
    callee = t.read(callee)
    if not isinstance(callee, Ref) or not t.holds(callee, FunctionType):
        return False
    return takes_iterable(t.record(callee).static[0])


def _call_with_iterator(function: Callable[[Iterator[Any]], Any], iterable: Iterable[Any]) -> Any:
    return function(iter(iterable))


@handles(Opcode.CALL)
def _call(t: Tracer, instruction: Instruction) -> Step:
    count, keywords = instruction.arg
    operands = [value for value in t.state.pop(count + 2) if value is not NULL]
    if count == 0 and len(operands) == 2 and _expects_iterator(t, operands[0]):
        return invoke(t, t.inputs.fixed(_call_with_iterator), operands)
    split = len(operands) - len(keywords)
    return invoke(
        t, operands[0], operands[1:split], dict(zip(keywords, operands[split:], strict=True))
    )


@handles(Opcode.CALL_STARRED)
def _call_starred(t: Tracer, instruction: Instruction) -> Step:
    kwargs = _keywords(t, *t.state.pop(1)) if instruction.arg else {}
    callee, args = (value for value in t.state.pop(3) if value is not NULL)
    return invoke(t, callee, _all_items(t, args), kwargs)


@handles(Opcode.ENTER_CONTEXT)
def _enter_context(t: Tracer, instruction: Instruction) -> Step:
    manager = t.read(*t.state.pop(1))
    hooks = [t.inputs.class_attribute(t.class_of(manager), n) for n in ("__enter__", "__exit__")]
    if NULL in hooks:
        raise Raises
    for hook in hooks:
        assert isinstance(hook, Unread)
        if t.inputs.require_class(hook.symbol) not in (FunctionType, type(list.append)):
            raise Unsupported("context-manager", "this context manager's methods are unusual")
    t.state.push(Composite(MethodType, (hooks[1], manager)), *[NULL] * (instruction.arg - 1))
    return invoke(t, hooks[0], [manager])


@handles(Opcode.UNKNOWN)
def _unknown(t: Tracer, instruction: Instruction) -> None:
    raise Unsupported("unsupported-code", f"the instruction {instruction.arg} is not compiled")
