"""Analyses of control flow: predecessors, dominators, loops and induction variables."""

from __future__ import annotations

from dataclasses import dataclass

from ._errors import IRError
from ._ir import Jump, StatementIR
from ._statements import ApiStatement
from ._values import Symbol


def predecessors(ir: StatementIR) -> dict[int, list[int]]:
    """For each block's label, the label at the other end of each edge into it."""
    sources: dict[int, list[int]] = {block.label: [] for block in ir.blocks}
    for block in ir.blocks:
        for target in block.terminator.successors:
            sources[target].append(block.label)
    return sources


def incoming_arguments(ir: StatementIR) -> dict[str, list[Symbol]]:
    """For each block parameter's name, what each jump passes to it."""
    passed: dict[str, list[Symbol]] = {p.name: [] for block in ir.blocks for p in block.params}
    for block in ir.blocks:
        jump = block.terminator
        if isinstance(jump, Jump):
            params = ir.block(jump.target).params
            if len(params) != len(jump.args):
                raise IRError(
                    f"block {block.label} passes {len(jump.args)} arguments "
                    f"to the {len(params)} parameters of block {jump.target}"
                )
            for param, argument in zip(params, jump.args, strict=True):
                passed[param.name].append(argument)
    return passed


class Dominators:
    """The dominator tree. Raises `IRError` if a loop has more than one entry."""

    def __init__(self, ir: StatementIR) -> None:
        labels = [block.label for block in ir.blocks]
        rank = {label: position for position, label in enumerate(labels)}
        sources = predecessors(ir)

        # In a reducible graph back edges change no dominator, so one sweep is enough.
        self._parent: dict[int, int] = {}
        for label in labels[1:]:
            forward = [source for source in sources[label] if rank[source] < rank[label]]
            common = forward.pop()
            passed = {common}  # all dominated by `common`, so a climb may stop at any of them
            for other in reversed(forward):
                while other not in passed:
                    if rank[other] > rank[common]:
                        passed.add(other)
                        other = self._parent[other]
                    else:
                        common = self._parent[common]
                        passed.add(common)
            self._parent[label] = common

        self._size = dict.fromkeys(labels, 1)
        for label in reversed(labels[1:]):
            self._size[self._parent[label]] += self._size[label]
        self._number = {labels[0]: 0}
        next_free = {labels[0]: 1}
        for label in labels[1:]:
            parent = self._parent[label]
            self._number[label] = next_free[parent]
            next_free[parent] += self._size[label]
            next_free[label] = self._number[label] + 1
        self.preorder = tuple(sorted(labels, key=self._number.__getitem__))

        for label in labels:
            for source in sources[label]:
                if rank[source] >= rank[label] and not self.dominates(label, source):
                    raise IRError(
                        f"the graph is irreducible: the loop through blocks {label} and {source} "
                        "has more than one entry"
                    )

    def immediate(self, label: int) -> int | None:
        """The closest strict dominator; None for the entry."""
        return self._parent.get(label)

    def dominates(self, first: int, second: int) -> bool:
        """Whether every path to block `second` passes through block `first`."""
        return 0 <= self._number[second] - self._number[first] < self._size[first]


@dataclass(frozen=True, slots=True)
class InductionVariable:
    """A header's parameter that starts at `initial` and gains `sign * step` on each trip."""

    symbol: Symbol
    initial: Symbol
    step: Symbol
    sign: int


@dataclass(frozen=True, slots=True)
class Loop:
    """A node of the loop tree. Loops are named by their headers' labels."""

    header: int
    blocks: tuple[int, ...]  # without those of inner loops
    latches: tuple[int, ...]  # the blocks that go back to the header
    parent: int | None
    children: tuple[int, ...]
    depth: int  # 1 for an outermost loop
    induction_variables: tuple[InductionVariable, ...]


def loop_tree(ir: StatementIR) -> dict[int, Loop]:
    """The natural loops by header, each before the loops inside it."""
    dominators = Dominators(ir)
    sources = predecessors(ir)
    latches = {
        label: back
        for label, into in sources.items()
        if (back := [source for source in into if dominators.dominates(label, source)])
    }

    owner = {header: header for header in latches}  # each block's innermost loop
    parent: dict[int, int] = {}
    collapsed: dict[int, int] = {}  # a shortcut from a block towards its outermost known loop
    for header in reversed(latches):
        pending = list(latches[header])
        while pending:
            label, trail = pending.pop(), []
            while label in collapsed:
                trail.append(label)
                label = collapsed[label]
            if label != header:
                (parent if label in latches else owner)[label] = header
                trail.append(label)
                pending.extend(sources[label])
            collapsed.update(dict.fromkeys(trail, header))

    members: dict[int, list[int]] = {header: [] for header in latches}
    children: dict[int, list[int]] = {header: [] for header in latches}
    for label in sources:
        if label in owner:
            members[owner[label]].append(label)
        if label in parent:
            children[parent[label]].append(label)

    inductions = _InductionFinder(ir, dominators)
    loops: dict[int, Loop] = {}
    for header, back in latches.items():
        outer = parent.get(header)
        loops[header] = Loop(
            header,
            tuple(members[header]),
            tuple(dict.fromkeys(back)),
            outer,
            tuple(children[header]),
            1 if outer is None else loops[outer].depth + 1,
            inductions.find(header, set(sources[header]) - set(back), set(back)),
        )
    return loops


class _InductionFinder:
    def __init__(self, ir: StatementIR, dominators: Dominators) -> None:
        self._ir = ir
        self._dominators = dominators
        self._home = {param: block.label for block in ir.blocks for param in block.params}
        self._maker: dict[Symbol, ApiStatement] = {}
        for block in ir.blocks:
            for statement in block.statements:
                for output in statement.outputs:
                    self._home[output] = block.label
                    if isinstance(statement, ApiStatement):
                        self._maker[output] = statement

    def find(
        self, header: int, entries: set[int], latches: set[int]
    ) -> tuple[InductionVariable, ...]:
        found = []
        for position, param in enumerate(self._ir.block(header).params):
            initials = self._passed(entries, position)
            steps = {self._step(param, new, header) for new in self._passed(latches, position)}
            if len(initials) == 1 and len(steps) == 1 and (step := steps.pop()):
                found.append(InductionVariable(param, initials.pop(), *step))
        return tuple(found)

    def _passed(self, labels: set[int], position: int) -> set[Symbol]:
        ends = [self._ir.block(label).terminator for label in labels]
        return {end.args[position] for end in ends if isinstance(end, Jump)}

    def _step(self, param: Symbol, new: Symbol, header: int) -> tuple[Symbol, int] | None:
        update = self._maker.get(new)
        if update is None or update.op.name not in ("py_add", "py_sub"):
            return None
        if param.type is None or param.type.dtype.kind != "i":
            return None  # a float's rounding makes it no linear function of the trip count
        left, step = update.inputs
        if update.op.name == "py_add" and step == param:
            left, step = step, left
        if left != param or not self._is_invariant(step, header):
            return None
        return step, 1 if update.op.name == "py_add" else -1

    def _is_invariant(self, symbol: Symbol, header: int) -> bool:
        if symbol in self._maker and self._maker[symbol].op.name == "constant":
            return True
        home = self._home.get(symbol)
        return home is None or not self._dominators.dominates(header, home)
