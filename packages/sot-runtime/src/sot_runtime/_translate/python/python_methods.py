"""Rules for the methods of lists, dicts and named tuples."""

from __future__ import annotations

from functools import partial

from ..core import in_graph, numbers
from ..core.in_graph import list_items
from ..core.registry import Result, method, translates
from ..core.stops import Raises
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    NONE,
    NULL,
    Composite,
    Const,
    Ref,
    Value,
    constant,
    is_none,
    tuple_of,
)
from . import containers, polyfills
from .calls import polyfill
from .containers import all_entries, dict_key, edit_list, get_entry, set_entry
from .iteration import DICT_VIEWS, is_iterable, known_items

FROM_KEYS = dict.fromkeys  # each look-up would make another object
_LAST = Const(-1)


@method(list, "append", lazy=True)
def _append(t: Tracer, ref: Ref, item: Value, /) -> Value:
    return edit_list(t, ref, "append", [item], lambda items: items.append(item), [item])


@method(list, "extend")
def _extend(t: Tracer, ref: Ref, iterable: Value, /) -> Result | None:
    if (added := known_items(t, iterable)) is not None:
        extra = tuple_of(*added)
        return edit_list(t, ref, "extend", [extra], lambda items: items.extend(extra.parts), added)
    if in_graph.is_plain(t, iterable):
        return edit_list(t, ref, "extend", [iterable], None)
    return (
        polyfill(t, polyfills.extend, ref, iterable)
        if is_iterable(t, iterable) and iterable != ref
        else None
    )


@method(list, "insert", lazy=True)
def _insert(t: Tracer, ref: Ref, index: Value, item: Value, /) -> Value | None:
    if (position := numbers.as_index(t, index)) is None:
        return None
    at = t.specialise(position)
    edit = None if at is None else lambda items: items.insert(at.value, item)
    return edit_list(t, ref, "insert", [position, item], edit, [item])


@method(list, "pop")
def _pop(t: Tracer, ref: Ref, index: Value = _LAST, /) -> Value | None:
    if (position := numbers.as_index(t, index)) is None:
        return None
    at = t.specialise(position)
    return edit_list(
        t, ref, "pop", [position], None if at is None else lambda items: items.pop(at.value)
    )


method(list, "reverse")(lambda t, ref, /: edit_list(t, ref, "reverse", [], list.reverse))
method(list, "clear")(lambda t, ref, /: edit_list(t, ref, "clear", [], list.clear))


@method(list, "sort")
def _sort(t: Tracer, ref: Ref, /, *, key: Value = NONE, reverse: Value = FALSE) -> Result | None:
    if is_none(key) and reverse is FALSE:
        return edit_list(t, ref, "sort", [], None) if in_graph.is_plain(t, ref) else None
    return polyfill(t, polyfills.sort, ref, key, reverse)


@method(list, "remove")
def _remove(t: Tracer, ref: Ref, item: Value, /) -> Value | None:
    plain = in_graph.is_plain(t, ref) and in_graph.is_plain(t, item)
    return edit_list(t, ref, "remove", [item], None) if plain else None


@method(list, "copy")
def _copy_list(t: Tracer, ref: Ref, /) -> Value:
    items = list_items(t, ref)
    return in_graph.call(t, list, ref) if items is None else containers.new_list(t, items)


@translates(FROM_KEYS)
def _from_keys(t: Tracer, keys: Value, value: Value = NONE, /) -> Result | None:
    return polyfill(t, polyfills.from_keys, keys, value) if is_iterable(t, keys) else None


@method(dict, "__getitem__")
def _get_key(t: Tracer, ref: Ref, key: Value, /) -> Value:
    if (found := get_entry(t, ref, dict_key(t, ref, key))) is NULL:
        raise Raises(KeyError, key)
    return found


@method(dict, "__delitem__")
def _delete_key(t: Tracer, ref: Ref, key: Value, /) -> Value:
    containers.delete_entry(t, ref, dict_key(t, ref, key))
    return NONE


@method(dict, "popitem")
def _pop_item(t: Tracer, ref: Ref, /) -> Value:
    if not (entries := all_entries(t, t.record(ref))):
        raise Raises
    key, value = entries.popitem()
    containers.delete_entry(t, ref, key)
    return tuple_of(constant(key), value)


@method(dict, "get", lazy=True)
def _get(t: Tracer, ref: Ref, key: Value, default: Value = NONE, /) -> Value:
    found = get_entry(t, ref, dict_key(t, ref, key))
    return default if found is NULL else found


@method(dict, "setdefault", lazy=True)
def _setdefault(t: Tracer, ref: Ref, key: Value, default: Value = NONE, /) -> Value:
    known = dict_key(t, ref, key)
    if (found := get_entry(t, ref, known)) is not NULL:
        return found
    set_entry(t, ref, known, default)
    return default


@method(dict, "pop", lazy=True)
def _pop_key(t: Tracer, ref: Ref, key: Value, default: Value = NULL, /) -> Value:
    known = dict_key(t, ref, key)
    if (found := get_entry(t, ref, known)) is not NULL:
        containers.delete_entry(t, ref, known)
        return found
    if default is NULL:
        raise Raises
    return default


@method(dict, "__setitem__", lazy=True)
def _set_key(t: Tracer, ref: Ref, key: Value, value: Value, /) -> Value:
    set_entry(t, ref, dict_key(t, ref, key), value)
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
