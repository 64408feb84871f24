"""Fusion: gathers array statements into groups that a back end runs as one loop nest.

A back end runs a group as "all loads, then all stores", and forwards a stored value only through
the same symbol. A statement joins a group only where that equals running them in turn.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from sot_infermeta import OpCategory, get_op
from sot_symbolic import DimExpr

from .._aliasing import AliasAnalysis, Overlap
from .._factory import StatementIRFactory
from .._ir import Block, Return, StatementIR
from .._statements import ApiStatement, CallStatement, Statement
from .._values import Snapshot, SourceFrame, Symbol, is_array
from .dce import eliminate_dead_code
from .rewrite import HEADER_OPS, OPAQUE, PINNED_OPS, WARNS, WRITES, with_blocks

MAX_GROUP_STATEMENTS = 256
MAX_GROUP_ARRAYS = 48

Shape = tuple[DimExpr, ...]


def fuse(
    ir: StatementIR,
    factory: StatementIRFactory,
    *,
    fuse_writes: bool = True,
    keep_warnings: bool = True,
    expect_overlap: bool = False,
    silent: SourceFrame | None = None,
) -> StatementIR:
    """Wrap every array-valued elementwise statement, `assign` and `reduce` in a group.

    A group is a call of a one-block IR that is added to `factory`. It leaves, if it must, by its
    first statement's snapshot and before any write. Without `fuse_writes` each `assign` is alone.
    With `expect_overlap` a group closes where it would need a check that two inputs are disjoint.

    With `silent`, the back end promises that a scalar statement, or a group with a statement, whose
    stack ends in that frame leaves where it would warn. Such statements can change places.
    """
    scheduler = _Scheduler(ir, fuse_writes, keep_warnings, expect_overlap, silent)
    scheduled = with_blocks(ir, map(scheduler.schedule, ir.blocks))
    if not scheduler.group_of:
        return ir
    # What only the dropped snapshots named is dead now, and must not become a group's output.
    scheduled = eliminate_dead_code(scheduled, keep_warnings=keep_warnings)
    return _outline(scheduled, scheduler.group_of, factory)


@dataclass(slots=True, eq=False)
class _Group:
    shape: Shape
    snapshot: Snapshot | None
    position: int
    awaited_until: int = 0  # the position of the last statement that could fuse with a result
    members: list[ApiStatement] = field(default_factory=list)
    arrays: dict[str, Symbol] = field(default_factory=dict)  # the array inputs
    results: set[str] = field(default_factory=set)
    written: dict[str, Symbol] = field(default_factory=dict)  # the inputs that it assigns to
    effects: int = 0
    is_silent: bool = False
    # Later statements that run before the members. They are scheduled when the group closes.
    ahead: list[Statement] = field(default_factory=list)


class _Scheduler:
    """Reorders each block so that a group's members are adjacent, all on the group's snapshot."""

    def __init__(
        self,
        ir: StatementIR,
        fuse_writes: bool,
        keep_warnings: bool,
        expect_overlap: bool,
        silent: SourceFrame | None,
    ) -> None:
        self._expect_overlap = expect_overlap
        self._ir = ir
        self._fuse_writes = fuse_writes
        self._keep_warnings = keep_warnings
        self._silent = silent
        self.group_of: dict[int, _Group] = {}  # by the id of a member
        self._position = 0  # counts statements and terminators through the whole IR
        self._group: _Group | None = None
        self._placed: list[Statement] = []
        self._checked: set[frozenset[str]] = set()  # pairs tested for overlap in this block
        self._earlier: dict[int, Snapshot] = {}  # by the id of a snapshot that it can stand for

    @cached_property
    def _aliases(self) -> AliasAnalysis:
        return AliasAnalysis(self._ir)

    @cached_property
    def _last_use(self) -> dict[str, int]:
        return last_uses(self._ir)

    @cached_property
    def _last_fusable_use(self) -> dict[str, int]:
        return _last_fusable_uses(self._ir)

    def schedule(self, block: Block) -> Block:
        self._placed, self._checked, self._earlier = [], set(), {}
        for statement in block.statements:
            self._place(statement)
            self._position += 1
        self._close()
        self._position += 1
        return Block(block.label, block.params, tuple(self._placed), block.terminator)

    def _place(self, statement: Statement) -> None:
        if earlier := self._earlier.get(id(statement.snapshot)):
            statement = statement.rebind(statement.inputs, earlier)
        if statement.effects._value_ & (WRITES | OPAQUE):
            self._earlier.clear()
        group, shape = self._group, _nest_shape(statement)
        is_aside = group is not None and (shape is None or self._is_aside(statement, shape, group))
        if is_aside and self._move_ahead(statement):
            return
        if shape is None:
            self._close()
            self._placed.append(statement)
        else:
            assert isinstance(statement, ApiStatement)
            self._add_member(statement, shape)

    def _close(self) -> None:
        if (group := self._group) is None:
            return
        self._group, position, self._position = None, self._position, group.position
        for statement in group.ahead:
            self._place(statement)
        self._close()
        self._placed += group.members
        self._position = position

    def _is_silent(self, statement: Statement) -> bool:
        return statement.stack[-1:] == (self._silent,)

    def _is_aside(self, statement: Statement, shape: Shape, group: _Group) -> bool:
        """Whether the statement makes something smaller, in the middle of the group's work."""
        reduces = isinstance(statement, ApiStatement) and statement.op.name == "reduce"
        if not (reduces or _long_axes(shape) < _long_axes(group.shape)):
            return False
        return group.awaited_until > self._position

    def _add_member(self, statement: ApiStatement, shape: Shape) -> None:
        name = statement.op.name
        alone = name == "assign" and not self._fuse_writes
        arrays = list(filter(is_array, statement.inputs))
        group = self._group
        if group is None or alone or shape != group.shape or not self._admit(statement, arrays):
            self._close()
            group = self._group = _Group(shape, statement.snapshot, self._position)

        group.is_silent |= self._is_silent(statement)
        self._note_earlier_snapshot(statement, group)
        member = _on_snapshot(statement, group.snapshot)
        group.members.append(member)
        self.group_of[id(member)] = group
        group.effects |= statement.effects._value_
        for array in arrays:
            if array.name not in group.results:
                group.arrays[array.name] = array
        for output in statement.outputs:
            group.results.add(output.name)
            group.awaited_until = max(
                group.awaited_until, self._last_fusable_use.get(output.name, 0)
            )
        if name == "assign" and arrays[0].name not in group.results:
            group.written[arrays[0].name] = arrays[0]
        if alone or name == "reduce":
            self._close()

    def _note_earlier_snapshot(self, member: ApiStatement, group: _Group) -> None:
        """If the group has shown nothing, what shares a member's snapshot can use the group's.

        The member's own would keep its operands in memory, as `x**2` in `mean(x**2)`.
        """
        may_warn = self._keep_warnings and group.effects & WARNS and not group.is_silent
        has_shown = may_warn or (group.effects | member.effects._value_) & WRITES
        if self._silent and member.snapshot and group.snapshot and not has_shown:
            self._earlier[id(member.snapshot)] = group.snapshot

    def _admit(self, statement: ApiStatement, arrays: list[Symbol]) -> bool:
        """Whether the statement may join. If so, the overlap checks that it needs are added."""
        group = self._group
        assert group is not None
        name = statement.op.name
        if group.snapshot is None and statement.snapshot is not None:
            return False
        if name == "reduce" and group.effects & WRITES and not _cannot_warn(statement):
            return False
        # A group that may yet leave must hold its writes back, which costs more than fusing saves.
        if group.written and self._keep_warnings and self._is_silent(statement):
            return False
        if name == "roll" and (arrays[0].name in group.results or arrays[0].name in group.written):
            return False
        if not self._has_room(group, statement, arrays):
            return False

        doubts = []
        for target in group.written.values():
            for array in arrays:
                if array.name != target.name and array.name not in group.results:
                    overlap = self._overlap(target, array)
                    if overlap is Overlap.NEVER:
                        continue
                    if (
                        overlap is Overlap.POSSIBLE
                        or group.snapshot is None
                        or self._expect_overlap
                    ):
                        return False
                    doubts.append((target, array))
        for pair in dict.fromkeys(doubts):
            self._checked.add(frozenset(array.name for array in pair))
            op = get_op("check_disjoint")
            group.ahead.append(ApiStatement(op, pair, (), (), statement.stack, group.snapshot))
        return True

    def _overlap(self, first: Symbol, second: Symbol) -> Overlap:
        if frozenset((first.name, second.name)) in self._checked:
            return Overlap.NEVER
        return self._aliases.overlap(first, second)

    def _has_room(self, group: _Group, statement: ApiStatement, arrays: list[Symbol]) -> bool:
        if len(group.members) >= MAX_GROUP_STATEMENTS:
            return False
        room = MAX_GROUP_ARRAYS - len(group.arrays) - len(statement.outputs)
        if len(arrays) + len(group.results) <= room:
            return True
        # Only a result with a use still to come can be an output.
        room -= len({array.name for array in arrays} - group.results - group.arrays.keys())
        last_use, position = self._last_use, self._position
        return len([name for name in group.results if last_use.get(name, 0) > position]) <= room

    def _move_ahead(self, statement: Statement) -> bool:
        """Run the statement before the open group, if nothing could tell the difference."""
        group, effects = self._group, statement.effects._value_
        assert group is not None
        if not isinstance(statement, ApiStatement) or effects & (OPAQUE | WRITES):
            return False
        name = statement.op.name
        if name in PINNED_OPS and not unboxes_an_operand(statement):
            return False
        must_not_warn = group.effects & WARNS or _nest_shape(statement) is not None
        if self._keep_warnings and effects & WARNS and must_not_warn:
            can_be_silent = statement.op.category is OpCategory.ELEMENTWISE or name == "reduce"
            if not (self._silent and group.snapshot and can_be_silent):
                return False
            if not self._is_silent(statement):
                statement = replace(statement, stack=(*statement.stack, self._silent))
        if group.snapshot is None and statement.snapshot is not None and statement.can_leave:
            return False
        if name == "dim" and statement.inputs[0].name in group.results:
            statement = _dim_of_an_operand(statement, group)
        for symbol in statement.inputs:
            if symbol.name in group.results or symbol.type is None:
                return False
        if (
            group.written
            and name not in HEADER_OPS
            and statement.op.category is not OpCategory.VIEW
        ):
            for array in filter(is_array, statement.inputs):
                for target in group.written.values():
                    if self._overlap(target, array) is not Overlap.NEVER:
                        return False
        if statement.snapshot is not None:
            statement = _on_snapshot(statement, group.snapshot)
        group.ahead.append(statement)
        return True


def _cannot_warn(reduction: ApiStatement) -> bool:
    """A back end leaves where a reduction would warn, and it cannot once it has written."""
    type_ = reduction.outputs[0].type
    is_exact = type_ is not None and type_.dtype.kind in "biu"
    return is_exact or reduction.attr("ufunc") in ("maximum", "minimum")


def unboxes_an_operand(statement: ApiStatement) -> bool:
    """Complex and half-precision arrays are unboxed where they are used, so amid a group."""
    type_ = statement.outputs[0].type if statement.op.name == "unbox" else None
    return type_ is not None and type_.ndim > 0 and type_.dtype.char in "eFD"


def _long_axes(shape: Shape) -> int:
    return sum(size != 1 for size in shape)


def _nest_shape(statement: Statement) -> Shape | None:
    """The shape that a fusable statement iterates over, or None for any other statement."""
    if not isinstance(statement, ApiStatement):
        return None
    op = statement.op
    if op.name in ("assign", "reduce"):
        array = statement.inputs[0]
    elif op.category is OpCategory.ELEMENTWISE and len(statement.outputs) == 1:
        array = statement.outputs[0]
    else:
        return None
    if array.type is None or not is_array(array):
        return None
    return None if any(each.type is None for each in statement.inputs) else array.type.shape


def _on_snapshot(statement: ApiStatement, snapshot: Snapshot | None) -> ApiStatement:
    # Always a new object, since one statement object may stand at several places in an IR.
    return statement.rebind(statement.inputs, snapshot)


def _dim_of_an_operand(dim: ApiStatement, group: _Group) -> ApiStatement:
    """A group result's size, read from an input that spans the axis, if there is one."""
    from_end = dim.attr("axis") % len(group.shape) - len(group.shape)
    for array in group.arrays.values():
        shape = () if array.type is None else array.type.shape
        if len(shape) >= -from_end and shape[from_end] != 1:
            attrs = (("axis", len(shape) + from_end),)
            return ApiStatement(dim.op, (array,), dim.outputs, attrs, dim.stack, dim.snapshot)
    return dim


def last_uses(ir: StatementIR) -> dict[str, int]:
    """The position of each symbol's last use, where terminators count as statements."""
    last: dict[str, int] = {}
    counted: set[int] = set()
    position = len(ir) + len(ir.blocks)

    def use(symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            last.setdefault(symbol.name, position)

    for block in reversed(ir.blocks):
        position -= 1
        use(block.terminator.operands)
        for statement in reversed(block.statements):
            position -= 1
            use(statement.inputs)
            if statement.snapshot is not None and id(statement.snapshot) not in counted:
                counted.add(id(statement.snapshot))
                use(statement.snapshot.values)
    return last


def _last_fusable_uses(ir: StatementIR) -> dict[str, int]:
    """Where each array is last used by a fusable statement of its own shape and block."""
    last: dict[str, int] = {}
    position = 0
    for block in ir.blocks:
        shapes: dict[str, Shape] = {}
        for statement in block.statements:
            if (shape := _nest_shape(statement)) is not None:
                last.update(
                    (s.name, position) for s in statement.inputs if shapes.get(s.name) == shape
                )
                shapes.update((output.name, shape) for output in statement.outputs)
            position += 1
        position += 1
    return last


def _outline(
    ir: StatementIR, group_of: dict[int, _Group], factory: StatementIRFactory
) -> StatementIR:
    """Replace each group's members by a call."""
    used_outside: set[str] = set()
    counted: set[int] = set()
    for block in ir.blocks:
        used_outside.update([symbol.name for symbol in block.terminator.operands])
        for statement in block.statements:
            group = group_of.get(id(statement))
            for symbol in statement.inputs:
                if group is None or symbol.name not in group.results:
                    used_outside.add(symbol.name)
            if statement.snapshot is not None and id(statement.snapshot) not in counted:
                counted.add(id(statement.snapshot))
                used_outside.update([symbol.name for symbol in statement.snapshot.values])

    def call(group: _Group, members: list[Statement]) -> CallStatement:
        operands = {symbol.name: symbol for member in members for symbol in member.inputs}
        inputs = tuple([each for name, each in operands.items() if name not in group.results])
        outputs = tuple(
            [out for each in members for out in each.outputs if out.name in used_outside]
        )
        body = tuple([member.rebind(member.inputs, None) for member in members])
        name = factory.create().name
        factory.update(StatementIR(name, inputs, (Block(0, (), body, Return(outputs)),)))
        return CallStatement(name, inputs, outputs, members[0].stack, group.snapshot)

    blocks = []
    for block in ir.blocks:
        statements: list[Statement] = []
        for group, run in groupby(block.statements, key=lambda each: group_of.get(id(each))):
            members = list(run)
            statements += members if group is None else [call(group, members)]
        blocks.append(Block(block.label, block.params, tuple(statements), block.terminator))
    return with_blocks(ir, blocks)
