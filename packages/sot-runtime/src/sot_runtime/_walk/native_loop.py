"""One loop of a program that is being walked, as the CPU's own machine code."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sot_runtime._lower.host import compile_program
from sot_runtime._native import _machine
from sot_runtime._options import Options
from sot_sir import Block, Jump, Leave, Snapshot, StatementIR, StatementIRFactory, Symbol

from .flow import Flow, defined_in

__sot_hidden__ = True


@dataclass(frozen=True, slots=True)
class Onward:
    """The token of an exit from the loop into the rest of the program."""

    label: int
    symbols: tuple[Symbol, ...]


class NativeLoop:
    """`blocks` has the header first. A run takes `inputs`, and always ends in an exit."""

    def __init__(
        self, flow: Flow, blocks: Sequence[Block], factory: StatementIRFactory, options: Options
    ) -> None:
        self._flow, self._blocks, self._factory, self._options = flow, blocks, factory, options
        self._order = {symbol: at for at, symbol in enumerate(flow.ir.definitions())}
        live = self._sorted(flow.live_in[blocks[0].label])
        self._constants = [s for s in live if flow.op_of(s) in ("constant", "object")]
        self.outer = [symbol for symbol in live if symbol not in self._constants]
        self.inputs = [*blocks[0].params, *self.outer]

    def _sorted(self, symbols: Iterable[Symbol]) -> tuple[Symbol, ...]:
        return tuple(sorted(symbols, key=self._order.__getitem__))

    @functools.cached_property
    def _program(self) -> _machine.Program:
        flow, header, made = self._flow, self._blocks[0], defined_in(list(self._blocks))
        firsts = tuple(Symbol(f"{each.name}_first", each.type) for each in header.params)
        constants = tuple(flow.makers[symbol] for symbol in self._constants)
        label = max(block.label for block in flow.ir.blocks) + 1
        blocks = [Block(label, (), constants, Jump(header.label, firsts)), *self._blocks]
        targets = {target for block in self._blocks for target in block.terminator.successors}
        for target in sorted(targets - {block.label for block in self._blocks}):
            symbols = self._sorted(flow.live_in[target] & made)
            blocks.append(Block(target, (), (), Leave(Snapshot(symbols, Onward(target, symbols)))))
        ir = StatementIR(flow.ir.name, (*firsts, *self.outer), tuple(blocks))
        policy = flow.policies[header.label][-1]
        return compile_program(ir, self._factory, policy, self._options, {})

    def run(self, inputs: Sequence[Any]) -> tuple[_machine.Exit, Onward | None]:
        """The exit, and its token unless it is one of the program's own."""
        outcome: _machine.Exit = self._program(*inputs)
        token = outcome.program.keep.tokens[outcome.index]
        return outcome, token if isinstance(token, Onward) else None
