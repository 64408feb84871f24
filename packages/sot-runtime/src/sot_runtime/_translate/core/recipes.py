"""Recipes: the calls that turn the translator's values into real Python objects.

Generated code follows a recipe when a value escapes, and the runtime follows one at an exit.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    GeneratorType,
    MethodType,
    TracebackType,
)
from typing import Any, NamedTuple

import numpy as np

from sot_runtime._native import _frames
from sot_sir import SourceFrame, Symbol

from .complex_values import COMPLEX_CLASSES, pack_complex
from .suspensions import OVER_DICTS, Paused, fill_generator, make_iterator, new_generator
from .values import (
    NULL,
    Composite,
    Const,
    Cursor,
    Maybe,
    Opaque,
    Record,
    Ref,
    Traced,
    Unread,
    Value,
)

# Each is made from a first argument, a tuple of others and a dict of keywords.
CONFIGURED_CALLABLES = (
    functools.partial,
    operator.itemgetter,
    operator.attrgetter,
    operator.methodcaller,
)


class Entangled(Exception):
    """An iterator that was left in parts turns out to be needed whole."""


def builtin_base(cls: type) -> type:
    return next(base for base in cls.__mro__ if base.__module__ == "builtins")


def _traceback(inner: TracebackType | None, at: SourceFrame) -> TracebackType:
    site: Any = at.site
    return TracebackType(inner, site.call(sys._getframe), site.offset, at.line)


def _configured(cls: type, first: Any, rest: tuple[Any, ...], named: dict[str, Any]) -> Any:
    return cls(first, *rest, **named)


def pack_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def pack_list(*items: Any) -> list[Any]:
    return list(items)


def either(value: np.generic, is_numpy: bool) -> Any:
    return value if is_numpy else value.item()


def _if_bound(bound: bool, value: Any) -> Any:
    return value if bound else _frames.NULL


class Step(NamedTuple):
    """A call on the results of earlier steps. Without a function, `operands` is the result."""

    function: Callable[..., Any] | None
    operands: Any


class Recipe:
    """Each step gives one object. A `Symbol` as a step's result stands for its run-time value."""

    def __init__(self, record_of: Callable[[Ref], Record]) -> None:
        self._record_of = record_of
        self._made: dict[Hashable, int] = {}
        self._paused: dict[Value, int] = {}
        self.steps: list[Step] = []
        self.leaves: dict[Symbol, int] = {}
        self.built: dict[Ref, int] = {}
        self.untyped: list[Opaque] = []

    def _call(self, function: Callable[..., Any], *operands: int) -> int:
        self.steps.append(Step(function, operands))
        return len(self.steps) - 1

    def _given(self, value: object) -> int:
        self.steps.append(Step(None, value))
        return len(self.steps) - 1

    def _leaf(self, symbol: Symbol) -> int:
        if symbol not in self.leaves:
            self.leaves[symbol] = self._given(None)
        return self.leaves[symbol]

    def add(self, value: Value) -> int:
        """The step that gives `value`."""
        match value:
            case Const():
                return self._given(value.value)
            case Traced(symbol, tag) if tag is not None:
                return self._call(either, self._leaf(symbol), self._leaf(tag))
            case Opaque(symbol, None):
                self.untyped.append(value)
                return self._leaf(symbol)
            case Traced(symbol) | Unread(symbol) | Opaque(symbol):
                return self._leaf(symbol)
            case Maybe(bound, inner):
                return self._call(_if_bound, self._leaf(bound), self.add(inner))
            case Composite():
                if value in self._paused:
                    raise Entangled
                if value not in self._made:
                    self._made[value] = self._composite(value)
                return self._made[value]
            case Ref():
                return self.built[value] if value in self.built else self._record(value)
        raise TypeError(f"no recipe for {value!r}")

    def can_pause(self, value: Value) -> bool:
        if isinstance(value, Composite):
            return (
                value.cls is tuple and value.whole is None and any(map(self.can_pause, value.parts))
            )
        if not isinstance(value, Ref) or value in self.built:
            return False
        record = self._record_of(value)
        if record.cls is Cursor and record.static in OVER_DICTS:
            return False  # only the real iterator can tell if the dict is resized meanwhile
        return record.cls in (Cursor, GeneratorType) and record.symbol is None

    def add_paused(self, value: Value) -> int:
        """Like `add`, but an iterator that no earlier step has made is left in parts."""
        if value in self._paused:
            return self._paused[value]
        if not self.can_pause(value):
            return self.add(value)
        if isinstance(value, Ref):
            variant, parts = self._record_of(value).static, self._record_of(value).items or ()
        else:
            assert isinstance(value, Composite)
            variant, parts = "tuple", value.parts
        paused = self._paused[value] = self._call(Paused, self._given(variant))
        packed = self._call(pack_tuple, *map(self.add_paused, parts))
        self._call(setattr, paused, self._given("parts"), packed)
        return paused

    def _composite(self, value: Composite) -> int:
        if value.whole is not None:
            return self._leaf(value.whole)
        constants = [part.value for part in value.parts if isinstance(part, Const)]
        if value.cls is tuple and len(constants) == len(value.parts):
            return self._given(tuple(constants))
        parts = [self.add(part) for part in value.parts]
        if value in self._made:  # a list among its parts led back to it
            return self._made[value]
        if value.cls is tuple:
            return self._call(pack_tuple, *parts)
        if value.cls in COMPLEX_CLASSES:
            return self._call(pack_complex, self._given(value.cls), *parts)
        if issubclass(value.cls, tuple):
            return self._call(tuple.__new__, self._given(value.cls), self._call(pack_tuple, *parts))
        if value.cls in (slice, range, MethodType, super):
            return self._call(value.cls, *parts)
        if value.cls is TracebackType:
            return self._call(_traceback, *parts)
        if value.cls in CONFIGURED_CALLABLES:
            return self._call(_configured, self._given(value.cls), *parts)
        if value.cls is BuiltinMethodType:
            return self._call(getattr, parts[0], self._given(value.name))
        return self._call(getattr(dict, value.name), parts[0])

    def _record(self, ref: Ref) -> int:
        record = self._record_of(ref)
        if record.symbol is not None:
            return self._leaf(record.symbol)
        if ref in self._paused:
            raise Entangled
        if record.cls is Cursor:
            parts = self._call(pack_tuple, *map(self.add, record.items or ()))
            self.built[ref] = self._call(make_iterator, self._given(record.static), parts)
        elif record.cls is GeneratorType:
            at = self._given(record.static)
            empty = self.built[ref] = self._call(new_generator, at)
            self._call(
                fill_generator,
                empty,
                at,
                self._call(pack_tuple, *map(self.add, record.items or ())),
            )
        elif record.cls is list:
            self._list(ref, record.items or ())
        elif record.cls is FunctionType:
            self._function(ref, record)
        elif record.cls is dict:
            self._fill(ref, self._call(dict), operator.setitem, record)
        elif record.cls is CellType:
            self._fill(ref, self._call(CellType), setattr, record)
        else:
            empty = self._call(builtin_base(record.cls).__new__, self._given(record.cls))
            self._fill(ref, empty, object.__setattr__, record)
            if issubclass(record.cls, StopIteration) and isinstance(
                args := record.entries["args"], Composite
            ):
                for value in args.parts[:1]:
                    self._call(setattr, empty, self._given("value"), self.add(value))
        return self.built[ref]

    def _fill(self, ref: Ref, empty: int, setter: Callable[..., Any], record: Record) -> None:
        self.built[ref] = empty  # before the contents, which may lead back to it
        for key, value in record.entries.items():
            if value is not NULL:
                self._call(setter, empty, self._given(key), self.add(value))

    def _list(self, ref: Ref, items: Sequence[Value]) -> None:
        if not any(isinstance(item, Ref | Composite) for item in items):
            self.built[ref] = self._call(pack_list, *map(self.add, items))
            return
        empty = self.built[ref] = self._call(pack_list)
        self._call(list.extend, empty, self._call(pack_tuple, *map(self.add, items)))

    def _function(self, ref: Ref, record: Record) -> None:
        closure = self.add(record.entries["__closure__"])
        if ref in self.built:  # its own cell led back to it
            return
        fixed = [self._given(part) for part in (*record.static, None, None)]
        function = self.built[ref] = self._call(FunctionType, *fixed, closure)
        for name, value in record.entries.items():
            if name != "__closure__":
                self._call(setattr, function, self._given(name), self.add(value))


def follow(steps: Sequence[Step], leaves: Sequence[int], values: Sequence[Any]) -> list[Any]:
    """Every step's result, given the values of the steps named by `leaves`."""
    results = [operands for _, operands in steps]
    for index, step in enumerate(leaves):  # no local holds a value, as a traceback may keep them
        results[step] = values[index]
    for index, (function, operands) in enumerate(steps):
        if function is not None:
            results[index] = function(*[results[operand] for operand in operands])
    return results
