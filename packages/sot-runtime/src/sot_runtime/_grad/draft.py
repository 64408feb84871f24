"""An IR while it is edited."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from sot_infermeta import MetaTensor, ValueKind, get_op
from sot_runtime._queries import op_name
from sot_sir import ApiStatement, Block, Statement, StatementIR, Symbol, Terminator
from sot_symbolic import DimExpr

OBJECT = MetaTensor.of(None)


def attribute(statement: Statement, name: str) -> Any:
    assert isinstance(statement, ApiStatement)
    return statement.attr(name, None)


@dataclass(slots=True, eq=False)
class DraftBlock:
    label: int
    params: list[Symbol] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    terminator: Terminator | None = None

    def frozen(self) -> Block:
        assert self.terminator is not None
        return Block(self.label, tuple(self.params), tuple(self.statements), self.terminator)


class Draft:
    """`fixed` names the sizes and ints that are the same all through a run."""

    def __init__(self, ir: StatementIR, fixed: Collection[str]) -> None:
        self._ir, self._fixed = ir, frozenset(fixed)
        self.blocks = {
            each.label: DraftBlock(each.label, [*each.params], [*each.statements], each.terminator)
            for each in ir.blocks
        }
        self.inputs = ir.inputs
        self.known: dict[Symbol, Any] = {
            each.outputs[0]: attribute(each, "value")
            for each in ir.statements
            if op_name(each) in ("constant", "object")
        }
        self._labels = itertools.count(max(self.blocks) + 1)
        self._numbers = itertools.count()
        self._constants: dict[Hashable, ApiStatement] = {}

    def new_block(self, params: Iterable[Symbol] = ()) -> DraftBlock:
        block = DraftBlock(next(self._labels), list(params))
        self.blocks[block.label] = block
        return block

    def is_fixed(self, value: DimExpr) -> bool:
        return self._fixed.issuperset(value.symbols)

    def new_symbol(self, type_: MetaTensor) -> Symbol:
        """An int forgets a value that changes from trip to trip. Passes take two ints of one value
        to be equal, and the backward code handles those of other trips."""
        name = f"g{next(self._numbers)}"
        is_int = type_.kind is ValueKind.PYTHON_SCALAR and type_.dtype.kind == "i"
        if is_int and (type_.value is None or not self.is_fixed(type_.value)):
            type_ = type_.replace(value=DimExpr.symbol(name))
        return Symbol(name, type_)

    def constant(self, value: Any, *, boxed: bool = False) -> Symbol:
        key = id(value) if boxed else (type(value).__name__, repr(value))
        if key not in self._constants:
            symbol = self.new_symbol(OBJECT if boxed else MetaTensor.of(value))
            op = get_op("object" if boxed else "constant")
            self._constants[key] = ApiStatement(op, (), (symbol,), (("value", value),))
            self.known[symbol] = value
        return self._constants[key].outputs[0]

    def reachable(self) -> list[DraftBlock]:
        found, work = {}, [self._ir.blocks[0].label]
        while work:
            if (label := work.pop()) not in found:
                block = found[label] = self.blocks[label]
                assert block.terminator is not None
                work += block.terminator.successors
        return list(found.values())

    def build(self) -> StatementIR:
        blocks = self.reachable()
        blocks[0].statements[:0] = self._constants.values()
        return StatementIR(self._ir.name, self.inputs, tuple(block.frozen() for block in blocks))
