"""The order of translation: paths advance in step, merge where they meet, and loops stay loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sot_runtime._decode import Loop, Opcode

from .budget import Budget
from .core.exits import Then
from .core.state import State
from .core.stops import Break, NeedsValue, Raises, Unroll, Unsupported
from .core.tracer import Tracer
from .core.unlike import Boxing
from .core.values import (
    NULL,
    OBJECT,
    Cursor,
    Opaque,
    Ref,
    Traced,
    Unread,
    Value,
    scalar_type,
)
from .instructions.dispatch import run_instruction
from .instructions.exceptions import throw
from .merging import Fit, Join
from .python import containers, generators, iteration
from .python.exception_objects import new_exception
from .python.iteration import MAX_UNROLLED_TRIPS
from .side_by_side import Mismatch

Position = tuple[int, ...]

MAX_VERSIONS = 8  # of one instruction, for paths whose values cannot merge
# For each version of a loop whose values change type from trip to trip.
_BOXING = (
    Boxing.NEVER,
    Boxing.IF_UNSETTLED,
    Boxing.IF_UNSETTLED,
    Boxing.IF_UNSETTLED,
    Boxing.ALWAYS,
)
MAX_LOOP_VERSIONS = len(_BOXING)
_MAX_GENERATOR_STEPS = 256  # taken one by one at one place, in all
_MAX_WIDENINGS = 12


@dataclass(slots=True)
class _Path:
    state: State
    may_merge: bool = False
    loop_version: int = 0
    started: bool = True  # whether an instruction has been translated on it


class _Region:
    """The paths that wait in one loop's body, or in the whole function."""

    def __init__(self, prefix: Position = (), loop: Loop | None = None) -> None:
        self._prefix, self._loop = prefix, loop
        self.waiting: dict[Position, list[_Path]] = {}
        self.back: list[State] = []
        self.outside: list[tuple[Position, _Path]] = []

    def add(self, position: Position, path: _Path) -> None:
        depth, loop = len(self._prefix), self._loop
        if loop is None:
            inside = True
        elif position == (*self._prefix, loop.last):
            self.back.append(path.state)
            return
        else:
            same_frame = position[:depth] == self._prefix and len(position) > depth
            inside = same_frame and loop.first <= position[depth] < loop.last
        if inside:
            self.waiting.setdefault(position, []).append(path)
        else:
            self.outside.append((position, path))


class Scheduler:
    def __init__(self, t: Tracer, budget: Budget) -> None:
        self._t, self._budget = t, budget
        self._generator_steps: Counter[Position] = Counter()
        self._unrolled: set[Position] = set()

    def translate(self, state: State) -> None:
        region = _Region()
        region.add(state.position, _Path(state, started=False))
        self._drain(region)

    def _drain(self, region: _Region) -> None:
        while region.waiting:
            for path in self._merged(region.waiting.pop(min(region.waiting))):
                frame = path.state.frame
                if frame.pc in frame.code.loops:
                    self._enter_loop(region, path)
                else:
                    self._step(region, path)

    def _give_up(self, state: State, kind: str, why: str) -> None:
        self._t.begin(state)
        self._t.leave(Then.GIVE_UP, Unsupported(kind, why))

    # One instruction

    def _step(self, region: _Region, path: _Path) -> None:
        if why := self._budget.spend():
            self._give_up(path.state, "too-large", why)
            return
        t, frame, depth = self._t, path.state.frame, len(path.state.callers)
        passes: list[tuple[State, Sequence[bool] | None]] = [(path.state, ())]
        for state, answers in passes:
            if answers is not None:
                t.begin(state, answers)
                forks, goes_on = t.forks, self._run(path.started)
                passes += forks
                if not goes_on:
                    continue
                state = t.state
            now, position = state.frame, state.position
            same_frame = len(state.callers) == depth
            if same_frame and now.code.rank[now.pc] < now.code.rank[frame.pc]:
                position = (*position[:-1], now.code.loops[now.pc].last)
            meets = len(passes) > 1 or not same_frame or now.pc in now.code.joins
            region.add(position, _Path(state, meets))

    def _run(self, started: bool) -> bool:
        t = self._t
        then, stop = Then.RAISE, None
        try:
            try:
                goes_on = run_instruction(t)
            except Raises as error:
                if error.cls is None:
                    raise
                t.rewind()
                goes_on, t.thrown = True, new_exception(t, error.cls, error.operands)
            if t.thrown is not None:
                throw(t, t.thrown)
            if goes_on:
                generators.require_none_abandoned(t)
            return goes_on
        except Raises:
            pass
        except NeedsValue:
            then = Then.CONTINUE if started else Then.FINISH
        except Break as error:
            then, stop = Then.GIVE_UP, error.with_traceback(None)
        t.rewind()
        t.leave(then, stop)
        return False

    # Joins

    def _join(self, states: list[State], real: int, boxing: Boxing = Boxing.NEVER) -> Join | None:
        while True:
            try:
                return Join(self._t, states, real, boxing)
            except Break:
                return None
            except Mismatch as mismatch:
                if not mismatch.refs:
                    return None
                is_short = self._t.unrollable[-1:] == [states[0].position]
                if real < len(states) and mismatch.forget and is_short:  # a container grows in it
                    self._t.wish_unrolled()
                for state, ref in zip(states, mismatch.refs, strict=True):
                    self._t.begin(state)
                    if mismatch.forget:
                        containers.to_run_time(self._t, ref)
                    else:
                        self._t.box(ref)

    def _merged(self, paths: list[_Path], boxing: Boxing = Boxing.NEVER) -> list[_Path]:
        if len(paths) == 1 or not any(path.may_merge for path in paths):
            return paths
        arrived = paths
        groups: list[list[_Path]] = []
        joins: list[Join | None] = []
        if whole := self._join([path.state for path in paths], len(paths), boxing):
            groups, joins, paths = [paths], [whole], []
        for path in paths:
            for index, group in enumerate(groups):
                states = [member.state for member in (*group, path)]
                if join := self._join(states, len(states), boxing):
                    group.append(path)
                    joins[index] = join
                    break
            else:
                groups.append([path])
                joins.append(None)

        if len(groups) > MAX_VERSIONS and boxing is Boxing.NEVER:
            return self._merged(arrived, Boxing.ALWAYS)
        merged = []
        for group, join in zip(groups, joins, strict=True):
            if join is not None:
                for index in range(len(group)):
                    join.link(index)
            state = group[0].state if join is None else join.state
            merged.append(_Path(state, loop_version=max(path.loop_version for path in group)))
        for path in merged[MAX_VERSIONS:]:
            why = f"more than {MAX_VERSIONS} paths reach this line with values of unlike types"
            self._give_up(path.state, "too-many-types", why)
        return merged[:MAX_VERSIONS]

    # Loops

    def _trips(self, state: State) -> tuple[int | None, bool]:
        """At most how many trips are left, if known, and whether to take them one by one."""
        t, frame = self._t, state.frame
        is_send = frame.instruction.opcode is Opcode.SEND
        iterator = t.read(frame.stack[-1 - frame.instruction.arg] if is_send else frame.iterator)
        if iteration.suspension_of(t, iterator):
            self._generator_steps[state.position] += 1
            within_budget = self._generator_steps[state.position] <= _MAX_GENERATOR_STEPS
            return None, within_budget and generators.is_short(t, iterator)
        if not iteration.is_native_iterator(t, iterator):
            return None, not isinstance(iterator, Opaque)
        trips, structural = iteration.trips_left(t, iterator)
        few = trips is not None and trips <= MAX_UNROLLED_TRIPS
        return trips, structural or (few and frame.generator is not None)

    def _enter_loop(self, region: _Region, path: _Path) -> None:
        t, state = self._t, path.state
        position, trips, by_trip = state.position, None, False
        if state.frame.instruction.opcode in (Opcode.FOR_ITER, Opcode.SEND):
            t.begin(state)
            try:
                trips, by_trip = self._trips(state)
            except (Break, NeedsValue):
                by_trip = True
        few = trips is not None and trips <= MAX_UNROLLED_TRIPS
        if by_trip or (few and (trips == 0 or position in self._unrolled)):
            self._step(region, path)
            return
        if path.loop_version >= MAX_LOOP_VERSIONS:
            self._give_up(state, "unstable-loop", "a value keeps changing type in this loop")
            return

        depth, in_short_loop, t.in_short_loop = len(t.unrollable), t.in_short_loop, few
        t.unrollable += [position] * few
        try:
            if self._close_loop(region, path, may_peel=few):
                return
        except Unroll as wish:
            if wish.position != position or not few:
                raise
            self._unrolled.add(position)
        finally:
            del t.unrollable[depth:]
            t.in_short_loop = in_short_loop
        self._step(region, path)

    def _close_loop(self, region: _Region, path: _Path, may_peel: bool) -> bool:
        """Translate the body until the header describes every back edge that it can.

        If it describes none and `may_peel`, nothing is kept: the first trip is better translated
        with all that is known about it.
        """
        t, entry = self._t, path.state.copy()
        loop, prefix = entry.frame.code.loops[entry.frame.pc], entry.position[:-1]
        if not may_peel:
            self._expect_growth(entry)
        witnesses = [self._expected_change(entry, loop)]
        boxing = _BOXING[path.loop_version]
        for widenings in range(_MAX_WIDENINGS, -1, -1):
            joined = self._join([entry, *witnesses], 1, boxing)
            assert joined is not None
            header = joined
            body, shared_reads = _Region(prefix, loop), t.shared_reads
            start = header.state.copy()
            start.facts = dict(start.facts)
            self._step(body, _Path(start, started=path.started))
            self._drain(body)

            fits = [self._fit(header, state) for state in body.back]
            known = len(witnesses)
            for state, fit in zip(body.back, fits, strict=True):
                if fit is None and widenings:
                    trial = [each.copy() for each in (entry, *witnesses, state)]
                    if self._join(trial, 1, boxing):
                        entry, *witnesses = trial
            if len(witnesses) == known:
                break

        if may_peel and not any(fits):
            return False
        header.link(0)
        for state, fit in zip(body.back, fits, strict=True):
            if fit is None:  # a value changed type, so this edge enters another version
                region.add((*prefix, loop.last), _Path(state, True, path.loop_version + 1))
                continue
            t.begin(state)
            revalidate = t.shared_reads != shared_reads and not t.is_differentiating
            t.emit("poll", snapshot=t.snapshot(state, Then.CONTINUE), revalidate=revalidate)
            header.link_back(state, fit)
        for position, leaving in body.outside:
            region.add(position, leaving)
        return True

    def _fit(self, header: Join, state: State) -> Fit | None:
        try:
            return Fit(self._t, header, state)
        except (Mismatch, Break):
            return None

    def _expect_growth(self, entry: State) -> None:
        """A comprehension keeps its list just under its iterator. Knowing that saves an attempt."""
        t, frame = self._t, entry.frame
        steps = frame.instruction.arg if frame.instruction.opcode is Opcode.FOR_ITER else None
        if steps is None or len(frame.stack) <= steps:
            return
        made = frame.stack[-steps - 1]
        t.begin(entry)
        if isinstance(made, Ref) and t.holds(made, list) and t.record(made).items == ():
            containers.to_run_time(t, made)

    def _expected_change(self, entry: State, loop: Loop) -> State:
        """The entry state with new values wherever the loop assigns, which saves an attempt."""
        t, state = self._t, entry.copy()
        state.block, state.facts = t.graph.builder.new_block(), {}  # no run comes this way
        t.begin(state)

        def changed(value: Value) -> Value:
            value = t.inputs.read(value) if isinstance(value, Unread) else value
            if isinstance(value, Opaque):
                return replace(value, symbol=t.graph.new_symbol(OBJECT))
            type_ = value.type if isinstance(value, Traced) else scalar_type(value)
            if type_ is None:
                return value
            tag = value.tag if isinstance(value, Traced) else None
            return Traced(t.graph.new_symbol(type_.replace(value=None)), tag)

        def step(iterator: Value) -> None:
            if isinstance(iterator, Ref) and t.holds(iterator, Cursor):
                record = t.record(iterator)
                parts = list(record.items or ())
                for part in parts:
                    step(part)
                if record.static != "zip":
                    moving = 0 if record.static == "range" else 1
                    parts[moving] = changed(parts[moving])
                    t.update(iterator, items=tuple(parts))

        live = -1 if t.unclosed(state) else state.frame.code.live[state.frame.pc]
        for slot in loop.assigned:
            state.set_local(slot, changed(state.frame.locals[slot]) if live >> slot & 1 else NULL)
        for cell in (state.frame.locals[slot] for slot in loop.assigned_cells):
            if isinstance(cell, Ref) and t.record(cell).symbol is None:
                t.update(cell, entries={k: changed(v) for k, v in t.record(cell).entries.items()})
        if state.frame.instruction.opcode is Opcode.FOR_ITER:
            step(state.frame.iterator)
        return state
