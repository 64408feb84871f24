"""Building an IR one statement at a time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ._errors import IRError
from ._ir import Block, Return, StatementIR, Terminator
from ._statements import Statement
from ._values import Symbol


@dataclass(slots=True)
class _Draft:
    params: tuple[Symbol, ...]
    statements: list[Statement] = field(default_factory=list)
    terminator: Terminator | None = None


class StatementIRBuilder:
    """Appends to the current block, which starts as the entry, block 0.

    A terminated block can still take statements, which go before its terminator, and another
    terminator, which replaces the first. So a producer can patch an edge or abandon an attempt.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._inputs: dict[str, Symbol] = {}
        self._drafts = [_Draft(())]
        self._current = 0

    @property
    def current(self) -> int:
        """The label of the block being written."""
        return self._current

    def add_input(self, symbol: Symbol) -> Symbol:
        """Add an input of the whole IR, whichever block is current."""
        _require_symbol(symbol, "an input")
        if symbol.name in self._inputs:
            raise IRError(f"{symbol.name!r} is already an input of {self.name!r}")
        self._inputs[symbol.name] = symbol
        return symbol

    def add_output(self, symbol: Symbol) -> Symbol:
        """Make the current block return `symbol`, after the outputs added to it before."""
        _require_symbol(symbol, "an output")
        draft = self._drafts[self._current]
        earlier = draft.terminator or Return()
        if not isinstance(earlier, Return):
            raise IRError(f"block {self._current} ends in a {type(earlier).__name__}, not a Return")
        draft.terminator = Return((*earlier.values, symbol))
        return symbol

    def add_statement(self, statement: Statement) -> None:
        if not isinstance(statement, Statement):
            raise TypeError(f"expected a Statement, got {type(statement).__name__}")
        self._drafts[self._current].statements.append(statement)

    def statement_count(self, label: int) -> int:
        return len(self._draft(label).statements)

    def last_statements(self, label: int, count: int) -> list[Statement]:
        """At most `count` of a block's statements, from the latest backwards."""
        return self._draft(label).statements[: -count - 1 : -1]

    def take_back(self, label: int, start: int) -> list[Statement]:
        """Remove a block's statements from position `start` on, and give them."""
        statements = self._draft(label).statements
        taken, statements[start:] = statements[start:], []
        return taken

    def new_block(self, params: Iterable[Symbol] = ()) -> int:
        """Make a block and give its label. The current block does not change."""
        draft = _Draft(tuple(params))
        for param in draft.params:
            _require_symbol(param, "a block parameter")
        self._drafts.append(draft)
        return len(self._drafts) - 1

    def switch_to(self, label: int) -> None:
        self._draft(label)
        self._current = label

    def terminate(self, terminator: Terminator) -> None:
        if not isinstance(terminator, Terminator):
            raise TypeError(
                f"expected a Jump, Branch, Return or Leave, got {type(terminator).__name__}"
            )
        self._drafts[self._current].terminator = terminator

    def build(self) -> StatementIR:
        """The IR of the blocks that the entry reaches. If the current block has no terminator
        it returns nothing."""
        blocks: dict[int, Block] = {}
        pending = [0]
        while pending:
            label = pending.pop()
            if label in blocks:
                continue
            draft = self._draft(label)
            if draft.terminator is None and label != self._current:
                raise IRError(f"block {label} of {self.name!r} is reachable but has no terminator")
            terminator = draft.terminator or Return()
            blocks[label] = Block(label, draft.params, tuple(draft.statements), terminator)
            pending.extend(terminator.successors)
        return StatementIR(self.name, tuple(self._inputs.values()), tuple(blocks.values()))

    def _draft(self, label: int) -> _Draft:
        if not isinstance(label, int) or not 0 <= label < len(self._drafts):
            raise IRError(f"{self.name!r} has no block {label!r}")
        return self._drafts[label]


def _require_symbol(value: object, role: str) -> None:
    if not isinstance(value, Symbol):
        raise TypeError(f"{role} must be a Symbol, got {type(value).__name__}")
