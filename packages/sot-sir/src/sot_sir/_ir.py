"""Blocks, their terminators, and the graph that they form."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ._errors import IRError
from ._statements import LayerStatement, Statement
from ._values import Snapshot, Symbol

_set = object.__setattr__


@dataclass(frozen=True, slots=True)
class Jump:
    """Go to `target`, whose parameters all take `args` at once."""

    target: int
    args: tuple[Symbol, ...] = ()

    def __post_init__(self) -> None:
        _set(self, "args", tuple(self.args))

    @property
    def successors(self) -> tuple[int, ...]:
        return (self.target,)

    @property
    def operands(self) -> tuple[Symbol, ...]:
        return self.args


@dataclass(frozen=True, slots=True)
class Branch:
    """Go to one of two blocks without parameters."""

    condition: Symbol
    if_true: int
    if_false: int

    @property
    def successors(self) -> tuple[int, ...]:
        return self.if_true, self.if_false

    @property
    def operands(self) -> tuple[Symbol, ...]:
        return (self.condition,)


@dataclass(frozen=True, slots=True)
class Return:
    values: tuple[Symbol, ...] = ()

    def __post_init__(self) -> None:
        _set(self, "values", tuple(self.values))

    @property
    def successors(self) -> tuple[int, ...]:
        return ()

    @property
    def operands(self) -> tuple[Symbol, ...]:
        return self.values


@dataclass(frozen=True, slots=True)
class Leave:
    """Stop early and hand the snapshot back."""

    snapshot: Snapshot

    @property
    def successors(self) -> tuple[int, ...]:
        return ()

    @property
    def operands(self) -> tuple[Symbol, ...]:
        return self.snapshot.values


Terminator = Jump | Branch | Return | Leave


@dataclass(frozen=True, slots=True)
class Block:
    label: int
    params: tuple[Symbol, ...]
    statements: tuple[Statement, ...]
    terminator: Terminator

    def __post_init__(self) -> None:
        _set(self, "params", tuple(self.params))
        _set(self, "statements", tuple(self.statements))


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class StatementIR:
    """An immutable program. The first block given is the entry; `blocks` keeps those that it
    reaches, in reverse post-order."""

    name: str
    inputs: tuple[Symbol, ...]
    blocks: tuple[Block, ...]
    _by_label: dict[int, Block] = field(init=False)

    def __post_init__(self) -> None:
        blocks = _reverse_post_order(tuple(self.blocks))
        _set(self, "inputs", tuple(self.inputs))
        _set(self, "blocks", blocks)
        _set(self, "_by_label", {block.label: block for block in blocks})

    def block(self, label: int) -> Block:
        try:
            return self._by_label[label]
        except KeyError:
            raise KeyError(f"{self.name!r} has no block {label}") from None

    @property
    def statements(self) -> tuple[Statement, ...]:
        if len(self.blocks) == 1:
            return self.blocks[0].statements
        return tuple([statement for block in self.blocks for statement in block.statements])

    @property
    def outputs(self) -> tuple[Symbol, ...]:
        """The values of the last `Return`; none if every path leaves."""
        for block in reversed(self.blocks):
            if isinstance(block.terminator, Return):
                return block.terminator.values
        return ()

    def definitions(self) -> Iterator[Symbol]:
        """Every input, block parameter and statement output, in order."""
        yield from self.inputs
        for block in self.blocks:
            yield from block.params
            for statement in block.statements:
                yield from statement.outputs

    def analyse_inputs(self) -> tuple[Symbol, ...]:
        """The symbols that are used before they are made, in natural order (x2 before x10)."""
        made: set[str] = set()
        needed: dict[str, Symbol] = {}

        def use(symbols: Iterable[Symbol]) -> None:
            for symbol in symbols:
                if symbol.name not in made:
                    needed.setdefault(symbol.name, symbol)

        for block in self.blocks:
            made.update(param.name for param in block.params)
            snapshot = None
            for statement in block.statements:
                use(statement.inputs)
                if statement.snapshot is not None and statement.snapshot is not snapshot:
                    snapshot = statement.snapshot
                    use(snapshot.values)
                made.update(output.name for output in statement.outputs)
            use(block.terminator.operands)
        return tuple(needed[name] for name in sorted(needed, key=_natural_key))

    def graph_size(self) -> int:
        """The number of statements, where a layer statement counts twice."""
        return sum(2 if isinstance(each, LayerStatement) else 1 for each in self.statements)

    def __len__(self) -> int:
        return sum(len(block.statements) for block in self.blocks)

    def __bool__(self) -> bool:
        return True  # a program with no statements is still a program

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, StatementIR)
            and (self.name, self.inputs, self.blocks) == (other.name, other.inputs, other.blocks)
            and all(
                ours.type == theirs.type
                for ours, theirs in zip(self.definitions(), other.definitions(), strict=True)
            )
        )

    def __hash__(self) -> int:
        return hash((self.name, self.inputs, self.blocks))

    def __copy__(self) -> StatementIR:
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> StatementIR:
        return self

    def __str__(self) -> str:
        from ._printer import to_text  # the printer needs this module's classes

        return to_text(self)

    def __repr__(self) -> str:
        return f"<StatementIR {self.name!r}: {len(self)} statements in {len(self.blocks)} blocks>"


def _natural_key(name: str) -> tuple[list[tuple[int, str]], str]:
    # Odd parts are runs of digits, which order by length and then by text once unpadded.
    parts = re.split(r"0*([0-9]+)", name)
    return [(len(part) * (i % 2), part) for i, part in enumerate(parts)], name


def _reverse_post_order(blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    if not blocks:
        raise IRError("an IR needs at least one block")
    by_label: dict[int, Block] = {}
    for block in blocks:
        if block.label in by_label:
            raise IRError(f"two blocks have the label {block.label}")
        if not isinstance(block.terminator, Terminator):
            raise IRError(f"block {block.label} has no terminator")
        by_label[block.label] = block

    finished: list[Block] = []
    seen = {blocks[0].label}
    path = [(blocks[0], list(blocks[0].terminator.successors))]
    while path:
        block, unvisited = path[-1]
        if not unvisited:
            finished.append(block)
            path.pop()
        elif (label := unvisited.pop()) not in seen:
            if label not in by_label:
                raise IRError(f"block {block.label} goes to block {label}, which does not exist")
            seen.add(label)
            path.append((by_label[label], list(by_label[label].terminator.successors)))
    return tuple(reversed(finished))
