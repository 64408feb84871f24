"""Looking up and storing by a key that only the run knows, in any dict that is laid out as one."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict

from ..core import in_graph
from ..core.contents import element_of, note_elements, stored_kind
from ..core.registry import method, translates
from ..core.stops import Raises
from ..core.tracer import Tracer
from ..core.values import NONE, Opaque, Traced, Value
from .accessors import by_key, stored

TABLES = (defaultdict, Counter)  # besides dict itself


def has_key(t: Tracer, table: Value, key: Value) -> Value:
    return Traced(by_key(t, "dict_has", table, key))


def look_up(t: Tracer, table: Value, key: Value) -> Value:
    may_be_caught = any(frame.instruction.handler for frame in t.state.frames)
    if may_be_caught and t.class_of(table) is dict and not t.decide(has_key(t, table, key)):
        raise Raises(KeyError, key)
    symbol = by_key(t, "dict_item", table, key)
    if t.class_of(table) is not dict:
        note_elements(t, table, [], key)
    return element_of(t, symbol, table)


def get(t: Tracer, table: Value, key: Value, default: Value = NONE) -> Value:
    symbol = by_key(t, "dict_get", table, key, t.box(default))
    return element_of(t, symbol, table, stored_kind(t, default))


def store(t: Tracer, table: Value, key: Value, value: Value) -> Value:
    by_key(t, "dict_set", table, key, stored(t, value))
    note_elements(t, table, [value], key)
    return NONE


def set_default(t: Tracer, table: Value, key: Value, default: Value) -> Value:
    if t.decide(has_key(t, table, key)):
        return element_of(t, by_key(t, "dict_item", table, key), table)
    store(t, table, key, default)
    return default


def _is_keyed(t: Tracer, table: Value, key: Value) -> bool:
    return isinstance(table, Opaque) and table.cls in TABLES and in_graph.is_plain(t, key)


@translates(operator.getitem, fallback=True)
def _get_item(t: Tracer, table: Value, key: Value, /) -> Value | None:
    return look_up(t, table, key) if _is_keyed(t, table, key) else None


@translates(operator.setitem, lazy=True, fallback=True)
def _set_item(t: Tracer, table: Value, key: Value, value: Value, /) -> Value | None:
    return store(t, table, key, value) if _is_keyed(t, table := t.read(table), key) else None


@method(defaultdict, "get")
@method(Counter, "get")
def _get(t: Tracer, table: Value, key: Value, default: Value = NONE, /) -> Value | None:
    return get(t, table, key, default) if _is_keyed(t, table, key) else None
