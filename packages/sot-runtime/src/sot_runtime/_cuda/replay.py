"""Loops whose trips repeat the same launches, which a CUDA graph then repeats without the host.

Trips are recorded as they run. When the header finds its arrays in the same device memory as some
trips before, and nothing but launches came between, those launches are a period. The statements
that depend on the loop's counters are then run ahead alone, to count how many more periods take
the same path. That is right only if no launch depends on a counter, which is checked first.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sot_infermeta import Effect, Refused, ValueKind
from sot_runtime._queries import is_array, type_of
from sot_runtime._walk.flow import Flow
from sot_runtime._walk.steps import Step
from sot_sir import ApiStatement, Block, Branch, Jump, Loop, Statement, Symbol

from .memory import address_of
from .queue import Command
from .session import current

_MAX_PERIOD = 6  # trips
_PATIENCE = 24  # trips in a row without a replay, after which a loop is left alone
_LEAST_REPEATS = 3  # fewer do not pay for a graph
_MOST_REPEATS = 512  # between two polls
_SCALARS = (ValueKind.PYTHON_SCALAR, ValueKind.NUMPY_SCALAR)


def _is_scalar(symbol: Symbol) -> bool:
    return type_of(symbol).kind in _SCALARS


def _is_arithmetic(statement: Statement) -> bool:
    operands = (*statement.inputs, *statement.outputs)
    is_pure = isinstance(statement, ApiStatement) and not statement.effects & ~Effect.EXITS
    return is_pure and all(map(_is_scalar, operands))


def may_replay(flow: Flow, loop: Loop) -> bool:
    return not loop.children


@dataclass(slots=True)
class _Trip:
    state: Hashable  # on arriving at the header
    commands: list[Command] = field(default_factory=list)
    path: list[Block] = field(default_factory=list)
    scalars: list[Any] = field(default_factory=list)  # every value but the arrays, at its end


class Replayer:
    """Watches the loops of one run."""

    def __init__(
        self,
        flow: Flow,
        slots: Mapping[Symbol, int],
        headers: Set[int],
        lines: Mapping[int, Sequence[tuple[Statement, Step, object]]],
    ) -> None:
        self._flow, self._slots, self._lines = flow, slots, lines
        self._patience = dict.fromkeys(headers, _PATIENCE)
        self._loop: Loop | None = None
        self._trips: list[_Trip] = []
        self._interruptions = self._first_region = 0

    def arrive(self, block: Block, values: list[Any]) -> None:
        """Call before each block. At a header it may take whole trips, and update the counters."""
        if self._loop is not None and block.label not in self._loop.blocks:
            self._stop()
        if block.label in self._patience:
            self._at_header(block, values)
        if self._trips:
            self._trips[-1].path.append(block)

    def _stop(self) -> None:
        self._loop, self._trips, current().queue.recording = None, [], None

    def _at_header(self, header: Block, values: list[Any]) -> None:
        session, trips = current(), self._trips
        self._patience[header.label] -= 1
        if not self._patience[header.label]:
            del self._patience[header.label]
            return self._stop()
        if self._loop is None:
            self._loop = self._flow.loops[header.label]
            self._first_region = session.memory.next_number()
        state = self._state(header, values)
        if session.queue.interruptions != self._interruptions:
            trips.clear()
        if trips:
            trips[-1].scalars = [None if type(each) is np.ndarray else each for each in values]
        starts = [index for index, trip in enumerate(trips) if trip.state == state]
        if starts and self._repeat(header, trips[starts[-1] :], values):
            self._patience[header.label] = _PATIENCE
            trips.clear()
        trips[:] = [*trips[1 - _MAX_PERIOD :], _Trip(state)]
        session.queue.recording = trips[-1].commands
        self._interruptions = session.queue.interruptions

    def _state(self, header: Block, values: list[Any]) -> Hashable:
        """Where all the data is. Arrays that the loop has made are told apart only by that."""
        memory = current().memory
        regions = {
            region: (
                min(region.number, self._first_region),
                region.block.address if region.block else 0,
                *(region.size, region.on_host, region.on_device),
            )
            for region in memory.regions()
        }
        carried: list[Hashable] = []
        for symbol in header.params:
            value = values[self._slots[symbol]]
            if is_array(symbol):
                region = memory.region_of(value) if value.size else None
                place = region and (regions.get(region), address_of(value) - region.start)
                carried.append((place, value.shape, value.strides, value.flags.writeable))
            elif not _is_scalar(symbol):
                carried.append(id(value))
        return tuple(carried), tuple(sorted(regions.values()))

    def _counting_steps(self, path: Sequence[Block]) -> list[list[Step]] | None:
        """For each block, the steps that depend on the header's scalars, if no launch does."""
        varying = set(filter(_is_scalar, path[0].params))
        steps: list[list[Step]] = []
        for block in path:
            steps.append(own := [])
            for statement, step, _ in self._lines[block.label]:
                if not varying.isdisjoint(statement.inputs):
                    if not _is_arithmetic(statement):
                        return None
                    varying.update(statement.outputs)
                    own.append(step)
            if isinstance(end := block.terminator, Jump):
                params = self._flow.ir.block(end.target).params
                varying.update(p for p, arg in zip(params, end.args, strict=True) if arg in varying)
        return steps

    def _count_trip(self, trip: _Trip, steps: list[list[Step]], given: list[Any]) -> list[Any]:
        """The header's scalars after the trip. Raises `Refused` if it would go another way."""
        values, slots, path = trip.scalars, self._slots, trip.path
        for block, own, following in zip(path, steps, [*path[1:], path[0]], strict=True):
            for symbol, value in zip(block.params, given, strict=True):
                values[slots[symbol]] = value
            for step in own:
                step(values)
            end = block.terminator
            given = [values[slots[arg]] for arg in end.args] if isinstance(end, Jump) else []
            if isinstance(end, Branch):
                target = end.if_true if values[slots[end.condition]] else end.if_false
                if target != following.label:
                    raise Refused("the path changes")
        return given

    def _repeat(self, header: Block, period: list[_Trip], values: list[Any]) -> bool:
        commands = tuple(command for trip in period for command in trip.commands)
        plans = [(trip, self._counting_steps(trip.path)) for trip in period]
        if not commands or any(steps is None for _, steps in plans):
            return False
        slots = [self._slots[symbol] for symbol in header.params]
        pairs = zip(header.params, slots, strict=True)
        reached, repeats = [values[slot] if _is_scalar(each) else None for each, slot in pairs], 0
        try:
            while repeats < _MOST_REPEATS:
                ahead = reached
                for trip, steps in plans:
                    ahead = self._count_trip(trip, steps or [], ahead)
                reached, repeats = ahead, repeats + 1
        except Refused:
            pass
        if repeats < _LEAST_REPEATS:
            return False
        graph = current().queue.graph(commands)
        for _ in range(repeats):
            graph()
        for symbol, slot, value in zip(header.params, slots, reached, strict=True):
            if _is_scalar(symbol):
                values[slot] = value
        return True
