"""Loops that every rank is better off running whole, as native code.

One kind touches nothing sharded. The other picks at a few elements at a time, each of which would
take a message: once that has cost more than a gather would, its arrays are gathered.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sot_runtime._native import _machine
from sot_runtime._options import Options
from sot_runtime._queries import is_array, op_name
from sot_runtime._walk.flow import Flow
from sot_runtime._walk.native_loop import NativeLoop
from sot_sir import ApiStatement, Leave, Loop, Statement, StatementIRFactory, Symbol

from . import traffic
from .array import is_sharded
from .mirror import Mirror

__sot_hidden__ = True

_PATIENCE = 2000  # statements, and one more for each so many bytes that would be gathered
_BYTES_PER_STATEMENT = 1000
_FINE = 32  # a loop picks at an array if no operand is more than this part of it
_WHY = "this loop works on a few elements at a time"


def _in_lockstep(statement: Statement) -> Statement:
    """A rank must not leave because one of its own threads has run."""
    is_poll = isinstance(statement, ApiStatement) and statement.op.name == "poll"
    return replace(statement, attrs=(("revalidate", False),)) if is_poll else statement  # type: ignore[type-var]


class WholeLoop:
    def __init__(
        self,
        flow: Flow,
        loop: Loop,
        slots: Mapping[Symbol, int],
        factory: StatementIRFactory,
        options: Options,
    ) -> None:
        blocks, self._slots = flow.blocks_in(loop), slots
        statements = [each for block in blocks for each in block.statements]
        self.labels = {block.label for block in blocks}
        self._stack = next((each.stack for each in statements if each.stack), ())
        # An object could be a sharded array, and one that is made of a copy would outlive it.
        self._opens = any(op_name(s) == "unbox" and is_array(s.outputs[0]) for s in statements)
        self._boxes = any(op_name(s) == "box" and is_array(s.inputs[0]) for s in statements)
        steady = [replace(b, statements=tuple(map(_in_lockstep, b.statements))) for b in blocks]
        self._native = NativeLoop(flow, steady, factory, options)
        used = {*blocks[0].params, *(symbol for each in statements for symbol in each.inputs)}
        ends = (block.terminator for block in blocks if not isinstance(block.terminator, Leave))
        used.update(symbol for end in ends for symbol in end.operands)
        self._arrays = [slots[s] for s in self._native.inputs if s in used and is_array(s)]

    def _sharded(self, values: list[Any]) -> list[Any]:
        return [values[slot] for slot in self._arrays if is_sharded(values[slot])]

    def is_due(self, values: list[Any], walked: int, widest: int) -> bool:
        """After so many statements, whose largest sharded operand had so many elements."""
        if self._opens or not (arrays := self._sharded(values)):
            return not self._opens
        if self._boxes or walked < _PATIENCE:
            return False
        owners = {id(array._memory): array._owner for array in arrays}.values()
        size = sum(owner.nbytes for owner in owners)
        is_fine = _FINE * widest <= max(owner.size for owner in owners)
        is_overdue = walked >= _PATIENCE + size // _BYTES_PER_STATEMENT
        return is_fine and is_overdue and size <= traffic.gather_limit()

    def run(self, values: list[Any]) -> int | _machine.Exit:
        """Finish the loop from its header. Gives the next block's label, or a real exit."""
        traffic.cursor.stack = self._stack
        mirror = Mirror(self._sharded(values), _WHY)
        traffic.cursor.stack = ()
        given = (values[self._slots[symbol]] for symbol in self._native.inputs)
        try:
            outcome, token = self._native.run([mirror.copy_of(each) for each in given])
        finally:
            mirror.write_back()
        outcome.values[:] = map(mirror.original_of, outcome.values)
        if token is None:
            return outcome
        for symbol, value in zip(token.symbols, outcome.values, strict=True):
            values[self._slots[symbol]] = value
        return token.label
