"""How each object from outside is reached on entry, and the guards on what is found there."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import MemberDescriptorType
from typing import Any

import sot_guards as guards
from sot_guards import MISSING, ExprNodeBase, GuardBase, GuardNodeBase
from sot_runtime._native import _frames
from sot_runtime._where import Where
from sot_sir import Symbol

from .assumptions import Assumed
from .graph import Graph
from .values import (
    NULL,
    OBJECT,
    Unread,
    Value,
)


@dataclass(frozen=True, slots=True)
class Source:
    """How to reach an object on entry. `path` names the same route in every translation."""

    path: tuple[Hashable, ...]
    node: ExprNodeBase
    example: Any


def class_entry(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


class Routes:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._by_path: dict[Hashable, Unread] = {}
        self._read: dict[Symbol, Value] = {}  # those whose class is guarded already
        self._guards: dict[Hashable, Assumed] = {}
        self.sources: dict[Symbol, Source] = {}
        self.locate: Callable[[], Where | None] = lambda: None  # the line being translated
        self.finalised: set[Symbol] = set()  # slots whose objects run code when they are dropped

    # Routes

    def _reach(self, path: tuple[Hashable, ...], node: ExprNodeBase, example: Any) -> Unread:
        if path not in self._by_path:
            value = self._by_path[path] = Unread(self._graph.new_symbol(OBJECT))
            self.sources[value.symbol] = Source(path, node, example)
        return self._by_path[path]

    def _step(
        self, parent: Symbol, step: Hashable, node: Callable[[ExprNodeBase], ExprNodeBase], to: Any
    ) -> Unread:
        source = self.sources[parent]
        return self._reach((*source.path, step), node(source.node), to)

    def _optional(self, value: Unread, marker: object = MISSING) -> Value:
        """`value`, or NULL if it is absent, guarded either way."""
        source = self.sources[value.symbol]
        absent = source.example is marker
        if value.symbol not in self._read:
            sentinel = guards.ConstantExprNode(marker)
            test = guards.BinaryExprNode(source.node, sentinel, "is" if absent else "is not")
            self._assume((value.symbol, "present"), guards.ExprGuardNode(test), "present", source)
        return NULL if absent else value

    def example(self, symbol: Symbol) -> Any:
        return self.sources[symbol].example

    def slot(self, point: Hashable, index: int, name: str, example: Any) -> Unread:
        value = self._reach((point, index), guards.LocalVarExprNode(name, index), example)
        if class_entry(type(example), "__del__") is not MISSING:
            self.finalised.add(value.symbol)
        return value

    def unless_null(self, value: Unread) -> Value:
        """`value`, or NULL if its slot is empty, guarded either way."""
        return self._optional(value, _frames.NULL)

    def fixed(self, value: object) -> Unread:
        """An object that is the same on every call."""
        return self._reach((("object", id(value)),), guards.ConstantExprNode(value), value)

    def attribute(self, parent: Symbol, name: str) -> Unread:
        """An attribute that a builtin class always has."""
        example = getattr(self.example(parent), name)
        return self._step(parent, name, lambda n: guards.AttributeExprNode(n, name), example)

    def item(self, parent: Symbol, index: int) -> Unread:
        example = self.example(parent)[index]
        return self._step(parent, index, lambda n: guards.TupleItemExprNode(n, index), example)

    def entry(self, parent: Symbol, key: Hashable) -> Value:
        example = self.example(parent).get(key, MISSING)
        step = ("key", key)
        return self._optional(
            self._step(parent, step, lambda n: guards.DictLookupExprNode(n, key), example)
        )

    def instance_dict(self, parent: Symbol) -> Unread:
        example = object.__getattribute__(self.example(parent), "__dict__")
        return self._step(parent, "__dict__", guards.InstanceDictExprNode, example)

    def member(self, parent: Symbol, descriptor: MemberDescriptorType) -> Value:
        try:
            example = descriptor.__get__(self.example(parent))
        except AttributeError:
            example = MISSING
        step = descriptor.__name__
        return self._optional(
            self._step(parent, step, lambda n: guards.SlotExprNode(n, descriptor), example)
        )

    def cell_contents(self, parent: Symbol) -> Value:
        try:
            example = self.example(parent).cell_contents
        except ValueError:
            example = MISSING
        return self._optional(self._step(parent, "contents", guards.CellExprNode, example))

    def class_attribute(self, cls: type, name: str) -> Value:
        owner, example = self.fixed(cls).symbol, class_entry(cls, name)
        return self._optional(
            self._step(owner, name, lambda n: guards.TypeLookupExprNode(n, name), example)
        )

    # Guards

    def _assume(self, key: Hashable, guard: GuardNodeBase, aspect: str, *about: Source) -> None:
        if key not in self._guards:
            self._guards[key] = Assumed(guard, aspect, about, self.locate())

    def _require(self, symbol: Symbol, what: Hashable, guard: GuardBase) -> None:
        node = guards.LegacyGuardNode(guard, self.sources[symbol].node)
        aspect = what if isinstance(what, str) else "subclasses"
        self._assume((symbol, what), node, aspect, self.sources[symbol])

    def require_grad_mode(self) -> bool:
        enabled = guards.is_grad_enabled()
        self._assume("grad mode", guards.IsGradEnabledGuardNode(enabled), "grad-mode")
        return enabled

    def require_that(self, symbol: Symbol, test: Callable[[Any], bool]) -> None:
        self._require(symbol, "contents", guards.LambdaGuard(test))

    def require_identity(self, symbol: Symbol) -> Any:
        self._require(symbol, "identity", guards.IdMatchGuard(self.example(symbol)))
        return self.example(symbol)

    def require_class(self, symbol: Symbol) -> type:
        cls: type = type(self.example(symbol))
        if symbol not in self._read:
            self._require(symbol, "class", guards.TypeMatchGuard(cls))
        return cls

    def require_value(self, symbol: Symbol) -> Any:
        self._require(symbol, "value", guards.ValueMatchGuard(self.example(symbol)))
        return self.example(symbol)

    def require_length(self, symbol: Symbol) -> int:
        length = len(self.example(symbol))
        self._require(symbol, "length", guards.LengthMatchGuard(length))
        return length

    def require_keys(self, symbol: Symbol) -> tuple[Hashable, ...]:
        keys = tuple(self.example(symbol))
        self.require_value(self._step(symbol, "keys", guards.DictKeysExprNode, keys).symbol)
        return keys

    def require_relation(self, a: Symbol, relation: str, b: Symbol) -> None:
        test = guards.BinaryExprNode(self.sources[a].node, self.sources[b].node, relation)
        about = self.sources[a], self.sources[b]
        self._assume((a, relation, b), guards.ExprGuardNode(test), "sharing", *about)

    def require_not_of_class(self, symbol: Symbol, cls: type) -> None:
        operands = guards.TypeExprNode(self.sources[symbol].node), guards.ConstantExprNode(cls)
        guard = guards.ExprGuardNode(guards.BinaryExprNode(*operands, "is not"))
        self._assume((symbol, cls), guard, "class", self.sources[symbol])

    def require_distinct(self, symbols: Sequence[Symbol]) -> None:
        if len(symbols) > 1:
            about = [self.sources[symbol] for symbol in symbols]
            guard = guards.DistinctGuardNode([source.node for source in about])
            self._assume(tuple(symbols), guard, "sharing", *about)

    def require_subclass(self, cls: type, base: type) -> bool:
        """Ask an abstract base class, which a later `register` can make change its mind."""
        answer = issubclass(cls, base)
        if not answer:
            guard = guards.LambdaGuard(lambda abstract: not issubclass(cls, abstract))
            self._require(self.fixed(base).symbol, cls, guard)
        return answer
