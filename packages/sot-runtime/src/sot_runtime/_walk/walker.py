"""The walk over an optimised IR's blocks, with the exits of a native program."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from sot_infermeta import Refused, ValueKind
from sot_runtime._lower.host import Attachment
from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._lower.llvm import Module, compile_module
from sot_runtime._native import _machine
from sot_runtime._queries import type_of
from sot_sir import (
    ApiStatement,
    Block,
    Branch,
    CallStatement,
    Jump,
    Return,
    Snapshot,
    SourceFrame,
    Statement,
    StatementIR,
    StatementIRFactory,
    Symbol,
)

from .flow import Flow, after
from .steps import Step, Thrown

__sot_hidden__ = True

_OUR_PACKAGES = (__package__, "sot_runtime._cuda", "sot_runtime._dist", "sot_infermeta._ops")


class Cursor(Protocol):
    """Told where in the source each statement is, before it runs."""

    stack: tuple[SourceFrame, ...]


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


def _follow(edge: _Edge, values: list[Any]) -> None:
    passed = [values[slot] for slot in edge.sources]
    for slot in edge.dying:
        values[slot] = None
    for slot, value in zip(edge.params, passed, strict=True):
        values[slot] = value


class Walker:
    """Each symbol has a slot in one list of values. A back end says what each statement does."""

    def __init__(self, ir: StatementIR, factory: StatementIRFactory, policy: FloatPolicy) -> None:
        self._ir, self._factory, self._flow = ir, factory, Flow(ir, policy)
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
        self._lines = {block.label: self._lines_of(block) for block in ir.blocks}
        self._edges = {block.label: self._edges_of(block) for block in ir.blocks}
        self._exits = functools.cache(_exit_maker)

    def _step(self, statement: Statement, policy: FloatPolicy) -> Step:
        raise NotImplementedError

    def _owned(self, symbols: set[Symbol]) -> tuple[int, ...]:
        return tuple(sorted(self._slots[symbol] for symbol in symbols & self._owning))

    def _lines_of(self, block: Block) -> list[_Line]:
        lines, policies = [], self._flow.policies[block.label]
        for statement, dying in zip(block.statements, self._flow.deaths(block), strict=True):
            if not _is_constant(statement):
                step = self._step(statement, policies[-1])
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

    def _skip_to(self, label: int, values: list[Any]) -> Block:
        """After a loop that ran elsewhere, drop what its edges would have dropped."""
        for slot in self._owned(self._owning - self._flow.live_in[label]):
            values[slot] = None
        return self._ir.block(label)

    def _leave(self, snapshot: Snapshot, values: list[Any]) -> _machine.Exit:
        return self._exits(snapshot)(*[values[self._slots[each]] for each in snapshot.values])

    def _run_block(
        self, block: Block, values: list[Any], cursor: Cursor
    ) -> tuple[Block | None, Any]:
        """The next block, or else None and the program's result or exit."""
        try:
            for statement, step, dying in self._lines[block.label]:
                cursor.stack = statement.stack
                step(values)
                for slot in dying:
                    values[slot] = None
        except (Refused, Thrown) as failure:
            if statement.snapshot is None:
                raise failure.__cause__ or failure from None
            left = self._leave(statement.snapshot, values)
            left.error = _from_the_call(failure) if isinstance(failure, Thrown) else None
            return None, left

        end = block.terminator
        if isinstance(end, Return):
            return None, values[self._slots[end.values[0]]]
        if not isinstance(end, Jump | Branch):
            return None, self._leave(end.snapshot, values)
        is_false = isinstance(end, Branch) and not values[self._slots[end.condition]]
        edge = self._edges[block.label][is_false]
        _follow(edge, values)
        return self._ir.block(edge.target), None
