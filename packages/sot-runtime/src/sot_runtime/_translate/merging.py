"""Merging paths: one state that stands for several, with block parameters where they differ."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from sot_infermeta import MetaTensor, ValueKind
from sot_sir import Jump, Symbol
from sot_symbolic import DimExpr

from .arrays import arithmetic
from .core import unlike
from .core.kinds import Empty, ListKind, weakest_layout
from .core.state import State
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
    Maybe,
    Opaque,
    Record,
    Traced,
    Value,
    is_array,
    is_python,
    numpy_scalar,
    scalar_type,
)
from .side_by_side import HOLE, Mismatch, Walk, agreed, merge_key

_TAGGABLE = (np.bool_, np.int64, np.float64)
_MAX_FACTS = 256  # the latest, which outlast a join. Keeping all would take quadratic time


def _pass(t: Tracer, parameter: Value, value: Value) -> dict[Symbol, Symbol]:
    """The arguments with which one edge gives `value` to the parameters behind `parameter`."""
    assert isinstance(parameter, Traced | Opaque)
    symbols = [parameter.symbol]
    if isinstance(parameter, Traced) and parameter.tag is not None:
        symbols.append(parameter.tag)
    if value is HOLE:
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


class Join(Walk):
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
        key = tuple(map(merge_key, values))
        if key not in self._leaves:
            self._leaves[key] = self._parameter_for(values), values
        return self._leaves[key][0]

    def _parameter_for(self, values: Sequence[Value]) -> Value:
        present = [value for value in values if value is not HOLE]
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
        dtype, rank = agreed([(type_.dtype, type_.ndim) for type_ in known])
        each = iter(known)
        by_edge = [None if value is HOLE else next(each) for value in values]
        if agreed([type_.kind is ValueKind.ARRAY for type_ in known]):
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


class Fit(Walk):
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
        if values[0] is not NULL and merge_key(values[0]) != merge_key(values[1]):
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
        agreed([expected, actual])

    def leaf(self, values: Sequence[Value]) -> Value:
        parameter, value = values
        if self.is_settled(parameter):
            raise Mismatch
        agreed([merge_key(self.given.setdefault(parameter, value)), merge_key(value)])
        if value is HOLE:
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
            agreed([arithmetic.tag_of(parameter), arithmetic.tag_of(value)])
        for pair in zip(expected.shape, actual.shape, strict=True):
            self._size(*pair)
        if is_python(expected) and expected.value is not None and actual.value is not None:
            self._size(expected.value, actual.value)
        return parameter
