"""LLVM text that moves a vector between registers and a row that may end inside it."""

from __future__ import annotations

from collections.abc import Callable

from sot_runtime._lower.kernels.vectors import Vectors
from sot_runtime._lower.llvm import FunctionText


class Columns:
    """The columns that one vector covers, in a row of `length`.

    A `stride` is None for adjacent items. Lanes beyond the row are loaded from `padding`.
    """

    def __init__(self, out: FunctionText, width: int, first: str, length: str) -> None:
        self._out, self._width, self._first = out, width, first
        self._mask = f"<{width} x i1>"
        self._left = out.value(f"sub i64 {length}, {first}")
        self._valid = self._first_lanes(self._left)

    def _spread(self, number: str, bits: int) -> str:
        """With its type, and followed by the numbers of the lanes as a second operand."""
        out, type_ = self._out, f"<{self._width} x i{bits}>"
        one = out.value(f"insertelement {type_} poison, i{bits} {number}, i64 0")
        order = f"<{self._width} x i32> zeroinitializer"
        spread = out.value(f"shufflevector {type_} {one}, {type_} poison, {order}")
        return f"{type_} {spread}, <{', '.join(f'i{bits} {lane}' for lane in range(self._width))}>"

    def _first_lanes(self, count: str) -> str:
        narrow = self._out.value(f"trunc i64 {count} to i32")
        return self._out.value(f"icmp sgt {self._spread(narrow, 32)}")

    def _step(self, pointer: str, count: object, stride: str) -> str:
        bytes_ = self._out.value(f"mul i64 {count}, {stride}")
        return self._out.value(f"getelementptr i8, ptr {pointer}, i64 {bytes_}")

    def _masked(
        self, reads: bool, vectors: Vectors, items: str, row: str, stride: str | None, mask: str
    ) -> str:
        out, width = self._out, self._width
        element = {"double": "f64", "float": "f32"}.get(vectors.element, vectors.element)
        if stride is None:
            name = f"{'load' if reads else 'store'}.v{width}{element}.p0"
            address = "ptr", vectors.at(row, self._first)
        else:
            name = f"{'gather' if reads else 'scatter'}.v{width}{element}.v{width}p0"
            start = self._step(row, self._first, stride)
            offsets = f"<{width} x i64> {out.value(f'mul {self._spread(stride, 64)}')}"
            address = f"<{width} x ptr>", out.value(f"getelementptr i8, ptr {start}, {offsets}")
        typed = [address, ("i32", "1"), (self._mask, mask)]
        typed.insert(len(typed) if reads else 0, (vectors.type, items))
        name = f"{vectors.type if reads else 'void'} @llvm.masked.{name}"
        out.declare(f"declare {name}({', '.join(type_ for type_, _ in typed)})")
        call = f"call {name}({', '.join(map(' '.join, typed))}) strictfp"
        if reads:
            return out.value(call)
        out.line(call)
        return ""

    def _if_whole(self, whole: Callable[[], str], partial: Callable[[], str]) -> str:
        """Single loads and stores beat a processor's gather and scatter. Returns a phi's arms."""
        out, arms = self._out, []
        *labels, joined = (out.new_label() for _ in range(3))
        is_whole = out.value(f"icmp uge i64 {self._left}, {self._width}")
        out.line(f"br i1 {is_whole}, label %{labels[0]}, label %{labels[1]}")
        for label, write in zip(labels, (whole, partial), strict=True):
            out.start_block(label)
            arms.append(f"[{write()}, %{label}]")
            out.line(f"br label %{joined}")
        out.start_block(joined)
        return ", ".join(arms)

    def _pointers(self, row: str, stride: str) -> list[str]:
        start = self._step(row, self._first, stride)
        return [self._step(start, lane, stride) for lane in range(self._width)]

    def load(self, vectors: Vectors, row: str, stride: str | None, padding: str) -> str:
        def masked() -> str:
            return self._masked(True, vectors, padding, row, stride, self._valid)

        if stride is None:
            return masked()

        def singly() -> str:
            out, items, element = self._out, "poison", vectors.element
            for lane, pointer in enumerate(self._pointers(row, stride)):
                item = f"{element} {out.value(f'load {element}, ptr {pointer}, align 1')}"
                items = out.value(f"insertelement {vectors.type} {items}, {item}, i64 {lane}")
            return items

        return self._out.value(f"phi {vectors.type} {self._if_whole(singly, masked)}")

    def load_rolled(
        self, vectors: Vectors, row: str, stride: str | None, padding: str, wrap: str, rest: str
    ) -> str:
        """From the column `wrap` on, the items lie where they would if the row began at `rest`."""
        out = self._out
        early = self._first_lanes(out.value(f"sub i64 {wrap}, {self._first}"))
        late = out.value(f"xor {self._mask} {early}, {self._valid}")
        items = self._masked(True, vectors, padding, row, stride, early)
        return self._masked(True, vectors, items, rest, stride, late)

    def copy(self, vectors: Vectors, source: str, row: str, stride: str | None) -> None:
        """`source` is a row of adjacent items, beyond whose end it is safe to read."""
        out, start = self._out, vectors.at(source, self._first)

        def masked() -> str:
            return self._masked(False, vectors, vectors.load(start, 1), row, stride, self._valid)

        def singly() -> str:
            for lane, pointer in enumerate(self._pointers(row, stride or "")):
                item = out.value(f"load {vectors.element}, ptr {vectors.at(start, lane)}")
                out.line(f"store {vectors.element} {item}, ptr {pointer}, align 1")
            return ""

        self._if_whole(singly, masked) if stride else masked()

    def store(self, vectors: Vectors, items: str, row: str) -> None:
        self._masked(False, vectors, items, row, None, self._valid)
