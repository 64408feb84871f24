"""An optimised IR as a program for the GPU, with the exits of one for the CPU.

The host walks the blocks and keeps the scalars and the views. Array statements become launches,
which the device works through meanwhile.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sot_infermeta import Refused, ValueKind
from sot_runtime._lower.host import Attachment
from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._lower.kernels.nest import is_array, type_of
from sot_runtime._lower.llvm import Module, compile_module
from sot_runtime._native import _machine
from sot_runtime._options import Options
from sot_sir import (
    ApiStatement,
    Block,
    Branch,
    CallStatement,
    Jump,
    Return,
    Snapshot,
    Statement,
    StatementIR,
    StatementIRFactory,
    Symbol,
)

from .codegen import ptx
from .flow import Flow, after
from .replay import Replayer, may_replay
from .scalar_loops import ScalarLoop, ScalarLoops
from .session import Session, current
from .steps import Step, StepMaker, Thrown

__sot_hidden__ = True

_OUR_PACKAGES = (__package__, "sot_infermeta._ops")


class _Line(NamedTuple):
    statement: Statement
    step: Step
    dying: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class _Edge:
    target: int
    sources: tuple[int, ...]
    params: tuple[int, ...]
    dying: tuple[int, ...]


@functools.cache
def _leaving_code() -> Module:
    return compile_module("define i64 @leave() {\n  ret i64 0\n}\n", ["leave"], optimize=False)


def _exit_maker(snapshot: Snapshot) -> Callable[..., _machine.Exit]:
    """Only native programs make exits, so this is one that leaves at once with its inputs."""
    code, leaves = _leaving_code(), [("input", index) for index in range(len(snapshot.values))]
    keep = Attachment((snapshot.token,), (code,))
    return _machine.Program(code.addresses["leave"], (), (0, 0), 1, [leaves], keep)


def _is_constant(statement: Statement) -> bool:
    return isinstance(statement, ApiStatement) and statement.op.name in ("constant", "object")


def _from_the_call(thrown: Thrown) -> BaseException | None:
    error = thrown.__cause__
    assert error is not None
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__package__") in _OUR_PACKAGES:
        trace = trace.tb_next
    return error.with_traceback(trace)


class Program:
    def __init__(
        self, ir: StatementIR, factory: StatementIRFactory, policy: FloatPolicy, options: Options
    ) -> None:
        self._ir, self._flow = ir, Flow(ir, policy)
        groups = [factory[each.name] for each in ir.statements if isinstance(each, CallStatement)]
        symbols = dict.fromkeys(symbol for each in (ir, *groups) for symbol in each.definitions())
        self._slots = slots = {symbol: slot for slot, symbol in enumerate(symbols)}
        self._blank: list[Any] = [None] * len(slots)
        # Scalars need no clearing, and constants are in place from the start.
        owning = (ValueKind.ARRAY, ValueKind.OBJECT)
        self._owning = {symbol for symbol in symbols if type_of(symbol).kind in owning}
        for statement in filter(_is_constant, ir.statements):
            assert isinstance(statement, ApiStatement)
            self._blank[slots[statement.outputs[0]]] = statement.attr("value")
            self._owning.discard(statement.outputs[0])
        self._lines = {block.label: self._lines_of(block, factory) for block in ir.blocks}
        self._edges = {block.label: self._edges_of(block) for block in ir.blocks}
        self._launched: dict[str, None] = {}
        self._exits = functools.cache(_exit_maker)
        self._scalar_loops = {
            header: ScalarLoop(self._flow, loop, slots, factory, options)
            for header, loop in self._flow.loops.items()
            if ScalarLoop.fits(self._flow, loop)
        }
        self._replayable = {
            header
            for header, loop in self._flow.loops.items()
            if header not in self._scalar_loops and may_replay(self._flow, loop)
        }

    def _owned(self, symbols: set[Symbol]) -> tuple[int, ...]:
        return tuple(sorted(self._slots[symbol] for symbol in symbols & self._owning))

    def _lines_of(self, block: Block, factory: StatementIRFactory) -> list[_Line]:
        lines, policies = [], self._flow.policies[block.label]
        for statement, dying in zip(block.statements, self._flow.deaths(block), strict=True):
            if not _is_constant(statement):
                step = StepMaker(factory, self._slots, policies[-1]).step(statement)
                lines.append(_Line(statement, step, self._owned(dying)))
            policies = after(statement, policies)
        return lines

    def _edges_of(self, block: Block) -> list[_Edge]:
        end, flow, slot_of = block.terminator, self._flow, self._slots.__getitem__
        args, live = end.args if isinstance(end, Jump) else (), flow.at_terminator(block)
        return [
            _Edge(
                target,
                tuple(map(slot_of, args)),
                tuple(map(slot_of, self._ir.block(target).params)),
                self._owned({*live, *block.params} - flow.live_in[target]),
            )
            for target in end.successors
        ]

    def __call__(self, *inputs: object) -> Any:
        session, values = current(), self._blank.copy()
        with session.gpu.lock:
            session.gpu.driver.activate()
            session.queue.launched = self._launched
            for slot, (symbol, value) in enumerate(zip(self._ir.inputs, inputs, strict=True)):
                values[slot] = value
                if is_array(symbol):
                    session.memory.admit(values[slot])
            try:
                outcome = self._run(session, values)
            finally:
                values.clear()
                session.queue.recording = None
            if type(outcome) is _machine.Exit:
                session.memory.give_all_to_host("compiled code is left")
                session.memory.forget_host_arrays()
            return outcome

    def assembly(self) -> str:
        """The PTX of each kernel that has been launched."""
        return "\n".join(ptx.to_ptx(text).decode() for text in self._launched)

    def _leave(self, snapshot: Snapshot, values: list[Any]) -> _machine.Exit:
        return self._exits(snapshot)(*[values[self._slots[each]] for each in snapshot.values])

    def _run(self, session: Session, values: list[Any]) -> Any:
        slots, block = self._slots, self._ir.blocks[0]
        loops = ScalarLoops(self._scalar_loops)
        replayer = Replayer(self._flow, slots, self._replayable, self._lines)
        while True:
            if block.label in self._scalar_loops:
                outcome = loops.arrive(block.label, values)
                if isinstance(outcome, _machine.Exit):
                    return outcome
                if outcome is not None:
                    for slot in self._owned(self._owning - self._flow.live_in[outcome]):
                        values[slot] = None
                    block = self._ir.block(outcome)
                    continue
            replayer.arrive(block, values)
            try:
                for statement, step, dying in self._lines[block.label]:
                    session.stack = statement.stack
                    step(values)
                    for slot in dying:
                        values[slot] = None
            except (Refused, Thrown) as failure:
                if statement.snapshot is None:
                    raise failure.__cause__ or failure from None
                left = self._leave(statement.snapshot, values)
                left.error = _from_the_call(failure) if isinstance(failure, Thrown) else None
                return left

            end = block.terminator
            if isinstance(end, Return):
                return values[slots[end.values[0]]]
            if not isinstance(end, Jump | Branch):
                return self._leave(end.snapshot, values)
            is_false = isinstance(end, Branch) and not values[slots[end.condition]]
            edge = self._edges[block.label][is_false]
            _follow(edge, values)
            block = self._ir.block(edge.target)


def _follow(edge: _Edge, values: list[Any]) -> None:
    passed = [values[slot] for slot in edge.sources]
    for slot in edge.dying:
        values[slot] = None
    for slot, value in zip(edge.params, passed, strict=True):
        values[slot] = value
