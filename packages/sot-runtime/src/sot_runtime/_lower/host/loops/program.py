"""What every loop's analysis asks about the whole IR."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from sot_sir import (
    AliasAnalysis,
    ApiStatement,
    Block,
    Loop,
    StatementIR,
    StatementIRFactory,
    Symbol,
    loop_tree,
)


class Program:
    def __init__(self, ir: StatementIR, factory: StatementIRFactory) -> None:
        self.ir, self.factory, self.loops = ir, factory, loop_tree(ir)
        self.loop_of = {label: loop for loop in self.loops.values() for label in loop.blocks}
        self._ranks = {block.label: rank for rank, block in enumerate(ir.blocks)}

    @cached_property
    def aliases(self) -> AliasAnalysis:
        return AliasAnalysis(self.ir)

    @cached_property
    def makers(self) -> dict[Symbol, ApiStatement]:
        statements = (each for each in self.ir.statements if isinstance(each, ApiStatement))
        return {output: statement for statement in statements for output in statement.outputs}

    @cached_property
    def depths(self) -> dict[Symbol, int]:
        """How many loops each symbol is defined in, if any."""
        depths: dict[Symbol, int] = {}
        for label, loop in self.loop_of.items():
            block = self.ir.block(label)
            made = [
                *block.params,
                *(s for statement in block.statements for s in statement.outputs),
            ]
            depths |= dict.fromkeys(made, loop.depth)
        return depths

    def made_by(self, symbol: Symbol, op: str) -> ApiStatement | None:
        maker = self.makers.get(symbol)
        return maker if maker is not None and maker.op.name == op else None

    def constant(self, symbol: Symbol) -> Any:
        maker = self.made_by(symbol, "constant")
        return None if maker is None else maker.attr("value")

    def blocks_in(self, loop: Loop) -> list[Block]:
        """With those of inner loops, each before the blocks that it goes forward to."""
        nest = [loop]
        for each in nest:
            nest += (self.loops[child] for child in each.children)
        labels = sorted(
            (label for each in nest for label in each.blocks), key=self._ranks.__getitem__
        )
        return [self.ir.block(label) for label in labels]
