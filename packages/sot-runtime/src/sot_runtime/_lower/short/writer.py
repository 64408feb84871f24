"""Writes a short kernel (`ShortFunction` in native/machine/short_launch.cpp) as LLVM text.

Stores wait on the stack until all is computed and no float flag is raised. So operands may overlap,
and the kernel can give up at any time.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import reduce

from sot_runtime._lower.kernels import Kernel, emit_op
from sot_runtime._lower.kernels.tile import vector_width
from sot_runtime._lower.kernels.vectors import Vectors
from sot_runtime._lower.llvm import FunctionText, vector_bits
from sot_runtime._lower.text_loop import TextLoop

from .form import Arguments, ShortForm, Step, loads_for_calls
from .rows import Columns

NAME = "short"

_OUTCOMES = ("done", "flagged", "other_form", "unsuited")
_MOST_GATHERED = 8
_DATA = 8  # the offset of that field in the native `Array`


@dataclass(frozen=True, slots=True)
class _Row:
    start: str
    stride: str | None = None  # None where the items are adjacent
    repeats: bool = False
    rolled: tuple[str, str] | None = None  # as `Columns.load_rolled` takes them


class _Writer:
    def __init__(self, kernel: Kernel, arguments: Arguments, form: ShortForm) -> None:
        self.out = FunctionText()
        self._kernel, self._arguments, self._form = kernel, arguments, form
        self._nest, self._schedule = kernel.nest, kernel.schedule
        self._width = vector_width(self._nest, self._schedule, long_rows=False)
        if form.gathers:
            self._width = min(self._width, _MOST_GATHERED)
        self._words: list[str] = []
        self._sizes: list[str] = []  # of each loop
        self._starts: dict[int, list[str]] = {}  # for a rolled load, its first index in each loop
        self._dense: dict[int, str] = {}  # the slots whose items lie side by side in C order
        self._stack: list[str] = []

    def _binary(self, instruction: str, a: object, b: object) -> str:
        return self.out.value(f"{instruction} i64 {a}, {b}")

    def _offset(self, pointer: str, bytes_: object) -> str:
        return self.out.value(f"getelementptr i8, ptr {pointer}, i64 {bytes_}")

    def _choose(self, condition: str, a: str, b: str) -> str:
        return self.out.value(f"select i1 {condition}, i64 {a}, i64 {b}")

    def _require(self, conditions: Iterable[str], otherwise: str) -> None:
        out, onward = self.out, self.out.new_label()
        holds = reduce(lambda a, b: out.value(f"and i1 {a}, {b}"), conditions, "true")
        weights = '!{!"branch_weights", i32 1000, i32 1}'
        out.line(f"br i1 {holds}, label %{onward}, label %{otherwise}, !prof {weights}")
        out.start_block(onward)

    def _require_calm(self, name: str, *arguments: str) -> None:
        typed = ["ptr %kernel", *arguments]
        self.out.declare(f"declare i64 @{name}({', '.join(each.split()[0] for each in typed)})")
        flagged = self.out.value(f"call i64 @{name}({', '.join(typed)}) strictfp")
        self._require([self._binary("icmp eq", flagged, 0)], "flagged")

    def _reserve(self, bytes_: int) -> str:
        name = self.out.new_name()
        self._stack.append(f"  {name} = alloca [{bytes_} x i8], align 64")
        return name

    def _buffer(self, itemsize: int) -> str:
        """A whole vector may be stored at its last item."""
        return self._reserve((self._form.most_elements + self._width) * itemsize)

    def _read_arguments(self) -> None:
        pointers = {operand.data for operand in self._arguments.operands}
        for place in range(self._arguments.scalars.start):
            type_ = "ptr" if place in pointers else "i64"
            address = self._offset("%arguments", 8 * place)
            self._words.append(self.out.value(f"load {type_}, ptr {address}"))
        for axis, size in enumerate(self._nest.shape):
            self._words[axis] = str(size.constant or self._words[axis])
        self._sizes = [self._product(self._words[i] for i in loop) for loop in self._form.loops]

    def _product(self, factors: Iterable[str]) -> str:
        return reduce(lambda a, b: self._binary("mul", a, b), factors)

    def _assumptions(self) -> Iterator[str]:
        words, form = self._words, self._form
        for operand, steps in zip(self._arguments.operands, form.steps, strict=True):
            strides = [words[place] for place in operand.strides]
            for loop, step in zip(form.loops, steps, strict=True):
                test = ("eq", operand.itemsize) if step is Step.ADJACENT else (step.value, 0)
                yield self._binary(f"icmp {test[0]}", strides[loop[-1]], test[1])
                for outer, inner in itertools.pairwise(loop):
                    span = self._binary("mul", strides[inner], words[inner])
                    yield self._binary("icmp eq", strides[outer], span)
        for outer, inner in form.descending:
            yield self._binary("icmp sgt", words[outer], words[inner])

    def _find_starts(self) -> None:
        for slot, operand in enumerate(self._arguments.operands):
            for (axis, *_), size in zip(self._form.loops, self._sizes, strict=True):
                if operand.shifts:
                    shift = self._words[operand.shifts[axis]]
                    turn = self._choose(self._binary("icmp sgt", shift, 0), size, "0")
                    start = self._binary("sub", turn, shift)
                    self._require([self._binary("icmp ule", start, size)], "unsuited")
                    self._starts.setdefault(slot, []).append(start)

    def _place_slots(self) -> list[tuple[int, int]]:
        """Returns the loads that must be copied before native code reads them, as writes."""
        nest, out, itemsizes = self._nest, self.out, self._schedule.itemsizes
        given = len(self._arguments.operands)
        for slot in range(len(nest.loads), len(itemsizes)):
            if 0 <= slot - given < len(nest.results):
                array = out.value(f"load ptr, ptr {self._offset('%results', 8 * (slot - given))}")
                self._dense[slot] = out.value(f"load ptr, ptr {self._offset(array, _DATA)}")
            else:
                self._dense[slot] = self._buffer(itemsizes[slot])
        needed = loads_for_calls(self._kernel)
        if nest.reduction and nest.nodes[nest.reduction.node].op == "load":
            needed.add(nest.reduction.node)
        copies = []
        for index in sorted(needed):
            slot = nest.nodes[index].index
            if self._form.steps[slot] == (Step.ADJACENT,) and slot not in self._starts:
                self._dense[slot] = self._words[self._arguments.operands[slot].data]
            else:
                self._dense[slot] = self._buffer(itemsizes[slot])
                copies.append((index, slot))
        return copies

    @contextmanager
    def _loop(self, count: str, step: int = 1) -> Iterator[str]:
        loop = TextLoop(self.out)
        index = loop.carry("i64", "0")
        yield index
        following = self._binary("add nuw nsw", index, step)
        loop.close(self._binary("icmp ult", following, count), {index: following})

    @contextmanager
    def _each_row(self) -> Iterator[list[str]]:
        with ExitStack() as loops:
            yield [loops.enter_context(self._loop(size)) for size in self._sizes[:-1]]

    def _dense_row(self, slot: int, indices: Sequence[str]) -> _Row:
        items = "0"
        for index, size in zip(indices, self._sizes[1:], strict=True):
            items = self._binary("mul", self._binary("add", items, index), size)
        bytes_ = self._binary("mul", items, self._schedule.itemsizes[slot])
        return _Row(self._offset(self._dense[slot], bytes_))

    def _operand_row(self, slot: int, indices: Sequence[str]) -> _Row:
        operand, steps = self._arguments.operands[slot], self._form.steps[slot]
        *strides, stride = (self._words[operand.strides[loop[-1]]] for loop in self._form.loops)
        start, firsts = self._words[operand.data], self._starts.get(slot)
        for number, index in enumerate(indices):
            if firsts:
                index, size = self._binary("add", index, firsts[number]), self._sizes[number]
                turn = self._choose(self._binary("icmp uge", index, size), size, "0")
                index = self._binary("sub", index, turn)
            if steps[number] is not Step.STAYS:
                start = self._offset(start, self._binary("mul", index, strides[number]))
        row = _Row(start, None if steps[-1] is Step.ADJACENT else stride, steps[-1] is Step.STAYS)
        if not firsts:
            return row
        length = self._sizes[-1]
        first = self._choose(self._binary("icmp eq", firsts[-1], length), "0", firsts[-1])
        wrap = self._binary("sub", length, first)
        rest = self._offset(start, self._binary("mul", self._binary("sub", 0, wrap), stride))
        start = self._offset(start, self._binary("mul", first, stride))
        return replace(row, start=start, rolled=(wrap, rest))

    def _vectors(self, index: int) -> Vectors:
        return Vectors(self.out, self._nest.nodes[index].dtype, self._width)

    def _scalar(self, index: int) -> str:
        return self._offset(
            "%arguments", 8 * self._arguments.scalars[self._nest.nodes[index].index]
        )

    def _sweep(self, computed: Sequence[int], writes: Sequence[tuple[int, int]]) -> None:
        """Lanes beyond a row repeat its first element, and so raise no flag of their own."""
        nest, out, homes = self._nest, self.out, self._schedule.homes
        used = {operand for index in computed for operand in nest.nodes[index].operands}
        inputs = sorted(used.union(index for index, _ in writes).difference(computed))
        firsts = {
            index: self._vectors(index).splat(self._scalar(index))
            for index in inputs
            if nest.nodes[index].op == "scalar"
        }
        first_result = len(self._arguments.operands)
        with self._each_row() as indices:
            rows = {}
            for index in (each for each in inputs if each not in firsts):
                find = self._operand_row if homes[index] < len(nest.loads) else self._dense_row
                row = rows[index] = find(homes[index], indices)
                if row.repeats or self._schedule.raises_flags:
                    firsts[index] = self._vectors(index).splat(row.start)
            targets = [self._dense_row(slot, indices).start for _, slot in writes]

            with self._loop(self._sizes[-1], self._width) as column:
                columns, values = Columns(out, self._width, column, self._sizes[-1]), {}
                for index in inputs:
                    vectors, items = self._vectors(index), firsts.get(index, "zeroinitializer")
                    if index in rows and not (row := rows[index]).repeats:
                        load = columns.load_rolled if row.rolled else columns.load
                        items = load(vectors, row.start, row.stride, items, *row.rolled or ())
                    values[index] = vectors.to_value(items)
                for index in computed:
                    values[index] = self._compute(index, values)
                for (index, slot), target in zip(writes, targets, strict=True):
                    vectors = self._vectors(index)
                    items = vectors.to_stored(values[index])
                    if 0 <= slot - first_result < len(nest.results):
                        columns.store(vectors, items, target)
                    else:
                        vectors.store(items, vectors.at(target, column))

    def _compute(self, index: int, values: dict[int, str]) -> str:
        nodes = self._nest.nodes
        node = nodes[index]
        dtypes, operands = (
            [nodes[i].dtype for i in node.operands],
            [values[i] for i in node.operands],
        )
        value = emit_op(self.out, node.op, dtypes, node.dtype, operands, self._width)
        assert value is not None, "the schedule gives such a node to NumPy"
        return value

    def _call(self, number: int, index: int, count: str) -> None:
        nodes, homes = self._nest.nodes, self._schedule.homes
        operands = [*nodes[index].operands, index]
        table = self._reserve(8 * len(operands))
        for place, each in enumerate(operands):
            data = self._scalar(each) if nodes[each].op == "scalar" else self._dense[homes[each]]
            self.out.line(f"store ptr {data}, ptr {self._offset(table, 8 * place)}")
        self._require_calm("sot_short_call", f"i64 {number}", f"ptr {table}", f"i64 {count}")

    def _store(self, slot: int, index: int) -> None:
        vectors = self._vectors(index)
        with self._each_row() as indices:
            source, target = self._dense_row(slot, indices), self._operand_row(slot, indices)
            with self._loop(self._sizes[-1], self._width) as column:
                columns = Columns(self.out, self._width, column, self._sizes[-1])
                columns.copy(vectors, source.start, target.start, target.stride)

    def write(self) -> None:
        nest, out, calls = self._nest, self.out, itertools.count()
        self._read_arguments()
        self._require(self._assumptions(), "other_form")
        count = self._product(self._sizes)
        self._require([self._binary("icmp ule", count, self._form.most_elements)], "unsuited")
        self._find_starts()
        copies = self._place_slots()
        for stage in self._schedule.stages:
            if stage.computed or stage.writes or copies:
                self._sweep(stage.computed, stage.writes + copies)
            copies = []
            for index in stage.calls:
                self._call(next(calls), index, count)
        if nest.reduction:
            terms = self._dense[self._schedule.homes[nest.reduction.node]]
            self._require_calm("sot_short_reduce", "ptr %arguments", f"ptr {terms}", "ptr %totals")
        elif self._schedule.raises_flags:
            self._require_calm("sot_short_flagged")
        for slot, (_, index) in enumerate(nest.stores, start=len(nest.loads)):
            self._store(slot, index)
        out.line("br label %done")
        for number, label in enumerate(_OUTCOMES):
            out.start_block(label)
            out.line(f"ret i64 {number}")
        out.lines[:0] = self._stack


def write_short_module(kernel: Kernel, arguments: Arguments, form: ShortForm) -> str:
    """A module that defines the function `NAME`."""
    writer, bits = _Writer(kernel, arguments, form), vector_bits()
    writer.write()
    header = (
        f"define i64 @{NAME}(ptr %kernel, ptr %arguments, ptr %results, ptr %totals) nounwind"
        f' strictfp "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    )
    return "\n".join([*sorted(writer.out.declarations), writer.out.render(header)])
