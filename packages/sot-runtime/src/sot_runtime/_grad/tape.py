"""How the backward code gets at the forward code's values.

A value that is still there is used as it is. Any other is pushed on a list at the end of the block
that used it, and popped where that block is reversed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

from sot_infermeta import MetaTensor, OpCategory, ValueKind
from sot_runtime._queries import is_array, is_object, op_name, type_of
from sot_sir import ApiStatement, Snapshot, Statement, Symbol

from .draft import OBJECT, DraftBlock, attribute
from .memory import Memory, is_view
from .region import Position, Region
from .running import Shadows
from .terms import Size, Term, Writer

_INT = MetaTensor.of(0).replace(value=None)
_RECOMPUTED = ("py_add", "py_sub", "py_mul", "py_neg", "py_cast", "index", "cast")
_MAX_RECOMPUTED = 4  # statements in a row
_SIZED_BY_OPERANDS = ("empty", "zeros", "reshape", "broadcast", "regroup")


def push(w: Writer, stack: Term, value: Term) -> None:
    is_singleton = value.dtype.kind == "b" and value.type.kind is ValueKind.NUMPY_SCALAR
    item = w.box(value) if value.is_array or is_singleton else value
    w.emit("access", stack, item, name="list_append", packed=0)


def pop(w: Writer, stack: Term, like: MetaTensor = _INT) -> Term:
    return w.unbox(w.emit("access", stack, -1, name="list_pop", packed=0), like)


def take_view(w: Writer, view: ApiStatement, parent: Term, operands: Sequence[Term]) -> Term:
    """The same view of another array of that shape, whose layout is at least as strong."""
    typed = type_of(view.outputs[0])
    if is_whole_slice(view):  # its layout was proved from the value of its length
        return parent
    return w.emit(view.op.name, parent, *operands, typed=typed, **dict(view.attrs))


def is_whole_slice(view: Statement) -> bool:
    if op_name(view) != "slice":
        return False
    array, _, length, step = map(type_of, view.inputs)
    return step.value == 1 and length.value == array.shape[attribute(view, "axis")]


@dataclass(slots=True, eq=False)
class Visit:
    """One reversal of a forward block. `start` is left empty for the pops."""

    label: int
    end: int  # the block with the `pull` that this code belongs to
    start: DraftBlock
    popped: dict[Symbol, Symbol] = field(default_factory=dict)


class Tape:
    def __init__(self, region: Region, memory: Memory, snapshot: Snapshot) -> None:
        self.region, self._memory, self.snapshot = region, memory, snapshot
        self._draft = region.draft
        self.pushed: defaultdict[int, dict[Symbol, None]] = defaultdict(dict)  # by block
        self._visits: list[Visit] = []
        self._inserted: defaultdict[Position, list[Statement]] = defaultdict(list)
        self._made: dict[Hashable, Symbol] = {}
        self._homes: dict[Symbol, Position] = {}
        # Objects are kept apart, as a loop that is run again does not make them again.
        with self.before(Position(region.start, 0)) as w:
            self.values, self.objects = (w.emit("pack", container="list").symbol for _ in range(2))

    # In the forward code

    @cached_property
    def shadows(self) -> Symbol:
        with self.before(Position(self.region.start, 0)) as w:
            return w.call(Shadows).symbol

    @contextmanager
    def before(self, position: Position, snapshot: Snapshot | None = None) -> Iterator[Writer]:
        """Writes statements that are to go before the one at `position`."""
        near = [*self.region[position.block].statements[position.index :][:1], self.region.watch]
        w = Writer(self._draft, DraftBlock(-1), snapshot or self.snapshot, near[0].stack)
        yield w
        self._inserted[position] += w.block.statements
        self._homes.update((x, position) for each in w.block.statements for x in each.outputs)

    def _made_at(
        self, position: Position, key: Hashable, make: Callable[[Writer], Term], at: Snapshot | None
    ) -> Symbol:
        if (position, key) not in self._made:
            with self.before(position, at) as w:
                self._made[position, key] = make(w).symbol
        return self._made[position, key]

    # In the backward code

    def visit(self, label: int, end: int, start: DraftBlock) -> Visit:
        self._visits.append(Visit(label, end, start))
        return self._visits[-1]

    def outlasts(self, symbol: Symbol, visit: Visit) -> bool:
        if symbol not in self._homes:
            return self.region.outlasts(symbol, visit.label, visit.end)
        label = self._homes[symbol].block
        return label not in self.region.loop_of and self.region.dominators.dominates(
            label, visit.end
        )

    def _is_recomputed(self, symbol: Symbol, visit: Visit, depth: int = 0) -> bool:
        """Whether it follows cheaply from one saved value, which others may well share."""
        maker = self.region.makers.get(symbol)
        if maker is None or op_name(maker) not in _RECOMPUTED or is_array(symbol):
            return False
        if self.region.homes[symbol] in self.region.paused or depth > _MAX_RECOMPUTED:
            return False
        return sum(not self.outlasts(each, visit) for each in maker.inputs) <= 1

    def reference(self, w: Writer, visit: Visit, symbol: Symbol, depth: int = 0) -> Term:
        """The forward value itself. If it is an array, its elements may have changed since."""
        if self.outlasts(symbol, visit):
            return w.term(symbol)
        maker = self.region.makers.get(symbol)
        if is_view(maker):
            assert isinstance(maker, ApiStatement)
            parent, *operands = (self.reference(w, visit, each) for each in maker.inputs)
            return take_view(w, maker, parent, operands)
        if self._is_recomputed(symbol, visit, depth):
            assert isinstance(maker, ApiStatement)
            operands = [self.reference(w, visit, each, depth + 1) for each in maker.inputs]
            return w.emit(maker.op.name, *operands, typed=type_of(symbol), **dict(maker.attrs))
        if symbol not in visit.popped:
            self.pushed[visit.label][symbol] = None
            visit.popped[symbol] = self._draft.new_symbol(type_of(symbol))
        return w.term(visit.popped[symbol])

    def value(
        self, w: Writer, visit: Visit, symbol: Symbol, position: Position, at: Snapshot | None
    ) -> Term:
        """What the symbol held just before `position`. Nothing is saved unless it is used.

        A copy may lead a fused group, which then leaves by the copy's snapshot, `at`.
        """
        if not is_array(symbol) and type_of(symbol).dtype.kind == "c":
            cell = MetaTensor(type_of(symbol).dtype, (1,))
            made = partial(self._made_at, position, symbol, partial(_as_cell, symbol), at)
            return Term(w, cell, lambda: self.reference(w, visit, made()).symbol)
        is_copied = is_array(symbol) and self._memory.may_change(symbol, position)
        type_ = MetaTensor(type_of(symbol).dtype, type_of(symbol).shape) if is_copied else None

        def fetch() -> Symbol:
            saved = symbol
            if is_copied:
                saved = self._made_at(position, symbol, lambda f: f.copy(f.term(symbol)), at)
            return self.reference(w, visit, saved).symbol

        return Term(w, type_ or type_of(symbol), fetch)

    def sizes(self, w: Writer, visit: Visit, array: Symbol) -> list[Size]:
        return [self._size(w, visit, array, axis) for axis in range(type_of(array).ndim)]

    def _size(self, w: Writer, visit: Visit, array: Symbol, axis: int) -> Size:
        """Read from where the size came from, so that a fused array need not be made for it."""
        size = type_of(array).shape[axis]
        if size.constant is not None:
            return size.constant
        maker = self.region.makers.get(array)
        for source in (*self._draft.inputs, *(maker.inputs if _passes_sizes(maker) else ())):  # type: ignore[union-attr]
            if type_of(source).value == size:
                return self.reference(w, visit, source)
            if is_array(source) and size in type_of(source).shape:
                if source != array:
                    return self._size(w, visit, source, type_of(source).shape.index(size))
                break
        if self.outlasts(array, visit):
            return w.term(array).size(axis)
        end = Position(visit.label, len(self.region[visit.label].statements))
        measured = self._made_at(end, size, lambda f: f.emit("dim", array, axis=axis), None)
        return self.reference(w, visit, measured)

    # Putting it all in place

    def _stack_for(self, symbol: Symbol) -> Symbol:
        return self.objects if is_object(symbol) else self.values

    def finish(self, replacements: dict[Position, list[Statement]]) -> None:
        """Edit the forward code, after which the region's positions mean nothing."""
        region = self.region
        for visit in self._visits:
            w = Writer(self._draft, visit.start, self.snapshot, region.watch.stack)
            for symbol in reversed(self.pushed[visit.label]):
                boxed = pop(w, w.term(self._stack_for(symbol)), OBJECT)
                if symbol in visit.popped:
                    w.unbox(boxed, type_of(symbol))
                    w.rename_result(visit.popped[symbol])
        for label in region.order:
            block, statements = region[label], []
            for index, statement in enumerate(block.statements):
                position = Position(label, index)
                statements += [*self._inserted[position], *replacements.get(position, [statement])]
            block.statements = statements + self._inserted[Position(label, len(block.statements))]
            w = Writer(self._draft, block, self.snapshot, region.watch.stack)
            for symbol in self.pushed[label]:
                push(w, w.term(self._stack_for(symbol)), w.term(symbol))
            if any(len(region.sources[target]) > 1 for target in region.successors(label)):
                push(w, w.term(self.values), w.term(region.rank[label]))


def _as_cell(number: Symbol, w: Writer) -> Term:
    """Only arrays of complex numbers have arithmetic."""
    parts = (w.emit("complex_part", number, imag=imag) for imag in (False, True))
    return w.emit("cell", w.emit("box_complex", *parts, is_numpy=True), dtype=type_of(number).dtype)


def _passes_sizes(maker: Statement | None) -> bool:
    if not isinstance(maker, ApiStatement):
        return False
    return maker.op.category is not OpCategory.OTHER or maker.op.name in (
        *_SIZED_BY_OPERANDS,
        *("watch", "matmul", "gather", "take", "compress", "accumulate", "linalg", "draw"),
    )
