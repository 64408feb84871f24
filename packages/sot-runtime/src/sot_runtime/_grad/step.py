"""One statement, as its derivative rule sees it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sot_infermeta import Effect
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Symbol

from .region import Position
from .terms import Size, Term, Writer

if TYPE_CHECKING:
    from .adjoints import Adjoints


class NoRule(Exception):
    """A rule raises this, before it writes anything, for a use that it does not cover."""


@dataclass
class Step:
    statement: ApiStatement
    position: Position
    adjoints: Adjoints
    wanted: list[bool]  # for each operand, whether it needs a contribution
    thin: Term  # the result's adjoint, which may stand for its broadcast. A write has none

    @property
    def w(self) -> Writer:
        return self.adjoints.w

    def attr(self, name: str) -> Any:
        return self.statement.attr(name, None)

    def _value(self, symbol: Symbol, offset: int) -> Term:
        a, is_done = self.adjoints, offset and Effect.WRITES in self.statement.effects
        position = self.position._replace(index=self.position.index + offset)
        snapshot = None if is_done else self.statement.snapshot
        return a.tape.value(a.w, a.visit, symbol, position, snapshot)

    @cached_property
    def operands(self) -> list[Term]:
        return [self._value(symbol, 0) for symbol in self.statement.inputs]

    @cached_property
    def result(self) -> Term:
        """For a write, what its target held afterwards."""
        return self._value((*self.statement.outputs, *self.statement.inputs)[0], 1)

    @cached_property
    def g(self) -> Term:
        """The result's adjoint, in the result's shape."""
        return self.whole(self.thin)

    def whole(self, g: Term, like: int | None = None) -> Term:
        """A thin value in the shape of the result, or of an operand."""
        symbol = self.statement.outputs[0] if like is None else self.statement.inputs[like]
        return self.adjoints.whole(g, symbol)

    def sizes(self, operand: int) -> list[Size]:
        return self.adjoints.sizes(self.statement.inputs[operand])

    def add(self, operand: int, g: Term, is_fresh: bool = False) -> None:
        if self.wanted[operand]:
            self.adjoints.add(self.statement.inputs[operand], g, is_fresh)

    def add_summed(self, operand: int, g: Term) -> None:
        """Add what has the result's shape to an operand that was broadcast to it."""
        if self.wanted[operand]:
            result = (*self.statement.outputs, *self.statement.inputs)[0]
            symbol = self.statement.inputs[operand]
            if g.dtype.kind == "c" and type_of(symbol).dtype.kind != "c":
                g = g.part(imaginary=False)
            summed = self.adjoints.summed(g, result, symbol)
            is_new = summed is g and g is not self.thin
            self.adjoints.add(symbol, summed, is_new and self.statement.op.ufunc is not None)

    def add_fitted(self, operand: int, g: Term) -> None:
        """Likewise for something whole, of any shape to which the operand broadcasts."""
        if self.wanted[operand]:
            symbol = self.statement.inputs[operand]
            self.adjoints.add(symbol, self.adjoints.summed(g, g.symbol, symbol))

    def accumulating(self, operand: int) -> AbstractContextManager[Term]:
        return self.adjoints.accumulating(self.statement.inputs[operand])

    def target(self) -> Term:
        """The adjoint of the first operand, as memory."""
        return self.adjoints.buffer(self.statement.inputs[0])
