"""Which symbols hold a reference, and where each reference dies."""

from __future__ import annotations

from collections.abc import Iterable

from sot_infermeta import OpCategory
from sot_runtime._queries import is_array, is_object, op_name
from sot_sir import ApiStatement, Block, Leave, Statement, StatementIR, Symbol

_TAKES_IDENTITY = ("box", "same", "read_only", "reinterpret", "regroup", "contiguous")


def _reads(statement: Statement) -> Iterable[Symbol]:
    yield from statement.inputs
    if statement.snapshot is not None:
        yield from statement.snapshot.values


class Ownership:
    """A view whose identity cannot be seen owns nothing: using it just keeps its base alive."""

    def __init__(self, ir: StatementIR) -> None:
        identified: set[Symbol] = set()
        self.computed_with: set[Symbol] = set()  # as opposed to only handed back by exits
        for block in ir.blocks:
            if not isinstance(block.terminator, Leave):
                identified.update(block.terminator.operands)
            for statement in block.statements:
                self.computed_with.update(statement.inputs)
                if op_name(statement) in _TAKES_IDENTITY:
                    identified.update(statement.inputs)
        self.computed_with |= identified

        self.owner = {s: s for s in ir.inputs if s in self.computed_with and is_array(s)}
        views: list[tuple[Symbol, Symbol]] = []
        for block in ir.blocks:
            self.owner.update((s, s) for s in block.params if is_array(s) or is_object(s))
            for statement in block.statements:
                is_view = (
                    isinstance(statement, ApiStatement) and statement.op.category is OpCategory.VIEW
                )
                for symbol in statement.outputs:
                    views += [(symbol, statement.inputs[0])] if is_view else []
                    if is_view and symbol not in identified:
                        self.owner[symbol] = self.owner[statement.inputs[0]]
                    elif is_array(symbol) or (is_object(symbol) and op_name(statement) != "object"):
                        self.owner[symbol] = symbol

        owners = [symbol for symbol, owner in self.owner.items() if symbol == owner]
        ordered = sorted(owners, key=is_object)
        self.slots = {symbol: index for index, symbol in enumerate(ordered)}
        self.array_slots = sum(map(is_array, owners))
        # Owners whose handle something else may hold: a parameter, an object, or a view's handle.
        self.shared = identified | {self.owner[base] for view, base in views if view in identified}
        self.live_in = self._liveness(ir)

    def _owners(self, symbols: Iterable[Symbol]) -> set[Symbol]:
        return {self.owner[symbol] for symbol in symbols if symbol in self.owner}

    def _liveness(self, ir: StatementIR) -> dict[int, set[Symbol]]:
        used, made = {}, {}
        for block in ir.blocks:
            made[block.label] = {*block.params, *(s for x in block.statements for s in x.outputs)}
            reads = [*block.terminator.operands, *(s for x in block.statements for s in _reads(x))]
            used[block.label] = self._owners(reads) - made[block.label]
        live, changed = dict(used), True
        while changed:
            changed = False
            for block in reversed(ir.blocks):
                after = set().union(*(live[label] for label in block.terminator.successors))
                before = used[block.label] | (after - made[block.label])
                changed |= before != live[block.label]
                live[block.label] = before
        return live

    def at_terminator(self, block: Block) -> set[Symbol]:
        onward = (self.live_in[label] for label in block.terminator.successors)
        return self._owners(block.terminator.operands).union(*onward)

    def deaths(self, block: Block) -> list[list[Symbol]]:
        """The owners that die on entering the block, and then after each of its statements."""
        live = self.at_terminator(block)
        dying = []
        for statement in reversed(block.statements):
            touched = self._owners([*_reads(statement), *statement.outputs])
            dying.append(self.in_order(touched - live))
            live |= touched
        dying.append(self.in_order(self._owners(block.params) - live))
        return dying[::-1]

    def in_order(self, owners: Iterable[Symbol]) -> list[Symbol]:
        return sorted(owners, key=self.slots.__getitem__)
