"""Arranges a nest's nodes in stages, and gives a slot to each value that leaves its stage.

A stage is one generated loop over a tile, followed by calls of NumPy's loops. A slot points to a
tile's elements: the slots are the loads, the stores, the results and then the temporaries.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from sot_runtime._lower.kernels.nest import LoopNest, Node
from sot_runtime._lower.kernels.ops import has_vector_code, may_flag

_LEAVES = ("load", "scalar")


@dataclass(slots=True)
class Stage:
    computed: list[int] = field(default_factory=list)  # nodes, operands first
    writes: list[tuple[int, int]] = field(default_factory=list)  # a node and a slot
    calls: list[int] = field(default_factory=list)  # nodes


@dataclass(frozen=True, slots=True)
class Schedule:
    stages: list[Stage]
    homes: dict[int, int]  # the slot from which later stages read each node
    itemsizes: list[int]  # of each slot
    raises_flags: bool

    @property
    def calls(self) -> list[int]:
        return [node for stage in self.stages for node in stage.calls]

    @property
    def computes(self) -> bool:
        return any(stage.computed or stage.writes or stage.calls for stage in self.stages)


def _needs_numpy(nest: LoopNest, node: Node) -> bool:
    dtypes = [nest.nodes[operand].dtype for operand in node.operands]
    return node.op not in _LEAVES and not has_vector_code(node.op, dtypes, node.dtype)


def _generated_code_flags(nest: LoopNest, node: Node) -> bool:
    return may_flag(node.op, [nest.nodes[operand].dtype for operand in node.operands], node.dtype)


def _assign_stages(nest: LoopNest, roots: set[int], called: set[int]) -> dict[int, int]:
    """The stage of each root and of all that it needs, leaves aside.

    Calls run as early as they can, which gives the fewest stages. Generated code waits for its
    first user, so that its values stay in registers.
    """
    earliest: list[int] = []
    for node in nest.nodes:
        earliest.append(max((earliest[i] + (i in called) for i in node.operands), default=0))
    stages: dict[int, int] = {}
    first_use: dict[int, int] = {}
    for index, node in reversed(list(enumerate(nest.nodes))):
        if node.op in _LEAVES or not (index in roots or index in first_use):
            continue
        stage = earliest[index] if index in called else first_use.get(index, earliest[index])
        stages[index] = stage
        for operand in node.operands:
            first_use[operand] = min(stage, first_use.get(operand, stage))
    return dict(reversed(stages.items()))


class _Slots:
    """Hands out temporaries, reusing those whose values are dead so that they stay in cache."""

    def __init__(self, itemsizes: list[int]) -> None:
        self.itemsizes = itemsizes
        self._busy_until: dict[int, int] = {}

    def take(self, itemsize: int, now: int, last_use: int) -> int:
        for slot, busy_until in self._busy_until.items():
            if busy_until < now and self.itemsizes[slot] == itemsize:
                break
        else:
            slot = len(self.itemsizes)
            self.itemsizes.append(itemsize)
        self._busy_until[slot] = last_use
        return slot


def schedule(nest: LoopNest, *, keep_flags: bool) -> Schedule:
    """With `keep_flags`, a node that may raise a float flag runs even if nothing uses it."""
    nodes = nest.nodes
    called = {index for index, node in enumerate(nodes) if _needs_numpy(nest, node)}
    flagging = called | {i for i, node in enumerate(nodes) if _generated_code_flags(nest, node)}
    outputs = [node for _, node in (*nest.stores, *nest.results)]
    reduced = [nest.reduction.node] if nest.reduction else []
    # An integer power runs for its error.
    powers = {i for i in called if nodes[i].op == "power" and nodes[i].dtype.kind == "i"}
    roots = {*outputs, *reduced, *powers, *(flagging if keep_flags else ())}
    stage_of = _assign_stages(nest, roots, called)

    stages = [Stage() for _ in range(max(stage_of.values(), default=0) + 2)]
    for index, number in stage_of.items():
        (stages[number].calls if index in called else stages[number].computed).append(index)

    homes = {index: node.index for index, node in enumerate(nodes) if node.op == "load"}
    slots = _Slots([nodes[index].dtype.itemsize for index in (*homes, *outputs)])
    for slot, index in enumerate(outputs, start=len(nest.loads)):
        if index in called and index not in homes:
            homes[index] = slot
            continue
        stages[stage_of.get(index, 0) + (index in called)].writes.append((index, slot))
        # A store may be strided, and a reduction needs its terms side by side.
        is_stored_term = index in reduced and slot < len(nest.loads) + len(nest.stores)
        if nodes[index].op != "scalar" and not is_stored_term:
            homes.setdefault(index, slot)

    # Each generated loop is one step in time, and so is each call.
    steps = [
        step for stage in stages for step in (stage.computed, *([call] for call in stage.calls))
    ]
    last_use: defaultdict[int, int] = defaultdict(int)
    for now, step in enumerate(steps):
        last_use.update((operand, now) for index in step for operand in nodes[index].operands)
    last_use.update((index, len(steps)) for index in reduced)
    for now, step in enumerate(steps):
        for index in step:
            if index not in homes and (index in called or last_use[index] > now):
                homes[index] = slots.take(nodes[index].dtype.itemsize, now, last_use[index])
                if index not in called:
                    stages[stage_of[index]].writes.append((index, homes[index]))
    return Schedule(stages, homes, slots.itemsizes, not flagging.isdisjoint(stage_of))
