"""Calls of layers. Each becomes a `LayerStatement` with a body, which is inlined before fusion.

A call that branches or loops is inlined at once, as a statement's body is one block.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sot_runtime import _layer
from sot_sir import Block, LayerStatement, Reference, Return, Statement, StatementIR

from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import NONE, Const, Ref, Value


@dataclass(frozen=True, slots=True)
class _Start:
    layer: Reference[object]
    block: int
    count: int  # of the statements before it


@translates(_layer.enter_layer)
def _enter(t: Tracer, layer: Value) -> Value:
    assert isinstance(layer, Ref)
    record = t.record(layer)
    held: object = record.cls  # one that compiled code made does not exist yet
    if record.external and record.symbol is not None:
        t.inputs.require_layer(record.symbol)
        held = t.inputs.example(record.symbol)
    block = t.state.block
    return Const(_Start(Reference(held, weak=True), block, t.graph.builder.statement_count(block)))


@translates(_layer.leave_layer)
def _leave(t: Tracer, entered: Value) -> Value:
    start = entered.value if isinstance(entered, Const) else None
    if isinstance(start, _Start) and start.block == t.state.block:
        statements = tuple(t.graph.builder.take_back(start.block, start.count))
        made = tuple(each for statement in statements for each in statement.outputs)
        body = StatementIR("layer", (), (Block(0, (), statements, Return(made)),))
        call = LayerStatement(start.layer, body.analyse_inputs(), made, stack=t.call_stack())
        t.layer_bodies[id(call)] = call, statements
        t.graph.add(start.block, call)
    return NONE


def inline_layers(t: Tracer, ir: StatementIR) -> StatementIR:
    def inlined(statements: Iterable[Statement]) -> Iterator[Statement]:
        for each in statements:
            is_call = isinstance(each, LayerStatement)
            yield from inlined(t.layer_bodies[id(each)][1]) if is_call else [each]

    if not t.layer_bodies:
        return ir
    blocks = (replace(block, statements=tuple(inlined(block.statements))) for block in ir.blocks)
    return StatementIR(ir.name, ir.inputs, tuple(blocks))
