"""Reverse-mode differentiation, as a pass from StatementIR to StatementIR.

The forward code of each marked region is made to save what the backward code needs, and the
backward code takes the place of the region's `pull`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import combinations
from typing import TypeAlias

import numpy as np

from sot_infermeta import MetaTensor
from sot_runtime._grad_markers import ALL_FLAGS, PAUSE, RESUME, WATCH
from sot_runtime._queries import is_array, op_name, type_of
from sot_sir import ApiStatement, Jump, Snapshot, Statement, StatementIR, Symbol, simplify_blocks
from sot_symbolic import DimExpr

from .activity import Activity
from .adjoints import Adjoints
from .checkpoints import Checkpoints
from .draft import Draft, DraftBlock
from .memory import Memory
from .region import Position, Region
from .reversal import Reversal
from .running import apply_custom, joined_rows, write_back
from .sparse import SparseTables
from .statements import Statements
from .tape import Tape, Visit
from .terms import Term, Writer

__all__ = ["apply_custom", "differentiate"]

# Gives a snapshot like the first, by which the call ends with an error that says the second.
Refuser: TypeAlias = Callable[[Snapshot, str], Snapshot]

_FAILED = "the gradient could not be computed, perhaps because a matrix is singular"
_OVERLAP = "an array that is written shares memory with another that the function is given"


def differentiate(ir: StatementIR, fixed: Collection[str], refuser: Refuser) -> StatementIR:
    """Replace every marker. `fixed` names the sizes that stay the same all through a run."""
    draft = Draft(simplify_blocks(ir), fixed)
    # An inner gradient comes later, and is to be ordinary code by the time of the outer one.
    for watch in [each for each in ir.statements if op_name(each) == WATCH.name][::-1]:
        (current,) = (
            each
            for block in draft.reachable()
            for each in block.statements
            if op_name(each) == WATCH.name and each.attr("request") is watch.attr("request")  # type: ignore[attr-defined]
        )
        assert isinstance(current, ApiStatement)
        _box_stored_floats(draft)
        region = Region(draft, current)
        if region.pulls:
            _Gradient(region, refuser).write()
        else:
            region[region.start].statements[:1] = _watched(draft, current, ())
    for block in draft.reachable():
        pauses = PAUSE.name, RESUME.name
        block.statements = [each for each in block.statements if op_name(each) not in pauses]
    return draft.build()


def _box_stored_floats(draft: Draft) -> None:
    """A float that goes into a container is followed by the identity of its object."""
    for block in draft.reachable():
        w = Writer(draft, DraftBlock(-1), None, ())
        for each in block.statements:
            if op_name(each) == "access":
                w.stack = each.stack
                floats = (type_of(x).dtype.kind == "f" for x in each.inputs)
                inputs = (
                    w.box(w.term(x)).symbol if is_float else x
                    for x, is_float in zip(each.inputs, floats, strict=True)
                )
                each = each.rebind(tuple(inputs), each.snapshot)
            w.block.statements.append(each)
        block.statements = w.block.statements


def _watched(draft: Draft, watch: ApiStatement, copied: Collection[Symbol]) -> list[Statement]:
    w = Writer(draft, DraftBlock(-1), watch.snapshot, watch.stack)
    for given, watched in zip(map(w.term, watch.inputs), watch.outputs, strict=True):
        w.define(watched, w.copy(given, given.type.layout) if watched in copied else given)
    return w.block.statements


class _Gradient:
    def __init__(self, region: Region, refuser: Refuser) -> None:
        watch = region.watch
        assert watch.snapshot is not None
        self._region, self._memory = region, Memory(region)
        self._failed, self._overlap = (
            refuser(watch.snapshot, f"{region.request.line}: {why}") for why in (_FAILED, _OVERLAP)
        )
        self._activity = Activity(region, self._memory)
        self._tape = Tape(region, self._memory, self._failed)
        # Where adjoints are found by address, two arguments that overlap must not share one.
        self._copied = [x for x in watch.outputs if is_array(x) and self._memory.meets_objects(x)]
        sparse = [watch.outputs[index] for index in watch.attr("sparse")]
        with self._tape.before(Position(region.start, 0)) as w:
            self._picks = {table: w.emit("pack", container="list").symbol for table in sparse}
        picks = {x: each for x, each in self._picks.items() if not self._memory.is_overwritten(x)}
        self._statements = Statements(
            region,
            self._memory,
            self._activity,
            self._tape,
            SparseTables(region, self._memory, picks),
        )

    def write(self) -> None:
        region, tape = self._region, self._tape
        reversal = Reversal(region, self._memory, self._activity, tape, self._statements)
        backward = {end: self._backward(reversal, end) for end in region.pulls}
        self._check_overlaps()
        watched = _watched(region.draft, region.watch, self._copied)
        checkpoints = Checkpoints(region, self._memory, tape, reversal.loops)
        tape.finish({**self._statements.objects.replacements, Position(region.start, 0): watched})
        checkpoints.write()
        for end, (first, last) in backward.items():
            last.terminator, region[end].terminator = region[end].terminator, Jump(first.label)

    def _backward(self, reversal: Reversal, end: int) -> tuple[DraftBlock, DraftBlock]:
        region, first = self._region, self._region.draft.new_block()
        pull = region.pulls[end]
        w = Writer(region.draft, first, self._failed, pull.stack)
        w.emit("enter_error_state", ignored=ALL_FLAGS, watched=0, interrupts=False)
        for given, watched in zip(region.watch.inputs, region.watch.outputs, strict=True):
            if watched in self._copied and self._memory.is_overwritten(watched):
                w.call(write_back, w.term(given), w.term(watched))
        a = Adjoints(w, Visit(end, end, first), self._tape, self._memory)
        if self._activity.is_active(result := pull.inputs[0]):
            a.add(result, w.number(1, type_of(result).dtype))

        a = reversal.back_to_start(None, [(end, a)])
        a.w.stack, outputs = pull.stack, iter(pull.outputs)
        for watched in region.watch.outputs:
            for gradient in self._gradient(a, watched):
                a.w.define(next(outputs), gradient)
        a.w.emit("exit_error_state")
        return first, a.w.block

    def _gradient(self, a: Adjoints, watched: Symbol) -> list[Term]:
        w, type_ = a.w, type_of(watched)
        if watched in self._picks:
            dense = a.owned(watched) if a.may_be_nonzero(watched) else None
            pair = w.call(joined_rows, w.term(self._picks[watched]), dense, w.term(watched))
            count = DimExpr.symbol(pair.symbol.name)
            types = (
                MetaTensor(np.int64, [count]),
                MetaTensor(type_.dtype, [count, *type_.shape[1:]]),
            )
            items = (w.emit("access", pair, i, name="tuple_item", packed=0) for i in range(2))
            return list(map(w.unbox, items, types))
        gradient = a.owned(watched)
        return [w.copy(gradient, type_.layout) if a.is_in_shadows(watched) else gradient]

    def _check_overlaps(self) -> None:
        """What comes from outside is taken to be distinct. Where some is written, check that."""
        region, memory = self._region, self._memory
        readers = (
            each
            for _, each in region.statements()
            if each is not region.watch and op_name(each) != "dim"
        )
        used = [x for each in readers for x in each.inputs]
        used += [arg for label in region.order for arg, _ in region.passed(label)]
        given = {x: x for x in used if is_array(x) and x not in region.homes}
        given.update(
            (w, x)
            for x, w in zip(region.watch.inputs, region.watch.outputs, strict=True)
            if is_array(x)
        )

        def check(position: Position, pairs: Collection[tuple[Symbol, Symbol]]) -> None:
            with self._tape.before(position, self._overlap) as w:
                for pair in pairs:
                    if any(map(memory.is_overwritten, pair)):
                        w.emit("check_disjoint", *(given.get(each, each) for each in pair))

        check(Position(region.start, 0), list(combinations(given, 2)))
        for position, statement in region.statements():
            found = statement.outputs[0] if op_name(statement) == "unbox" else None
            if found is not None and is_array(found) and memory.comes_from_outside(found):
                others = [x for x in given if memory.family(x) != memory.family(found)]
                check(position._replace(index=position.index + 1), [(found, x) for x in others])
