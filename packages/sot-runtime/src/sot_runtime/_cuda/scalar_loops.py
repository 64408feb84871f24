"""Loops over scalars and single elements: on the GPU if their trips are independent, else as the
CPU's own machine code."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from typing import Any

from sot_infermeta import Effect, OpCategory
from sot_runtime._native import _machine
from sot_runtime._options import Options
from sot_runtime._queries import is_array
from sot_runtime._walk.flow import Flow
from sot_runtime._walk.native_loop import NativeLoop
from sot_sir import (
    ApiStatement,
    CallStatement,
    Loop,
    Statement,
    StatementIRFactory,
    Symbol,
)

from .parallel_loops import ParallelLoop
from .routines import gpu_version, kernel_for
from .session import ON_CPU, current

__sot_hidden__ = True

# Code on the CPU that handles objects may reach any array, so all go to the host. That is worth it
# only for a loop that has taken this many trips.
_PATIENCE = 64
_WHY = "this loop's trips depend on each other, or are too few, or need the CPU"


def _needs_no_launch(flow: Flow, statement: Statement) -> bool:
    if not isinstance(statement, ApiStatement):
        return not isinstance(statement, CallStatement)
    if statement.op.name == "call" and flow.op_of(callee := statement.inputs[0]) == "object":
        return gpu_version(flow.makers[callee].attr("value"), len(statement.inputs) - 1) is None
    return statement.op.name in ("load", "store") or kernel_for(statement) is None


class ScalarLoop:
    @staticmethod
    def fits(flow: Flow, loop: Loop) -> bool:
        statements = (each for block in flow.blocks_in(loop) for each in block.statements)
        return all(_needs_no_launch(flow, each) for each in statements)

    def __init__(
        self,
        flow: Flow,
        loop: Loop,
        slots: Mapping[Symbol, int],
        factory: StatementIRFactory,
        options: Options,
    ) -> None:
        self.loop, self._blocks = loop, flow.blocks_in(loop)
        self._flow, self._slots = flow, slots
        self._statements = [each for block in self._blocks for each in block.statements]
        self.handles_objects = any(
            not isinstance(each, ApiStatement)
            or Effect.OPAQUE in each.effects
            or (each.op.name == "unbox" and is_array(each.outputs[0]))
            for each in self._statements
        )
        self._native = NativeLoop(flow, self._blocks, factory, options)
        self._outer = self._native.outer

    @functools.cached_property
    def parallel(self) -> ParallelLoop | None:
        return ParallelLoop.of(self._flow, self.loop, self._slots)

    @functools.cached_property
    def _arrays(self) -> tuple[list[Symbol], list[Symbol]]:
        """The arrays from outside that the loop may read, and those that it may write."""
        read, written, carried = set(), set(), set(self._blocks[0].params)
        for statement in self._statements:
            if not statement.effects & (Effect.READS | Effect.WRITES):
                continue
            for position, symbol in enumerate(statement.inputs):
                if not is_array(symbol):
                    continue
                while symbol not in self._outer and symbol in self._flow.makers:
                    if self._flow.makers[symbol].op.category is not OpCategory.VIEW:
                        break
                    symbol = self._flow.makers[symbol].inputs[0]
                roots = {symbol} if symbol in self._outer else {*self._outer, *carried}
                read |= roots
                if position == 0 and Effect.WRITES in statement.effects:
                    written |= roots
        return list(filter(is_array, read)), list(filter(is_array, written))

    def run_on_cpu(self, values: list[Any]) -> int | _machine.Exit:
        """Finish the loop from its header. Gives the next block's label, or a real exit."""
        session, slots = current(), self._slots
        session.stack = next((each.stack for each in self._statements if each.stack), ())
        read, written = ([values[slots[symbol]] for symbol in each] for each in self._arrays)
        if self.handles_objects:
            session.memory.give_all_to_host(_WHY)
        if read:
            session.report(ON_CPU, 0, _WHY)
        inputs = [values[slots[symbol]] for symbol in self._native.inputs]
        with session.memory.on_host(read, [each for each in written if each.flags.writeable], _WHY):
            outcome, token = self._native.run(inputs)
        if token is None:
            return outcome
        for symbol, value in zip(token.symbols, outcome.values, strict=True):
            values[slots[symbol]] = value
            if is_array(symbol):
                session.memory.admit(value)
        return token.label


class ScalarLoops:
    """Decides where each loop runs, in one run of a program."""

    def __init__(self, loops: Mapping[int, ScalarLoop]) -> None:
        self._loops = loops
        self._trips: Counter[int] = Counter()
        self._declined: set[int] = set()  # loops that could have run on the GPU, and did not

    def _has_gpu_work_inside(self, loop: ScalarLoop) -> bool:
        children = [self._loops[header] for header in loop.loop.children]
        return any(
            (child.parallel and child.loop.header not in self._declined)
            or self._has_gpu_work_inside(child)
            for child in children
        )

    def arrive(self, header: int, values: list[Any]) -> int | _machine.Exit | None:
        """None if the header is to run as any other block."""
        loop = self._loops[header]
        if loop.parallel is not None and header not in self._declined:
            if loop.parallel.run(values):
                return None
            self._declined.add(header)
        self._trips[header] += 1
        is_early = loop.handles_objects and self._trips[header] < _PATIENCE
        return None if is_early or self._has_gpu_work_inside(loop) else loop.run_on_cpu(values)
