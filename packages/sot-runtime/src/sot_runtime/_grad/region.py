"""The blocks that one gradient covers, and their order, loops and definitions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from sot_runtime._grad_markers import PAUSE, PULL, RESUME, Request
from sot_runtime._queries import closure
from sot_sir import (
    ApiStatement,
    Block,
    Branch,
    Dominators,
    Jump,
    Return,
    Statement,
    StatementIR,
    Symbol,
    loop_tree,
)

from .calls import Call, describe_call
from .draft import Draft, DraftBlock


class Position(NamedTuple):
    """Of a statement. Parameters are at -1, and the terminator is past the last statement."""

    block: int
    index: int  # type: ignore[assignment]


def _split(draft: Draft, block: DraftBlock, index: int) -> DraftBlock:
    """Move the statements from `index` on to a block of their own."""
    rest = draft.new_block()
    rest.statements, rest.terminator = block.statements[index:], block.terminator
    block.statements, block.terminator = block.statements[:index], Jump(rest.label)
    return rest


class Region:
    """Starts with a `watch`, and has every path from there to a block that ends with its `pull`.

    No branch goes straight to a join, so each way into a block is a block.
    """

    def __init__(self, draft: Draft, watch: ApiStatement) -> None:
        self.draft, self.watch = draft, watch
        # By the statement's identity, which the entry keeps from being reused.
        self._calls: dict[int, tuple[Statement, Call | None]] = {}
        self.request: Request = watch.attr("request")
        home = next(b for b in draft.reachable() if any(s is watch for s in b.statements))
        self.start = _split(draft, home, home.statements.index(watch)).label
        self.pulls: dict[int, ApiStatement] = {}
        for block in draft.reachable():
            for index, statement in enumerate(block.statements):
                if self._is_pull(statement):
                    assert isinstance(statement, ApiStatement)
                    _split(draft, block, index + 1)
                    self.pulls[block.label] = statement
                    block.statements.pop()
                    break
        if not self.pulls:
            return

        self._find_blocks()
        self._split_edges()
        self._find_blocks()
        ir = self._as_ir()
        self.order = [block.label for block in ir.blocks if block.label in self.sources]
        self.rank = {label: rank for rank, label in enumerate(self.order)}
        self.dominators, self.loops = Dominators(ir), loop_tree(ir)
        self.loop_of = {each: loop.header for loop in self.loops.values() for each in loop.blocks}
        self.homes: dict[Symbol, Position] = {}
        self.makers: dict[Symbol, Statement] = {}
        for label in self.order:
            self.homes.update(dict.fromkeys(self[label].params, Position(label, -1)))
        for position, statement in self.statements():
            self.homes.update(dict.fromkeys(statement.outputs, position))
            self.makers.update(dict.fromkeys(statement.outputs, statement))
        self.paused = self._find_paused()
        self._after = cache(lambda label: closure(self.successors(label), self.successors))

    def __getitem__(self, label: int) -> DraftBlock:
        return self.draft.blocks[label]

    def _is_pull(self, statement: Statement) -> bool:
        is_pull = isinstance(statement, ApiStatement) and statement.op is PULL
        return is_pull and statement.attr("request") is self.request  # type: ignore[attr-defined]

    def _targets(self, label: int) -> list[int]:
        end = self[label].terminator
        assert end is not None
        return [] if label in self.pulls else [x for x in end.successors if x != self.start]

    def _find_blocks(self) -> None:
        sources: dict[int, list[int]] = {x: [] for x in closure([self.start], self._targets)}
        for label in sorted(sources):
            for target in self._targets(label):
                sources[target].append(label)
        self.sources = {label: sources[label] for label in closure(self.pulls, sources.__getitem__)}

    def _split_edges(self) -> None:
        def by_own_block(target: int) -> int:
            if len(self.sources.get(target, ())) < 2:
                return target
            edge = self.draft.new_block()
            edge.terminator = Jump(target)
            return edge.label

        for label in sorted(self.sources):
            if isinstance(end := self[label].terminator, Branch):
                self[label].terminator = Branch(end.condition, *map(by_own_block, end.successors))

    def _as_ir(self) -> StatementIR:
        blocks = []
        for label in sorted(self.sources, key=lambda label: label != self.start):
            end = Return() if label in self.pulls else self[label].terminator
            assert end is not None
            blocks.append(Block(label, tuple(self[label].params), (), end))
        outside = {x for block in blocks for x in block.terminator.successors} - self.sources.keys()
        return StatementIR("region", (), (*blocks, *(Block(x, (), (), Return()) for x in outside)))

    def _find_paused(self) -> set[Position]:
        depths, paused = {self.start: 0}, set()
        for label in self.order:
            depth = depths[label]
            for index, statement in enumerate(self[label].statements):
                if isinstance(statement, ApiStatement):
                    depth += (statement.op is PAUSE) - (statement.op is RESUME)
                if depth > 0:
                    paused.add(Position(label, index))
            for target in self.successors(label):
                if depths.setdefault(target, depth) != depth:
                    raise ValueError("a line is reached both inside and outside a no_grad block")
        return paused

    def successors(self, label: int) -> list[int]:
        return [target for target in self._targets(label) if target in self.sources]

    def statements(
        self, labels: Iterable[int] | None = None
    ) -> Iterator[tuple[Position, Statement]]:
        for label in self.order if labels is None else labels:
            for index, statement in enumerate(self[label].statements):
                yield Position(label, index), statement

    def call_of(self, statement: Statement) -> Call | None:
        """None unless the statement is a call that stays inside the graph."""
        if id(statement) not in self._calls:
            self._calls[id(statement)] = statement, describe_call(statement, self.draft.known)
        return self._calls[id(statement)][1]

    def passed(self, label: int) -> list[tuple[Symbol, Symbol]]:
        """The argument and the parameter of each value that a block's jump passes."""
        end = self[label].terminator
        if not isinstance(end, Jump) or not self.successors(label):
            return []
        return list(zip(end.args, self[end.target].params, strict=True))

    def may_follow(self, first: Position, second: Position) -> bool:
        """Whether a run can be at `second` once it has got to `first`."""
        is_below = first.block == second.block and first.index <= second.index
        return is_below or second.block in self._after(first.block)

    def loops_around(self, label: int) -> list[int]:
        """Their headers, outermost first."""
        around, header = [], self.loop_of.get(label)
        while header is not None:
            around.append(header)
            header = self.loops[header].parent
        return around[::-1]

    def blocks_in(self, header: int) -> list[int]:
        return [label for label in self.order if header in self.loops_around(label)]

    def outlasts(self, symbol: Symbol, used_in: int, end: int) -> bool:
        """Whether the symbol still has, at the block `end`, the value that a block saw."""
        home = self.homes.get(symbol)
        if home is None:
            return True
        outermost = self.loops_around(home.block)[:1]
        repeats = bool(outermost) and outermost == self.loops_around(used_in)[:1]
        return not repeats and self.dominators.dominates(home.block, end)
