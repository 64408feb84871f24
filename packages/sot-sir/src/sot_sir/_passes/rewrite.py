"""What the passes share: renaming, effect masks and the rules for standing in for a symbol."""

from __future__ import annotations

from collections.abc import Iterable

from sot_infermeta import Effect, ValueKind

from .._ir import Block, Branch, Jump, Leave, Return, StatementIR, Terminator
from .._statements import ApiStatement, Statement
from .._values import Snapshot, Symbol, known_int

# Plain ints, tested against `effects._value_`: an enum's own `&` costs ten times as much.
READS = Effect.READS.value
WRITES = Effect.WRITES.value
WARNS = Effect.WARNS.value
EXITS = Effect.EXITS.value
OPAQUE = Effect.OPAQUE.value
ALLOCATES = Effect.ALLOCATES.value

# These cross between typed values and objects, or let other code run, whatever their effects say.
PINNED_OPS = frozenset({"poll", "box", "box_either", "box_complex", "unbox"})

# These look at an array's header and never at its elements.
HEADER_OPS = frozenset({"dim", "writeable", "same", "check_disjoint"})

_OVERFLOW_ONLY_OPS = frozenset({"py_add", "py_sub", "py_mul", "py_neg", "py_abs", "py_invert"})


class Renaming:
    """Replaces symbols by others. A symbol must be replaced before its first use is rewritten."""

    def __init__(self) -> None:
        self._new: dict[str, Symbol] = {}
        self._snapshots: dict[int, Snapshot] = {}  # shared snapshots stay shared, and cost once

    def replace(self, old: Symbol, new: Symbol) -> None:
        self._new[old.name] = new

    def symbols(self, symbols: tuple[Symbol, ...]) -> tuple[Symbol, ...]:
        new = self._new
        for symbol in symbols:
            if symbol.name in new:
                return tuple([new.get(each.name, each) for each in symbols])
        return symbols

    def snapshot(self, snapshot: Snapshot) -> Snapshot:
        renamed = self._snapshots.get(id(snapshot))
        if renamed is None:
            values = self.symbols(snapshot.values)
            renamed = snapshot if values is snapshot.values else Snapshot(values, snapshot.token)
            self._snapshots[id(snapshot)] = renamed
        return renamed

    def statement(self, statement: Statement) -> Statement:
        if not self._new:
            return statement
        return self.rebind(statement, self.symbols(statement.inputs))

    def rebind(self, statement: Statement, inputs: tuple[Symbol, ...]) -> Statement:
        """The statement on `inputs`, which are renamed already."""
        snapshot = statement.snapshot
        if snapshot is not None:
            snapshot = self.snapshot(snapshot)
        if inputs is statement.inputs and snapshot is statement.snapshot:
            return statement
        return statement.rebind(inputs, snapshot)

    def terminator(self, end: Terminator) -> Terminator:
        if isinstance(end, Leave):
            return Leave(self.snapshot(end.snapshot))
        operands = end.operands
        renamed = self.symbols(operands)
        if renamed is operands:
            return end
        if isinstance(end, Jump):
            return Jump(end.target, renamed)
        if isinstance(end, Branch):
            return Branch(renamed[0], end.if_true, end.if_false)
        return Return(renamed)


def with_blocks(ir: StatementIR, blocks: Iterable[Block]) -> StatementIR:
    return StatementIR(ir.name, ir.inputs, tuple(blocks))


def can_stand_in(new: Symbol, old: Symbol) -> bool:
    """Whether the users of `old` stay well typed on `new`, which holds the same value.

    Their types were derived from an array's size expressions and an int's constant value.
    """
    if new.type is None or old.type is None:
        return old.type is None
    if old.type.kind is not ValueKind.ARRAY:
        return known_int(old) in (None, known_int(new))
    return new.type.shape == old.type.shape and new.type.layout.implies(old.type.layout)


def only_gives_its_value(statement: ApiStatement) -> bool:
    """Whether the statement is needless once its int result is known, and known to fit 64 bits."""
    name = statement.op.name
    return name in _OVERFLOW_ONLY_OPS or not (statement.effects._value_ or name == "undefined")


def is_fresh(statement: Statement) -> bool:
    """Whether the statement's array results are new, writeable and share no memory."""
    return statement.effects._value_ & (ALLOCATES | OPAQUE) == ALLOCATES
