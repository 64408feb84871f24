"""Common subexpressions."""

from __future__ import annotations

from collections.abc import Hashable

from sot_infermeta import OpCategory
from sot_symbolic import DimExpr

from .._flow import Dominators
from .._ir import Block, StatementIR
from .._statements import ApiStatement, Statement
from .._values import Symbol, is_array, is_scalar, known_int
from .rewrite import (
    EXITS,
    HEADER_OPS,
    OPAQUE,
    PINNED_OPS,
    READS,
    WRITES,
    Renaming,
    can_stand_in,
    only_gives_its_value,
    with_blocks,
)


def eliminate_common_subexpressions(ir: StatementIR) -> StatementIR:
    """Reuse the scalars, checks and views that a dominating statement has made already.

    Two arrays never become one. A repeated view stays, for whatever can see its identity, and
    the first view takes its place only where just the memory matters.
    """
    dominators = Dominators(ir)
    numbering = _Numbering(ir, dominators)
    return with_blocks(ir, [numbering.rewrite(ir.block(label)) for label in dominators.preorder])


class _Numbering:
    """Visits blocks in dominator preorder, so an entry that is out of scope stays out of scope."""

    def __init__(self, ir: StatementIR, dominators: Dominators) -> None:
        self._dominators = dominators
        self._label = ir.blocks[0].label
        self._renaming = Renaming()
        self._available: dict[Hashable, tuple[int, tuple[Symbol, ...]]] = {}
        self._first_view: dict[str, Symbol] = {}  # the first array of the very same elements
        self._has_opaque = any(each.effects._value_ & OPAQUE for each in ir.statements)
        self._has_error_states = any(
            isinstance(each, ApiStatement) and each.op.name == "enter_error_state"
            for each in ir.statements
        )
        self._epoch = 0  # moves on wherever opaque code may have changed an array's flags
        for symbol in ir.inputs:
            if (value := _symbolic_value(symbol)) is not None:
                self._earlier(value, (symbol,))

    def rewrite(self, block: Block) -> Block:
        self._label = block.label
        self._epoch += self._has_opaque
        statements: list[Statement] = []
        for statement in block.statements:
            inputs = self._renaming.symbols(statement.inputs)
            if statement.effects._value_ & OPAQUE:
                self._epoch += 1
            elif isinstance(statement, ApiStatement) and statement.op.name not in PINNED_OPS:
                identities = inputs
                if self._first_view and _ignores_identity(statement):
                    inputs, identities = self._use_first_views(inputs)
                if self._is_redundant(statement, identities):
                    continue
            statements.append(self._renaming.rebind(statement, inputs))
        end = self._renaming.terminator(block.terminator)
        return Block(block.label, block.params, tuple(statements), end)

    def _use_first_views(
        self, inputs: tuple[Symbol, ...]
    ) -> tuple[tuple[Symbol, ...], tuple[Symbol, ...]]:
        """The operands to use, and the operands to compare by. They differ only in type."""
        first_view = self._first_view
        if not any(symbol.name in first_view for symbol in inputs):
            return inputs, inputs
        firsts = tuple([first_view.get(symbol.name, symbol) for symbol in inputs])
        pairs = zip(firsts, inputs, strict=True)
        return tuple([new if can_stand_in(new, old) else old for new, old in pairs]), firsts

    def _is_redundant(self, statement: ApiStatement, inputs: tuple[Symbol, ...]) -> bool:
        name, outputs = statement.op.name, statement.outputs
        if name == "assign":
            return inputs[0] == inputs[1]
        if statement.effects._value_ & ~EXITS or name == "undefined":
            return False

        key: Hashable = (statement._target_key(), *[symbol.name for symbol in inputs])
        if statement.op.category is OpCategory.VIEW:
            first = inputs if _views_whole(statement, inputs) else self._earlier(key, outputs)
            if first is not None:
                self._first_view[outputs[0].name] = first[0]
            return False
        if name != "object" and not all(map(is_scalar, outputs)):
            return False
        # Whether a NumPy scalar's flag matters depends on the error state.
        may_flag = statement.op.category is OpCategory.ELEMENTWISE and statement.effects._value_
        if name == "writeable" or (may_flag and self._has_error_states):
            key = (key, self._epoch)

        # Ints are also numbered by the value in their type. Block parameters are not, since one
        # may hold `undefined` on some path.
        value = _symbolic_value(outputs[0]) if len(outputs) == 1 else None
        earlier = self._earlier(key, outputs)
        if value is not None:
            equal = self._earlier(value, earlier or outputs)
            if earlier is None and equal is not None and only_gives_its_value(statement):
                earlier = equal
                self._available[key] = self._label, equal
        if earlier is None:
            return False
        for old, new in zip(outputs, earlier, strict=True):
            self._renaming.replace(old, new)
        return True

    def _earlier(self, key: Hashable, outputs: tuple[Symbol, ...]) -> tuple[Symbol, ...] | None:
        """The outputs in scope under `key`. If there are none, `outputs` become those."""
        entry = self._available.get(key)
        if entry is not None:
            label, earlier = entry
            if label == self._label or self._dominators.dominates(label, self._label):
                return earlier
        self._available[key] = self._label, outputs
        return None


def _symbolic_value(symbol: Symbol) -> DimExpr | None:
    """An int's value, unless it is a constant, which nothing should stand in for."""
    value = None if symbol.type is None else symbol.type.value
    return value if value is not None and value.constant is None else None


def _ignores_identity(statement: ApiStatement) -> bool:
    """Whether any view of the same elements would serve as an operand."""
    name = statement.op.name
    if name in HEADER_OPS:
        return name != "same"
    if statement.op.category is OpCategory.VIEW:
        return True  # NumPy gives a view of a view the same `.base` as its parent
    return bool(statement.effects._value_ & (READS | WRITES))


def _views_whole(statement: ApiStatement, inputs: tuple[Symbol, ...]) -> bool:
    name, array = statement.op.name, inputs[0].type
    if name != "slice" or array is None or not is_array(inputs[0]):
        return name == "alias"
    _, start, length, step = inputs
    return (
        known_int(start) == 0
        and known_int(step) == 1
        and length.type is not None
        and length.type.value == array.shape[statement.attr("axis")]
    )
