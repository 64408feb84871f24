"""Rules for the methods of lists, dicts and named tuples."""

from __future__ import annotations

from functools import partial

from . import containers, in_graph, numbers
from .containers import all_entries, edit_list, get_entry, key_of, set_entry
from .in_graph import list_items
from .iteration import DICT_VIEWS, known_items
from .registry import method
from .stops import Raises
from .tracer import Tracer
from .values import NONE, NULL, Composite, Const, Ref, Value, tuple_of

_LAST = Const(-1)


@method(list, "append", lazy=True)
def _append(t: Tracer, ref: Ref, item: Value, /) -> Value:
    return edit_list(t, ref, "append", [item], lambda items: items.append(item), [item])


@method(list, "extend")
def _extend(t: Tracer, ref: Ref, iterable: Value, /) -> Value | None:
    if (added := known_items(t, iterable)) is not None:
        extra = tuple_of(*added)
        return edit_list(t, ref, "extend", [extra], lambda items: items.extend(extra.parts), added)
    return edit_list(t, ref, "extend", [iterable], None) if in_graph.is_plain(t, iterable) else None


@method(list, "insert", lazy=True)
def _insert(t: Tracer, ref: Ref, index: Value, item: Value, /) -> Value | None:
    if (position := numbers.as_index(t, index)) is None:
        return None
    at = t.specialise(position)
    edit = at and (lambda items: items.insert(at.value, item))
    return edit_list(t, ref, "insert", [position, item], edit, [item])


@method(list, "pop")
def _pop(t: Tracer, ref: Ref, index: Value = _LAST, /) -> Value | None:
    if (position := numbers.as_index(t, index)) is None:
        return None
    at = t.specialise(position)
    return edit_list(t, ref, "pop", [position], at and (lambda items: items.pop(at.value)))


method(list, "reverse")(lambda t, ref, /: edit_list(t, ref, "reverse", [], list.reverse))
method(list, "clear")(lambda t, ref, /: edit_list(t, ref, "clear", [], list.clear))


@method(list, "sort")
def _sort(t: Tracer, ref: Ref, /) -> Value | None:
    return edit_list(t, ref, "sort", [], None) if in_graph.is_plain(t, ref) else None


@method(list, "copy")
def _copy_list(t: Tracer, ref: Ref, /) -> Value:
    items = list_items(t, ref)
    return in_graph.call(t, list, ref) if items is None else containers.new_list(t, items)


@method(dict, "get", lazy=True)
def _get(t: Tracer, ref: Ref, key: Value, default: Value = NONE, /) -> Value:
    found = get_entry(t, ref, key_of(t, key))
    return default if found is NULL else found


@method(dict, "setdefault", lazy=True)
def _setdefault(t: Tracer, ref: Ref, key: Value, default: Value = NONE, /) -> Value:
    known = key_of(t, key)
    if (found := get_entry(t, ref, known)) is not NULL:
        return found
    set_entry(t, ref, known, default)
    return default


@method(dict, "pop", lazy=True)
def _pop_key(t: Tracer, ref: Ref, key: Value, default: Value = NULL, /) -> Value:
    known = key_of(t, key)
    if (found := get_entry(t, ref, known)) is not NULL:
        containers.delete_entry(t, ref, known)
        return found
    if default is NULL:
        raise Raises
    return default


@method(dict, "__setitem__", lazy=True)
def _set_key(t: Tracer, ref: Ref, key: Value, value: Value, /) -> Value:
    set_entry(t, ref, key_of(t, key), value)
    return NONE


@method(dict, "update", lazy=True)
def _update(t: Tracer, ref: Ref, other: Value = NULL, /, **named: Value) -> Value | None:
    other = t.read(other)
    if isinstance(other, Ref) and t.holds(other, dict):
        named = all_entries(t, t.record(other)) | named
    elif other is not NULL:
        return None
    if t.record(ref).symbol is not None and len(named) > 1:
        return None  # one instruction makes at most one visible write
    for key, value in named.items():
        set_entry(t, ref, key, value)
    return NONE


method(dict, "copy")(lambda t, ref, /: containers.new_dict(t, all_entries(t, t.record(ref))))
for _name, _cls in DICT_VIEWS.items():
    method(dict, _name)(
        partial(lambda cls, name, t, ref, /: Composite(cls, (ref,), name), _cls, _name)
    )


@method(tuple, "_replace", lazy=True)
def _replace(t: Tracer, fields: Composite, /, **changes: Value) -> Value | None:
    names = getattr(fields.cls, "_fields", ())
    if not set(changes) <= set(names):
        return None
    return Composite(fields.cls, tuple(map(changes.get, names, fields.parts)))
