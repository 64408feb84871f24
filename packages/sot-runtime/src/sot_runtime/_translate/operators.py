"""Operators, subscripts, truth and identity, dispatched on the classes of the operands."""

from __future__ import annotations

import operator
from functools import partial
from types import FunctionType

import numpy as np

from . import arithmetic, construction, containers, in_graph, indexing, iteration, numbers
from .calls import call, call_method, class_attribute
from .in_graph import MAX_KNOWN_ITEMS, list_items
from .registry import Result, translates
from .stops import Break, Raises
from .tracer import Tracer
from .values import (
    BOOL,
    FALSE,
    NONE,
    NULL,
    TRUE,
    Const,
    Cursor,
    Opaque,
    Ref,
    Traced,
    Value,
    is_array,
    is_tuple,
    scalar_type,
    tuple_of,
)

_UNARY = ("neg", "pos", "abs", "invert")


def truth(t: Tracer, value: Value) -> Value:
    """`bool(value)`."""
    value = t.read(value)
    if isinstance(value, Const) and (in_graph.is_plain(t, value) or callable(value.value)):
        return Const(bool(value.value))
    if scalar_type(value) is not None:
        return numbers.convert(t, value, bool)
    if is_array(value) or isinstance(value, Opaque):
        return in_graph.certain(t, bool, BOOL, value)
    if iteration.is_sequence(t, value):
        return numbers.compute(t, "gt", iteration.length_of(t, value), 0)
    if isinstance(value, Ref) and t.holds(value, dict):
        return Const(bool(containers.all_entries(t, t.record(value))))
    cls = t.class_of(value)
    if cls is Cursor or all(class_attribute(t, cls, n) is NULL for n in ("__bool__", "__len__")):
        return TRUE
    raise Break(
        "opaque-truth", f"the truth of a {cls.__name__} is decided by code that is not seen"
    )


translates(bool, operator.truth)(lambda t, value, /: truth(t, value))
translates(operator.not_)(lambda t, value, /: numbers.compute(t, "not", truth(t, value)))


def _user_hook(t: Tracer, owner: Value, name: str) -> Value | None:
    if not isinstance(owner, Ref) or t.record(owner).cls is Cursor:
        return None
    hook = class_attribute(t, t.record(owner).cls, name)
    return hook if t.holds(hook, FunctionType) else None


def _sequence_items(t: Tracer, value: Value) -> tuple[Value, ...] | None:
    if is_tuple(value):
        return value.parts
    return list_items(t, value) if isinstance(value, Ref) and t.holds(value, list) else None


def _like(t: Tracer, sequence: Value, items: tuple[Value, ...]) -> Value:
    return tuple_of(*items) if is_tuple(sequence) else containers.new_list(t, items)


def _on_sequences(t: Tracer, name: str, a: Value, b: Value) -> Value | None:
    if name == "mul" and scalar_type(a) is not None:
        a, b = b, a
    if (first := _sequence_items(t, a)) is None:
        return None
    if name == "mul" and isinstance(b, Const) and type(b.value) is int:
        return _like(t, a, first * b.value) if len(first) * b.value <= MAX_KNOWN_ITEMS else None
    if is_tuple(a) != is_tuple(b) or (second := _sequence_items(t, b)) is None:
        return None
    if name == "add":
        return _like(t, a, first + second)
    if name not in ("eq", "ne"):
        return None
    equal: Value = Const(len(first) == len(second))
    for pair in zip(map(t.read, first), map(t.read, second), strict=False):
        types = [scalar_type(part) for part in pair]
        if not all(type_ is not None and type_.dtype.kind != "f" for type_ in types):
            return None  # containers test identity first, which tells for NaN
        same = arithmetic.operate(t, "eq", *pair)
        if same is None:
            return None
        equal = numbers.compute(t, "and", equal, truth(t, same))
    return equal if name == "eq" else numbers.compute(t, "not", equal)


def binary(name: str, in_place: bool, t: Tracer, a: Value, b: Value, /) -> Result | None:
    if isinstance(a, Const) and isinstance(b, Const):
        return None  # folded as a pure call
    if in_place and isinstance(a, Ref):
        if name == "add" and t.holds(a, list):
            call_method(t, a, "extend", [b], {})
            return a
        raise Break("opaque-operand", f"a {t.class_of(a).__name__} is updated in place")
    if name == "matmul":
        return None if in_place else construction.product(t, a, b)
    out = a if in_place and is_array(a) else None
    return arithmetic.operate(t, name, a, b, out=out) or _on_sequences(t, name, a, b)


def _unary(name: str, t: Tracer, value: Value, /) -> Value | None:
    return None if isinstance(value, Const) else arithmetic.operate(t, name, value)


for _name in (*arithmetic.UFUNCS, "matmul"):
    if _name in _UNARY:
        translates(getattr(operator, _name))(partial(_unary, _name))
        continue
    translates(getattr(operator, f"__{_name}__"))(partial(binary, _name, False))
    if _name not in numbers.COMPARISONS:
        translates(getattr(operator, f"i{_name}"))(partial(binary, _name, True))
translates(abs)(partial(_unary, "abs"))
translates(pow)(partial(binary, "pow", False))


@translates(operator.is_)
def identical(t: Tracer, a: Value, b: Value, /) -> Value:
    if isinstance(a, Ref) and isinstance(b, Ref):
        first, second = t.record(a), t.record(b)
        if a == b or first.symbol is None or second.symbol is None:
            return Const(a == b)
        if first.external and second.external:
            t.inputs.require_relation(first.symbol, "is not", second.symbol)
            return FALSE
    elif isinstance(a, Const) and isinstance(b, Const):
        return Const(a.value is b.value)
    elif isinstance(a, Traced) and a == b:
        return TRUE
    elif any(isinstance(x, Const) and type(x.value) is not bool for x in (a, b)):
        known, other = (a, b) if isinstance(a, Const) else (b, a)
        if scalar_type(known) is None and t.class_of(known) is not t.class_of(other):
            return FALSE
    return Traced(t.emit("same", *t.box_all([a, b])))


translates(operator.is_not)(lambda t, a, b, /: numbers.compute(t, "not", identical(t, a, b)))


@translates(operator.contains)
def contains(t: Tracer, container: Value, item: Value, /) -> Value:
    if isinstance(container, Ref) and t.holds(container, dict):
        return Const(containers.get_entry(t, container, containers.key_of(t, item)) is not NULL)
    items = _sequence_items(t, container)
    type_ = scalar_type(item)
    if items is None or type_ is None or type_.dtype.kind == "f":
        return in_graph.certain(t, operator.contains, BOOL, container, item)
    found: Value = FALSE
    for other in map(t.read, items):
        same = scalar_type(other) and arithmetic.operate(t, "eq", item, other)
        if same is None:
            return in_graph.certain(t, operator.contains, BOOL, container, item)
        found = numbers.compute(t, "or", found, truth(t, same))
    return found


def _subscript(t: Tracer, index: Value) -> int | slice | None:
    """An index of a list or a tuple, if it is known."""
    known = t.specialise(index)
    if known is None:
        t.wish_unrolled()
        return None
    if isinstance(known.value, slice):
        parts = (known.value.start, known.value.stop, known.value.step)
        usable = all(part is None or isinstance(part, int | np.integer) for part in parts)
        return known.value if usable and known.value.step != 0 else None
    return int(known.value) if isinstance(known.value, int | np.integer) else None


@translates(operator.getitem)
def get_item(t: Tracer, container: Value, index: Value, /) -> Result | None:
    if is_array(container):
        return indexing.get_item(t, container, index)
    if isinstance(container, Ref) and t.holds(container, dict):
        found = containers.get_entry(t, container, containers.key_of(t, index))
        if found is NULL:
            raise Raises
        return found
    if hook := _user_hook(t, container, "__getitem__"):
        return call(t, hook, [container, index], {})
    if isinstance(container, Opaque | Const) or not iteration.is_sequence(t, container):
        return None
    if (position := numbers.as_index(t, index)) is not None:
        return iteration.item_at(t, container, position)
    items = _sequence_items(t, container)
    if items is not None and isinstance(known := _subscript(t, index), slice):
        return _like(t, container, items[known])
    return None


@translates(operator.setitem, lazy=True)
def set_item(t: Tracer, container: Value, index: Value, value: Value, /) -> Result | None:
    container = t.read(container)
    if is_array(container):
        return NONE if construction.store(t, container, index, value) else None
    if not isinstance(container, Ref):
        return None
    if t.holds(container, dict):
        containers.set_entry(t, container, containers.key_of(t, index), value)
        return NONE
    if t.holds(container, list) and (position := numbers.as_index(t, index)) is not None:
        at = _subscript(t, position) if list_items(t, container) is not None else None
        edit = (lambda items: items.__setitem__(at, value)) if isinstance(at, int) else None
        return containers.edit_list(t, container, "__setitem__", [position, value], edit, [value])
    if hook := _user_hook(t, container, "__setitem__"):
        return call(t, hook, [container, index, value], {})
    raise Break("opaque-operand", f"an item of a {t.class_of(container).__name__} is assigned")


@translates(operator.delitem)
def delete_item(t: Tracer, container: Value, index: Value, /) -> Value | None:
    if not isinstance(container, Ref):
        return None
    if t.holds(container, dict):
        containers.delete_entry(t, container, containers.key_of(t, index))
        return NONE
    if t.holds(container, list) and (at := _subscript(t, index)) is not None:
        return containers.edit_list(
            t, container, "__delitem__", [index], lambda items: items.__delitem__(at)
        )
    raise Break("opaque-operand", f"an item of a {t.class_of(container).__name__} is deleted")
