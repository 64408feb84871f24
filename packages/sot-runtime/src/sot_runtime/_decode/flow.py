"""Control flow of decoded code: loops, the order of translation, liveness and cold paths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .instructions import Instruction, Opcode

_RAISES = (Opcode.RAISE, Opcode.RERAISE)

Successors = Sequence[tuple[int, ...]]


@dataclass(frozen=True, slots=True)
class Loop:
    """A natural loop. Its instructions hold the ranks from `first` (the header's) to `last`."""

    first: int
    last: int  # the rank at which back edges wait, after the whole body
    assigned: frozenset[int]  # the local slots that the body stores to
    assigned_cells: frozenset[int]


def successors_of(instructions: Sequence[Instruction]) -> Successors:
    """Where each instruction can go when nothing is raised."""
    result: list[tuple[int, ...]] = []
    for index, instruction in enumerate(instructions):
        ends = instruction.steps[-1][0] in (Opcode.RETURN, Opcode.JUMP, *_RAISES)
        following = () if ends or index + 1 == len(instructions) else (index + 1,)
        result.append(following + (() if instruction.target is None else (instruction.target,)))
    return result


def reverse_post_order(successors: Successors) -> list[int]:
    order, seen, path = [], {0}, [(0, iter(reversed(successors[0])))]
    while path:
        index, rest = path[-1]
        following = next((other for other in rest if other not in seen), None)
        if following is None:
            order.append(index)
            path.pop()
        else:
            seen.add(following)
            path.append((following, iter(reversed(successors[following]))))
    return order[::-1]


def _loop_bodies(place: dict[int, int], predecessors: dict[int, list[int]]) -> dict[int, set[int]]:
    bodies = {}
    for header in place:
        work = [source for source in predecessors[header] if place[source] >= place[header]]
        if work:
            body = bodies[header] = {header}
            while work:
                if (index := work.pop()) not in body:
                    body.add(index)
                    work += predecessors[index]
    return bodies


def _assigned(body: Iterable[Instruction], *stores: Opcode) -> frozenset[int]:
    return frozenset(slot for each in body for opcode, slot in each.steps if opcode in stores)


def order_and_loops(
    instructions: Sequence[Instruction], successors: Successors
) -> tuple[dict[int, int], dict[int, Loop], frozenset[int]]:
    """Rank the reachable instructions so that forward edges ascend and loops are contiguous.

    Returns the ranks, the loops by header, and the instructions where paths join.
    """
    successors = [
        following + (() if instruction.handler is None else (instruction.handler.target,))
        for instruction, following in zip(instructions, successors, strict=True)
    ]
    place = {index: at for at, index in enumerate(reverse_post_order(successors))}
    predecessors: dict[int, list[int]] = {index: [] for index in place}
    for index in place:
        for following in successors[index]:
            predecessors[following].append(index)
    bodies = _loop_bodies(place, predecessors)

    def enclosing(index: int) -> tuple[int, ...]:
        return tuple(place[header] for header, body in bodies.items() if index in body)

    keys = {index: (*enclosing(index), place[index]) for index in place}
    ends = {header: (*enclosing(header), len(place)) for header in bodies}
    rank_of = {key: rank for rank, key in enumerate(sorted([*keys.values(), *ends.values()]))}
    loops = {
        header: Loop(
            rank_of[keys[header]],
            rank_of[ends[header]],
            _assigned((instructions[i] for i in body), Opcode.STORE_LOCAL, Opcode.DELETE_LOCAL),
            _assigned((instructions[i] for i in body), Opcode.STORE_CELL),
        )
        for header, body in bodies.items()
    }
    joins = frozenset(index for index, sources in predecessors.items() if len(sources) > 1)
    return {index: rank_of[key] for index, key in keys.items()}, loops, joins


def _live_before(steps: Sequence[tuple[Opcode, Any]], mask: int) -> int:
    for opcode, slot in reversed(steps):
        if opcode is Opcode.STORE_LOCAL:
            mask &= ~(1 << slot)
        elif opcode in (Opcode.LOAD_LOCAL, Opcode.DELETE_LOCAL):
            mask |= 1 << slot
    return mask


def _live_once_restored(instructions: Sequence[Instruction], save: int, live: list[int]) -> int:
    """The liveness just after the store that gives a slot back, when its comprehension ends."""
    restore = Opcode.STORE_LOCAL, instructions[save].arg[0]
    loop = next((each for each in instructions[save:] if each.opcode is Opcode.FOR_ITER), None)
    if loop is not None and loop.target is not None:
        for index in range(loop.target, len(instructions) - 1):
            if restore in (steps := instructions[index].steps):
                return _live_before(steps[steps.index(restore) + 1 :], live[index + 1])
    return -1


def live_slots(instructions: Sequence[Instruction], successors: Successors) -> list[int]:
    """For each instruction, a bit mask of the slots that it or later code may read."""
    live = [0] * len(instructions)
    changed = True
    while changed:
        changed = False
        for index in reversed(range(len(instructions))):
            instruction = instructions[index]
            mask = 0
            for following in successors[index]:
                mask |= live[following]
            mask = _live_before(instruction.steps, mask)
            if instruction.opcode is Opcode.SAVE_LOCAL:
                bit = 1 << instruction.arg[0]
                mask = mask & ~bit | _live_once_restored(instructions, index, live) & bit
            if instruction.handler is not None:
                mask |= live[instruction.handler.target]
            if mask != live[index]:
                live[index], changed = mask, True
    return live


def bound_to_raise(instructions: Sequence[Instruction], successors: Successors) -> frozenset[int]:
    """The instructions from which every path runs forward into a `raise`, entering no `try`."""
    cold: set[int] = set()
    for index in reversed(range(len(instructions))):
        instruction, following = instructions[index], successors[index]
        enters_try = not instruction.handler and any(instructions[i].handler for i in following)
        if instruction.opcode in _RAISES or (
            following and cold.issuperset(following) and not enters_try
        ):
            cold.add(index)
    return frozenset(cold)
