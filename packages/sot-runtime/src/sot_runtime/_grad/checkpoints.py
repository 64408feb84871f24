"""Keeping a long loop's tape short.

The loop fills the tape as usual. Each time it has added as many bytes as all its checkpoints so far
take, it drops them and pushes a copy of its state. The backward code runs each dropped stretch
again from the state below it. So memory grows as the square root of the number of trips, and a
loop that never fills the first stretch pays nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, Branch, Jump, Symbol

from .draft import OBJECT, DraftBlock
from .memory import Memory
from .region import Position, Region
from .replay import Replay
from .reversal import ReversedLoop
from .running import copy_generators, cut_back
from .tape import Tape, pop, push, take_view
from .terms import Operand, Term, Writer

SHORTEST_STRETCH = 1 << 18  # bytes
_ITEM_BYTES, _ARRAY_BYTES = 32, 256  # what the tape takes besides an array's elements

# In place of the way by which a header was reached: a state lies below, or a count and a state.
_SKIP, _REPLAY = -1, -2
# The forward code's counters: the tape's bytes, and then these for each loop.
_BYTES = 0
_CUT, _BYTES_AT_CUT, _LIMIT, _SPENT, _TRIPS, _COUNTERS = range(6)
_INT = np.dtype(np.int64)


@dataclass(frozen=True, slots=True)
class _State:
    """What a stretch starts from."""

    symbols: list[Symbol]
    copied: list[Symbol]  # those of them that change later
    views: list[ApiStatement]  # taken of them before the loop
    generators: list[Symbol]


def _bytes_of(w: Writer, symbols: Sequence[Symbol]) -> Term:
    total = w.number(_ITEM_BYTES * (len(symbols) + 1), _INT)
    for array in map(w.term, filter(is_array, symbols)):
        sizes = (w.term(size).astype(_INT) for size in array.sizes)
        total = (
            total + reduce(operator.mul, sizes, w.number(array.dtype.itemsize, _INT)) + _ARRAY_BYTES
        )
    return total


class Checkpoints:
    def __init__(
        self, region: Region, memory: Memory, tape: Tape, reversed_loops: Sequence[ReversedLoop]
    ) -> None:
        self._region, self._memory, self._tape, self._reversed = (
            region,
            memory,
            tape,
            reversed_loops,
        )
        self._members = {header: region.blocks_in(header) for header in region.loops}
        self._headers = [header for header in reversed(region.loops) if self._is_worthwhile(header)]
        self._changing = {x: memory.changing_families(Position(x, 0)) for x in self._headers}
        self._edited = memory.edited_families()
        self._metered: set[int] = set()
        with tape.before(Position(region.start, 0)) as w:
            self._counters = w.emit("zeros", 1 + _COUNTERS * len(self._headers), dtype=_INT).symbol

    def _is_worthwhile(self, header: int) -> bool:
        pushed = [x for label in self._members[header] for x in self._tape.pushed[label]]
        is_outermost = self._region.loops[header].parent is None
        return not self._region.request.is_nested and any(
            is_outermost or is_array(x) for x in pushed
        )

    def _writer(self, block: DraftBlock) -> Writer:
        return Writer(self._region.draft, block, self._tape.snapshot, self._region.watch.stack)

    def write(self) -> None:
        """Inner loops first, so that an outer one's copy has their checkpoints too."""
        for number, header in enumerate(self._headers):
            if not self._replay(header).is_repeatable(self._edited):
                continue
            self._meter(header)
            replay = self._replay(header)
            state = self._state(header, replay)
            for loop in self._reversed:
                if loop.header == header:
                    self._resume(loop, replay, state)
            self._take_checkpoints(header, state, 1 + _COUNTERS * number)

    def _replay(self, header: int) -> Replay:
        blocks = [self._region[label] for label in self._members[header]]
        own = (
            self._tape.values,
            self._counters,
            self._region.draft.constant(copy_generators, boxed=True),
        )
        return Replay(self._region, self._memory, blocks, own)

    def _state(self, header: int, replay: Replay) -> _State:
        region, memory = self._region, self._memory
        views = [*{view.outputs[0]: view for x in replay.free for view in memory.views(x)}.values()]
        free = [*map(memory.base, replay.free), *(x for view in views for x in view.inputs[1:])]
        changing = self._changing[header]
        copied = [
            x for x in (*replay.params, *free) if is_array(x) and memory.family(x) in changing
        ]
        gone = [x for x in free if not all(region.outlasts(x, header, end) for end in region.pulls)]
        return _State(
            [*dict.fromkeys([*replay.params, *copied, *gone])], copied, views, replay.generators
        )

    # In the forward code

    def _get(self, w: Writer, counter: int) -> Term:
        return w.emit("load", self._counters, counter)

    def _set(self, w: Writer, counter: int, value: Operand) -> None:
        w.emit("store", self._counters, w.number(value, _INT), counter)

    def _meter(self, header: int) -> None:
        for label in self._region.blocks_in(header):
            if label not in self._metered and (pushed := self._tape.pushed[label]):
                self._metered.add(label)
                w = self._writer(self._region[label])
                self._set(w, _BYTES, self._get(w, _BYTES) + _bytes_of(w, list(pushed)))

    def _take_checkpoints(self, header: int, state: _State, first: int) -> None:
        region, draft, top = self._region, self._region.draft, self._region[header]
        for source in set(region.sources[header]) - set(region.loops[header].latches):
            w = self._writer(region[source])
            self._set(w, first + _CUT, -1)
            self._set(w, first + _SPENT, 0)
            self._set(w, first + _LIMIT, self._get(w, _BYTES) + SHORTEST_STRETCH)

        due, full, drop, save, body = added = [draft.new_block() for _ in range(5)]
        body.statements, body.terminator, top.statements = top.statements, top.terminator, []
        for outer in region.loops_around(header):
            self._members[outer] += [block.label for block in added]
        w = self._writer(top)
        is_due = self._get(w, _BYTES) > self._get(w, first + _LIMIT)
        top.terminator = Branch(is_due.symbol, due.label, body.label)

        w.block = due  # no checkpoint is worth taking that is larger than what it stands for
        size = _bytes_of(w, state.copied)
        is_full = self._get(w, _BYTES) - self._get(w, first + _LIMIT) > size
        due.terminator = Branch(is_full.symbol, full.label, body.label)

        w.block, tape = full, w.term(self._tape.values)
        full.terminator = Branch((self._get(w, first + _CUT) >= 0).symbol, drop.label, save.label)

        w.block, drop.terminator = drop, Jump(save.label)
        w.call(cut_back, tape, self._get(w, first + _CUT))
        self._set(w, _BYTES, self._get(w, first + _BYTES_AT_CUT))
        push(w, tape, w.emit("py_cast", self._get(w, first + _TRIPS), dtype=_INT))
        push(w, tape, w.term(_REPLAY))

        w.block, save.terminator = save, Jump(body.label)
        for each in map(w.term, state.symbols):
            push(w, tape, w.copy(each, each.type.layout) if each.symbol in state.copied else each)
        if state.generators:
            push(w, tape, w.call(copy_generators, *map(w.term, state.generators)))
        total, spent = self._get(w, _BYTES) + size, self._get(w, first + _SPENT) + size
        self._set(w, first + _CUT, w.emit("access", tape, name="length", packed=0))
        push(w, tape, w.term(_SKIP))
        for counter, value in (
            (_BYTES, total),
            (first + _BYTES_AT_CUT, total),
            (first + _SPENT, spent),
            (first + _LIMIT, total + np.maximum(spent, SHORTEST_STRETCH)),
        ):
            self._set(w, counter, value)
        self._set(w, first + _TRIPS, 0)

        w.block = DraftBlock(-1)
        self._set(w, first + _TRIPS, self._get(w, first + _TRIPS) + 1)
        body.statements[:0] = w.block.statements

    # In the backward code

    def _pop_state(self, w: Writer, state: _State) -> dict[Symbol, Term]:
        tape, given = w.term(self._tape.values), {}
        generators = pop(w, tape, OBJECT) if state.generators else None
        for symbol in reversed(state.symbols):
            given[symbol] = pop(w, tape, type_of(symbol))
        for index, symbol in enumerate(state.generators):
            given[symbol] = w.emit("access", generators, index, name="tuple_item", packed=0)
        return given

    def _resume(self, loop: ReversedLoop, replay: Replay, state: _State) -> None:
        head = loop.head
        usual, special, skip, again = (self._region.draft.new_block() for _ in range(4))
        split = 1 + next(i for i, each in enumerate(head.statements) if loop.way in each.outputs)
        usual.statements, head.statements = head.statements[split:], head.statements[:split]
        w, onward = self._writer(head), Jump(head.label, tuple(head.params))
        usual.terminator, skip.terminator = head.terminator, onward
        head.terminator = Branch(w.emit("py_lt", loop.way, 0).symbol, special.label, usual.label)
        w.block = special
        special.terminator = Branch(
            w.emit("py_eq", loop.way, _SKIP).symbol, skip.label, again.label
        )
        w.block = skip
        self._pop_state(w, state)

        w.block = again
        trips = pop(w, w.term(self._tape.values))
        given = self._pop_state(w, state)
        for view in state.views:
            parent, *operands = (given[x] if x in given else w.term(x) for x in view.inputs)
            given[view.outputs[0]] = take_view(w, view, parent, operands)
        replay.write(w, given, trips, onward)
