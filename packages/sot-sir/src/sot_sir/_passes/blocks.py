"""Fewer blocks and fewer block parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from .._flow import incoming_arguments, predecessors
from .._ir import Block, Jump, StatementIR
from .._values import Symbol
from .rewrite import Renaming, can_stand_in, with_blocks


def simplify_blocks(ir: StatementIR) -> StatementIR:
    """Drop the block parameters that always hold one value, and merge straight-line blocks."""
    if len(ir.blocks) == 1:
        return ir
    return _merge_straight_lines(_drop_single_valued_params(ir))


def keep_params(ir: StatementIR, block: Block, keep: Callable[[Symbol], bool]) -> Block:
    """The block with only the parameters to keep, and only the arguments for those."""
    end = block.terminator
    if isinstance(end, Jump) and end.args:
        pairs = zip(ir.block(end.target).params, end.args, strict=True)
        end = Jump(end.target, tuple([argument for param, argument in pairs if keep(param)]))
    elif not block.params:
        return block
    return Block(block.label, tuple(filter(keep, block.params)), block.statements, end)


def _drop_single_valued_params(ir: StatementIR) -> StatementIR:
    params = {param.name: param for block in ir.blocks for param in block.params}
    incoming = incoming_arguments(ir)
    receivers: defaultdict[str, list[str]] = defaultdict(list)
    for name, arguments in incoming.items():
        for argument in arguments:
            receivers[argument.name].append(name)

    same_as: dict[str, Symbol] = {}

    def resolve(symbol: Symbol) -> Symbol:
        trail = []
        while symbol.name in same_as:
            trail.append(symbol.name)
            symbol = same_as[symbol.name]
        for name in trail:
            same_as[name] = symbol
        return symbol

    pending = list(reversed(params))
    while pending:
        name = pending.pop()
        if name in same_as:
            continue
        values = {value.name: value for value in map(resolve, incoming[name])}
        values.pop(name, None)
        if len(values) == 1:
            (value,) = values.values()
            if can_stand_in(value, params[name]):
                same_as[name] = value
                affected = [each for each in receivers.pop(name, ()) if each not in same_as]
                pending += affected
                receivers[value.name] += affected
    if not same_as:
        return ir

    renaming = Renaming()
    for name in same_as:
        renaming.replace(params[name], resolve(params[name]))
    blocks = []
    for block in ir.blocks:
        statements = tuple(map(renaming.statement, block.statements))
        end = renaming.terminator(block.terminator)
        renamed = Block(block.label, block.params, statements, end)
        blocks.append(keep_params(ir, renamed, lambda param: param.name not in same_as))
    return with_blocks(ir, blocks)


def _merge_straight_lines(ir: StatementIR) -> StatementIR:
    sources = predecessors(ir)
    absorbed = {
        block.label
        for block in ir.blocks[1:]
        if not block.params
        and len(sources[block.label]) == 1
        and isinstance(ir.block(sources[block.label][0]).terminator, Jump)
    }
    if not absorbed:
        return ir
    blocks = []
    for block in ir.blocks:
        if block.label not in absorbed:
            statements, end = list(block.statements), block.terminator
            while isinstance(end, Jump) and end.target in absorbed:
                following = ir.block(end.target)
                statements += following.statements
                end = following.terminator
            blocks.append(Block(block.label, block.params, tuple(statements), end))
    return with_blocks(ir, blocks)
