"""The part of a loop that has to run again to fill the tape, and copies of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sot_infermeta import Effect, get_op
from sot_runtime._queries import is_array, op_name, type_of
from sot_sir import ApiStatement, Branch, Jump, Leave, Statement, Symbol, Terminator

from .draft import DraftBlock, attribute
from .memory import READING_ACCESSES, Memory, written_by
from .region import Region
from .tape import is_whole_slice
from .terms import Term, Writer


@dataclass
class Replay:
    """`blocks` starts with the header. `own` holds the tape and whatever else only we write."""

    region: Region
    memory: Memory
    blocks: Sequence[DraftBlock]
    own: Collection[Symbol]

    def __post_init__(self) -> None:
        self.statements = [each for block in self.blocks for each in block.statements]
        self.kept: set[int] = set()  # by the ids of statements
        self.needed: dict[Symbol, None] = {}
        self._slice()
        made = {x for each in self.statements for x in each.outputs}
        made.update(param for block in self.blocks for param in block.params)
        self.free = [each for each in self.needed if each not in made]
        self.params = [each for each in self.blocks[0].params if each in self.needed]

    def _slice(self) -> None:
        labels = {block.label: block for block in self.blocks}
        makers = {x: each for each in self.statements for x in each.outputs}
        passed: dict[Symbol, list[Symbol]] = {}
        work: list[Symbol] = []
        for end in (block.terminator for block in self.blocks):
            if isinstance(end, Branch):
                work.append(end.condition)
            elif isinstance(end, Jump) and end.target in labels:
                for arg, param in zip(end.args, labels[end.target].params, strict=True):
                    passed.setdefault(param, []).append(arg)

        def keep(statement: Statement) -> None:
            if id(statement) not in self.kept:
                self.kept.add(id(statement))
                work.extend(statement.inputs)

        while True:
            read = {self.memory.family(each) for each in self.needed}
            for statement in self.statements:
                target = (
                    statement.inputs[0] if op_name(statement) == "draw" else written_by(statement)
                )
                is_own = any(each in self.own for each in statement.inputs)
                if (
                    is_own
                    or op_name(statement) == "poll"
                    or (target and self.memory.family(target) in read)
                ):
                    keep(statement)
            if not work:
                return
            while work:
                if (symbol := work.pop()) not in self.needed:
                    self.needed[symbol] = None
                    work += passed.get(symbol, ())
                    if symbol in makers:
                        keep(makers[symbol])

    def _kept(self) -> Iterator[Statement]:
        return (each for each in self.statements if id(each) in self.kept)

    @property
    def generators(self) -> list[Symbol]:
        return [*dict.fromkeys(x.inputs[0] for x in self._kept() if op_name(x) == "draw")]

    def is_repeatable(self, edited: Collection[Symbol]) -> bool:
        """Whether it does the same on copies of its state, and nothing else."""
        memory, read = self.memory, {self.memory.family(each) for each in self.needed}
        for statement in self.statements:
            call = self.region.call_of(statement)
            if call and any(memory.family(each) in read for each in call.written):
                return False
            if (
                call
                and any(each in self.generators for each in call.operands)
                and id(statement) not in self.kept
            ):
                return False
        for statement in self._kept():
            if Effect.OPAQUE in statement.effects and not any(
                x in self.own for x in statement.inputs
            ):
                is_read = (
                    op_name(statement) == "access"
                    and attribute(statement, "name") in READING_ACCESSES
                )
                if not is_read or memory.family(statement.inputs[0]) in edited:
                    return False
        is_entangled = any(is_array(each) and memory.is_entangled(each) for each in self.needed)
        return not is_entangled and all(each in self.free for each in self.generators)

    def write(self, w: Writer, given: Mapping[Symbol, Term], trips: Term, done: Terminator) -> None:
        """Run so many trips from the values given for the header's parameters and free symbols."""
        draft = w.draft
        assert w.snapshot is not None
        names = {x: given[x].symbol if x in given else x for x in self.free}
        names.update((x, draft.new_symbol(type_of(x))) for x in self.needed if x not in names)
        top = draft.new_block(
            [*map(names.__getitem__, self.params), draft.new_symbol(trips.type.replace(value=None))]
        )
        w.block.terminator = Jump(
            top.label, (*(given[x].symbol for x in self.params), trips.symbol)
        )
        copies = {block.label: draft.new_block() for block in self.blocks}
        finished, astray = draft.new_block(), draft.new_block()
        finished.terminator, astray.terminator = done, Leave(w.snapshot)
        w.block, header = top, self.blocks[0].label
        left = w.emit("py_sub", top.params[-1], 1).symbol
        top.terminator = Branch(
            w.emit("py_lt", left, 0).symbol, finished.label, copies[header].label
        )

        for block in self.blocks:
            copy, end = copies[block.label], block.terminator
            if block.label != header:
                copy.params = [names[each] for each in block.params if each in self.needed]
            for statement in block.statements:
                if id(statement) in self.kept:
                    assert isinstance(statement, ApiStatement)
                    if is_whole_slice(statement):
                        statement = replace(
                            statement, op=get_op("alias"), inputs=statement.inputs[:1], attrs=()
                        )
                    outputs = [
                        names.get(x) or draft.new_symbol(type_of(x)) for x in statement.outputs
                    ]
                    inputs = tuple(map(names.__getitem__, statement.inputs))
                    snapshot = w.snapshot if statement.can_leave else None
                    copy.statements.append(
                        replace(statement, inputs=inputs, outputs=tuple(outputs), snapshot=snapshot)
                    )
            if isinstance(end, Branch):
                targets = (copies.get(label, astray).label for label in end.successors)
                copy.terminator = Branch(names[end.condition], *targets)
            else:
                assert isinstance(end, Jump)
                pairs = zip(end.args, draft.blocks[end.target].params, strict=True)
                args = tuple(names[arg] for arg, param in pairs if param in self.needed)
                is_back = end.target == header
                copy.terminator = (
                    Jump(top.label, (*args, left))
                    if is_back
                    else Jump(copies[end.target].label, args)
                )
