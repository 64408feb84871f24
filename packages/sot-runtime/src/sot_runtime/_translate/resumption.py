"""The frames from which a continuation starts, made from what an exit handed back."""

from __future__ import annotations

from collections.abc import Sequence
from types import GeneratorType
from typing import Any

from sot_sir import Symbol

from .core.exits import Place
from .core.state import Frame
from .core.suspensions import Paused, Suspension
from .core.tracer import Tracer
from .core.values import Const, Cursor, Record, Ref, Unread, Value, tuple_of


class _Resumer:
    """Takes up what was left in parts, and guards that everything else is whole."""

    def __init__(self, t: Tracer) -> None:
        self._t, self._inputs = t, t.inputs
        self.taken: dict[int, tuple[Symbol, Value]] = {}

    def value(self, value: Value) -> Value:
        if not isinstance(value, Unread):
            return value
        inputs, symbol = self._inputs, value.symbol
        example = inputs.example(symbol)
        if type(example) is not Paused:
            inputs.require_not_of_class(symbol, Paused)
            return value
        if id(example) in self.taken:
            inputs.require_relation(symbol, "is", self.taken[id(example)][0])
            return self.taken[id(example)][1]
        inputs.require_class(symbol)
        variant = self._variant(inputs.attribute(symbol, "variant").symbol)
        if variant == "tuple":
            self.taken[id(example)] = symbol, tuple_of(*self._parts(symbol))
        else:
            cls = GeneratorType if isinstance(variant, Suspension) else Cursor
            ref = self._t.allocate(Record(cls, static=variant))
            self.taken[id(example)] = symbol, ref
            parts = self._parts(symbol)
            if variant == "range" and example.parts[2] == 1 and isinstance(parts[2], Unread):
                parts[2] = Const(inputs.require_value(parts[2].symbol))  # loops gain by knowing it
            self._t.update(ref, items=tuple(parts))
        return self.taken[id(example)][1]

    def _variant(self, symbol: Symbol) -> Any:
        inputs = self._inputs
        if inputs.require_class(symbol) is str:
            return inputs.require_value(symbol)
        inputs.require_identity(inputs.attribute(symbol, "code").symbol)
        for name in ("namespace", "pc"):
            inputs.require_value(inputs.attribute(symbol, name).symbol)
        self._t.closes_generators |= inputs.example(symbol).must_close
        return inputs.example(symbol)

    def _parts(self, symbol: Symbol) -> list[Value]:
        inputs = self._inputs
        parts = inputs.attribute(symbol, "parts").symbol
        items = (inputs.item(parts, index) for index in range(inputs.require_length(parts)))
        return [self.value(inputs.unless_null(item)) for item in items]


def take_up(t: Tracer, places: Sequence[Place], slots: Sequence[Sequence[Any]]) -> list[Frame]:
    point = tuple((place.code.original, place.pc) for place in places)
    resumer, frames, index = _Resumer(t), [], 0
    for place, contents in zip(places, slots, strict=True):
        names = place.code.slots.names
        values = []
        for offset, example in enumerate(contents):
            name = names[offset] if offset < len(names) else "<stack>"
            slot = t.inputs.slot(point, index + offset, name, example)
            values.append(resumer.value(t.inputs.unless_null(slot)))
        index += len(values)
        generator = values.pop() if place.in_generator else None
        assert generator is None or isinstance(generator, Ref)
        own, stack = tuple(values[: len(names)]), tuple(values[len(names) :])
        flags = place.discards, place.repeats
        frames.append(Frame(place.code, place.globals, place.pc, own, stack, *flags, generator))
    t.inputs.require_distinct([symbol for symbol, _ in resumer.taken.values()])
    return frames
