"""Merging paths: one state that stands for several, with block parameters where they differ."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from types import GeneratorType
from typing import Any

import numpy as np

from sot_infermeta import MetaTensor, ValueKind
from sot_sir import Jump, Symbol
from sot_symbolic import DimExpr

from .arrays import arithmetic
from .core import unlike
from .core.complex_values import in_parts
from .core.in_graph import list_items
from .core.kinds import Empty, ListKind, weakest_layout
from .core.state import Frame, State
from .core.tracer import Tracer
from .core.unlike import Boxing
from .core.values import (
    BOOL,
    FALSE,
    NULL,
    OBJECT,
    TRUE,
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
    is_array,
    is_python,
    literal,
    numpy_scalar,
    scalar_type,
)
from .python import containers

_HOLE = Const(None)  # what an unbound local holds: it fits any type, and is never read
_TAGGABLE = (np.bool_, np.int64, np.float64)
_MAX_FACTS = 256  # the latest, which outlast a join. Keeping all would take quadratic time


class Mismatch(Exception):
    """The states cannot merge as they are. They may once `refs`, one for each, are real objects,
    and if `forget`, once what those hold is left to the run."""

    def __init__(self, refs: Sequence[Ref] = (), forget: bool = False) -> None:
        self.refs, self.forget = refs, forget


def _key(value: Value) -> Hashable:
    return literal(value.value) if isinstance(value, Const) and value is not _HOLE else value


def _spelling(key: object) -> Hashable:
    """Tells apart the keys that a dict takes for one, such as 1, 1.0 and True."""
    return tuple(map(_spelling, key)) if type(key) is tuple else literal(key)


def _only(values: Sequence[Any]) -> Any:
    if any(value != values[0] for value in values):
        raise Mismatch
    return values[0]


def _only_object(values: Sequence[Any]) -> Any:
    _only(list(map(id, values)))
    return values[0]


class _Walk:
    """Goes through several states side by side. A subclass deals with the leaves that differ."""

    def __init__(self, t: Tracer, states: Sequence[State]) -> None:
        self.t, self.states = t, states
        self.heap: dict[int, Record] = {}
        self._refs: dict[tuple[Ref, ...], Ref] = {}
        self._visited: list[set[Ref]] = [set() for _ in states]
        self._composites: dict[tuple[Value, ...], Value] = {}

    def leaf(self, values: Sequence[Value]) -> Value:
        raise NotImplementedError

    def is_settled(self, value: Value) -> bool:
        """Whether a leaf that is the same in every state needs nothing more."""
        return True

    def frames(self) -> list[Frame]:
        _only([len(state.callers) for state in self.states])
        frames = list(map(self._frame, zip(*(state.frames for state in self.states), strict=True)))
        written = {key for s in self.states for key, record in s.heap.items() if record.external}
        for key in sorted(written):
            self._ref([Ref(key)] * len(self.states))
        return frames

    def _frame(self, frames: Sequence[Frame]) -> Frame:
        _only([(f.code, f.pc, id(f.globals), len(f.stack)) for f in frames])
        first = frames[0]
        if first is not self.states[0].frame:
            _only([(frame.discards, frame.repeats) for frame in frames])
        live = -1 if any(map(self.t.unclosed, self.states)) else first.code.live[first.pc]
        slots = []
        for slot, values in enumerate(zip(*(frame.locals for frame in frames), strict=True)):
            slots.append(self._local(values) if live >> slot & 1 else self._dead(values))
        stack = map(self.value, zip(*(frame.stack for frame in frames), strict=True))
        owners = [frame.generator for frame in frames if frame.generator is not None]
        return first._replace(
            locals=tuple(slots),
            stack=tuple(stack),
            generator=self._ref(owners) if owners else None,
            handling=self.value([frame.handling for frame in frames]),
        )

    def _dead(self, values: Sequence[Value]) -> Value:
        """Only a graph break can see a dead local, so it is kept only if that is free."""
        is_leaf = isinstance(values[0], Const | Traced | Unread | Opaque)
        return values[0] if is_leaf and len(set(map(_key, values))) == 1 else NULL

    def _local(self, values: Sequence[Value]) -> Value:
        bound = [value is not NULL and not isinstance(value, Maybe) for value in values]
        if all(bound) or all(value is NULL for value in values):
            return self.value(values)
        flags = [
            Traced(value.bound) if isinstance(value, Maybe) else Const(value is not NULL)
            for value in values
        ]
        inner = [v.value if isinstance(v, Maybe) else _HOLE if v is NULL else v for v in values]
        flag = self.value(flags)
        assert isinstance(flag, Traced)
        return Maybe(flag.symbol, self.value(inner))

    def value(self, values: Sequence[Value]) -> Value:
        first = values[0]
        is_leaf = not isinstance(first, Composite | Ref)
        if is_leaf and len(set(map(_key, values))) == 1 and self.is_settled(first):
            return first
        values = [self.t.inputs.read(v) if isinstance(v, Unread) else v for v in values]
        if len(set(map(_key, values))) > 1:
            values = list(map(in_parts, values))
        if len(refs := [v for v in values if isinstance(v, Ref)]) == len(values):
            return self._ref(refs)
        if len(composites := [v for v in values if isinstance(v, Composite)]) == len(values):
            if (key := tuple(composites)) not in self._composites:
                self._composites[key] = self._composite(composites)
            return self._composites[key]
        if refs or composites or NULL in values:
            raise Mismatch
        present = {_key(value): value for value in values if value is not _HOLE}
        if len(present) == 1:
            (only,) = present.values()
            if isinstance(only, Const) or (_HOLE not in values and self.is_settled(only)):
                return only
        return self.leaf(values)

    def _composite(self, values: Sequence[Composite]) -> Value:
        first = values[0]
        _only([(value.cls, value.name, len(value.parts)) for value in values])
        parts = tuple(map(self.value, zip(*(value.parts for value in values), strict=True)))
        is_one = all(
            value is first or (first.whole and value.whole == first.whole) for value in values
        )
        if is_one and parts == first.parts:
            return first
        if not is_one and first in self.t.compared:
            raise Mismatch
        if not is_one and self.t.experience.tells_tuples_apart:
            raise Mismatch
        merged = self.rebuilt(first, parts)
        if not is_one or first in self.t.blended:
            self.t.blended.add(merged)
        return merged

    def rebuilt(self, first: Composite, parts: tuple[Value, ...]) -> Value:
        return Composite(first.cls, parts, first.name)

    def _ref(self, refs: Sequence[Ref]) -> Ref:
        if (key := tuple(refs)) in self._refs:
            return self._refs[key]
        for ref, visited in zip(refs, self._visited, strict=True):
            if ref in visited:  # two objects in one state are a single object in another
                raise Mismatch
            visited.add(ref)
        records = [self.t.record(ref, state) for ref, state in zip(refs, self.states, strict=True)]
        first = records[0]
        _only_object([record.cls for record in records])
        if any(record.external for record in records):
            _only(refs)
        merged = self._refs[key] = refs[0] if len(set(refs)) == 1 else self.t.inputs.new_ref()
        if any(merged.id in state.heap for state in self.states) or not first.external:
            self.heap[merged.id] = self._record(refs, records)
        return merged

    def _record(self, refs: Sequence[Ref], records: Sequence[Record]) -> Record:
        first = records[0]
        statics = [record.static for record in records]
        if first.cls is dict and len(set(statics)) > 1:
            raise Mismatch(refs, forget=True)
        _only([tuple(map(id, s)) if isinstance(s, tuple) else s for s in statics])
        lists = refs if first.cls is list else ()
        if len({record.symbol is None for record in records}) > 1:
            raise Mismatch(() if first.cls in (Cursor, GeneratorType) else refs)
        symbol = first.symbol
        if symbol is not None:
            merged = self.value([Opaque(record.symbol or symbol, first.cls) for record in records])
            assert isinstance(merged, Opaque)
            symbol = merged.symbol

        contents = [record.items for record in records]
        if lists and len({record.complete for record in records}) > 1:
            contents = [
                self._list_items(ref, state) for ref, state in zip(refs, self.states, strict=True)
            ]
        known = [items for items in contents if items is not None]
        if known and (len(known) < len(records) or len(set(map(len, known))) > 1):
            raise Mismatch(lists, forget=True)
        merge = self._local if first.cls is GeneratorType else self.value
        items = tuple(map(merge, zip(*known, strict=True))) if known else None
        complete = any(record.complete for record in records)
        entries = {} if lists or containers.is_run_time(first) else self._entries(records, complete)
        return self.recorded(
            replace(first, entries=entries, items=items, symbol=symbol, complete=complete), first
        )

    def recorded(self, merged: Record, first: Record) -> Record:
        return merged

    def _list_items(self, ref: Ref, state: State) -> tuple[Value, ...] | None:
        record = self.t.record(ref, state)
        if not record.complete and any(
            self.t.record(ref, s).items is not None for s in self.states
        ):
            self.t.begin(state)
            return list_items(self.t, ref)
        return record.items

    def _added_keys(self, record: Record) -> list[Hashable]:
        """Those that an outside dict did not have on entry, in their order."""
        if record.cls is not dict or record.symbol is None:
            return []
        original = self.t.inputs.example(record.symbol)
        return [_spelling(key) for key in record.entries if key not in original]

    def _entries(self, records: Sequence[Record], complete: bool) -> dict[Any, Value]:
        if complete:
            is_dict = records[0].cls is dict
            tables = [
                containers.noted_entries(self.t, r) if is_dict else r.entries for r in records
            ]
            _only([list(map(_spelling, table)) for table in tables])
            keys = list(tables[0])
        else:
            _only(list(map(self._added_keys, records)))
            keys = list({key: None for record in records for key in record.entries})
            tables = [
                {k: r.entries.get(k) or self.t.inputs.original_entry(r, k) for k in keys}
                for r in records
            ]
        return {key: self.value([table[key] for table in tables]) for key in keys}


def _pass(t: Tracer, parameter: Value, value: Value) -> dict[Symbol, Symbol]:
    """The arguments with which one edge gives `value` to the parameters behind `parameter`."""
    assert isinstance(parameter, Traced | Opaque)
    symbols = [parameter.symbol]
    if isinstance(parameter, Traced) and parameter.tag is not None:
        symbols.append(parameter.tag)
    if value is _HOLE:
        return {symbol: t.emit("undefined", like=symbol.type) for symbol in symbols}
    if isinstance(parameter, Opaque):
        return {parameter.symbol: t.box(value)}
    if parameter.tag is None:
        return {parameter.symbol: t.operand(value)}
    parts = arithmetic.with_tag(t, value, TRUE), arithmetic.tag_of(value)
    return dict(zip(symbols, map(t.operand, parts), strict=True))


def _jump(
    t: Tracer, state: State, target: int, params: Sequence[Symbol], given: dict[Value, Value]
) -> None:
    t.begin(state)
    arguments: dict[Symbol, Symbol] = {}
    for parameter, value in given.items():
        arguments |= _pass(t, parameter, value)
    t.graph.end(state.block, Jump(target, tuple(arguments[symbol] for symbol in params)))


class Join(_Walk):
    """The most exact state that describes all of `states`. Making it emits nothing."""

    def __init__(
        self, t: Tracer, states: Sequence[State], real: int, boxing: Boxing = Boxing.NEVER
    ) -> None:
        """Only the first `real` states lead here. The rest just widen the result.

        `boxing` says whether numbers of unlike classes merge too, as objects.
        """
        super().__init__(t, states)
        self.boxing = boxing
        self.params: list[Symbol] = []
        self.fresh_sizes: set[DimExpr] = set()
        self._leaves: dict[tuple[Hashable, ...], tuple[Value, Sequence[Value]]] = {}
        self._sizes: dict[tuple[DimExpr | None, ...], DimExpr] = {}
        frames = self.frames()

        first, *others = states[:real]
        facts = list(first.facts.items())[-_MAX_FACTS:]
        for other in others:
            facts = list(filter(other.facts.items().__contains__, facts))
        shared = real == len(states) and all(s.checkpoint is first.checkpoint for s in others)
        self.block = t.graph.builder.new_block(self.params)
        self.state = State(
            tuple(frames[:-1]),
            frames[-1],
            self.heap,
            dict(facts),
            self.block,
            first.checkpoint if shared else None,
            first.call_stack,
        )

    def link(self, index: int) -> None:
        """End the block of `states[index]` with a jump here."""
        given = {merged: values[index] for merged, values in self._leaves.values()}
        _jump(self.t, self.states[index], self.block, self.params, given)

    def link_back(self, state: State, fit: Fit) -> None:
        _jump(self.t, state, self.block, self.params, fit.given)

    def _param(self, type_: MetaTensor) -> Symbol:
        self.params.append(self.t.graph.new_symbol(type_))
        return self.params[-1]

    def _size(self, sizes: tuple[DimExpr | None, ...], at_least: int | None) -> DimExpr:
        """None is the size of a hole. Sizes that agree on each path get one symbol."""
        present = set(sizes) - {None}
        only = present.pop()
        if not present and only is not None and (None not in sizes or only.constant is not None):
            return only
        if sizes not in self._sizes:
            self._sizes[sizes] = self.t.graph.new_size(at_least)
            self.fresh_sizes.add(self._sizes[sizes])
        return self._sizes[sizes]

    def leaf(self, values: Sequence[Value]) -> Value:
        key = tuple(map(_key, values))
        if key not in self._leaves:
            self._leaves[key] = self._parameter_for(values), values
        return self._leaves[key][0]

    def _parameter_for(self, values: Sequence[Value]) -> Value:
        present = [value for value in values if value is not _HOLE]
        if form := unlike.common_form(self.t, present, self.boxing):
            return replace(form, symbol=self._param(OBJECT))
        if any(map(unlike.is_undecided, present)):
            raise Mismatch
        if any(isinstance(value, Opaque) for value in present):
            return self._object(present)
        types = [v.type if is_array(v) else scalar_type(v) for v in present]
        known = [type_ for type_ in types if type_ is not None]
        if len(known) < len(types):
            raise Mismatch
        dtype, rank = _only([(type_.dtype, type_.ndim) for type_ in known])
        each = iter(known)
        by_edge = [None if value is _HOLE else next(each) for value in values]
        if _only([type_.kind is ValueKind.ARRAY for type_ in known]):
            shape = [
                self._size(
                    tuple(None if type_ is None else type_.shape[axis] for type_ in by_edge), 0
                )
                for axis in range(rank)
            ]
            layout = known[0].layout
            for type_ in known:
                layout = weakest_layout(layout, type_.layout)
            return Traced(self._param(MetaTensor(dtype, shape, layout)))
        tags = set(map(arithmetic.tag_of, present))
        if tags == {FALSE} and known[0].value is not None:
            value = self._size(
                tuple(None if type_ is None else type_.value for type_ in by_edge), None
            )
            return Traced(self._param(known[0].replace(value=value)))
        if tags in ({FALSE}, {TRUE}):
            return Traced(self._param(known[0]))
        assert dtype in _TAGGABLE
        return Traced(self._param(numpy_scalar(dtype)), self._param(BOOL))

    def _object(self, values: Sequence[Value]) -> Value:
        objects = [value for value in values if isinstance(value, Opaque)]
        classes = {value.cls for value in objects}
        classes |= {type(value.value) for value in values if isinstance(value, Const)}
        if None not in classes and (len(classes) > 1 or any(isinstance(v, Traced) for v in values)):
            raise Mismatch
        symbol = self._param(OBJECT)
        kinds = self.t.graph.kinds
        if objects[0].symbol in kinds:
            kinds[symbol] = kinds[objects[0].symbol]
        for other in objects[1:]:  # a list that is empty on one path tells nothing of its items
            ours, theirs = kinds.get(symbol), kinds.get(other.symbol)
            if (
                isinstance(ours, ListKind)
                and isinstance(theirs, ListKind)
                and ours.element is Empty
            ):
                kinds[symbol] = replace(ours, element=theirs.element)
        origins = frozenset().union(*(value.origins for value in objects))
        return Opaque(symbol, None if None in classes else objects[0].cls, origins)


class Fit(_Walk):
    """Shows that a loop's header describes the state on a back edge, or raises `Mismatch`."""

    def __init__(self, t: Tracer, header: Join, state: State) -> None:
        super().__init__(t, [header.state, state])
        self._header, self._params = header, set(header.params)
        self._sizes: dict[DimExpr, DimExpr] = {}
        self.given: dict[Value, Value] = {}
        self.frames()

    def is_settled(self, value: Value) -> bool:
        return not (isinstance(value, Traced | Opaque) and value.symbol in self._params)

    def _dead(self, values: Sequence[Value]) -> Value:
        if values[0] is not NULL and _key(values[0]) != _key(values[1]):
            raise Mismatch
        return NULL

    def _local(self, values: Sequence[Value]) -> Value:
        merged = super()._local(values)
        if isinstance(merged, Maybe) and not isinstance(values[0], Maybe):
            raise Mismatch
        return merged

    def rebuilt(self, first: Composite, parts: tuple[Value, ...]) -> Value:
        if first.whole is not None:
            raise Mismatch
        return first

    def recorded(self, merged: Record, first: Record) -> Record:
        if merged.complete != first.complete or merged.entries.keys() != first.entries.keys():
            raise Mismatch
        return merged

    def _size(self, expected: DimExpr, actual: DimExpr) -> None:
        if expected in self._header.fresh_sizes:
            expected = self._sizes.setdefault(expected, actual)
        _only([expected, actual])

    def leaf(self, values: Sequence[Value]) -> Value:
        parameter, value = values
        if self.is_settled(parameter):
            raise Mismatch
        _only([_key(self.given.setdefault(parameter, value)), _key(value)])
        if value is _HOLE:
            return parameter
        if isinstance(parameter, Opaque):
            cls = type(value.value) if isinstance(value, Const) else getattr(value, "cls", None)
            if parameter.cls not in (None, cls):
                raise Mismatch
            boxing = self._header.boxing
            if parameter.alternatives and not unlike.admits(self.t, parameter, value, boxing):
                raise Mismatch
            return parameter
        assert isinstance(parameter, Traced)
        expected, actual = parameter.type, value.type if is_array(value) else scalar_type(value)
        if actual is None or (expected.dtype, expected.ndim) != (actual.dtype, actual.ndim):
            raise Mismatch
        if is_array(parameter) != is_array(value) or not actual.layout.implies(expected.layout):
            raise Mismatch
        if parameter.tag is None:
            _only([arithmetic.tag_of(parameter), arithmetic.tag_of(value)])
        for pair in zip(expected.shape, actual.shape, strict=True):
            self._size(*pair)
        if is_python(expected) and expected.value is not None and actual.value is not None:
            self._size(expected.value, actual.value)
        return parameter
