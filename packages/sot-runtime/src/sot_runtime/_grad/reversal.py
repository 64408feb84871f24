"""Reversing control flow.

Where paths join, the forward code pushes which way it came, and the backward code branches on
that. A loop's last, partial trip is reversed first and on its own, so that the loop that reverses
its whole trips has one entry.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sot_runtime._queries import is_array, is_object, op_name, type_of
from sot_sir import Branch, Jump, Symbol

from .activity import Activity
from .adjoints import Adjoint, Adjoints, adjoint_type
from .draft import DraftBlock
from .memory import Memory
from .region import Region
from .statements import Statements
from .tape import Tape, pop
from .terms import Term

Arrival = tuple[int, Adjoints]  # at the end of a forward block


@dataclass(frozen=True, slots=True)
class ReversedLoop:
    """`head` pops a number that tells the way by which the loop's header was reached."""

    header: int
    end: int
    head: DraftBlock
    way: Symbol


class Reversal:
    def __init__(
        self, region: Region, memory: Memory, activity: Activity, tape: Tape, statements: Statements
    ) -> None:
        self._region, self._memory, self._activity = region, memory, activity
        self._tape, self._statements = tape, statements
        self.loops: list[ReversedLoop] = []

    def back_to_start(self, loop: int | None, arrivals: Sequence[Arrival]) -> Adjoints:
        """Go back to the start of the loop's header, or with None to the region's."""
        region, first = self._region, self._region.start if loop is None else loop
        depth = 0 if loop is None else len(region.loops_around(loop))
        waiting: defaultdict[int, list[Arrival]] = defaultdict(list)

        def arrive(new: Sequence[Arrival]) -> None:
            for label, adjoints in new:  # an inner loop waits as one, under its header
                waiting[[*region.loops_around(label)[depth:], label][0]].append((label, adjoints))

        arrive(arrivals)
        while True:
            label = max(waiting, key=region.rank.__getitem__)
            arrived = waiting.pop(label)
            if label != first and label in region.loops:
                arrive(self._reverse_loop(label, arrived))
                continue
            a = self._reverse_block(label, [adjoints for _, adjoints in arrived])
            if label == first:
                return a
            sources = region.sources[label]
            way = pop(a.w, a.w.term(self._tape.values)) if len(sources) > 1 else None
            arrive(self._branch(a, way, sources))

    def _branch(self, a: Adjoints, way: Term | None, sources: Sequence[int]) -> list[Arrival]:
        arrivals = []
        for source in sources[:-1]:
            taken, other = self._region.draft.new_block(), self._region.draft.new_block()
            is_this = a.w.emit("py_eq", way, self._region.rank[source])
            a.w.block.terminator = Branch(is_this.symbol, taken.label, other.label)
            arrivals.append((source, a.moved_to(taken)))
            a = a.moved_to(other)
        return [*arrivals, (sources[-1], a)]

    def _jump(self, a: Adjoints, target: DraftBlock, carried: Sequence[Symbol]) -> None:
        args = tuple(a.owned(each).symbol for each in carried)
        a.w.block.terminator = Jump(target.label, args)

    def _join(self, paths: Sequence[Adjoints], carried: Sequence[Symbol]) -> Adjoints:
        draft = self._region.draft
        block = draft.new_block(draft.new_symbol(adjoint_type(each)) for each in carried)
        for path in paths:
            self._jump(path, block, carried)
        joined = paths[0].moved_to(block)
        joined.known.update(
            (x, Adjoint(p, True)) for x, p in zip(carried, block.params, strict=True)
        )
        return joined

    def _reverse_block(self, label: int, paths: Sequence[Adjoints]) -> Adjoints:
        draft, first = self._region.draft, paths[0]
        named = dict.fromkeys(symbol for path in paths for symbol in path.known)
        differing = [x for x in named if any(p.known.get(x) != first.known.get(x) for p in paths)]
        a, body = self._join(paths, differing), draft.new_block()
        a.visit = self._tape.visit(label, first.visit.end, a.w.block)
        a.w.block.terminator = Jump(body.label)
        a.w.block = body
        self._pass_back(a, label)
        self._statements.reverse(a)
        return a

    def _pass_back(self, a: Adjoints, label: int) -> None:
        """From the parameters of the block's successor to its arguments."""
        passed = self._region.passed(label)
        taken = [(arg, a.known.pop(param)) for arg, param in passed if param in a.known]
        for arg, (symbol, is_owned) in taken:
            if self._activity.is_active(arg):
                g = a.w.term(symbol)
                if is_array(arg) and g.ndim <= type_of(arg).ndim:
                    own = type_of(arg).shape[type_of(arg).ndim - g.ndim :]
                    g = a.w.redeclared(
                        g, [n if n == 1 else m for n, m in zip(g.shape, own, strict=True)]
                    )
                a.add(arg, g, is_owned)
        for arg, param in passed:
            if (
                a.is_in_shadows(param)
                and self._activity.is_active(param)
                and self._activity.is_detached(arg)
            ):
                self._statements.objects.refuse_detached(a, arg)

    def _carried(self, header: int) -> list[Symbol]:
        """What has an adjoint that a trip of the loop can change."""
        region, inside = self._region, self._region.blocks_in(header)
        used = [x for _, statement in region.statements(inside) for x in statement.inputs]
        used += [arg for label in inside for arg, _ in region.passed(label)]
        bases = dict.fromkeys(map(self._memory.base, used))
        given = [x for x in bases if x not in region.homes or region.homes[x].block not in inside]
        return [
            each
            for each in (*region[header].params, *given)
            if not is_object(each)
            and self._activity.has_active_memory(each)
            and not (is_array(each) and self._memory.is_entangled(each))
            and not self._statements.sparse.stays_sparse(each, inside)
        ]

    def _reverse_loop(self, header: int, exits: Sequence[Arrival]) -> list[Arrival]:
        region, carried = self._region, self._carried(header)
        a = self._join([self.back_to_start(header, exits)], carried)
        head, latches = a.w.block, region.loops[header].latches
        way = pop(a.w, a.w.term(self._tape.values))
        self.loops.append(ReversedLoop(header, a.visit.end, head, way.symbol))
        entries = [source for source in region.sources[header] if source not in latches]
        arrivals = self._branch(a, way, [*latches, *entries])
        before = self.back_to_start(header, arrivals[: len(latches)])
        args = tuple(before.owned(each).symbol for each in carried)
        inside = region.statements(region.blocks_in(header))
        before.w.stack = next(each.stack for _, each in inside if op_name(each) == "poll")
        before.w.emit("poll", revalidate=False)
        before.w.block.terminator = Jump(head.label, args)
        return arrivals[len(latches) :]
