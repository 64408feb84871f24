"""One of a few like numbers, or like tuples of them, chosen in registers by a run-time index."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..arrays import arithmetic
from ..core.numbers import choose, compute
from ..core.tracer import Tracer
from ..core.values import Composite, Const, Traced, Unread, Value, scalar_type, tuple_of

_MAX_ITEMS, _MAX_PARTS = 9, 4


def _read(t: Tracer, value: Value) -> Value:
    return t.read(value) if isinstance(value, Unread) else value


def _form(t: Tracer, value: Value, is_nested: bool = False) -> Hashable:
    """Equal for values that one set of registers can hold. None if none can."""
    value = _read(t, value)
    if isinstance(value, Composite) and value.cls is tuple and not is_nested:
        if t.experience.tells_tuples_apart or not 0 < len(value.parts) <= _MAX_PARTS:
            return None
        forms = tuple(_form(t, part, is_nested=True) for part in value.parts)
        return forms if all(forms) else None
    if (type_ := scalar_type(value)) is None or not isinstance(arithmetic.tag_of(value), Const):
        return None
    return type_.kind, type_.dtype.char


def _chosen(t: Tracer, items: Sequence[Value], position: Value) -> Value:
    items = [_read(t, item) for item in items]
    if tuples := [item.parts for item in items if isinstance(item, Composite)]:
        made = tuple_of(*(_chosen(t, column, position) for column in zip(*tuples, strict=True)))
        t.blended.add(made)
        return made
    result = items[0]
    for place, item in enumerate(items[1:], start=1):
        result = choose(t, compute(t, "eq", position, place), item, result)
    return result


def pick(t: Tracer, items: Sequence[Value], index: Value) -> Value | None:
    if not 0 < len(items) <= _MAX_ITEMS or not (form := _form(t, items[0])):
        return None
    if any(_form(t, item) != form for item in items):
        return None
    position = t.emit("index", t.operand(index), t.graph.constant(len(items)))
    return _chosen(t, items, Traced(position))
