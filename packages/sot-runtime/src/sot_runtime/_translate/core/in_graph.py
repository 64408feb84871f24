"""Calls of real NumPy functions and pure builtins that stay inside the graph, and their typing."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sot_infermeta import MetaTensor
from sot_sir import Symbol

from . import library
from .complex_values import COMPLEX_CLASSES, is_complex
from .exits import Then
from .kinds import (
    Empty,
    Kind,
    ListKind,
    TupleKind,
    contents_of,
    is_data_table,
    is_plain_class,
    is_plain_kind,
    kind_of,
    kind_of_type,
    likeliest,
    unshared,
)
from .muting import muted
from .narrowing import typed
from .probing import guess_kind
from .standard_library import OPAQUE_CLASSES, VIEWS
from .stops import Break, Raises
from .tracer import Tracer
from .values import (
    INT,
    MAX_RANK,
    Composite,
    Const,
    Opaque,
    Ref,
    Traced,
    Unread,
    Value,
    constant,
    is_tuple,
)

_COPIERS = (list, sorted, operator.add, operator.mul)  # a list that these give is always new
MAX_KNOWN_ITEMS = 32  # a longer list is left to the run


def _count_items(items: list[Any], kind: Kind) -> int:
    """A table of numbers is as long as all its rows."""
    row = kind.element if isinstance(kind, ListKind) else None
    item = row.element if isinstance(row, ListKind) else None
    is_table = isinstance(item, MetaTensor) and not item.ndim and items and type(items[0]) is list
    return len(items) * max(len(items[0]), 1) if is_table else len(items)


def list_items(t: Tracer, ref: Ref) -> tuple[Value, ...] | None:
    """A list's items, or None if only the run knows them."""
    record = t.record(ref)
    if record.symbol is None:
        return record.items
    if record.complete:
        return None if t.experience.edits_found_lists else record.items
    kind = t.graph.kinds.setdefault(record.symbol, kind_of(t.inputs.example(record.symbol)))
    is_data = t.inputs.length_varies(record.symbol) and is_plain_kind(kind)
    if is_data or t.experience.edits_found_lists:
        return None
    if _count_items(t.inputs.example(record.symbol), kind) > MAX_KNOWN_ITEMS:
        return None
    length = t.inputs.require_length(record.symbol)
    return tuple(t.inputs.item(record.symbol, index) for index in range(length))


def sequence_items(t: Tracer, value: Value) -> tuple[Value, ...] | None:
    """The items, unread, of a tuple or of a list whose items are known."""
    if is_tuple(value):
        return value.parts
    return list_items(t, value) if isinstance(value, Ref) and t.holds(value, list) else None


def kind_of_value(t: Tracer, value: Value, depth: int = 0) -> Kind:
    """Never adds a guard, as the answer is only an expectation."""
    match value:
        case Const():
            return kind_of(value.value)
        case Unread():
            return kind_of(t.inputs.example(value.symbol))
        case Traced():
            return kind_of_type(value.type)
        case Opaque() if value.alternatives:
            return likeliest(value.alternatives)
        case Opaque():
            is_container = value.cls in OPAQUE_CLASSES or value.cls is defaultdict
            return value.cls if is_container else t.graph.kinds.get(value.symbol, value.cls)
        case Composite() if issubclass(value.cls, tuple):
            return TupleKind(
                value.cls, tuple(kind_of_value(t, part, depth) for part in value.parts)
            )
        case Composite() if is_complex(value):
            return kind_of(value.cls())
        case Ref() if t.holds(value, list) and depth < MAX_RANK:
            return ListKind(element_kind(t, value, depth + 1))
        case Ref() if t.holds(value, dict) and depth < MAX_RANK:
            record = t.record(value)
            if record.complete and is_data_table(record.entries):
                return ListKind(element_kind(t, value, depth + 1), cls=dict)
    return None


def element_kind(t: Tracer, container: Value, depth: int = 0) -> Kind:
    """What the items of a container or an iterator, or the values of a dict, are expected to be."""
    if isinstance(container, Composite):
        kinds = (kind_of_value(t, part, depth) for part in container.parts)
        return INT if container.cls is range else likeliest(kinds)
    symbol = container.symbol if isinstance(container, Opaque) else None
    if isinstance(container, Ref):
        record = t.record(container)
        held: Iterable[Value] | None = record.items
        if record.cls is dict:
            held = None if record.static else record.entries.values()
        if record.complete and held is not None:
            return likeliest(kind_of_value(t, item, depth) for item in held)
        if (symbol := record.symbol) is not None and not record.complete:
            example = t.inputs.example(symbol)
            if record.cls in (dict, list, tuple):
                return contents_of(example.values() if record.cls is dict else example).element
    known = None if symbol is None else t.graph.kinds.get(symbol)
    return known.element if isinstance(known, ListKind) else None


def is_plain(t: Tracer, value: Value, depth: int = 0) -> bool:
    """Whether NumPy and the builtins can work on `value` without running the user's code."""
    value = t.read(value)
    if depth > MAX_RANK:
        return False
    if isinstance(value, Const):
        item = value.value
        if is_plain_class(type(item)) or type(item) is frozenset or library.is_index_trick(item):
            return True
        return library.is_pure(item) or item is object
    if isinstance(value, Composite):
        is_data = is_tuple(value) or value.cls in (slice, range, *COMPLEX_CLASSES, *VIEWS)
        return is_data and all(is_plain(t, part, depth + 1) for part in value.parts)
    if isinstance(value, Ref):
        record = t.record(value)
        if record.cls is tuple and record.symbol is not None:  # too long to be taken apart
            return is_plain_kind(kind_of(list(t.inputs.example(record.symbol))))
        if record.cls is dict:
            return is_plain_kind(element_kind(t, value))
        if record.cls is not list:
            return False
        if (items := list_items(t, value)) is not None:
            return all(is_plain(t, item, depth + 1) for item in items)
        return record.symbol is not None and is_plain_kind(t.graph.kinds.get(record.symbol))
    return not isinstance(value, Opaque) or is_plain_kind(t.graph.kinds.get(value.symbol, Empty))


def _signature(t: Tracer, value: Value) -> Hashable:
    if isinstance(value, Traced):
        return value.type.kind, value.type.dtype.char, value.type.ndim
    return value.cls if isinstance(value, Opaque | Composite) else type(value)


def _is_keyed(t: Tracer, value: Value) -> bool:
    """Whether it is or holds a dict or a set, of which no samples are made."""
    value = t.read(value)
    if isinstance(value, Composite):
        return any(_is_keyed(t, part) for part in value.parts)
    if isinstance(value, Ref) and not t.holds(value, dict):
        return any(_is_keyed(t, item) for item in t.record(value).items or ())
    return isinstance(value, Ref) or (isinstance(value, Opaque) and value.cls in OPAQUE_CLASSES)


def result_of(
    t: Tracer,
    symbol: Symbol,
    function: Callable[..., Any] | None,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
) -> Opaque:
    """A call's result, to be typed after the instruction. `function` may be tried on samples."""
    origin = t.origin(len(t.expected), *(_signature(t, t.read(value)) for value in args))
    if origin in t.experience.results:
        t.expected[symbol] = t.experience.results[origin]
    elif any(_is_keyed(t, value) for value in (*args, *kwargs.values())):
        t.expected[symbol] = ListKind(Empty) if function in (list, sorted) else None
    else:
        t.expected[symbol] = function and guess_kind(t, function, args, kwargs)
    if function not in _COPIERS and any(isinstance(arg, Ref | Opaque | Composite) for arg in args):
        t.expected[symbol] = unshared(t.expected[symbol])
    return Opaque(symbol, origins=frozenset([origin]))


def require_plain(t: Tracer, name: str, operands: Sequence[Value]) -> None:
    for value in operands:
        if not is_plain(t, value):
            holder = t.class_of(value).__name__
            raise Break("opaque-operand", f"{name} on a {holder} may run code that cannot be seen")


def _literal_of(value: Value) -> Any:
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Composite) and value.cls in (tuple, slice, range):
        parts = list(map(_literal_of, value.parts))
        return tuple(parts) if value.cls is tuple else value.cls(*parts)
    raise LookupError


def is_literal(t: Tracer, value: Value) -> bool:
    value = t.read(value)
    if isinstance(value, Composite) and (is_tuple(value) or value.cls is slice):
        return all(is_literal(t, part) for part in value.parts)
    return isinstance(value, Const)


def _read_deeply(t: Tracer, value: Value) -> Value:
    value = t.read(value)
    if isinstance(value, Composite):
        return replace(value, parts=tuple(_read_deeply(t, part) for part in value.parts))
    return value


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return type(value) is tuple and all(map(_is_immutable, value))
    return is_plain_class(type(value)) and not isinstance(value, np.void)


def _prints_alike(value: object) -> bool:
    """False for NumPy's scalars, whose text follows the print options."""
    return (
        all(map(_prints_alike, value))
        if type(value) is tuple
        else not isinstance(value, np.generic)
    )


def _reads_clock(result: object, operands: Sequence[object]) -> bool:
    texts = (each.lower() for each in operands if isinstance(each, str))
    return isinstance(result, np.datetime64) and any(text in ("now", "today") for text in texts)


def fold(
    function: Callable[..., Any], args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """Make a call on constants now, unless it would warn or gives something mutable."""
    try:
        positional = list(map(_literal_of, args))
        keywords = {name: _literal_of(value) for name, value in kwargs.items()}
    except LookupError:
        return None
    try:
        with muted("raise"):
            result = function(*positional, **keywords)
    except (FloatingPointError, Warning):
        return None
    except Exception:
        raise Raises from None
    if isinstance(result, str) and not all(map(_prints_alike, (*positional, *keywords.values()))):
        return None
    return (
        constant(result) if _is_immutable(result) and not _reads_clock(result, positional) else None
    )


def is_foldable(function: Any) -> bool:
    """Other NumPy functions make arrays, which could be large, or draw random numbers."""
    return isinstance(function, np.ufunc | type) or not library.is_numpy_function(function)


def call(t: Tracer, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    """Call a pure function. If an argument is not plain, the graph breaks."""
    args, kwargs = tuple(map(t.read, args)), {k: t.read(v) for k, v in kwargs.items()}
    require_plain(t, f"{function.__name__}()", [*args, *kwargs.values()])
    makes_arrays = (
        bool(args) and isinstance(args[0], Const) and library.is_index_trick(args[0].value)
    )
    if is_foldable(function) and not makes_arrays and (known := fold(function, args, kwargs)):
        return known
    symbol = t.call(Const(function), args, kwargs)
    return result_of(t, symbol, None if library.is_random(function) else function, args, kwargs)


def call_method(
    t: Tracer, receiver: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    args, kwargs = tuple(map(t.read, args)), {k: t.read(v) for k, v in kwargs.items()}
    require_plain(t, f".{name}()", [receiver, *args, *kwargs.values()])

    def unbound(owner: Any, /, *positional: Any, **keywords: Any) -> Any:
        return getattr(owner, name)(*positional, **keywords)

    operands = [receiver, *args]
    is_data = not (isinstance(receiver, Const) and callable(receiver.value))
    if is_data and (known := fold(unbound, operands, kwargs)):
        return known
    return result_of(t, t.call_method(receiver, name, args, kwargs), unbound, operands, kwargs)


def certain(t: Tracer, function: Any, type_: MetaTensor, *args: Value) -> Value:
    """A builtin that always returns a number of `type_`, such as `len`, typed at once."""
    if function is not len and not (
        function is bool and isinstance(args[0], Opaque) and args[0].cls is not np.ndarray
    ):
        require_plain(t, f"{function.__name__}()", args)
        if known := fold(function, [_read_deeply(t, arg) for arg in args], {}):
            return known
    if function is len:  # it never warns, so it needs no frame
        return Traced(t.emit("unbox", t.call_quietly(len, *t.box_all(args)), like=type_))
    return Traced(t.emit("unbox", t.call(Const(function), args, {}), like=type_))


def type_results(t: Tracer) -> None:
    """Type what the last instruction's calls left on the stack. The calls are never made again:
    if a result is of another kind, other compiled code takes over from here."""
    expected = {symbol: kind for symbol, kind in t.expected.items() if kind is not None}
    if not expected:
        return
    t.begin(t.state)
    miss = t.snapshot(t.state, Then.CONTINUE)

    def settle(value: Value) -> Value:
        if isinstance(value, Opaque) and value.cls is None and value.symbol in expected:
            return typed(t, value, expected[value.symbol], miss)
        if isinstance(value, Composite):
            parts = tuple(map(settle, value.parts))
            return value if parts == value.parts else replace(value, parts=parts)
        return value

    stack = tuple(map(settle, t.state.frame.stack))
    t.state.frame = t.state.frame._replace(stack=stack)
    t.state.checkpoint = None
