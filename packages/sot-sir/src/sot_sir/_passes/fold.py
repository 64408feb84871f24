"""Constant folding."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from sot_infermeta import OpCategory, Refused, get_op

from .._ir import Block, Branch, Jump, StatementIR
from .._statements import ApiStatement, Statement
from .._values import Symbol, is_array, is_scalar, known_int, literal_key
from .rewrite import EXITS, OPAQUE, Renaming, is_fresh, only_gives_its_value, with_blocks

_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    f"py_{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_INT64 = range(-(2**63), 2**63)


def fold_constants(ir: StatementIR) -> StatementIR:
    """Compute the scalars that constants and types decide, then the checks and branches on them.

    A statement that would exit is left to do so at run time.
    """
    folder = _Folder(has_opaque=any(each.effects._value_ & OPAQUE for each in ir.statements))
    return with_blocks(ir, map(folder.fold_block, ir.blocks))


def constant_statement(original: Statement, value: object) -> ApiStatement:
    attrs = (("value", value),)
    return ApiStatement(get_op("constant"), (), original.outputs, attrs, original.stack)


class _Folder:
    def __init__(self, has_opaque: bool) -> None:
        self._has_opaque = has_opaque
        self._renaming = Renaming()
        self._constants: dict[str, Any] = {}
        self._results: dict[Hashable, Any] = {}
        self._writeable: set[str] = set()  # fresh arrays whose flags no opaque code can have set

    def fold_block(self, block: Block) -> Block:
        if self._has_opaque:
            self._writeable.clear()
        statements = []
        for original in block.statements:
            statement: Statement | None = self._renaming.statement(original)
            if original.effects._value_ & OPAQUE:
                self._writeable.clear()
            elif isinstance(statement, ApiStatement):
                statement = self._fold(statement)
            if statement is not None:
                statements.append(statement)

        end = self._renaming.terminator(block.terminator)
        if isinstance(end, Branch):
            taken = True if end.if_true == end.if_false else self._constant(end.condition)
            if taken is not None:
                end = Jump(end.if_true if taken else end.if_false)
        return Block(block.label, block.params, tuple(statements), end)

    def _constant(self, symbol: Symbol) -> Any:
        value = self._constants.get(symbol.name)
        return known_int(symbol) if value is None else value

    def _fold(self, statement: ApiStatement) -> Statement | None:
        name, inputs = statement.op.name, statement.inputs
        if name == "check":
            return None if self._constant(inputs[0]) else statement
        if len(statement.outputs) != 1:
            return statement
        (output,) = statement.outputs
        if name == "constant":
            self._constants[output.name] = statement.attr("value")
        elif is_array(output):
            is_view = statement.op.category is OpCategory.VIEW
            if inputs[0].name in self._writeable if is_view else is_fresh(statement):
                self._writeable.add(output.name)
        elif name == "choose" and (taken := self._constant(inputs[0])) is not None:
            self._renaming.replace(output, inputs[1 if taken else 2])
            return None
        elif is_scalar(output) and (value := self._scalar_value(statement)) is not None:
            self._constants[output.name] = value
            return constant_statement(statement, value)
        return statement

    def _scalar_value(self, statement: ApiStatement) -> Any:
        name, inputs = statement.op.name, statement.inputs
        declared = known_int(statement.outputs[0])
        if declared is not None and declared in _INT64 and only_gives_its_value(statement):
            return declared
        if name == "dim":
            array = inputs[0].type
            return None if array is None else array.shape[statement.attr("axis")].constant
        if name == "writeable":
            return inputs[0].name in self._writeable or None
        if name == "same":
            return inputs[0] == inputs[1] or None
        if name in _COMPARISONS and (gap := _difference(*inputs)) is not None:
            return _COMPARISONS[name](gap, 0)
        if not inputs or statement.effects._value_ & ~EXITS:
            return None
        operands = []
        for symbol in inputs:
            if (operand := self._constant(symbol)) is None:
                return None
            operands.append(operand)
        key = (statement._target_key(), *map(literal_key, operands))
        if key not in self._results:
            self._results[key] = _evaluate(statement, operands)
        return self._results[key]


def _difference(left: Symbol, right: Symbol) -> int | None:
    """`left - right`, if the types of the two ints make it a constant."""
    first = None if left.type is None else left.type.value
    second = None if right.type is None else right.type.value
    if first is None or second is None or first.symbols != second.symbols:
        return None
    try:
        return 0 if first == second else (first - second).constant
    except ValueError:  # the expression is past a limit of sot_symbolic
        return None


def _evaluate(statement: ApiStatement, operands: list[Any]) -> Any:
    """The result, or None if the op refuses or no `constant` can hold it."""
    try:
        with np.errstate(all="raise"):
            (value,) = statement.op.run(operands, dict(statement.attrs))
    except (Refused, ArithmeticError, ValueError):
        return None
    if isinstance(value, np.generic):
        return value if value.dtype.char in "?bBhHiIlLqQfd" else None
    fits = type(value) in (bool, float) or (type(value) is int and value in _INT64)
    return value if fits else None
