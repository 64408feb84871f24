"""Which kernels can be short ones, and what a short kernel assumes of its arguments."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from sot_runtime._lower.kernels import WIDE_DTYPES, Kernel, LoopNest

_MOST_ELEMENTS = 2048
_MOST_WITH_CALLS = 512  # more of NumPy's slow functions are worth other threads
_MOST_OUT_OF_ORDER = 256  # a launch would walk these along another axis
_STACK_BYTES = 32 * 1024


class Step(enum.Enum):
    """How an operand moves along an axis, as a comparison of its stride."""

    STAYS = "eq"
    FORWARD = "sgt"
    BACKWARD = "slt"
    ADJACENT = "item"  # by one item, and only along the last axis


@dataclass(frozen=True, slots=True)
class Operand:
    """A load or a store, by the places of its words among the arguments."""

    itemsize: int
    data: int
    strides: range
    shifts: range  # empty unless it is rolled


class Arguments:
    """The words that `sot_launch` takes. They begin with the shape."""

    def __init__(self, nest: LoopNest) -> None:
        rank = at = len(nest.shape)
        sizes = {node.index: node.dtype.itemsize for node in nest.nodes if node.op == "load"}
        given = [(sizes[i], load.shifts is not None) for i, load in enumerate(nest.loads)]
        given += [(nest.nodes[index].dtype.itemsize, False) for _, index in nest.stores]
        self.operands: list[Operand] = []
        for itemsize, rolled in given:
            strides = range(at + 1, at + 1 + rank)
            shifts = range(strides.stop, strides.stop + rank * rolled)
            self.operands.append(Operand(itemsize, at, strides, shifts))
            at = shifts.stop
        self.scalars = range(at, at + len(nest.scalars))
        self.count = self.scalars.stop


@dataclass(frozen=True, slots=True)
class ShortForm:
    loops: tuple[tuple[int, ...], ...]  # the axes that each loop runs over as one
    steps: tuple[tuple[Step, ...], ...]  # of each operand, in each loop
    descending: tuple[tuple[int, int], ...]  # pairs of strides, which keep results in C order
    most_elements: int

    @property
    def gathers(self) -> bool:
        return _gathers(self.steps)


def _gathers(steps: Sequence[Sequence[Step]]) -> bool:
    return any(each[-1] in (Step.FORWARD, Step.BACKWARD) for each in steps)


def suits(nest: LoopNest) -> bool:
    """Another library's loop and an integer power can raise, which only a launch handles."""
    return any(size != 1 for size in nest.shape) and not any(
        node.function or node.dtype in WIDE_DTYPES or (node.op, node.dtype.kind) == ("power", "i")
        for node in nest.nodes
    )


def loads_for_calls(kernel: Kernel) -> set[int]:
    """The nodes that are loads and that NumPy's loops read."""
    nodes = kernel.nest.nodes
    operands = (index for call in kernel.schedule.calls for index in nodes[call].operands)
    return {index for index in operands if nodes[index].op == "load"}


def most_elements(kernel: Kernel) -> int:
    nest, itemsizes = kernel.nest, kernel.schedule.itemsizes
    first_result = len(nest.loads) + len(nest.stores)
    buffered = itemsizes[len(nest.loads) : first_result]
    buffered += itemsizes[first_result + len(nest.results) :]
    buffered += [nest.nodes[index].dtype.itemsize for index in loads_for_calls(kernel)]
    most = _MOST_WITH_CALLS if kernel.schedule.calls else _MOST_ELEMENTS
    batch = nest.reduction.batch if nest.reduction else 0
    return min(most, batch or most, _STACK_BYTES // (sum(buffered) or 1))


def _loops(nest: LoopNest, operands: Sequence[Operand], words: Sequence[int]) -> list[list[int]]:
    first, *others = [axis for axis, size in enumerate(nest.shape) if size != 1]
    loops = [[first]]
    for axis in others:
        if all(
            not each.shifts
            and words[each.strides[loops[-1][-1]]] == words[each.strides[axis]] * words[axis]
            for each in operands
        ):
            loops[-1].append(axis)
        else:
            loops.append([axis])
    return loops


def _step(stride: int, adjacent: int | None) -> Step:
    if stride == adjacent:
        return Step.ADJACENT
    return Step.STAYS if stride == 0 else Step.FORWARD if stride > 0 else Step.BACKWARD


def find_form(kernel: Kernel, arguments: Arguments, words: Sequence[int]) -> ShortForm | None:
    nest, operands = kernel.nest, arguments.operands
    loops = _loops(nest, operands, words)
    axes = [loop[-1] for loop in loops]
    steps = [
        tuple(_step(words[x.strides[i]], x.itemsize if i == axes[-1] else None) for i in axes)
        for x in operands
    ]
    # Some of NumPy's loops round differently on an array that is broadcast or reversed.
    for index in loads_for_calls(kernel):
        if {Step.STAYS, Step.BACKWARD}.intersection(steps[nest.nodes[index].index]):
            return None

    descending: list[tuple[int, int]] = []
    sources = dict(nest.order_sources)
    if len(nest.shape) > 1 and any(sources[symbol] for symbol, _ in nest.results):
        for operand, each in zip(operands, steps, strict=True):
            if Step.BACKWARD in each or (Step.STAYS in each and nest.copies):
                return None
            moving = (i for i, step in zip(axes, each, strict=True) if step is not Step.STAYS)
            descending += itertools.pairwise(operand.strides[axis] for axis in moving)
    if any(words[outer] <= words[inner] for outer, inner in descending):
        return None

    most = most_elements(kernel)
    if len(loops) > 1 and _gathers(steps):
        most = min(most, _MOST_OUT_OF_ORDER)
    return ShortForm(tuple(map(tuple, loops)), tuple(steps), tuple(descending), most)
