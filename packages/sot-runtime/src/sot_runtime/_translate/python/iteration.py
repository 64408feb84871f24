"""Iterators that compiled code steps through itself: each is a `Cursor` record of a few values."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict
from types import FunctionType, GeneratorType

import numpy as np

from ..arrays import indexing, memory_maps
from ..core import held, in_graph
from ..core.contents import described, element_of
from ..core.in_graph import sequence_items
from ..core.kinds import ListKind, TupleKind
from ..core.numbers import choose, compute, size_of
from ..core.standard_library import CONTAINERS, ITERATORS, VIEWS
from ..core.stops import Break, Unsupported
from ..core.suspensions import Suspension
from ..core.tracer import Tracer
from ..core.values import (
    INT,
    NULL,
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
    scalar_type,
    tuple_of,
)
from . import accessors, complex_rules, containers, picking

MAX_UNROLLED = 64  # items of Python structure
MAX_UNROLLED_TRIPS = 32  # of a loop that could also stay a loop
ANY_ITERATOR: type = type(iter({}))  # stands for the class of any that compiled code makes
_TABLES = (defaultdict, Counter, OrderedDict)
DICT_VIEWS: dict[str, type] = {
    name: type(getattr({}, name)()) for name in ("keys", "values", "items")
}


def cursor(t: Tracer, variant: str, *parts: Value) -> Ref:
    return t.allocate(Record(Cursor, items=parts, static=variant))


def _items(t: Tracer, sequence: Value) -> tuple[Value, ...] | None:
    if isinstance(sequence, Const) and isinstance(sequence.value, str):
        return tuple(map(Const, sequence.value)) if len(sequence.value) <= MAX_UNROLLED else None
    return sequence_items(t, sequence)


def is_sequence(t: Tracer, value: Value) -> bool:
    if isinstance(value, Ref):
        return t.record(value).cls in (list, tuple)
    if isinstance(value, Const):
        return isinstance(value.value, str)
    of_objects = isinstance(value, Opaque) and value.cls in (np.ndarray, np.memmap, str)
    return of_objects or is_array(value) or is_tuple(value)


def length_of(t: Tracer, sequence: Value) -> Value:
    if kind := held.expected_wide(t, sequence):
        sequence = held.opened(t, sequence, kind)
    if is_array(sequence := held.mapped_memory(t, sequence) or sequence):
        return size_of(t, sequence, 0)
    if (items := _items(t, sequence)) is not None:
        return Const(len(items))
    t.shared_reads += 1
    return accessors.length(t, sequence) or in_graph.certain(t, len, INT, sequence)


def item_at(t: Tracer, sequence: Value, index: Value) -> Value:
    """`sequence[index]` for a Python int."""
    if is_array(sequence) and (found := indexing.get_item(t, sequence, index)):
        return found
    if held.mapped_memory(t, sequence) and (found := memory_maps.get_item(t, sequence, index)):
        return found
    if (items := _items(t, sequence)) is not None:
        known = t.specialise(index)
        if known is not None and -len(items) <= known.value < len(items):
            item: Value = items[known.value]
            return item
        if not t.in_short_loop and (picked := picking.pick(t, items, index)):
            return picked
        t.wish_unrolled()
    if element := complex_rules.get_element(t, sequence, index):
        return element
    if accessors.is_text(sequence):
        return Opaque(accessors.access(t, "text_item", sequence, t.operand(index)), str)
    if isinstance(sequence, Ref | Composite):
        name = "list_item" if t.holds(sequence, list) else "tuple_item"
        return element_of(t, accessors.access(t, name, sequence, t.operand(index)), sequence)
    symbol = t.call(Const(operator.getitem), [sequence, index], {})
    return in_graph.result_of(t, symbol, lambda sample: sample[0], [sequence], {})


def range_parts(t: Tracer, span: Composite) -> list[Value]:
    parts = list(map(t.read, span.parts))
    if not all(map(scalar_type, parts)):
        raise Break("opaque-iterator", "this range goes beyond 64 bits")
    return parts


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
        return cursor(t, "range", *range_parts(t, value))
    if is_sequence(t, value) and not isinstance(value, Opaque):
        return cursor(t, "forward", value, Const(0))
    if is_sequence(t, value):
        length_of(t, value)  # a 0-d array raises here
        return cursor(t, "forward", value, Const(0))
    table, view = _table_of(t, value)
    if is_stepwise(t, value) and (table is not None or not isinstance(value, Ref)):
        return _real_iterator(t, value, table, view)
    if table is None:
        raise Break("opaque-iterator", f"a {t.class_of(value).__name__} is iterated by CPython")
    # Noting every key now lets a later write see that it changes the size.
    entries = containers.all_entries(t, t.record(table))
    t.state.heap = {**t.state.heap, table.id: _completed(t.record(table), entries)}
    return cursor(t, view, table, Const(0))


def _table_of(t: Tracer, value: Value) -> tuple[Ref | None, str]:
    """The dict behind a dict or a view of one, and the view's name."""
    view = "keys"
    if isinstance(value, Composite) and value.cls in DICT_VIEWS.values():
        view, value = value.name, value.parts[0]
    return value if isinstance(value, Ref) and t.holds(value, dict) else None, view


def _real_iterator(t: Tracer, value: Value, table: Ref | None, view: str) -> Value:
    if isinstance(value, Opaque) and value.cls in ITERATORS:
        return value
    symbol = t.call_quietly(iter, t.box(value))
    known = described(t, table or value)
    if table is not None or t.class_of(value) in _TABLES:
        keys, values = known.contents.keys, known.contents.items
        pairs = TupleKind(tuple, (keys, values))
        known = known if view == "values" else ListKind(keys if view == "keys" else pairs)
    t.graph.kinds[symbol] = known
    return Opaque(symbol, ANY_ITERATOR)


def suspension_of(t: Tracer, value: Value) -> Suspension | None:
    """Where a generator that only compiled code holds stands. None for anything else."""
    if not isinstance(value, Ref):
        return None
    record = t.record(value)
    return record.static if record.cls is GeneratorType and record.symbol is None else None


def is_stepwise(t: Tracer, value: Value) -> bool:
    """Whether each item takes a call or a frame, so that no cursor can stand for its iterator."""
    value = t.read(value)
    if isinstance(value, Opaque):
        return value.cls in (*CONTAINERS, *ITERATORS, *VIEWS, defaultdict)
    if isinstance(value, Const):
        return type(value.value) is frozenset
    if (table := _table_of(t, value)[0]) is not None:
        try:
            containers.all_entries(t, t.record(table))
        except Break:
            return True
        return False
    if not isinstance(value, Ref) or t.record(value).cls in (list, tuple, Cursor):
        return False
    hook = t.read(t.inputs.class_attribute(t.record(value).cls, "__iter__"))
    return t.holds(hook, FunctionType) or suspension_of(t, value) is not None


def is_iterable(t: Tracer, value: Value) -> bool:
    """Whether compiled code can iterate `value` by itself."""
    value = t.read(value)
    is_range = isinstance(value, Composite) and value.cls is range
    known = is_range or is_sequence(t, value) or _table_of(t, value)[0] is not None
    return known or is_native_iterator(t, value) or is_stepwise(t, value)


def is_mapping(t: Tracer, value: Value) -> bool:
    """Whether a dict that is made from `value` takes its entries, and not what iterating gives."""
    return t.inputs.class_attribute(t.class_of(value), "keys") is not NULL


def fixed_length(t: Tracer, value: Value) -> Value | None:
    """The length of a range or a sequence."""
    if isinstance(value, Composite) and value.cls is range:
        return range_length(t, *range_parts(t, value))
    return length_of(t, value) if is_sequence(t, value) else None


def _completed(record: Record, entries: dict[object, Value]) -> Record:
    return Record(dict, entries, record.items, None, record.symbol, record.external, True)


def iterate_backward(t: Tracer, value: Value) -> Value | None:
    """`reversed(value)`."""
    if isinstance(value, Composite) and value.cls is range:
        start, stop, step = range_parts(t, value)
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
    if (found := _opened(t, iterator)) is None:
        return False
    _, variant, parts = found
    inner = parts if variant == "zip" else parts[:1] if variant == "enumerate" else []
    return all(is_native_iterator(t, part) for part in inner)


def _exhaust(t: Tracer, iterator: Ref, source: Value) -> Value | None:
    """A finished iterator lets go of its container, and stays finished if that grows."""
    if isinstance(source, Ref):
        t.update(iterator, static="forward", items=(tuple_of(), Const(0)))
    return None


def advance(t: Tracer, iterator: Value) -> Value | None:
    """The next item of a native iterator, or None on the path where there is none."""
    found = _opened(t, iterator)
    assert found is not None
    ref, variant, parts = found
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
        if known is None or not isinstance(source, Ref):
            raise Unsupported("too-large", "a loop over a dict is too long to be unrolled")
        entries = list(containers.all_entries(t, t.record(source)).items())
        if known.value >= len(entries):
            return _exhaust(t, ref, source)
        t.update(ref, items=(source, Const(known.value + 1)))
        key, value = constant(entries[known.value][0]), entries[known.value][1]
        return key if variant == "keys" else value if variant == "values" else tuple_of(key, value)
    if _items(t, source) is not None:
        position = t.specialise(position) or position
    if variant == "backward" and not t.decide(compute(t, "ge", position, 0)):
        return None
    if not t.decide(compute(t, "lt", position, length_of(t, source))):
        return _exhaust(t, ref, source)
    t.update(ref, items=(source, compute(t, "add", position, 1 if variant == "forward" else -1)))
    return item_at(t, source, position)


def trips_left(t: Tracer, iterator: Value) -> tuple[int | None, bool]:
    """At most how many items are left, if that is known, and whether they are Python structure."""
    if (found := _opened(t, iterator)) is None:
        return None, False
    _, variant, parts = found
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
    if isinstance(value, Opaque) or is_stepwise(t, value):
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
