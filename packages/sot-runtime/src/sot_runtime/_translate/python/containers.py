"""Lists and dicts, and the entries of cells, functions and instances."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import CellType, ModuleType
from typing import Any

from sot_guards import MISSING
from sot_sir import Symbol

from ..core import in_graph
from ..core.contents import described, element_of, note_elements, stored_kind
from ..core.in_graph import list_items
from ..core.kinds import Kind, ListKind, either, is_plain_class, is_plain_kind, likeliest
from ..core.routes import class_entry
from ..core.stops import Break, Raises, Restart, Unsupported
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    NULL,
    RUN_TIME,
    Const,
    Cursor,
    Record,
    Ref,
    Unread,
    Value,
    constant,
    is_tuple,
    scalar_type,
    tuple_of,
)
from . import tables
from .accessors import access, stored

MAX_KNOWN_KEYS = 64
_ACCESSORS: dict[tuple[str, int], Callable[..., Value]] = {  # by a method's name and arguments
    ("__getitem__", 1): tables.look_up,
    ("__setitem__", 2): tables.store,
    ("setdefault", 2): tables.set_default,
    ("get", 1): tables.get,
    ("get", 2): tables.get,
}


def new_list(t: Tracer, items: Sequence[Value]) -> Ref:
    return t.allocate(Record(list, items=tuple(items)))


def new_dict(t: Tracer, entries: dict[Any, Value]) -> Ref:
    return t.allocate(Record(dict, entries))


def external(t: Tracer, value: Unread) -> Ref:
    ref = t.read(value)
    assert isinstance(ref, Ref)
    return ref


def instance_dict(t: Tracer, symbol: Symbol) -> Ref:
    """Where an outside object keeps its attributes."""
    table = t.read(t.inputs.instance_dict(symbol))
    if not isinstance(table, Ref) or not t.holds(table, dict):
        raise Break("opaque-attribute", f"this object's __dict__ is a {t.class_of(table).__name__}")
    return table


# Entries


def _is_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(_is_key, key))
    return isinstance(key, type) or (is_plain_class(type(key)) and type(key) is not slice)


def _unknown_key() -> Break:
    return Break("run-time-key", "the keys of this dict are known only at run time")


def key_of(t: Tracer, value: Value) -> Any:
    known = t.specialise(value)
    if known is None:
        t.wish_unrolled()
    if known is None or not _is_key(known.value) or known.value != known.value:
        raise _unknown_key()
    return known.value


def dict_key(t: Tracer, ref: Ref, value: Value) -> Any:
    """A key of a dict of data is not specialised: that would recompile for each one."""
    if not in_graph.is_literal(t, value) and is_plain_kind(in_graph.element_kind(t, ref)):
        t.wish_unrolled()
        raise _unknown_key()
    key = key_of(t, value)
    if _may_be_edited(t, t.record(ref)) and not isinstance(key, str):
        raise _unknown_key()
    return key


def _may_be_edited(t: Tracer, record: Record) -> bool:
    return record.symbol is not None and t.experience.edits_found_dicts


def _is_found(t: Tracer, ref: Ref) -> bool:
    symbol = t.record(ref).symbol
    kind = None if symbol is None else t.graph.kinds.get(symbol)
    return isinstance(kind, ListKind) and kind.found


def _may_edit(t: Tracer, ref: Ref, keys: Sequence[Value]) -> bool:
    """A dict from a container may be any dict. Namespaces are safe while no key is a string."""
    if not _is_found(t, ref):
        return True
    if not keys or issubclass(t.class_of(keys[0]), str):
        return False
    if not t.experience.edits_found_dicts:
        t.experience.edits_found_dicts = True
        raise Restart
    return True


def is_run_time(record: Record) -> bool:
    return record.cls is dict and record.static == RUN_TIME


def dict_in_graph(t: Tracer, ref: Ref, name: str, args: Sequence[Value]) -> Value | None:
    """A method of a dict whose keys, or whose key in this call, only the run knows."""
    keyed = name in ("__getitem__", "__setitem__", "__delitem__", "get", "pop", "setdefault")
    if not (keyed or name in ("popitem", "clear", "copy", "update")):
        return None
    in_graph.require_plain(t, "a dict", args[:1])
    if name not in ("__getitem__", "get", "copy"):
        if not _may_edit(t, ref, args[:1] if keyed else ()):
            return None
        _refuse_while_iterated(t, ref)
        to_run_time(t, ref)
    t.shared_reads += t.record(ref).external
    if (name, len(args)) in _ACCESSORS:
        return _ACCESSORS[name, len(args)](t, ref, *args)
    symbol = t.call_method(ref, name, args, {})
    if name == "setdefault":
        note_elements(t, ref, args[1:] or [NONE], *args[:1])
    if name == "copy":
        t.graph.kinds[symbol] = replace(described(t, ref), found=False)
        return t.allocate(Record(dict, static=RUN_TIME, symbol=symbol))
    if name in ("__setitem__", "__delitem__", "clear", "update"):
        return NONE
    if name == "popitem":
        return in_graph.result_of(t, symbol, None, [ref], {})
    return element_of(t, symbol, ref, *(stored_kind(t, value) for value in args[1:]))


def store_item(t: Tracer, ref: Ref, key: Value, value: Value) -> None:
    try:
        set_entry(t, ref, dict_key(t, ref, key), value)
    except Unsupported:
        raise
    except Break:
        if dict_in_graph(t, ref, "__setitem__", [key, value]) is None:
            raise


def _known(t: Tracer, ref: Ref) -> Record:
    if is_run_time(record := t.record(ref)):
        raise _unknown_key()
    return record


def get_entry(t: Tracer, ref: Ref, key: Any) -> Value:
    """The value under `key`, or NULL."""
    record = _known(t, ref)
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
    if record.cls is dict and _may_be_edited(t, record):
        raise _unknown_key()
    return noted_entries(t, record)


def noted_entries(t: Tracer, record: Record) -> dict[Any, Value]:
    if is_run_time(record):
        raise _unknown_key()
    if record.complete or record.symbol is None:
        return dict(record.entries)
    example = t.inputs.example(record.symbol)
    if len(example) > MAX_KNOWN_KEYS or not all(map(_is_key, example)):
        raise Break("large-dict", "this dict has too many keys, or keys of the user's classes")
    keys = t.inputs.require_keys(record.symbol)
    t.shared_reads += 1
    return {key: t.inputs.entry(record.symbol, key) for key in keys} | dict(record.entries)


def _refuse_while_iterated(t: Tracer, ref: Ref) -> None:
    heap = t.state.heap.items()
    cursors = {Ref(key) for key, each in heap if each.cls is Cursor and ref in (each.items or ())}
    if cursors and cursors & t.reachable():
        raise Unsupported("dict-resized", "a dict changes size while it is iterated")


def _refuse_to_finalise(t: Tracer, record: Record, key: Any) -> None:
    """A finaliser could change what has been read. This goes by what the entry holds today."""
    if record.cls is dict and record.external and record.symbol and key not in record.entries:
        old = t.inputs.example(record.symbol).get(key)
        if class_entry(type(old), "__del__") is not MISSING:
            raise Unsupported("finaliser", f"dropping a {type(old).__name__} may run its finaliser")


def set_entry(t: Tracer, ref: Ref, key: Any, value: Value) -> None:
    record = _known(t, ref)
    if record.cls is dict and record.complete and key not in record.entries:
        _refuse_while_iterated(t, ref)
    _refuse_to_finalise(t, record, key)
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
        t.call_quietly(
            operator.delitem if t.holds(ref, dict) else object.__delattr__,
            *t.box_all([ref, constant(key)]),
        )
    t.update(ref, entries=entries, complete=True)


# Lists


def to_run_time(t: Tracer, ref: Ref) -> None:
    """Make the real list or dict, and stop keeping track of what it holds."""
    expected = in_graph.element_kind(t, ref)
    symbol, keys = t.box(ref), map(constant, t.record(ref).entries)
    known = described(t, ref)
    known.contents.keys = either(known.contents.keys, *(stored_kind(t, key) for key in keys))
    t.graph.kinds[symbol] = replace(known, element=likeliest([known.element, expected]))
    if t.holds(ref, dict):
        t.update(ref, entries={}, static=RUN_TIME, complete=True)
    else:
        t.update(ref, items=None, complete=True)


def run_time_list(t: Tracer, symbol: Symbol, element: Kind) -> Ref:
    t.graph.kinds[symbol] = ListKind(element)
    return t.allocate(Record(list, items=None, symbol=symbol))


def sequence_like(t: Tracer, sequence: Value, items: tuple[Value, ...]) -> Value:
    return tuple_of(*items) if is_tuple(sequence) else new_list(t, items)


def list_from(t: Tracer, symbol: Symbol, source: Value) -> Value:
    """A new list of some of the items of another."""
    made = run_time_list(t, symbol, in_graph.element_kind(t, source))
    described(t, made).contents.items = described(t, source).contents.items
    return made


def before_edit(t: Tracer, ref: Ref) -> None:
    if _is_found(t, ref) and not t.experience.edits_found_lists:
        t.experience.edits_found_lists = True
        raise Restart


def _call_list_method(t: Tracer, ref: Ref, name: str, args: Sequence[Value]) -> Symbol:
    if name == "append":
        return access(t, "list_append", ref, stored(t, args[0]))
    if name == "pop":
        return access(t, "list_pop", ref, t.operand(args[0]))
    if name == "__setitem__" and scalar_type(args[0]) is not None:
        return access(t, "list_set", ref, t.operand(args[0]), stored(t, args[1]))
    if name in ("insert", "reverse", "clear"):
        return t.call_quietly(getattr(list, name), *t.box_all([ref, *args]))
    return t.call_method(ref, name, args, {})


def edit_list(
    t: Tracer,
    ref: Ref,
    name: str,
    args: Sequence[Value],
    edit: Callable[[list[Value]], Value | None] | None,
    added: Sequence[Value] = (),
) -> Value:
    """Call the mutating method `name`. `edit` does the same to the items, if those are known."""
    before_edit(t, ref)
    record = t.record(ref)
    # An external list is not read just to be appended to: its length would have to be guarded.
    items = None if name == "append" and not record.complete else list_items(t, ref)
    if items is None or edit is None:
        to_run_time(t, ref)
        symbol = _call_list_method(t, ref, name, args)
        note_elements(t, ref, added)
        return element_of(t, symbol, ref) if name == "pop" else NONE
    edited = list(items)
    try:
        result = edit(edited)
    except (IndexError, ValueError):
        raise Raises from None
    if record.symbol is not None:
        _call_list_method(t, ref, name, args)
    t.update(ref, items=tuple(edited), complete=True)
    return result or Const(None)
