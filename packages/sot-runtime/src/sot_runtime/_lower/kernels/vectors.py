"""LLVM text that moves one vector between registers and a row of an array."""

from __future__ import annotations

from collections.abc import Iterable

from sot_runtime._lower.kernels.ops import DType, llvm_type
from sot_runtime._lower.llvm import FunctionText

_RARELY = '!{!"branch_weights", i32 1, i32 100}'
_LINE_BYTES, _FETCH_AHEAD_BYTES = 64, 2048
_STREAM_ALIGNMENT = 16  # which is all that NumPy's arrays have


class Vectors:
    """Vectors of one dtype and width, as memory holds them.

    A bool is a byte. An item of 16 bytes is two words, since LLVM would take a vector of `i128`
    apart into scalar registers wherever it is shuffled or lives from one block to the next.
    """

    def __init__(self, out: FunctionText, dtype: DType, width: int) -> None:
        self.out, self.width, self._is_bool = out, width, dtype.kind == "b"
        self.element = "i8" if self._is_bool else llvm_type(dtype)
        self._words, word = (2, "i64") if dtype.itemsize == 16 else (1, self.element)
        self._lanes, self._bytes = width * self._words, width * dtype.itemsize
        self.type, self._mask = f"<{self._lanes} x {word}>", f"<{self._lanes} x i1>"
        bits = 8 * dtype.itemsize // self._words
        self._suffix = f"v{self._lanes}{'i' if word[0] == 'i' else 'f'}{bits}.p0"

    def to_value(self, stored: str) -> str:
        if self._words > 1:
            return self.out.value(f"bitcast {self.type} {stored} to <{self.width} x i128>")
        if not self._is_bool:
            return stored
        return self.out.value(f"icmp ne {self.type} {stored}, zeroinitializer")

    def to_stored(self, value: str) -> str:
        if self._words > 1:
            return self.out.value(f"bitcast <{self.width} x i128> {value} to {self.type}")
        if not self._is_bool:
            return value
        return self.out.value(f"zext {self._mask} {value} to {self.type}")

    def at(self, pointer: str, items: int | str) -> str:
        if items == 0:
            return pointer
        return self.out.value(f"getelementptr {self.element}, ptr {pointer}, i64 {items}")

    def item(self, row: str, column: str, step: int) -> str:
        return self.at(row, column if step == 1 else self.out.value(f"mul i64 {column}, {step}"))

    def _lanes_of(self, items: Iterable[int | None]) -> list[int | None]:
        words = self._words
        return [None if i is None else i * words + word for i in items for word in range(words)]

    def _shuffle(self, first: str, second: str, items: Iterable[int | None]) -> str:
        lanes = self._lanes_of(items)
        order = ", ".join(f"i32 {'poison' if lane is None else lane}" for lane in lanes)
        operands = f"{self.type} {first}, {self.type} {second}"
        return self.out.value(f"shufflevector {operands}, <{self._lanes} x i32> <{order}>")

    def _reversed(self, vector: str) -> str:
        return self._shuffle(vector, "poison", reversed(range(self.width)))

    def _load_whole(self, pointer: str) -> str:
        return self.out.value(f"load {self.type}, ptr {pointer}, align 1")

    def _part_starts(self, step: int) -> list[int]:
        """Where whole vectors lie that cover a strided one, and end with its last item."""
        span = (self.width - 1) * step + 1
        return [min(start, span - self.width) for start in range(0, span, self.width)]

    def splat(self, pointer: str) -> str:
        if self._words > 1:
            pair = self.out.value(f"load <2 x i64>, ptr {pointer}, align 1")
            order = f"<{self._lanes} x i32> <{', '.join(['i32 0, i32 1'] * self.width)}>"
            return self.out.value(f"shufflevector <2 x i64> {pair}, <2 x i64> poison, {order}")
        item = self.out.value(f"load {self.element}, ptr {pointer}, align 1")
        first = self.out.value(f"insertelement {self.type} poison, {self.element} {item}, i64 0")
        return self._shuffle(first, "poison", [0] * self.width)

    def load(self, pointer: str, step: int) -> str:
        width = self.width
        if step == -1:
            return self._reversed(self._load_whole(self.at(pointer, 1 - width)))
        vector = self._load_whole(pointer)
        picked: list[int | None] = [i * step if i * step < width else None for i in range(width)]
        for start in self._part_starts(step)[1:]:
            for i, lane in enumerate(picked):
                if lane is None and i * step - start < width:
                    picked[i] = width + i * step - start
            vector = self._shuffle(vector, self._load_whole(self.at(pointer, start)), picked)
            picked = [None if lane is None else i for i, lane in enumerate(picked)]
        return vector

    def fetch_ahead(self, pointer: str, step: int) -> None:
        """Ask for the lines of a later vector. It need not exist."""
        self.out.declare("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        for offset in range(0, self._bytes * step, _LINE_BYTES):
            line = self.out.value(
                f"getelementptr i8, ptr {pointer}, i64 {_FETCH_AHEAD_BYTES + offset}"
            )
            self.out.line(f"call void @llvm.prefetch.p0(ptr {line}, i32 0, i32 3, i32 1) strictfp")

    def load_rolled(self, pointer: str, before_wrap: str, length: str) -> str:
        """After `before_wrap` items, which may be none, the row goes back by `length`."""
        out, width = self.out, self.width
        wrapped = self.at(pointer, out.value(f"sub i64 0, {length}"))
        whole, split, done = out.new_label(), out.new_label(), out.new_label()
        straddles = out.value(f"icmp ult i64 {out.value(f'sub i64 {before_wrap}, 1')}, {width - 1}")
        out.line(f"br i1 {straddles}, label %{split}, label %{whole}, !prof {_RARELY}")

        out.start_block(whole)
        is_past = out.value(f"icmp sle i64 {before_wrap}, 0")
        plain = self._load_whole(out.value(f"select i1 {is_past}, ptr {wrapped}, ptr {pointer}"))
        out.line(f"br label %{done}")

        out.start_block(split)
        bits, count = f"i{self._lanes}", out.value(f"mul i64 {before_wrap}, {self._words}")
        count = count if bits == "i64" else out.value(f"trunc i64 {count} to {bits}")
        later = out.value(f"bitcast {bits} {out.value(f'shl {bits} -1, {count}')} to {self._mask}")
        earlier = out.value(f"xor {self._mask} {later}, splat (i1 true)")
        name = f"{self.type} @llvm.masked.load.{self._suffix}"
        out.declare(f"declare {name}(ptr, i32, {self._mask}, {self.type})")
        joined = "zeroinitializer"
        for source, mask in ((pointer, earlier), (wrapped, later)):
            arguments = f"ptr {source}, i32 1, {self._mask} {mask}, {self.type} {joined}"
            joined = out.value(f"call {name}({arguments}) strictfp")
        out.line(f"br label %{done}")

        out.start_block(done)
        return out.value(f"phi {self.type} [{plain}, %{whole}], [{joined}, %{split}]")

    def stream(self, vector: str, pointer: str) -> None:
        """Store past the caches, if the address allows that."""
        out = self.out
        aligned, unaligned, done = out.new_label(), out.new_label(), out.new_label()
        number = out.value(f"ptrtoint ptr {pointer} to i64")
        excess = out.value(f"and i64 {number}, {_STREAM_ALIGNMENT - 1}")
        is_aligned = out.value(f"icmp eq i64 {excess}, 0")
        out.line(f"br i1 {is_aligned}, label %{aligned}, label %{unaligned}")
        hint = f"align {_STREAM_ALIGNMENT}, !nontemporal !{{i32 1}}"
        for label, how in ((aligned, hint), (unaligned, "align 1")):
            out.start_block(label)
            out.line(f"store {self.type} {vector}, ptr {pointer}, {how}")
            out.line(f"br label %{done}")
        out.start_block(done)

    def store(self, vector: str, pointer: str, step: int = 1) -> None:
        out, width = self.out, self.width
        if step == -1:
            vector, pointer = self._reversed(vector), self.at(pointer, 1 - width)
        if abs(step) == 1:
            out.line(f"store {self.type} {vector}, ptr {pointer}, align 1")
            return
        # The items between may be another thread's, so they must not be written back.
        name = f"void @llvm.masked.store.{self._suffix}"
        out.declare(f"declare {name}({self.type}, ptr, i32, {self._mask})")
        for start in self._part_starts(step):
            items = [None if item % step else item // step for item in range(start, start + width)]
            mask = ", ".join(f"i1 {int(lane is not None)}" for lane in self._lanes_of(items))
            spread, target = self._shuffle(vector, "poison", items), self.at(pointer, start)
            arguments = f"{self.type} {spread}, ptr {target}, i32 1, {self._mask} <{mask}>"
            out.line(f"call {name}({arguments}) strictfp")
