"""Reading and writing real lists, dicts, sets and strings, with no call through CPython."""

from __future__ import annotations

from collections import Counter, defaultdict, deque

import numpy as np

from sot_sir import Symbol

from ..core import numbers
from ..core.tracer import Tracer
from ..core.values import (
    Composite,
    Const,
    Opaque,
    Traced,
    Value,
    is_none,
    is_tuple,
    scalar_type,
)

_SIZED = (list, tuple, str, dict, deque, defaultdict, Counter)
_MAX_KEY_PARTS = 8  # as in native/frames/tables.cpp
_END = Const(2**63 - 1)


def access(t: Tracer, name: str, container: Value, *operands: Symbol, packed: int = 0) -> Symbol:
    return t.emit("access", t.box(container), *operands, name=name, packed=packed)


def stored(t: Tracer, value: Value) -> Symbol:
    """A number stays in its register, unless an object for it exists already."""
    if isinstance(value, Traced) and value.tag is None and scalar_type(value) is not None:
        is_singleton = value.type.dtype.kind == "b" and t.class_of(value) is np.bool_
        if not is_singleton and value.symbol not in t.inputs.sources:
            return value.symbol
    return t.box(value)


def length(t: Tracer, value: Value) -> Value | None:
    cls = t.class_of(value)
    if cls not in (*_SIZED, set, frozenset):
        return None
    found = Traced(access(t, "length" if cls in _SIZED else "set_length", value))
    t.graph.constraints.add_bounds(numbers.expression(found), lower=0)
    return found


def _integers(t: Tracer, key: Value, is_kept: bool) -> list[Value] | None:
    """The integers that a key consists of. If the table may keep it, their classes matter."""
    has_parts = is_tuple(key) and key.cls is tuple and not (is_kept and key.whole)
    parts = list(map(t.read, key.parts)) if isinstance(key, Composite) and has_parts else [key]
    types = [scalar_type(part) for part in parts]
    if not 0 < len(parts) <= _MAX_KEY_PARTS:
        return None
    if is_kept:
        fits = all(type_ and type_.dtype.type is np.int64 for type_ in types)
        return list(map(t.untag, parts)) if fits else None
    fits = all(x and x.dtype.kind in "iu" and np.can_cast(x.dtype, np.int64) for x in types)
    return [numbers.convert(t, part, int) for part in parts] if fits else None


def by_key(t: Tracer, name: str, table: Value, key: Value, *operands: Symbol) -> Symbol:
    key = t.read(key)
    parts = _integers(t, key, is_kept=name in ("dict_item", "dict_set", "set_add"))
    if parts is None:
        return access(t, name, table, *operands, t.box(key))
    packed = len(parts) if is_tuple(key) else 0
    return access(t, name, table, *operands, *map(t.operand, parts), packed=packed)


def bounds(t: Tracer, index: Value) -> list[Symbol] | None:
    """The start and the stop of a slice that has no step."""
    if not isinstance(index, Composite) or index.cls is not slice:
        return None
    start, stop, step = map(t.read, index.parts)
    ends = [
        default if is_none(end) else numbers.as_index(t, end)
        for end, default in ((start, Const(0)), (stop, _END))
    ]
    return [t.operand(end) for end in ends if end] if is_none(step) and all(ends) else None


def is_text(value: Value) -> bool:
    if isinstance(value, Const):
        return type(value.value) is str
    return isinstance(value, Opaque) and value.cls is str
