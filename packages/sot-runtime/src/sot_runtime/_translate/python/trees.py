"""The nested containers and layers with respect to which a gradient is taken.

The function gets twins of them, whose floats and arrays are the watched values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from sot_infermeta import SelectedRows
from sot_runtime._differentiated import MAX_LEAVES
from sot_runtime._layer import Layer, has_parameters
from sot_sir import Symbol

from ..core import in_graph
from ..core.held import closed, expected_cell, opened
from ..core.numbers import size_of
from ..core.stops import Break, Raises
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    NULL,
    Composite,
    Const,
    Record,
    Ref,
    Traced,
    Unread,
    Value,
    is_array,
    is_none,
    is_tuple,
    scalar_type,
    tuple_of,
)
from . import attributes, containers

_MAX_DEPTH = 32
# Makes a gradient's structure from the results of the `pull`, taking those that are its own.
Builder: TypeAlias = Callable[[Tracer, Iterator[Symbol]], Value]


def is_layer(t: Tracer, value: Value) -> bool:
    return isinstance(value, Ref) and issubclass(t.record(value).cls, Layer)


def storage_of(t: Tracer, layer: Ref) -> Ref:
    """What holds a layer's attributes."""
    record = t.record(layer)
    if record.external and record.symbol is not None:
        return containers.instance_dict(t, record.symbol)
    return layer


def float_in(t: Tracer, value: Value) -> Symbol | None:
    """The symbol of a real floating-point number or array, which has been read."""
    if kind := expected_cell(t, value):
        value = opened(t, value, kind)
    type_ = value.type if is_array(value) else scalar_type(value)
    return t.operand(value) if type_ is not None and type_.dtype.kind == "f" else None


def _lacks_parameters(value: Any) -> bool:
    return not has_parameters(value)


def _nothing(t: Tracer, results: Iterator[Symbol]) -> Value:
    return NONE


@dataclass
class Trees:
    t: Tracer
    given: list[Symbol] = field(default_factory=list)
    watched: list[Symbol] = field(default_factory=list)
    sparse: list[int] = field(default_factory=list)  # places in those
    parameters: list[int] = field(default_factory=list)  # likewise, of those that layers hold
    twins: list[Value] = field(default_factory=list)  # for each layer: it, its twin, the entries

    def argument(self, value: Value, depth: int = 0) -> tuple[Value, Builder]:
        """A twin, in which everything is differentiated."""
        t = self.t
        value = t.read(value)
        if is_layer(t, value):
            assert isinstance(value, Ref)
            return self._layer(value, depth) or (value, lambda t, _: containers.new_dict(t, {}))
        if is_none(value):
            return value, _nothing
        found = self._container(value, depth, lambda each: self.argument(each, depth + 1))
        if (found := found or self._leaf(value)) is None:
            raise Raises
        return found

    def _parameters(self, value: Value, depth: int) -> tuple[Value, Builder] | None:
        """A twin of what a layer holds, unless there is no parameter in it."""
        t = self.t
        if isinstance(value, Unread) and not has_parameters(t.inputs.example(value.symbol)):
            cls = t.inputs.require_class(value.symbol)
            if issubclass(cls, Layer) or cls.__name__ in ("list", "dict", "tuple", "ndarray"):
                t.inputs.require_that(value.symbol, _lacks_parameters)
            return None
        value = t.read(value)
        if is_layer(t, value):
            assert isinstance(value, Ref)
            return self._layer(value, depth)
        if isinstance(value, Composite) and value.cls is not tuple:
            return None
        found = self._container(value, depth, lambda each: self._parameters(each, depth + 1))
        is_number = scalar_type(value) is not None
        return found or (None if is_number else self._leaf(value))

    def _leaf(self, value: Value, is_sparse: bool = False) -> tuple[Value, Builder] | None:
        t = self.t
        if (symbol := float_in(t, value)) is None:
            return None
        if len(self.given) >= MAX_LEAVES:
            raise Raises
        assert symbol.type is not None
        tag = value.tag if isinstance(value, Traced) else None
        self.sparse += [len(self.given)] * is_sparse
        self.given.append(symbol)
        self.watched.append(watched := t.graph.new_symbol(symbol.type))

        def build(t: Tracer, results: Iterator[Symbol]) -> Value:
            if not is_sparse:
                return closed(t, Traced(next(results), tag))
            rows, values = (closed(t, Traced(next(results))) for _ in range(2))
            entries = {"_index": rows, "_value": values, "_height": size_of(t, Traced(symbol), 0)}
            return t.allocate(Record(SelectedRows, entries))

        return closed(t, Traced(watched, tag)), build

    def _items(self, value: Value) -> dict[Any, Value] | None:
        t = self.t
        if not isinstance(value, Ref):
            return dict(enumerate(value.parts)) if is_tuple(value) else None
        record = t.record(value)
        if record.cls is dict:
            try:
                return containers.all_entries(t, record)
            except Break:
                raise Raises from None
        if record.cls not in (list, tuple):
            return None
        if not record.complete and record.symbol is not None:
            length = t.inputs.require_length(record.symbol)
            if length <= MAX_LEAVES:
                return {i: t.inputs.item(record.symbol, i) for i in range(length)}
        elif (items := in_graph.list_items(t, value)) is not None:
            return dict(enumerate(items))
        raise Raises

    def _container(
        self, value: Value, depth: int, twin_of: Callable[[Value], tuple[Value, Builder] | None]
    ) -> tuple[Value, Builder] | None:
        if depth > _MAX_DEPTH:
            raise Raises
        if (items := self._items(value)) is None:
            return None
        found = {key: twin for key, item in items.items() if (twin := twin_of(item))}
        if items and not found:
            return None
        cls = self.t.class_of(value)

        def make(t: Tracer, entries: dict[Any, Value]) -> Value:
            if cls is dict:
                return containers.new_dict(t, entries)
            parts = tuple(entries.get(index, NONE) for index in items)
            return containers.new_list(t, parts) if cls is list else Composite(cls, parts)

        def build(t: Tracer, results: Iterator[Symbol]) -> Value:
            return make(t, {key: builder(t, results) for key, (_, builder) in found.items()})

        return make(self.t, items | {key: twin for key, (twin, _) in found.items()}), build

    def _layer(self, layer: Ref, depth: int) -> tuple[Value, Builder] | None:
        t = self.t
        if depth > _MAX_DEPTH:
            raise Raises
        entries = containers.noted_entries(t, t.record(storage_of(t, layer)))
        named = attributes.look_up(t, layer, "sparse_parameters")
        sparse = t.specialise(named) if isinstance(named, Value) else None
        found, first = {}, len(self.given)
        for name, entry in entries.items():
            if name.startswith("_") or entry is NULL:
                continue
            is_sparse = sparse is not None and name in sparse.value
            count = len(self.given)
            twin = (
                self._leaf(t.read(entry), True) if is_sparse else self._parameters(entry, depth + 1)
            )
            if twin is not None and len(self.given) > count:
                found[name] = twin
        if not found:
            return None
        self.parameters += range(first, len(self.given))
        entries |= {name: twin for name, (twin, _) in found.items()}
        twin_layer = t.allocate(Record(t.record(layer).cls, entries))
        self.twins.append(tuple_of(layer, twin_layer, containers.new_dict(t, dict(entries))))

        def build(t: Tracer, results: Iterator[Symbol]) -> Value:
            return containers.new_dict(
                t, {name: each(t, results) for name, (_, each) in found.items()}
            )

        return twin_layer, build


def write_back(t: Tracer, twins: Value) -> None:
    """Give each layer the attributes that were assigned on its twin."""
    assert is_tuple(twins)
    for triple in twins.parts:
        assert is_tuple(triple)
        layer, twin, first = triple.parts
        assert isinstance(layer, Ref) and isinstance(twin, Ref) and isinstance(first, Ref)
        for name, value in t.record(twin).entries.items():
            if not _is_same(value, t.record(first).entries.get(name, NULL)):
                containers.set_entry(t, storage_of(t, layer), name, value)


def _is_same(a: Value, b: Value) -> bool:
    if isinstance(a, Composite) and isinstance(b, Composite):
        return len(a.parts) == len(b.parts) and all(map(_is_same, a.parts, b.parts))
    return a.value is b.value if isinstance(a, Const) and isinstance(b, Const) else a == b
