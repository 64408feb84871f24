"""Dead code."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._flow import incoming_arguments
from .._ir import Block, Jump, StatementIR
from .._statements import ApiStatement, Statement
from .._values import Symbol
from .blocks import keep_params
from .rewrite import EXITS, OPAQUE, WARNS, WRITES, with_blocks


def eliminate_dead_code(ir: StatementIR, *, keep_warnings: bool = True) -> StatementIR:
    """Remove the statements and block parameters that no result or effect depends on.

    Inputs stay. A statement that cannot leave loses its snapshot, which might name dead values.
    """
    observable = WRITES | OPAQUE | EXITS | (WARNS if keep_warnings else 0)
    incoming = incoming_arguments(ir)
    makers: dict[str, Statement] = {}
    pending: list[Symbol] = []
    kept: set[int] = set()  # the ids of statements, and of snapshots already counted

    def keep(statement: Statement) -> None:
        kept.add(id(statement))
        pending.extend(statement.inputs)
        snapshot = statement.snapshot
        if snapshot is not None and id(snapshot) not in kept and statement.can_leave:
            kept.add(id(snapshot))
            pending.extend(snapshot.values)

    for block in ir.blocks:
        for statement in block.statements:
            for output in statement.outputs:
                makers[output.name] = statement
            if statement.effects._value_ & observable or _may_raise(statement):
                keep(statement)
        if not isinstance(block.terminator, Jump):
            pending.extend(block.terminator.operands)

    live: set[str] = set()
    while pending:
        name = pending.pop().name
        if name not in live:
            live.add(name)
            maker = makers.get(name)
            if maker is None:
                pending.extend(incoming.get(name, ()))
            elif id(maker) not in kept:
                keep(maker)

    blocks = []
    for block in ir.blocks:
        statements = _without_idle_snapshots(each for each in block.statements if id(each) in kept)
        swept = Block(block.label, block.params, statements, block.terminator)
        blocks.append(keep_params(ir, swept, lambda param: param.name in live))
    return with_blocks(ir, blocks)


def _without_idle_snapshots(statements: Iterable[Statement]) -> tuple[Statement, ...]:
    return tuple(
        [
            each if each.snapshot is None or each.can_leave else each.rebind(each.inputs, None)
            for each in statements
        ]
    )


def _may_raise(statement: Statement) -> bool:
    """Whether NumPy rejects some operands of these types, which no effect flag tells."""
    if not isinstance(statement, ApiStatement):
        return True
    name = statement.op.name
    if name == "power":  # a negative integer exponent
        return any(
            each.type is None or each.type.dtype.kind == "i" for each in statement.inputs[1:]
        )
    if name == "reduce":  # no elements, and no identity
        return statement.attr("ufunc") in ("maximum", "minimum", "fmax", "fmin")
    return name in ("empty", "zeros") and not _have_constant_shapes(statement.outputs)


def _have_constant_shapes(arrays: Sequence[Symbol]) -> bool:
    return all(
        array.type is not None and all(size.constant is not None for size in array.type.shape)
        for array in arrays
    )
