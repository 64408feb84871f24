"""Everything that comes from outside: where it came from, and the guards that reading it adds."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from types import BuiltinMethodType, CellType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

import sot_guards as guards
from sot_guards import MISSING, ExprNodeBase, GuardBase, GuardNodeBase
from sot_infermeta import DataLayout, DistTensor, MetaTensor
from sot_runtime._native import _frames
from sot_runtime._where import Where
from sot_sir import Symbol
from sot_symbolic import DimExpr

from . import library
from .assumptions import Assumed, Assumption, describe_all
from .complex_values import COMPLEX_CLASSES
from .experience import Experience
from .graph import Graph
from .kinds import MAX_TUPLE, contents_of, is_named_tuple, is_plain_class, kind_of, kind_of_type
from .standard_library import FACTORIES, OPAQUE_CLASSES
from .stops import MeetsShards
from .values import (
    INT,
    MAX_STATIC_SIZE,
    NULL,
    OBJECT,
    Composite,
    Const,
    Opaque,
    Record,
    Ref,
    Traced,
    Unread,
    Value,
    is_traced,
    literal,
)

_INT64 = (-(2**63), 2**63 - 1)
_STRING_CHANGES = 3  # a string that has had this many values is data, and no longer an option
_LAYOUTS = {
    "C": DataLayout.C,
    "F": DataLayout.F,
    "ordered": DataLayout.ORDERED,
    "any": DataLayout.ANY,
}


@dataclass(frozen=True, slots=True)
class Source:
    """How to reach an object on entry. `path` names the same route in every translation."""

    path: tuple[Hashable, ...]
    node: ExprNodeBase
    example: Any


def class_entry(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


def _itself(value: Any) -> Any:
    return value


def _has_fixed_methods(cls: type) -> bool:
    return (
        cls in (np.ndarray, np.ufunc, list, dict, defaultdict, Random)
        or cls in OPAQUE_CLASSES
        or is_plain_class(cls)
    )


def _is_compiled_method(method: MethodType) -> bool:
    """Cython's methods, such as a random generator's, bind as Python's do."""
    owner, function = type(method.__self__), method.__func__
    if not is_plain_class(owner) or type(function) is FunctionType:
        return False
    return any(function is each for each in vars(owner).values())


class Inputs:
    def __init__(self, graph: Graph, experience: Experience) -> None:
        self._graph, self._experience = graph, experience
        self._by_path: dict[Hashable, Unread] = {}
        self._read: dict[Symbol, Value] = {}
        self._guards: dict[Hashable, Assumed] = {}
        self._refs: dict[int, Ref] = {}
        self._sizes: list[tuple[dict[int, int], Source, ExprNodeBase, DimExpr]] = []
        self._int_nodes: dict[str, tuple[ExprNodeBase, str, Source]] = {}
        self._ref_numbers = itertools.count()
        self.sources: dict[Symbol, Source] = {}
        self.records: dict[int, Record] = {}  # external objects as they are on entry
        self.locate: Callable[[], Where | None] = lambda: None  # the line being translated
        self.finalised: set[Symbol] = set()  # slots whose objects run code when they are dropped
        self.written: set[type] = set()  # the classes of those that the program writes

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

    def require_layer(self, symbol: Symbol) -> None:
        """Tie the code to this layer and its mode, until a second layer shows that it varies."""
        layer = self.example(symbol)
        if (
            len(
                set(
                    self._experience.note((*self.sources[symbol].path, "layer"), id(layer)).values()
                )
            )
            == 1
        ):
            self._require(symbol, "layer", guards.LayerMatchGuard(layer))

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

    def pin(self, names: Iterable[str]) -> None:
        """Guard that these ints and sizes keep the values that they have in this call."""
        for name in sorted(names):
            guard = guards.ValueMatchGuard(self._graph.hints[name])
            node, aspect, source = self._int_nodes[name]
            self._assume(name, guards.LegacyGuardNode(guard, node), aspect, source)

    def settled_int(self, value: Value) -> Value:
        """A small int that is no argument and has never changed, as a constant. Else `value`."""
        known = value.type.value if isinstance(value, Traced) else None
        hint = None if known is None else self._graph.hint(known)
        if known is None or hint is None or abs(hint) > MAX_STATIC_SIZE:
            return value
        for name in known.symbols:
            source = self.sources.get(Symbol(name))
            if source is None or source.path[0] is None:
                return value
            history = self._experience.note(source.path, source.example)
            if len(set(history.values())) > 1:
                return value
        self.pin(known.symbols)
        return Const(hint)

    def length_varies(self, symbol: Symbol) -> bool:
        history = self._experience.note(self.sources[symbol].path, len(self.example(symbol)))
        return len(set(history.values())) > 1

    def arrays_overlap(self) -> bool:
        traced = (
            source for symbol, source in self.sources.items() if symbol.type and symbol.type.ndim
        )
        arrays = [source.example for source in itertools.islice(traced, 64)]
        return any(itertools.starmap(np.may_share_memory, itertools.combinations(arrays, 2)))

    def assumptions(self) -> list[Assumption]:
        for cls in sorted(self.written, key=repr):
            # A write is noted for one object only, so no other route may lead to that object.
            self.require_distinct(
                [r.symbol for r in self.records.values() if r.cls is cls and r.symbol]
            )
        return describe_all(self._guards.values(), self.sources.values())

    def forget(self) -> None:
        """The user's objects must not wait for the cycle collector."""
        for table in (self.sources, self._guards, self._int_nodes, self._sizes):
            table.clear()

    # Reading

    def new_ref(self) -> Ref:
        return Ref(next(self._ref_numbers))

    def read(self, value: Unread) -> Value:
        symbol = value.symbol
        if symbol not in self._read:
            self._guards.pop((symbol, "present"), None)
            self._read[symbol] = self._classify(symbol, self.example(symbol))
        return self._read[symbol]

    def _classify(self, symbol: Symbol, example: Any) -> Value:
        cls: Any = type(example)
        if (
            example is None
            or example is ...
            or example is NotImplemented
            or cls is bool
            or library.is_fixture(example)
        ):
            return Const(self.require_identity(symbol))
        if cls in (str, bytes, complex) or issubclass(cls, np.dtype):
            history = self._experience.note(self.sources[symbol].path, hash(literal(example)))
            if len(set(history.values())) <= _STRING_CHANGES or issubclass(cls, np.dtype):
                return Const(self.require_value(symbol))
        if cls is int and _INT64[0] <= example <= _INT64[1]:
            return self._int(symbol, example)

        self.require_class(symbol)
        if cls is np.ndarray:
            return self._array(symbol, example)
        if issubclass(cls, DistTensor) and not self._experience.on_gpu:
            return self._sharded(symbol, example)
        if cls is np.memmap and not example.dtype.hasobject:  # see `arrays/memory_maps.py`
            array = self._array(symbol, example.view(np.ndarray))
            return Opaque(array.symbol if isinstance(array, Traced) else symbol, cls)
        if cls in COMPLEX_CLASSES:
            pair = (Traced(self._graph.complex_part(symbol, imag)) for imag in (False, True))
            return Composite(cls, tuple(pair), whole=symbol)
        if cls is BuiltinMethodType and _has_fixed_methods(type(example.__self__)):
            owner, name = (self.attribute(symbol, name) for name in ("__self__", "__name__"))
            self.require_class(owner.symbol)
            return Composite(cls, (owner,), self.require_value(name.symbol), whole=symbol)
        if cls is MethodType and _is_compiled_method(example):
            owner, function = (self.attribute(symbol, name) for name in ("__self__", "__func__"))
            self.require_class(owner.symbol)
            name = self.require_identity(function.symbol).__name__
            return Composite(BuiltinMethodType, (owner,), name, whole=symbol)
        if cls in (slice, range, MethodType):
            names = ("__func__", "__self__") if cls is MethodType else ("start", "stop", "step")
            return Composite(cls, tuple(self.attribute(symbol, n) for n in names), whole=symbol)
        if (cls is tuple or is_named_tuple(cls)) and len(example) <= MAX_TUPLE:
            parts = tuple(self.item(symbol, i) for i in range(self.require_length(symbol)))
            return Composite(cls, parts, whole=symbol)
        if is_plain_class(cls):
            type_ = MetaTensor.of(example)
            if is_traced(type_):
                return self._typed(symbol, type_)
            self._graph.kinds[symbol] = kind_of(example)
            return Opaque(symbol, cls)
        if cls in OPAQUE_CLASSES or (cls is defaultdict and self._has_plain_factory(symbol)):
            if cls in (set, frozenset, deque):
                self._graph.kinds[symbol] = contents_of(example)
            return Opaque(symbol, cls)
        return self._mutable(symbol, example)

    def _has_plain_factory(self, symbol: Symbol) -> bool:
        factory = self.attribute(symbol, "default_factory").symbol
        if not any(self.example(factory) is plain for plain in FACTORIES):
            return False
        self.require_identity(factory)
        return True

    def _typed(self, symbol: Symbol, type_: MetaTensor) -> Traced:
        typed = self._graph.new_symbol(type_)
        self.sources[typed] = self.sources[symbol]
        return Traced(typed)

    def _int(self, symbol: Symbol, example: int) -> Traced:
        self._require(symbol, "range", guards.IntRangeMatchGuard(*_INT64))
        typed = self._typed(symbol, INT)
        self._graph.hints[typed.symbol.name] = example
        self._int_nodes[typed.symbol.name] = (source := self.sources[symbol]).node, "value", source
        return typed

    def _array(self, symbol: Symbol, example: np.ndarray[Any, Any]) -> Value:
        self._require(symbol, "dtype", guards.NumPyDtypeMatchGuard(example.dtype))
        if example.dtype.hasobject:
            return self._mutable(symbol, example)
        layout = guards.array_layout(example)
        self._require(symbol, "layout", guards.NumPyArrayLayoutMatchGuard(layout))
        is_wide = (
            example.dtype.char == "D" and example.dtype.isnative and not example.dtype.metadata
        )
        type_ = MetaTensor.of(example.real if is_wide else example)
        if not (layout in _LAYOUTS and is_traced(type_)):
            self.require_value(self.attribute(symbol, "ndim").symbol)
            self._graph.kinds[symbol] = kind_of(example)
            return Opaque(symbol, np.ndarray)

        source = self.sources[symbol]
        histories = [
            self._experience.note((*source.path, example.ndim, axis), size)
            for axis, size in enumerate(example.shape)
        ]
        static = [
            size < 2 or (size <= MAX_STATIC_SIZE and len(set(history.values())) == 1)
            for size, history in zip(example.shape, histories, strict=True)
        ]
        pattern = [size if fixed else -1 for size, fixed in zip(example.shape, static, strict=True)]
        self._require(symbol, "shape", guards.NumPyArrayShapeMatchGuard(pattern, 2))
        shape = [
            size if static[axis] else self._size(source, axis, histories[axis])
            for axis, size in enumerate(example.shape)
        ]
        array = self._typed(symbol, MetaTensor(example.dtype, shape, _LAYOUTS[layout]))
        if not is_wide:
            return array
        # It is opened once and for all, and not on each trip of a loop over its elements.
        self._graph.kinds[array.symbol] = kind_of_type(array.type)
        return Opaque(array.symbol, np.ndarray)

    def _sharded(self, symbol: Symbol, example: Any) -> Value:
        """It is typed as the whole array. All its sizes are fixed, since a rank's own block may be
        the same for two wholes, and no rank may reuse code where another compiles anew."""
        if not self._experience.is_sharded:
            raise MeetsShards
        source, itself = self.sources[symbol], guards.ConstantExprNode(_itself)
        guard = guards.TensorDistMetaMatchGuardNode(example, source.node, itself)
        self._assume((symbol, "sharding"), guard, "sharding", source)
        for name in ("dtype", "shape", "strides"):
            self.require_value(self.attribute(symbol, name).symbol)
        type_ = MetaTensor(example.dtype, example.shape, example.layout)
        if is_traced(type_):
            return self._typed(symbol, type_)
        self._graph.kinds[symbol] = kind_of(example)
        return Opaque(symbol, np.ndarray)

    def _size(self, source: Source, axis: int, history: dict[int, int]) -> DimExpr:
        """A symbol for a size. Sizes that have always been equal share one, so that they fuse."""
        node = guards.ArrayDimExprNode(source.node, axis)
        for other, other_source, other_node, size in self._sizes:
            if all(other.get(when, seen) == seen for when, seen in history.items()):
                test = guards.BinaryExprNode(node, other_node, "==")
                guard = guards.ExprGuardNode(test)
                self._assume((source.path, axis), guard, "shape", other_source, source)
                return size
        size = self._graph.new_size(at_least=2)
        (name,) = size.symbols
        self._graph.hints[name] = source.example.shape[axis]
        self._int_nodes[name] = node, "shape", source
        self._sizes.append((history, source, node, size))
        return size

    def function(self, function: FunctionType) -> Ref:
        """A function to be inlined, even if it is a library's and is otherwise only an identity."""
        return self._mutable(self.fixed(function).symbol, function)

    def _mutable(self, symbol: Symbol, example: Any) -> Ref:
        if (ref := self._refs.get(id(example))) is not None:
            first = self.records[ref.id].symbol
            assert first is not None
            self.require_relation(symbol, "is", first)
            return ref
        ref = self._refs[id(example)] = self.new_ref()
        static = None
        if type(example) is FunctionType:
            names = ("__code__", "__globals__")
            static = tuple(self.require_identity(self.attribute(symbol, n).symbol) for n in names)
        self.records[ref.id] = Record(
            type(example), items=None, static=static, symbol=symbol, external=True, complete=False
        )
        return ref

    def original_entry(self, record: Record, key: Any) -> Value:
        """What an external object held under `key` on entry, or NULL."""
        assert record.symbol is not None
        if record.cls is dict:
            return self.entry(record.symbol, key)
        if record.cls is CellType:
            return self.cell_contents(record.symbol)
        if record.cls is FunctionType:
            return self.attribute(record.symbol, key)
        return self.member(record.symbol, class_entry(record.cls, key))
