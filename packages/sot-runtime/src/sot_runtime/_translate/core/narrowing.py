"""From an object to a typed value, by checking on each run that it is of a kind."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from sot_infermeta import MetaTensor
from sot_sir import Snapshot, Symbol

from .complex_values import COMPLEX_CLASSES
from .kinds import (
    ANY_SIZE,
    Either,
    Empty,
    Kind,
    ListKind,
    TupleKind,
    alternatives_of,
    class_of_kind,
    either,
    unshared,
)
from .standard_library import OPAQUE_CLASSES
from .stops import NeedsValue
from .values import NONE, RUN_TIME, Composite, Opaque, Record, Traced, Value, is_traced

if TYPE_CHECKING:
    from .tracer import Tracer


def _has_class(t: Tracer, symbol: Symbol, kind: Kind) -> Value:
    cls = t.graph.constant(class_of_kind(kind), boxed=True)
    return Traced(t.emit("has_class", symbol, cls))


def _has_length(t: Tracer, symbol: Symbol, kind: TupleKind) -> Value:
    length = t.emit("access", symbol, name="length")
    return Traced(t.emit("py_eq", length, t.graph.constant(len(kind.parts))))


def _opened(t: Tracer, value: Opaque, kind: Kind, miss: Snapshot | None) -> Value:
    """An object whose class has been checked, and its length if it is a tuple."""
    symbol, cls = value.symbol, class_of_kind(kind)
    if isinstance(kind, MetaTensor) and is_traced(kind):
        shape = [t.graph.new_size() if size == ANY_SIZE else size for size in kind.shape]
        return Traced(t.emit("unbox", symbol, snapshot=miss, like=kind.replace(shape=shape)))
    if cls in COMPLEX_CLASSES:
        pair = (Traced(t.emit("complex_part", symbol, imag=imag)) for imag in (False, True))
        return Composite(cls, tuple(pair), whole=symbol)
    if cls not in OPAQUE_CLASSES:
        t.graph.kinds[symbol] = kind
    if cls is dict:
        return t.allocate(Record(dict, static=RUN_TIME, symbol=symbol))
    if isinstance(kind, ListKind):
        return t.allocate(Record(list, items=None, symbol=symbol))
    if isinstance(kind, TupleKind):
        parts = (_part(t, value, index, part, miss) for index, part in enumerate(kind.parts))
        return Composite(cls, tuple(parts), whole=symbol)
    return NONE if cls is type(None) else Opaque(symbol, cls)


def _part(t: Tracer, whole: Opaque, index: int, kind: Kind, miss: Snapshot | None) -> Value:
    symbol = t.emit("access", whole.symbol, t.graph.constant(index), name="tuple_item")
    origins: frozenset[Hashable] = frozenset((origin, index) for origin in whole.origins)
    kind = unshared(either(*map(t.experience.results.get, origins), kind))
    if miss is None:  # only an exit from before the instruction could tell what the part is
        return Opaque(symbol, None, origins, alternatives_of(kind))
    return typed(t, Opaque(symbol, None, origins), kind, miss)


def typed(t: Tracer, value: Opaque, kind: Kind, miss: Snapshot) -> Value:
    """Leave by `miss` if it is of another kind. A choice of kinds waits until it is read."""
    if kind is None or kind is Empty or isinstance(kind, Either):
        return Opaque(value.symbol, None, value.origins, alternatives_of(kind))
    if not (isinstance(kind, MetaTensor) and is_traced(kind)):
        t.check(_has_class(t, value.symbol, kind), miss)
    if isinstance(kind, TupleKind):
        t.check(_has_length(t, value.symbol, kind), miss)
    return _opened(t, value, kind, miss)


def narrowed(t: Tracer, value: Opaque) -> Value:
    """Split the path by the value's alternatives. Where it is none of them, a run must tell."""
    symbol = value.symbol
    for kind in value.alternatives:
        if not t.decide(_has_class(t, symbol, kind)):
            continue
        if isinstance(kind, TupleKind) and not t.decide(_has_length(t, symbol, kind)):
            continue
        if class_of_kind(kind) is np.ndarray:  # its sizes must be the same on each reading
            key = "narrowed", symbol
            if key not in t.state.facts:
                t.state.facts[key] = _opened(t, value, kind, None)
            array: Value = t.state.facts[key]
            return array
        return _opened(t, value, kind, None)
    raise NeedsValue
