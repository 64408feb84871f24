"""What run-time containers are expected to hold, as the program stores things and takes them out.

A list that starts as `[0] * n` and is given floats holds both. So a store of a new class of thing
revises the code that reads the container, which saves a run from finding that out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sot_sir import Symbol

from .in_graph import kind_of_value
from .kinds import (
    Contents,
    Empty,
    Kind,
    ListKind,
    TupleKind,
    classes_in,
    contents_of,
    either,
    kind_of,
    likeliest,
    unshared,
)
from .standard_library import CONTAINERS
from .stops import Restart
from .tracer import Tracer
from .values import Composite, Opaque, Ref, Traced, Value, is_tuple, python_class

_MAX_REVISIONS = 24  # each is another translation
_MAX_DEPTH = 4
_SAMPLED = (list, tuple, dict, defaultdict, *CONTAINERS)  # iterating these has no effect


def _symbol_of(t: Tracer, container: Value) -> Symbol | None:
    if isinstance(container, Ref):
        return t.record(container).symbol
    return container.symbol if isinstance(container, Opaque) else None


def _held(t: Tracer, container: Value) -> Iterable[Value]:
    """The items or values that the translator itself keeps track of."""
    if isinstance(container, Ref):
        record = t.record(container)
        return record.entries.values() if record.cls is dict else record.items or ()
    return container.parts if is_tuple(container) else ()


def described(t: Tracer, container: Value, depth: int = 0) -> ListKind:
    """Those who take things from one real container share its `Contents`."""
    symbol = _symbol_of(t, container)
    known = None if symbol is None else t.graph.kinds.get(symbol)
    if not isinstance(known, ListKind):
        example = t.inputs.example(symbol) if symbol and symbol in t.inputs.sources else ()
        known = contents_of(example if type(example) in _SAMPLED else ())
        if symbol is not None:
            t.graph.kinds[symbol] = known
    held = [stored_kind(t, value, depth + 1) for value in _held(t, container)]
    known.contents.items = either(known.contents.items, *held)
    return known


def stored_kind(t: Tracer, value: Value, depth: int = 0) -> Kind:
    """Like `kind_of_value`, but with every class that the value may have."""
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, Opaque) and value.alternatives:
        return either(*value.alternatives)
    if isinstance(value, Traced) and value.tag is not None:
        return either(kind_of(python_class(value.type)()), kind_of_value(t, value))
    if isinstance(value, Composite) and is_tuple(value):
        return TupleKind(value.cls, tuple(stored_kind(t, part, depth + 1) for part in value.parts))
    kind = kind_of_value(t, value)
    if isinstance(value, Ref) and isinstance(kind, ListKind):
        return replace(kind, contents=described(t, value, depth).contents)
    return kind


def _revise(t: Tracer, contents: Contents) -> None:
    experience, is_stale = t.experience, False
    for origin, expected in contents.readers.items():
        revised = either(expected, contents.items)
        if classes_in(revised) != classes_in(expected) and experience.revisions < _MAX_REVISIONS:
            experience.results[origin], is_stale = revised, True
    if is_stale:
        experience.revisions += 1
        contents.readers.clear()
        raise Restart


def note_elements(t: Tracer, container: Value, items: Sequence[Value], *keys: Value) -> None:
    """Keep up the expectation of what a real container holds."""
    known, symbol = described(t, container), _symbol_of(t, container)
    assert symbol is not None
    kinds = [known.element, *(kind_of_value(t, item) for item in items)]
    t.graph.kinds[symbol] = replace(known, element=likeliest(kinds))
    contents = known.contents
    contents.keys = either(contents.keys, *(stored_kind(t, key) for key in keys))
    contents.items = either(contents.items, *(stored_kind(t, item) for item in items))
    _revise(t, contents)


def element_of(t: Tracer, symbol: Symbol, container: Value, *others: Kind) -> Opaque:
    """The result of taking something out of `container`, or else something of the other kinds."""
    origin, known = t.origin(len(t.expected), "element"), described(t, container)
    held = known.element if known.contents.items is Empty else known.contents.items
    expected = either(*others, t.experience.results.get(origin, Empty), held)
    known.contents.readers[origin] = expected
    t.expected[symbol] = unshared(expected)
    return Opaque(symbol, origins=frozenset([origin]))
