"""Writes a kernel's tile function (`TileFunction` in native/machine/plan.h) as LLVM text."""

from __future__ import annotations

import itertools

from sot_runtime._lower.kernels.nest import LoopNest
from sot_runtime._lower.kernels.ops import DType, emit_op, llvm_type
from sot_runtime._lower.kernels.schedule import Schedule, Stage
from sot_runtime._lower.llvm import FunctionText, vector_bits


def vector_width(nest: LoopNest) -> int:
    """As many lanes as one register holds of the nest's widest dtype."""
    return max(vector_bits() // (8 * max(node.dtype.itemsize for node in nest.nodes)), 2)


def function_header(name: str) -> str:
    # Without these attributes LLVM splits 512-bit vectors in two.
    bits = vector_bits()
    return (
        f"define void @{name}(ptr %slots, i64 %count, ptr %scalars, ptr %runner) nounwind strictfp"
        f' "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    )


def _memory_type(dtype: DType) -> str:
    return "i8" if dtype.kind == "b" else llvm_type(dtype)


class _StageWriter:
    """Writes one loop. Its last vector overlaps the one before, so it needs no tail."""

    def __init__(self, out: FunctionText, nest: LoopNest, homes: dict[int, int], width: int):
        self.out, self.nodes, self.homes, self.width = out, nest.nodes, homes, width
        self.values: dict[int, str] = {}
        self.pointers: dict[int, str] = {}
        self.offset = ""

    def write(self, stage: Stage) -> None:
        out = self.out
        self.hoist(stage)
        last = out.value(f"sub i64 %count, {self.width}")
        before, loop, after = out.current_label, out.new_label(), out.new_label()
        out.line(f"br label %{loop}")

        out.start_block(loop)
        following, latch = out.new_name(), out.new_label()
        position = out.value(f"phi i64 [0, %{before}], [{following}, %{latch}]")
        more = out.value(f"icmp ult i64 {position}, {last}")
        self.offset = out.value(f"select i1 {more}, i64 {position}, i64 {last}")
        for index in stage.computed:
            self.compute(index)
        # Stores come last because LLVM must assume that any load after one depends on it.
        for value, index, slot in [(self.read(i), i, slot) for i, slot in stage.writes]:
            self.store(value, self.nodes[index].dtype, slot)
        out.line(f"br label %{latch}")
        out.start_block(latch)
        out.line(f"{following} = add i64 {position}, {self.width}")
        out.line(f"br i1 {more}, label %{loop}, label %{after}")
        out.start_block(after)

    def hoist(self, stage: Stage) -> None:
        """Read the scalars and the slots' pointers ahead of the loop."""
        used = {operand for index in stage.computed for operand in self.nodes[index].operands}
        used.update(index for index, _ in stage.writes)
        slots = {slot for _, slot in stage.writes}
        for index in sorted(used.difference(stage.computed)):
            if self.nodes[index].op == "scalar":
                self.values[index] = self.splat(index)
            else:
                slots.add(self.homes[index])
        for slot in sorted(slots):
            address = self.out.value(f"getelementptr ptr, ptr %slots, i64 {slot}")
            self.pointers[slot] = self.out.value(f"load ptr, ptr {address}")

    def vector(self, element: str) -> str:
        return f"<{self.width} x {element}>"

    def from_memory(self, value: str, dtype: DType) -> str:
        if dtype.kind != "b":
            return value
        return self.out.value(f"icmp ne {self.vector('i8')} {value}, zeroinitializer")

    def splat(self, index: int) -> str:
        out, node = self.out, self.nodes[index]
        element = _memory_type(node.dtype)
        vector = self.vector(element)
        address = out.value(f"getelementptr i64, ptr %scalars, i64 {node.index}")
        scalar = out.value(f"load {element}, ptr {address}")
        first = out.value(f"insertelement {vector} poison, {element} {scalar}, i64 0")
        lanes = f"{self.vector('i32')} zeroinitializer"
        spread = out.value(f"shufflevector {vector} {first}, {vector} poison, {lanes}")
        return self.from_memory(spread, node.dtype)

    def address(self, slot: int, dtype: DType) -> str:
        element = _memory_type(dtype)
        address = self.out.value(
            f"getelementptr {element}, ptr {self.pointers[slot]}, i64 {self.offset}"
        )
        return f"ptr {address}, align 1"

    def read(self, index: int) -> str:
        if index not in self.values:
            dtype = self.nodes[index].dtype
            address = self.address(self.homes[index], dtype)
            loaded = self.out.value(f"load {self.vector(_memory_type(dtype))}, {address}")
            self.values[index] = self.from_memory(loaded, dtype)
        return self.values[index]

    def store(self, value: str, dtype: DType, slot: int) -> None:
        vector = self.vector(_memory_type(dtype))
        if dtype.kind == "b":
            value = self.out.value(f"zext {self.vector('i1')} {value} to {vector}")
        self.out.line(f"store {vector} {value}, {self.address(slot, dtype)}")

    def compute(self, index: int) -> None:
        node = self.nodes[index]
        dtypes = [self.nodes[operand].dtype for operand in node.operands]
        operands = [self.read(operand) for operand in node.operands]
        value = emit_op(self.out, node.op, dtypes, node.dtype, operands, self.width)
        assert value is not None, "the schedule gives such a node to NumPy"
        self.values[index] = value


def write_tile_function(nest: LoopNest, schedule: Schedule) -> FunctionText:
    """The function's body, which is empty if there is nothing to compute."""
    out, width = FunctionText(), vector_width(nest)
    call_numbers = itertools.count()
    for stage in schedule.stages:
        if stage.computed or stage.writes:
            _StageWriter(out, nest, schedule.homes, width).write(stage)
        for _ in stage.calls:
            out.declare("declare void @sot_tile_call(ptr, i64)")
            out.line(f"call void @sot_tile_call(ptr %runner, i64 {next(call_numbers)}) strictfp")
    if out.lines:
        out.line("ret void")
    return out
