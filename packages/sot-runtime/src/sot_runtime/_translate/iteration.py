"""Iterators that compiled code steps through itself: each is a `Cursor` record of a few values."""

from __future__ import annotations

import operator
from types import BuiltinMethodType

import numpy as np

from . import containers, in_graph, indexing
from .in_graph import list_items
from .numbers import choose, compute, size_of
from .stops import Break
from .tracer import Tracer
from .values import (
    INT,
    Composite,
    Const,
    Cursor,
    Opaque,
    Record,
    Ref,
    Value,
    constant,
    is_array,
    is_tuple,
    tuple_of,
)

MAX_UNROLLED = 64
DICT_VIEWS: dict[str, type] = {
    name: type(getattr({}, name)()) for name in ("keys", "values", "items")
}


def cursor(t: Tracer, variant: str, *parts: Value) -> Ref:
    return t.allocate(Record(Cursor, items=parts, static=variant))


def _items(t: Tracer, sequence: Value) -> tuple[Value, ...] | None:
    if is_tuple(sequence):
        return sequence.parts
    if isinstance(sequence, Const) and isinstance(sequence.value, str):
        return tuple(map(Const, sequence.value)) if len(sequence.value) <= MAX_UNROLLED else None
    return (
        list_items(t, sequence) if isinstance(sequence, Ref) and t.holds(sequence, list) else None
    )


def is_sequence(t: Tracer, value: Value) -> bool:
    if isinstance(value, Ref):
        return t.record(value).cls in (list, tuple)
    if isinstance(value, Const):
        return isinstance(value.value, str)
    of_objects = isinstance(value, Opaque) and value.cls in (np.ndarray, str)
    return of_objects or is_array(value) or is_tuple(value)


def length_of(t: Tracer, sequence: Value) -> Value:
    if is_array(sequence):
        return size_of(t, sequence, 0)
    if (items := _items(t, sequence)) is not None:
        return Const(len(items))
    t.shared_reads += 1
    return in_graph.certain(t, len, INT, sequence)


def item_at(t: Tracer, sequence: Value, index: Value) -> Value:
    """`sequence[index]` for a Python int."""
    if is_array(sequence) and (found := indexing.get_item(t, sequence, index)):
        return found
    if (items := _items(t, sequence)) is not None:
        known = t.specialise(index)
        if known is not None and -len(items) <= known.value < len(items):
            item: Value = items[known.value]
            return item
        t.wish_unrolled()
    symbol = t.call(Const(operator.getitem), [sequence, index], {})
    result = in_graph.result_of(t, symbol, lambda sample: sample[0], [sequence], {})
    return in_graph.expect_item(t, result)


def range_length(t: Tracer, start: Value, stop: Value, step: Value) -> Value:
    rising = compute(t, "gt", step, 0)
    span = choose(t, rising, compute(t, "sub", stop, start), compute(t, "sub", start, stop))
    stride = compute(t, "abs", step)
    rounded_up = compute(t, "add", compute(t, "max", span, 0), compute(t, "sub", stride, 1))
    return compute(t, "floordiv", rounded_up, stride)


def iterate(t: Tracer, value: Value) -> Value:
    """`iter(value)`."""
    value = t.read(value)
    if t.holds(value, Cursor):
        return value
    if isinstance(value, Composite) and value.cls is range:
        return cursor(t, "range", *map(t.read, value.parts))
    if is_sequence(t, value) and not isinstance(value, Opaque):
        return cursor(t, "forward", value, Const(0))
    if is_sequence(t, value):
        length_of(t, value)  # a 0-d array raises here
        return cursor(t, "forward", value, Const(0))
    view = isinstance(value, Composite) and value.cls is not BuiltinMethodType and value.name
    table = value.parts[0] if isinstance(value, Composite) and view else value
    if isinstance(table, Ref) and t.holds(table, dict):
        # Noting every key now lets a later write see that it changes the size.
        entries = containers.all_entries(t, t.record(table))
        t.state.heap = {**t.state.heap, table.id: _completed(t.record(table), entries)}
        return cursor(t, view or "keys", table, Const(0))
    raise Break("opaque-iterator", f"a {t.class_of(value).__name__} is iterated by CPython")


def _completed(record: Record, entries: dict[object, Value]) -> Record:
    return Record(dict, entries, record.items, None, record.symbol, record.external, True)


def iterate_backward(t: Tracer, value: Value) -> Value | None:
    """`reversed(value)`."""
    if isinstance(value, Composite) and value.cls is range:
        start, stop, step = map(t.read, value.parts)
        before, count = compute(t, "sub", start, step), range_length(t, start, stop, step)
        last = compute(t, "add", before, compute(t, "mul", count, step))
        return cursor(t, "range", last, before, compute(t, "neg", step))
    if not is_sequence(t, value):
        return None
    return cursor(t, "backward", value, compute(t, "sub", length_of(t, value), 1))


def _opened(t: Tracer, iterator: Value) -> tuple[Ref, str, list[Value]] | None:
    iterator = t.read(iterator)
    if not isinstance(iterator, Ref) or not t.holds(iterator, Cursor):
        return None
    record = t.record(iterator)
    if record.symbol is not None:  # other code may hold the real iterator
        return None
    return iterator, record.static, list(map(t.read, record.items or ()))


def is_native_iterator(t: Tracer, iterator: Value) -> bool:
    if (opened := _opened(t, iterator)) is None:
        return False
    _, variant, parts = opened
    inner = parts if variant == "zip" else parts[:1] if variant == "enumerate" else []
    return all(is_native_iterator(t, part) for part in inner)


def advance(t: Tracer, iterator: Value) -> Value | None:
    """The next item of a native iterator, or None on the path where there is none."""
    opened = _opened(t, iterator)
    assert opened is not None
    ref, variant, parts = opened
    if variant == "zip":
        items = []
        for part in parts:
            if (item := advance(t, part)) is None:
                return None
            items.append(item)
        return tuple_of(*items) if items else None
    if variant == "enumerate":
        if (item := advance(t, parts[0])) is None:
            return None
        t.update(ref, items=(parts[0], compute(t, "add", parts[1], 1)))
        return tuple_of(parts[1], item)
    if variant == "range":
        current, stop, step = parts
        below, above = compute(t, "lt", current, stop), compute(t, "gt", current, stop)
        if not t.decide(choose(t, compute(t, "gt", step, 0), below, above)):
            return None
        t.update(ref, items=(compute(t, "add", current, step), stop, step))
        return current

    source, position = parts
    if variant in DICT_VIEWS:
        known = t.specialise(position)
        assert known is not None and isinstance(source, Ref)
        entries = list(containers.all_entries(t, t.record(source)).items())
        if known.value >= len(entries):
            return None
        t.update(ref, items=(source, Const(known.value + 1)))
        key, value = constant(entries[known.value][0]), entries[known.value][1]
        return {"keys": key, "values": value, "items": tuple_of(key, value)}[variant]
    if _items(t, source) is not None:
        position = t.specialise(position) or position
    if variant == "backward" and not t.decide(compute(t, "ge", position, 0)):
        return None
    if not t.decide(compute(t, "lt", position, length_of(t, source))):
        return None
    t.update(ref, items=(source, compute(t, "add", position, 1 if variant == "forward" else -1)))
    return item_at(t, source, position)


def trips_left(t: Tracer, iterator: Value) -> tuple[int | None, bool]:
    """At most how many items are left, if that is known, and whether they are Python structure."""
    if (opened := _opened(t, iterator)) is None:
        return None, False
    _, variant, parts = opened
    if variant in ("zip", "enumerate"):
        inner = [trips_left(t, part) for part in (parts if variant == "zip" else parts[:1])]
        counts = [count for count, _ in inner if count is not None]
        return min(counts, default=None), any(structural for _, structural in inner)
    if variant == "range":
        numbers = [part.value for part in parts if isinstance(part, Const)]
        return (len(range(*numbers)[: MAX_UNROLLED + 1]) if len(numbers) == 3 else None), False

    source, position = parts
    if variant in DICT_VIEWS:
        assert isinstance(source, Ref)
        length: int | None = len(containers.all_entries(t, t.record(source)))
    elif is_array(source):
        length = source.type.shape[0].constant
    else:
        items = _items(t, source)
        length = None if items is None else len(items)
    structural = length is not None and not is_array(source)
    known = t.specialise(position) if structural else position
    if length is None or not isinstance(known, Const):
        return None, False
    return known.value + 1 if variant == "backward" else length - known.value, structural


def known_items(t: Tracer, value: Value) -> list[Value] | None:
    """All the items of an iterable, if their number is small and known. This consumes them."""
    value = t.read(value)
    if (items := _items(t, value)) is not None:
        return list(items)
    if isinstance(value, Opaque):
        return None
    try:
        iterator = iterate(t, value)
    except Break:
        return None
    count, _ = trips_left(t, iterator)
    if count is None or count > MAX_UNROLLED or not is_native_iterator(t, iterator):
        return None
    found = []
    while (item := advance(t, iterator)) is not None:
        found.append(item)
    return found
