"""Writes a kernel's tile function (`TileFunction` in native/machine/plan.h) as LLVM text."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable

from sot_runtime._lower.kernels.form import Access, TileForm
from sot_runtime._lower.kernels.nest import LoopNest, Node
from sot_runtime._lower.kernels.ops import emit_op, fast
from sot_runtime._lower.kernels.schedule import Schedule, Stage
from sot_runtime._lower.kernels.vectors import Vectors
from sot_runtime._lower.llvm import FunctionText, vector_bits
from sot_runtime._lower.text_loop import TextLoop

NAME = "tile"

# The words of a native `Slot`, and of a `Box`.
_SLOT_FIELDS = ("data", "row_stride", "plane_stride", "saved", "wrap", "length")
_PLANES, _ROWS, _COLUMNS, _LEAF_ENDS = range(4)
_PARTIAL_SUMS = 8  # that NumPy keeps
_SPARE_BYTES = 1024  # room for any vector at any step, on either side of the middle


def _is_series(node: Node) -> bool:
    return node.op in fast.POLYNOMIALS or node.op in ("exp", "sin", "cos")


def vector_width(nest: LoopNest, schedule: Schedule, *, long_rows: bool = True) -> int:
    """The lanes that fill a register for most operations. A few wider ones take up to four."""
    nodes = nest.nodes
    computed = [index for stage in schedule.stages for index in stage.computed]
    sizes = [
        max(nodes[each].dtype.itemsize for each in (index, *nodes[index].operands))
        for stage in schedule.stages
        for index in stage.computed or [index for index, _ in stage.writes]
    ] or [8]
    widest = max(*sizes, *schedule.itemsizes, 1)
    usual = statistics.median_high(sizes)
    if long_rows and usual >= 4 and any(map(_is_series, (nodes[i] for i in computed))):
        usual //= 2  # each step waits for the one before, so a second register comes almost free
    return max(vector_bits() // (8 * max(usual, widest // 4)), 2)


def _field(out: FunctionText, slot: int, name: str) -> str:
    word = slot * len(_SLOT_FIELDS) + _SLOT_FIELDS.index(name)
    address = out.value(f"getelementptr i64, ptr %slots, i64 {word}")
    return out.value(f"load {'ptr' if name in ('data', 'saved') else 'i64'}, ptr {address}")


def _extent(out: FunctionText, axis: int) -> str:
    return out.value(f"load i64, ptr {out.value(f'getelementptr i64, ptr %box, i64 {axis}')}")


class _StageWriter:
    """Writes one nest of loops. A row's last vector overlaps the one before, so it has no tail."""

    def __init__(
        self, out: FunctionText, nest: LoopNest, plan: Schedule, form: TileForm, stage: Stage
    ) -> None:
        self.out, self.nodes, self.homes, self.stage = out, nest.nodes, plan.homes, stage
        self.form, self.width = (
            form,
            _PARTIAL_SUMS if form.sums_leaves else vector_width(nest, plan),
        )
        self.summed = nest.reduction.node if nest.reduction and form.sums_leaves else None
        used = {operand for index in stage.computed for operand in self.nodes[index].operands}
        used.update(index for index, _ in stage.writes)
        self.inputs = sorted(used.difference(stage.computed))
        self.read = {self.homes[i]: i for i in self.inputs if self.nodes[i].op != "scalar"}
        # A witness needs every load, even one that only a warning depends on.
        loads = ((node.index, i) for i, node in enumerate(self.nodes) if node.op == "load")
        self.saved = {slot: index for slot, index in loads if self.access(slot).in_place}
        self.read |= self.saved
        self.values: dict[int, str] = {}
        self.stored: dict[int, str] = {}  # each slot's vector, as it was in memory
        self.splats: dict[int, str] = {}  # of the nodes that do not change along a row, likewise
        self.fields: dict[tuple[int, str], str] = {}
        self.rows: dict[int, str] = {}  # where each slot's current row starts
        self.columns = self.column = self.leaf_ends = ""
        self.done = ""  # counts the elements of earlier rows

    def access(self, slot: int) -> Access:
        return self.form.accesses[slot] if slot < len(self.form.accesses) else Access()

    def vectors(self, index: int) -> Vectors:
        return Vectors(self.out, self.nodes[index].dtype, self.width)

    def write(self) -> None:
        out = self.out
        for index in self.inputs:
            if (node := self.nodes[index]).op == "scalar":
                address = out.value(f"getelementptr i64, ptr %scalars, i64 {node.index}")
                self.splats[index] = self.vectors(index).splat(address)
        for slot in sorted({*self.read, *(slot for _, slot in self.stage.writes)}):
            self.rows[slot] = _field(out, slot, "data")
            names = ["wrap", "length"] * self.access(slot).rolled + ["saved"] * (slot in self.saved)
            self.fields.update(((slot, name), _field(out, slot, name)) for name in names)
        self.columns, self.done = _extent(out, _COLUMNS), "0"
        if self.summed is not None:
            self.leaf_ends = _extent(out, _LEAF_ENDS)
        self.repeat(_PLANES, "plane_stride", lambda: self.repeat(_ROWS, "row_stride", self.row))

    def repeat(self, axis: int, stride: str, body: Callable[[], None]) -> None:
        """Write the loop over an outer axis, if the form has that axis."""
        if axis <= _COLUMNS - self.form.depth:
            body()
            return
        out, count = self.out, _extent(self.out, axis)
        loop = TextLoop(out)
        left, self.done = loop.carry("i64", count), loop.carry("i64", self.done)
        done, operands = self.done, len(self.form.accesses)
        rows = {slot: loop.carry("ptr", row) for slot, row in self.rows.items() if slot < operands}
        self.rows |= rows
        body()
        following = {left: out.value(f"sub i64 {left}, 1"), done: self.done}
        for slot, row in rows.items():
            step = _field(out, slot, stride)
            following[row] = out.value(f"getelementptr i8, ptr {row}, i64 {step}")
        loop.close(out.value(f"icmp ne i64 {following[left]}, 0"), following)

    def row(self) -> None:
        out = self.out
        for slot, index in self.read.items():
            if self.access(slot).step == 0:
                self.splats[index] = self.vectors(index).splat(self.rows[slot])
        last = out.value(f"sub i64 {self.columns}, {self.width}")
        writes = [(self.vectors(index), index, slot) for index, slot in self.stage.writes]
        writes = [each for each in writes if each[1] != self.summed]

        loop = TextLoop(out)
        position = loop.carry("i64", "0")
        if self.summed is not None:
            sums = loop.carry(self.vectors(self.summed).type, "zeroinitializer")
        # A store in place comes one trip late, after the loads of the vector that may overlap it.
        # The first trip has nothing to store, and aims at spare memory.
        late = {
            slot: (loop.carry(vectors.type, "zeroinitializer"), loop.carry("ptr", "%spare"))
            for vectors, _, slot in writes
            if self.access(slot).in_place
        }
        more = out.value(f"icmp ult i64 {position}, {last}")
        self.column = out.value(f"select i1 {more}, i64 {position}, i64 {last}")
        for slot, index in (*self.read.items(), *((slot, i) for i, slot in self.stage.writes)):
            if self.access(slot).fetched:
                vectors = self.vectors(index)
                vectors.fetch_ahead(self.address(slot, vectors), self.access(slot).step)
        for index in self.stage.computed:
            self.compute(index)
        # Stores come last because LLVM must assume that any load after one depends on it.
        stores = [(v.to_stored(self.value(i)), self.address(slot, v)) for v, i, slot in writes]
        for index in self.saved.values():
            self.value(index)
        for slot, index in self.saved.items():
            vectors = self.vectors(index)
            vectors.store(self.stored[slot], self.packed(self.fields[slot, "saved"], vectors))
        following = {position: out.value(f"add i64 {position}, {self.width}")}
        for (vectors, _, slot), store in zip(writes, stores, strict=True):
            if self.access(slot).streamed:
                vectors.stream(*store)
                continue
            vectors.store(*late.get(slot, store), self.access(slot).step)
            following.update(zip(late.get(slot, ()), store, strict=False))
        if self.summed is not None:
            following[sums] = self.add_to_leaf(self.summed, sums)
        loop.close(more, following)

        for (vectors, _, slot), store in zip(writes, stores, strict=True):
            if slot in late:
                vectors.store(*store, self.access(slot).step)
        self.done = out.value(f"add i64 {self.done}, {self.columns}")

    def add_to_leaf(self, index: int, sums: str) -> str:
        """Returns the partial sums that the next vector is added to."""
        out, vectors, dtype = self.out, self.vectors(index), self.nodes[index].dtype
        total = emit_op(out, "add", [dtype] * 2, dtype, [sums, self.value(index)], self.width)
        assert total is not None
        look, store, done = (out.new_label() for _ in range(3))
        marks = out.value(f"inttoptr i64 {self.leaf_ends} to ptr")
        out.line(f"br i1 {out.value(f'icmp eq ptr {marks}, null')}, label %{store}, label %{look}")
        out.start_block(look)
        group = out.value(f"udiv i64 {self.column}, {self.width}")
        mark = out.value(f"load i8, ptr {out.value(f'getelementptr i8, ptr {marks}, i64 {group}')}")
        out.line(f"br i1 {out.value(f'icmp ne i8 {mark}, 0')}, label %{store}, label %{done}")
        out.start_block(store)
        vectors.store(total, self.address(self.homes[index], vectors))
        out.line(f"br label %{done}")
        out.start_block(done)
        return out.value(f"phi {vectors.type} [{total}, %{look}], [zeroinitializer, %{store}]")

    def packed(self, start: str, vectors: Vectors) -> str:
        """The current vector's address, in a buffer whose rows lie side by side."""
        return vectors.at(vectors.at(start, self.done), self.column)

    def address(self, slot: int, vectors: Vectors) -> str:
        if slot >= len(self.form.accesses):
            return self.packed(self.rows[slot], vectors)
        return vectors.item(self.rows[slot], self.column, self.access(slot).step)

    def value(self, index: int) -> str:
        if index in self.splats:
            return self.vectors(index).to_value(self.splats[index])
        if index not in self.values:
            slot, vectors = self.homes[index], self.vectors(index)
            address = self.address(slot, vectors)
            if self.access(slot).rolled:
                before_wrap = self.out.value(f"sub i64 {self.fields[slot, 'wrap']}, {self.column}")
                stored = vectors.load_rolled(address, before_wrap, self.fields[slot, "length"])
            else:
                stored = vectors.load(address, self.access(slot).step)
            self.stored[slot], self.values[index] = stored, vectors.to_value(stored)
        return self.values[index]

    def compute(self, index: int) -> None:
        node = self.nodes[index]
        dtypes = [self.nodes[operand].dtype for operand in node.operands]
        operands = [self.value(operand) for operand in node.operands]
        value = emit_op(self.out, node.op, dtypes, node.dtype, operands, self.width)
        assert value is not None, "the schedule gives such a node to NumPy"
        self.values[index] = value


def write_tile_module(nest: LoopNest, schedule: Schedule, form: TileForm) -> str:
    """A module that defines the function `NAME`."""
    out = FunctionText()
    spare = out.value(f"alloca [{2 * _SPARE_BYTES} x i8], align 64")
    out.line(f"%spare = getelementptr i8, ptr {spare}, i64 {_SPARE_BYTES}")
    call_numbers = itertools.count()
    for stage in schedule.stages:
        if stage.computed or stage.writes:
            _StageWriter(out, nest, schedule, form, stage).write()
        for _ in stage.calls:
            out.declare("declare void @sot_tile_call(ptr, i64)")
            out.line(f"call void @sot_tile_call(ptr %runner, i64 {next(call_numbers)}) strictfp")
    out.line("ret void")
    # Without these attributes LLVM splits 512-bit vectors in two.
    bits = vector_bits()
    header = (
        f"define void @{NAME}(ptr %slots, ptr %box, ptr %scalars, ptr %runner) nounwind strictfp"
        f' "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    )
    return "\n".join([*sorted(out.declarations), out.render(header)])
