"""What differs between trips that run in lockstep: their values, and the blocks that they reach."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Block, Branch, Jump, Loop, Symbol
from sot_symbolic import DimExpr

from .body import SIGNS, Body

_ZERO = DimExpr.of(0)
_STEEPEST = 1 << 16


@dataclass(frozen=True, slots=True)
class Arm:
    """One of the `count` ways into which the block `fork` divides the lanes of `whole`."""

    whole: Path
    fork: tuple[str, int]
    number: int
    count: int
    is_uniform: bool  # whether all those lanes go the same way


Path = frozenset[Arm]  # the lanes that take any of these arms
EVERY_LANE: Path = frozenset()


def _joined(paths: Iterable[Path]) -> Path:
    """All the arms of a fork together make up what it divided."""
    arms = set().union(*paths)
    while True:
        forks = defaultdict(list)
        for arm in arms:
            forks[arm.fork].append(arm)
        complete = next((each for each in forks.values() if len(each) == each[0].count), None)
        if complete is None:
            return frozenset(arms)
        arms = arms.difference(complete) | complete[0].whole


def lanes_of(path: Path) -> Path:
    """The earliest path that has the same lanes whenever this one has any."""
    if all(arm.is_uniform for arm in path):
        wholes = {lanes_of(arm.whole) for arm in path}
        if len(wholes) == 1:
            return wholes.pop()
    return path


class Divergence:
    """Lanes that would leave the loop are not followed, since they end the lockstep."""

    def __init__(self, body: Body, varying: Iterable[Symbol]) -> None:
        self.body, self._program = body, body.program
        # The gain from one lane to the next, or None if there is no such thing.
        self._slopes: dict[Symbol, DimExpr | None] = dict.fromkeys(varying)
        self._slopes |= {symbol: form.slope for symbol, form in body.forms.items()}
        self.paths: dict[int, Path] = {}
        self.entries: dict[int, Path] = {}  # of the inner loops
        self.divergent: set[int] = set()  # inner loops that lanes leave at different times
        self.outliving: set[Symbol] = set()  # values of those loops that are used after them
        self.homes: dict[Symbol, int] = {}
        self.users: defaultdict[Symbol, set[int]] = defaultdict(set)
        for block in body.blocks:
            self.homes |= dict.fromkeys(block.params, block.label)
            for statement in body.statements[block.label]:
                self.homes |= dict.fromkeys(statement.outputs, block.label)
                for symbol in statement.inputs:
                    self.users[symbol].add(block.label)
            for symbol in () if block.label in body.decided else block.terminator.operands:
                self.users[symbol].add(block.label)
        known = None
        while known != (known := (dict(self._slopes), set(self.divergent))):
            self._sweep()

    def slope(self, symbol: Symbol) -> DimExpr | None:
        return self._slopes.get(symbol, _ZERO)

    def is_uniform(self, symbol: Symbol) -> bool:
        return self.slope(symbol) == 0

    def varies(self, symbol: Symbol) -> bool:
        return self.slope(symbol) is None

    def loops_around(self, label: int) -> Iterator[Loop]:
        """The inner loops that hold a block, from the innermost out."""
        loop = self._program.loop_of[label]
        while loop is not self.body.loop:
            yield loop
            assert loop.parent is not None
            loop = self._program.loops[loop.parent]

    def targets(self, block: Block) -> list[int]:
        return [label for label in self.body.successors(block) if label in self.body.labels]

    def slope_from_operands(self, statement: ApiStatement) -> DimExpr | None:
        slopes, name = [self.slope(symbol) for symbol in statement.inputs], statement.op.name
        if all(slope == 0 for slope in slopes):
            return _ZERO
        constants = (slope.constant for slope in slopes if slope is not None)
        steps = [constant for constant in constants if constant is not None]
        symbols = (*statement.inputs, *statement.outputs)
        if len(steps) < len(slopes) or name in ("load", "store"):
            return None
        if any(type_of(symbol).dtype != "i8" for symbol in symbols):
            return None
        if name in SIGNS:
            step = steps[0] + SIGNS[name] * steps[1]
        elif name in ("cast", "py_cast") or (name == "index" and not steps[1]):
            step = steps[0]
        else:
            return None
        return DimExpr.of(step) if abs(step) < _STEEPEST else None

    def _note(self, symbol: Symbol, slope: DimExpr | None) -> None:
        if symbol not in self.body.forms:
            self._slopes[symbol] = slope if self._slopes.get(symbol, slope) == slope else None

    def _sweep(self) -> None:
        body = self.body
        arriving: defaultdict[int, list[Path]] = defaultdict(list)
        jumps: defaultdict[tuple[int, bool], list[tuple[Path, Jump]]] = defaultdict(list)
        exits = self._exits()
        for block in body.blocks:
            label, end = block.label, block.terminator
            path = _joined(arriving[label])
            if block is not body.blocks[0]:
                self._join(block, jumps[label, False])
                if label in self._program.loops:
                    self.entries[label] = path
                    arm = Arm(path, ("trips", label), 0, 2, label not in self.divergent)
                    path = frozenset({arm})
            self.paths[label] = path
            for statement in body.statements[label]:
                for symbol in statement.outputs:
                    self._note(symbol, self.slope_from_operands(statement))

            targets = self.targets(block)
            for number, target in enumerate(targets):
                taken = path
                if isinstance(end, Branch) and len(targets) == 2:
                    arm = Arm(path, ("branch", label), number, 2, self.is_uniform(end.condition))
                    taken = frozenset({arm})
                for header in (loop.header for loop in self.loops_around(label)):
                    if (label, target) in exits[header]:
                        taken = self._leave(header, taken, exits[header], (label, target))
                is_back = self.is_around(target, label)
                if not is_back:
                    arriving[target].append(taken)
                if isinstance(end, Jump):
                    jumps[target, is_back].append((taken, end))
        for header in self.entries:
            self._join(self._program.ir.block(header), jumps[header, True])
        for symbol, home in self.homes.items():
            around = (loop.header for loop in self.loops_around(home))
            for header in self.divergent.intersection(around):
                if not all(self.is_around(header, user) for user in self.users[symbol]):
                    self.outliving.add(symbol)
                    self._note(symbol, None)

    def is_around(self, header: int, label: int) -> bool:
        return any(loop.header == header for loop in (*self.loops_around(label), self.body.loop))

    def _exits(self) -> defaultdict[int, list[tuple[int, int]]]:
        exits = defaultdict(list)
        for block in self.body.blocks:
            for loop in self.loops_around(block.label):
                for target in self.targets(block):
                    if not self.is_around(loop.header, target):
                        exits[loop.header].append((block.label, target))
        return exits

    def _leave(
        self, header: int, path: Path, exits: list[tuple[int, int]], edge: tuple[int, int]
    ) -> Path:
        """Over all its trips, a loop divides the lanes that entered it among its exits."""
        if lanes_of(path) != lanes_of(self.paths[header]):
            self.divergent.add(header)
        is_uniform = header not in self.divergent
        arm = Arm(
            self.entries[header], ("exits", header), exits.index(edge), len(exits), is_uniform
        )
        return frozenset({arm})

    def _join(self, block: Block, jumps: list[tuple[Path, Jump]]) -> None:
        is_one_at_a_time = len({lanes_of(path) for path, _ in jumps}) == 1
        for position, param in enumerate(block.params):
            args = {jump.args[position] for _, jump in jumps}
            for arg in args:
                self._note(param, self.slope(arg) if is_one_at_a_time or len(args) == 1 else None)
