"""Going through the frames and heaps of several paths at once, to find where they differ."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from types import GeneratorType
from typing import Any

from .core.complex_values import in_parts
from .core.in_graph import list_items
from .core.state import Frame, State
from .core.tracer import Tracer
from .core.values import (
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
    literal,
)
from .python import containers

HOLE = Const(None)  # what an unbound local holds: it fits any type, and is never read


class Mismatch(Exception):
    """The states cannot merge as they are. They may once `refs`, one for each, are real objects,
    and if `forget`, once what those hold is left to the run."""

    def __init__(self, refs: Sequence[Ref] = (), forget: bool = False) -> None:
        self.refs, self.forget = refs, forget


def merge_key(value: Value) -> Hashable:
    return literal(value.value) if isinstance(value, Const) and value is not HOLE else value


def _spelling(key: object) -> Hashable:
    """Tells apart the keys that a dict takes for one, such as 1, 1.0 and True."""
    return tuple(map(_spelling, key)) if type(key) is tuple else literal(key)


def agreed(values: Sequence[Any]) -> Any:
    if any(value != values[0] for value in values):
        raise Mismatch
    return values[0]


def _agreed_object(values: Sequence[Any]) -> Any:
    agreed(list(map(id, values)))
    return values[0]


class Walk:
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
        agreed([len(state.callers) for state in self.states])
        frames = list(map(self._frame, zip(*(state.frames for state in self.states), strict=True)))
        written = {key for s in self.states for key, record in s.heap.items() if record.external}
        for key in sorted(written):
            self._ref([Ref(key)] * len(self.states))
        return frames

    def _frame(self, frames: Sequence[Frame]) -> Frame:
        agreed([(f.code, f.pc, id(f.globals), len(f.stack)) for f in frames])
        first = frames[0]
        if first is not self.states[0].frame:
            agreed([(frame.discards, frame.repeats) for frame in frames])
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
        return values[0] if is_leaf and len(set(map(merge_key, values))) == 1 else NULL

    def _local(self, values: Sequence[Value]) -> Value:
        bound = [value is not NULL and not isinstance(value, Maybe) for value in values]
        if all(bound) or all(value is NULL for value in values):
            return self.value(values)
        flags = [
            Traced(value.bound) if isinstance(value, Maybe) else Const(value is not NULL)
            for value in values
        ]
        inner = [v.value if isinstance(v, Maybe) else HOLE if v is NULL else v for v in values]
        flag = self.value(flags)
        assert isinstance(flag, Traced)
        return Maybe(flag.symbol, self.value(inner))

    def value(self, values: Sequence[Value]) -> Value:
        first = values[0]
        is_leaf = not isinstance(first, Composite | Ref)
        if is_leaf and len(set(map(merge_key, values))) == 1 and self.is_settled(first):
            return first
        values = [self.t.inputs.read(v) if isinstance(v, Unread) else v for v in values]
        if len(set(map(merge_key, values))) > 1:
            values = list(map(in_parts, values))
        if len(refs := [v for v in values if isinstance(v, Ref)]) == len(values):
            return self._ref(refs)
        if len(composites := [v for v in values if isinstance(v, Composite)]) == len(values):
            if (key := tuple(composites)) not in self._composites:
                self._composites[key] = self._composite(composites)
            return self._composites[key]
        if refs or composites or NULL in values:
            raise Mismatch
        present = {merge_key(value): value for value in values if value is not HOLE}
        if len(present) == 1:
            (only,) = present.values()
            if isinstance(only, Const) or (HOLE not in values and self.is_settled(only)):
                return only
        return self.leaf(values)

    def _composite(self, values: Sequence[Composite]) -> Value:
        first = values[0]
        agreed([(value.cls, value.name, len(value.parts)) for value in values])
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
        _agreed_object([record.cls for record in records])
        if any(record.external for record in records):
            agreed(refs)
        merged = self._refs[key] = refs[0] if len(set(refs)) == 1 else self.t.inputs.new_ref()
        if any(merged.id in state.heap for state in self.states) or not first.external:
            self.heap[merged.id] = self._record(refs, records)
        return merged

    def _record(self, refs: Sequence[Ref], records: Sequence[Record]) -> Record:
        first = records[0]
        statics = [record.static for record in records]
        if first.cls is dict and len(set(statics)) > 1:
            raise Mismatch(refs, forget=True)
        agreed([tuple(map(id, s)) if isinstance(s, tuple) else s for s in statics])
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
            agreed([list(map(_spelling, table)) for table in tables])
            keys = list(tables[0])
        else:
            agreed(list(map(self._added_keys, records)))
            keys = list({key: None for record in records for key in record.entries})
            tables = [
                {k: r.entries.get(k) or self.t.inputs.original_entry(r, k) for k in keys}
                for r in records
            ]
        return {key: self.value([table[key] for table in tables]) for key in keys}
