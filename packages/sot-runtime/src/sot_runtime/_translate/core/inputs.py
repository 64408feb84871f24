"""What each object from outside is to the translator, once it is read and so guarded."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable
from random import Random
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

import numpy as np

import sot_guards as guards
from sot_guards import ExprNodeBase
from sot_infermeta import DataLayout, DistTensor, MetaTensor
from sot_sir import Symbol
from sot_symbolic import DimExpr

from . import library
from .assumptions import Assumption, describe_all
from .complex_values import COMPLEX_CLASSES
from .experience import Experience
from .graph import Graph
from .kinds import MAX_TUPLE, contents_of, is_named_tuple, is_plain_class, kind_of, kind_of_type
from .routes import Routes, Source, class_entry
from .standard_library import FACTORIES, OPAQUE_CLASSES
from .stops import MeetsShards
from .values import (
    INT,
    MAX_STATIC_SIZE,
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


class Inputs(Routes):
    def __init__(self, graph: Graph, experience: Experience) -> None:
        super().__init__(graph)
        self._experience = experience
        self._refs: dict[int, Ref] = {}
        self._sizes: list[tuple[dict[int, int], Source, ExprNodeBase, DimExpr]] = []
        self._int_nodes: dict[str, tuple[ExprNodeBase, str, Source]] = {}
        self._ref_numbers = itertools.count()
        self.records: dict[int, Record] = {}  # external objects as they are on entry
        self.written: set[type] = set()  # the classes of those that the program writes

    # What has stayed the same so far

    def require_layer(self, symbol: Symbol) -> None:
        """Tie the code to this layer and its mode, until a second layer shows that it varies."""
        source = self.sources[symbol]
        if not self._experience.varies((*source.path, "layer"), id(source.example)):
            self._require(symbol, "layer", guards.LayerMatchGuard(source.example))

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
            if self._experience.varies(source.path, source.example):
                return value
        self.pin(known.symbols)
        return Const(hint)

    def length_varies(self, symbol: Symbol) -> bool:
        return self._experience.varies(self.sources[symbol].path, len(self.example(symbol)))

    # The whole translation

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
