"""Lists and dicts, and the entries of cells, functions and instances."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import CellType, ModuleType
from typing import Any

from . import in_graph
from .in_graph import list_items
from .kinds import is_plain_class
from .stops import Break, Raises, Unsupported
from .tracer import Tracer
from .values import NULL, Const, Cursor, Record, Ref, Unread, Value, constant

MAX_KNOWN_KEYS = 64


def new_list(t: Tracer, items: Sequence[Value]) -> Ref:
    return t.allocate(Record(list, items=tuple(items)))


def new_dict(t: Tracer, entries: dict[Any, Value]) -> Ref:
    return t.allocate(Record(dict, entries))


def external(t: Tracer, value: Unread) -> Ref:
    ref = t.read(value)
    assert isinstance(ref, Ref)
    return ref


# Entries


def _is_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(_is_key, key))
    return isinstance(key, type) or (is_plain_class(type(key)) and type(key) is not slice)


def key_of(t: Tracer, value: Value) -> Any:
    known = t.specialise(value)
    if known is None:
        t.wish_unrolled()
    if known is None or not _is_key(known.value) or known.value != known.value:
        raise Break("run-time-key", "the key of this dict is known only at run time")
    return known.value


def get_entry(t: Tracer, ref: Ref, key: Any) -> Value:
    """The value under `key`, or NULL."""
    record = t.record(ref)
    if key in record.entries or record.complete:
        t.shared_reads += record.external
        return record.entries.get(key, NULL)
    value = t.inputs.original_entry(record, key)
    if isinstance(value, Unread):
        example = t.inputs.example(value.symbol)
        t.shared_reads += not (callable(example) or isinstance(example, ModuleType))
    return value


def all_entries(t: Tracer, record: Record) -> dict[Any, Value]:
    """Every entry of a dict, in order."""
    if record.complete or record.symbol is None:
        return dict(record.entries)
    example = t.inputs.example(record.symbol)
    if len(example) > MAX_KNOWN_KEYS or not all(map(_is_key, example)):
        raise Break("large-dict", "this dict has too many keys, or keys of the user's classes")
    keys = t.inputs.require_keys(record.symbol)
    t.shared_reads += 1
    return {key: t.inputs.entry(record.symbol, key) for key in keys} | dict(record.entries)


def _refuse_while_iterated(t: Tracer, ref: Ref) -> None:
    for frame in t.state.frames:
        for value in frame.stack:
            record = t.record(value) if isinstance(value, Ref) else None
            if record and record.cls is Cursor and ref in (record.items or ()):
                raise Unsupported("dict-resized", "a dict changes size while it is iterated")


def set_entry(t: Tracer, ref: Ref, key: Any, value: Value) -> None:
    record = t.record(ref)
    if record.cls is dict and record.complete and key not in record.entries:
        _refuse_while_iterated(t, ref)
    if record.symbol is not None:
        setters: dict[type, Any] = {dict: operator.setitem, CellType: setattr}
        setter = setters.get(record.cls, object.__setattr__)
        t.call_quietly(setter, *t.box_all([ref, constant(key), value]))
    t.update(ref, entries={**t.record(ref).entries, key: value})


def delete_entry(t: Tracer, ref: Ref, key: Any) -> None:
    entries = all_entries(t, t.record(ref))
    if entries.pop(key, NULL) is NULL:
        raise Raises
    _refuse_while_iterated(t, ref)
    if t.record(ref).symbol is not None:
        t.call_quietly(operator.delitem, *t.box_all([ref, constant(key)]))
    t.update(ref, entries=entries, complete=True)


# Lists


def to_run_time(t: Tracer, ref: Ref) -> None:
    """Make the real list, and stop keeping track of its items."""
    record = t.record(ref)
    symbol = t.box(ref)
    if record.complete:
        in_graph.note_elements(t, symbol, record.items or ())
    else:
        t.graph.kinds.setdefault(symbol, in_graph.kind_of_value(t, Unread(symbol)))
    t.update(ref, items=None, complete=True)


def edit_list(
    t: Tracer,
    ref: Ref,
    name: str,
    args: Sequence[Value],
    edit: Callable[[list[Value]], Value | None] | None,
    added: Sequence[Value] = (),
) -> Value:
    """Call the mutating method `name`. `edit` does the same to the items, if those are known."""
    record = t.record(ref)
    # An external list is not read just to be appended to: its length would have to be guarded.
    items = record.items if name == "append" else list_items(t, ref)
    if items is None or edit is None:
        to_run_time(t, ref)
        symbol = t.call_method(ref, name, args, {})
        in_graph.note_elements(t, t.box(ref), added)
        if name != "pop":
            return Const(None)
        return in_graph.expect_item(t, in_graph.result_of(t, symbol, list.pop, [ref], {}))
    edited = list(items)
    try:
        result = edit(edited)
    except (IndexError, ValueError):
        raise Raises from None
    if record.symbol is not None:
        t.call_method(ref, name, args, {})
    t.update(ref, items=tuple(edited), complete=True)
    return result or Const(None)
