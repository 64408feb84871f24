"""Loops whose trips work on small arrays, and the parts of outside arrays that each trip uses."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from sot_infermeta import Effect, OpCategory
from sot_runtime._queries import is_array, is_object, op_name, type_of
from sot_sir import ApiStatement, Block, CallStatement, Jump, Loop, Statement, Symbol

from .body import Body, indices_of, is_number, is_scalar_code
from .independence import Slab, common_slabs
from .program import Program

_MAX_STATEMENTS = 250
# The native code for these can run confined: see native/machine/confinement.h.
_CONFINABLE = frozenset(
    """empty zeros progression gather take scatter count_true compress place nonzero bincount
    searchsorted interp sort arg_reduce accumulate reduce_strided correlate matmul""".split()  # noqa: SIM905
)
_ADDRESSING = ("dim", "writeable", "check_disjoint")


def _is_view(statement: Statement | None) -> bool:
    return isinstance(statement, ApiStatement) and statement.op.category is OpCategory.VIEW


def _steps(program: Program, statement: Statement) -> list[Statement]:
    if isinstance(statement, CallStatement):
        return list(program.factory[statement.name].statements)
    return [statement]


def _can_be_confined(program: Program, statement: Statement) -> bool:
    if isinstance(statement, CallStatement):
        return all(op_name(each) != "ufunc" for each in _steps(program, statement))
    if any(map(is_object, (*statement.inputs, *statement.outputs))):
        return False
    is_listed = op_name(statement) in _CONFINABLE or op_name(statement) in _ADDRESSING
    return is_listed or _is_view(statement) or is_scalar_code(statement)


def is_array_loop(program: Program, loop: Loop, chained: Container[int]) -> bool:
    """Whether it counts its trips, hands no array from one to the next and needs no Python."""
    blocks = program.blocks_in(loop) if loop.induction_variables else []
    statements = [statement for block in blocks for statement in block.statements]
    return (
        0 < len(statements) <= _MAX_STATEMENTS
        and all(map(is_number, blocks[0].params))
        and all(is_number(each) or is_array(each) for block in blocks for each in block.params)
        and all(id(each) not in chained and _can_be_confined(program, each) for each in statements)
    )


class _Part(NamedTuple):
    """Where a view lies in an array from outside the loop."""

    root: Symbol
    axes: tuple[int | None, ...]  # for each of its own, the root's, if they count alike
    picks: tuple[tuple[int, Symbol], ...] = ()  # the root's axes that it has one index of

    def picking(self, axis: int, index: Symbol) -> _Part:
        axes, picked = list(self.axes), self.axes[axis]
        del axes[axis]
        found = () if picked is None else ((picked, index),)
        return _Part(self.root, tuple(axes), self.picks + found)

    def through(self, view: ApiStatement) -> _Part:
        axes, axis = list(self.axes), view.attr("axis", None)
        match view.op.name:
            case "select":
                return self.picking(axis, view.inputs[1])
            case "slice":
                axes[axis] = None
            case "expand":
                axes.insert(axis, None)
            case "transpose":
                axes = [axes[each] for each in view.attr("axes")]
            case _:
                axes = [None] * type_of(view.outputs[0]).ndim
        return self._replace(axes=tuple(axes))


class ArrayBody(Body):
    """Only the scalar code is sorted, to find the indices. Whatever the rest gives is changing."""

    def __init__(self, program: Program, loop: Loop) -> None:
        blocks = program.blocks_in(loop)
        self.everything = [statement for block in blocks for statement in block.statements]
        self._made = {symbol for statement in self.everything for symbol in statement.outputs}
        self._made.update(param for block in blocks for param in block.params)
        super().__init__(program, loop)

    @property
    def size(self) -> int:
        return len(self.everything)

    def code_of(self, block: Block) -> Iterator[Statement]:
        return iter(block.statements)

    def _to_sort(self, block: Block) -> Iterator[ApiStatement]:
        for statement in block.statements:
            if not is_scalar_code(statement) or _is_view(statement):
                self._changing.update(statement.outputs)
            elif statement.op.name != "poll":
                yield statement

    def _written(self) -> Iterator[Symbol]:
        for statement in self.everything:
            steps = _steps(self.program, statement)
            for target in (step.inputs[0] for step in steps if Effect.WRITES in step.effects):
                if target in statement.inputs and (part := self._part(target)):
                    yield part.root

    def _part(self, array: Symbol) -> _Part | None:
        """None for an array that the trip has made."""
        if array not in self._made:
            return _Part(array, tuple(range(type_of(array).ndim)))
        view = self.program.makers.get(array)
        part = self._part(view.inputs[0]) if view and _is_view(view) else None
        return part.through(view) if view and part else None

    def _parts_used(self) -> Iterator[_Part]:
        for statement in self.everything:
            if _is_view(statement) or op_name(statement) in _ADDRESSING:
                continue
            for part in filter(None, map(self._part, filter(is_array, statement.inputs))):
                if isinstance(statement, ApiStatement) and statement.op.name in ("load", "store"):
                    for index in indices_of(statement):
                        part = part.picking(0, index)
                yield part

    def private_slabs(self) -> list[Slab] | None:
        """A slab of each outside array that is written, if the trips can run in any order."""
        jumps = (block.terminator for block in self.blocks if isinstance(block.terminator, Jump))
        if any(is_array(arg) and self._part(arg) for jump in jumps for arg in jump.args):
            return None  # threads would race on its count of references
        return common_slabs(self, [(part.root, part.picks) for part in self._parts_used()])

    def uses(self, symbol: Symbol) -> bool:
        ends = (block.terminator.operands for block in self.blocks)
        return any(symbol in each for each in (*ends, *(s.inputs for s in self.everything)))
