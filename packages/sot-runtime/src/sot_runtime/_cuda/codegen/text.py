"""The LLVM text of one kernel: its parameters, threads, memory accesses and shuffles."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from sot_runtime._lower.kernels.ops import DType, llvm_type
from sot_runtime._lower.llvm import FunctionText

BLOCK = 256  # threads, in every kernel
WARP = 32
MAX_PARAMETERS = 512  # CUDA allows 4 KiB
NAME = "kernel"
BOOL, INT = np.dtype(bool), np.dtype(np.int64)


class Unsupported(Exception):
    """The GPU cannot do this, and nothing has been changed. The message says what, to the user."""


def alignment(dtype: DType) -> int:
    return min(dtype.itemsize, 8)


def _memory_type(dtype: DType) -> str:
    return "i8" if dtype == BOOL else llvm_type(dtype)


class KernelText(FunctionText):
    """Every parameter is one 64-bit word. Addresses are plain integers."""

    def __init__(self) -> None:
        super().__init__()
        self._count = 0

    def parameter(self) -> str:
        self._count += 1
        if self._count > MAX_PARAMETERS:
            raise Unsupported("the kernel would have too many operands")
        return f"%p{self._count - 1}"

    def scalar_parameter(self, dtype: DType) -> str:
        """One word, or two for a complex128."""
        if dtype.itemsize <= 8:
            return self.from_word(self.parameter(), dtype)
        low, high = (self.value(f"zext i64 {self.parameter()} to i128") for _ in range(2))
        return self.value(f"or i128 {low}, {self.value(f'shl i128 {high}, 64')}")

    def finish(self) -> str:
        self.line("ret void")
        parameters = ", ".join(f"i64 %p{index}" for index in range(self._count))
        limit = f'"nvvm.maxntid"="{BLOCK}"'
        body = self.render(f"define ptx_kernel void @{NAME}({parameters}) {limit}")
        return "\n".join([*sorted(self.declarations), body])

    # Integers and truth values

    def integer(self, instruction: str, a: str | int, b: str | int) -> str:
        return self.value(f"{instruction} i64 {a}, {b}")

    def less(self, a: str | int, b: str | int) -> str:
        return self.integer("icmp slt", a, b)

    def both(self, a: str, b: str) -> str:
        return b if a == "true" else self.value(f"and i1 {a}, {b}")

    def choose(self, condition: str, a: str | int, b: str | int, dtype: DType = INT) -> str:
        type_ = llvm_type(dtype)
        return self.value(f"select i1 {condition}, {type_} {a}, {type_} {b}")

    def from_word(self, word: str, dtype: DType) -> str:
        bits = 1 if dtype == BOOL else 8 * dtype.itemsize
        word = word if bits == 64 else self.value(f"trunc i64 {word} to i{bits}")
        return self.value(f"bitcast i{bits} {word} to {llvm_type(dtype)}")

    def to_word(self, value: str, dtype: DType) -> str:
        bits = 1 if dtype == BOOL else 8 * dtype.itemsize
        word = self.value(f"bitcast {llvm_type(dtype)} {value} to i{bits}")
        return word if bits == 64 else self.value(f"zext i{bits} {word} to i64")

    # Control

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        then, after = self.new_label(), self.new_label()
        self.line(f"br i1 {condition}, label %{then}, label %{after}")
        self.start_block(then)
        yield
        self.line(f"br label %{after}")
        self.start_block(after)

    def loop(
        self,
        carried: Sequence[tuple[DType, str]],
        goes_on: Callable[..., str],
        trip: Callable[..., Sequence[str]],
    ) -> list[str]:
        """A `while` loop over the carried values. Gives their final values."""
        before, header, body, after = self.current_label, *(self.new_label() for _ in range(3))
        self.line(f"br label %{header}")
        self.start_block(header)
        first_phi = len(self.lines)
        values = [self.value(f"phi {llvm_type(t)} [{v}, %{before}]") for t, v in carried]
        self.line(f"br i1 {goes_on(*values)}, label %{body}, label %{after}")
        self.start_block(body)
        for line, updated in enumerate(trip(*values), first_phi):
            self.lines[line] += f", [{updated}, %{self.current_label}]"
        self.line(f"br label %{header}")
        self.start_block(after)
        return values

    # Threads

    def _register(self, name: str) -> str:
        function = f"@llvm.nvvm.read.ptx.sreg.{name}"
        self.declare(f"declare i32 {function}()")
        return self.value(f"zext i32 {self.value(f'call i32 {function}()')} to i64")

    def thread(self) -> str:
        return self._register("tid.x")

    def block(self) -> str:
        return self._register("ctaid.x")

    def global_thread(self) -> str:
        return self.integer("add", self.integer("mul", self.block(), BLOCK), self.thread())

    def barrier(self) -> None:
        self.declare("declare void @llvm.nvvm.barrier0()")
        self.line("call void @llvm.nvvm.barrier0()")

    def shuffle(self, mode: str, value: str, dtype: DType, distance: int) -> str:
        """The value of another lane. Every thread of the warp must get here."""
        function = f"@llvm.nvvm.shfl.sync.{mode}.i32"
        self.declare(f"declare i32 {function}(i32, i32, i32, i32)")
        last_lane = 0 if mode == "up" else WARP - 1
        whole = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
        count = -(-dtype.itemsize // 4)
        pieces, padded = f"<{count} x i32>", f"i{32 * count}"
        bits = self.value(f"bitcast {llvm_type(dtype)} {value} to {whole}")
        bits = bits if whole == padded else self.value(f"zext {whole} {bits} to {padded}")
        vector = self.value(f"bitcast {padded} {bits} to {pieces}")
        for index in range(count):
            own = self.value(f"extractelement {pieces} {vector}, i32 {index}")
            arguments = f"i32 -1, i32 {own}, i32 {distance}, i32 {last_lane}"
            other = self.value(f"call i32 {function}({arguments})")
            vector = self.value(f"insertelement {pieces} {vector}, i32 {other}, i32 {index}")
        bits = self.value(f"bitcast {pieces} {vector} to {padded}")
        bits = bits if whole == padded else self.value(f"trunc {padded} {bits} to {whole}")
        return self.value(f"bitcast {whole} {bits} to {llvm_type(dtype)}")

    # Memory

    def _global(self, address: str) -> str:
        return f"ptr addrspace(1) {self.value(f'inttoptr i64 {address} to ptr addrspace(1)')}"

    def _shared(self, index: str | int) -> str:
        """One cell for each warp, wide enough for any element."""
        self.declare(f"@shared = internal addrspace(3) global [{BLOCK // WARP} x i128] undef")
        cell = self.value(f"getelementptr i128, ptr addrspace(3) @shared, i64 {index}")
        return f"ptr addrspace(3) {cell}"

    def _decoded(self, stored: str, dtype: DType) -> str:
        return self.value(f"icmp ne i8 {stored}, 0") if dtype == BOOL else stored

    def _encoded(self, value: str, dtype: DType) -> str:
        return self.value(f"zext i1 {value} to i8") if dtype == BOOL else value

    def _read(self, pointer: str, dtype: DType) -> str:
        stored = self.value(f"load {_memory_type(dtype)}, {pointer}, align {alignment(dtype)}")
        return self._decoded(stored, dtype)

    def _write(self, pointer: str, value: str, dtype: DType) -> None:
        stored = f"{_memory_type(dtype)} {self._encoded(value, dtype)}"
        self.line(f"store {stored}, {pointer}, align {alignment(dtype)}")

    def load(self, address: str, dtype: DType) -> str:
        return self._read(self._global(address), dtype)

    def store(self, address: str, value: str, dtype: DType) -> None:
        self._write(self._global(address), value, dtype)

    def load_shared(self, index: str | int, dtype: DType) -> str:
        return self._read(self._shared(index), dtype)

    def store_shared(self, index: str, value: str, dtype: DType) -> None:
        self._write(self._shared(index), value, dtype)

    def load_vector(self, address: str, dtype: DType, count: int) -> list[str]:
        type_ = f"<{count} x {_memory_type(dtype)}>"
        size = count * dtype.itemsize
        vector = self.value(f"load {type_}, {self._global(address)}, align {size}")
        lanes = (self.value(f"extractelement {type_} {vector}, i32 {i}") for i in range(count))
        return [self._decoded(lane, dtype) for lane in lanes]

    def store_vector(self, address: str, values: Sequence[str], dtype: DType) -> None:
        element = _memory_type(dtype)
        type_, vector = f"<{len(values)} x {element}>", "poison"
        for lane, value in enumerate(values):
            item = f"{element} {self._encoded(value, dtype)}"
            vector = self.value(f"insertelement {type_} {vector}, {item}, i32 {lane}")
        size = len(values) * dtype.itemsize
        self.line(f"store {type_} {vector}, {self._global(address)}, align {size}")

    def atomic(self, instruction: str, address: str, value: str, dtype: DType) -> None:
        operand = f"{llvm_type(dtype)} {value}"
        order = f'syncscope("device") monotonic, align {dtype.itemsize}'
        self.value(f"atomicrmw {instruction} {self._global(address)}, {operand} {order}")
