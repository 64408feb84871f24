"""Elements of arrays, for trips in lockstep. Stores wait until every lane has come through."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot_runtime._lower.kernels.ops import DType, Lanes
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Symbol
from sot_symbolic import DimExpr

from ..function import known_strides
from ..lanes import address
from .body import Cell
from .entry import Run, Variable
from .vector_ops import ALL, BOOL, INT, NONE, VectorOps


def step_in_elements(array: Symbol, slopes: Sequence[DimExpr | None]) -> int | None:
    """From one lane's element to the next one's, if the types decide it."""
    type_, step = type_of(array), 0
    for slope, stride in zip(slopes, known_strides(type_), strict=True):
        if slope != 0:
            if slope is None or slope.constant is None or stride is None:
                return None
            step += slope.constant * int(stride)
    return step // type_.dtype.itemsize


def iota(width: int) -> str:
    return f"<{', '.join(f'i64 {lane}' for lane in range(width))}>"


class VectorMemory:
    def __init__(self, run: Run, ops: VectorOps) -> None:
        self._run, self._h, self._body, self._ops = run, run.h, run.body, ops
        cells = [self._body.cell(s) for s in self._body if s.op.name == "store"]
        # What each stored cell holds, and in which lanes that is new.
        self._held = {
            cell: (Variable(run.h, self._lanes(cell.array).type), Variable(run.h, ops.flags.type))
            for cell in dict.fromkeys(filter(None, cells))
        }
        self._trip = ""

    def _lanes(self, array: Symbol) -> Lanes:
        dtype = type_of(array).dtype
        return self._ops.lanes(np.dtype(np.uint8) if dtype == BOOL else dtype)

    def begin(self, trip: str) -> None:
        self._trip = trip
        for cell, (value, written) in self._held.items():
            value.set(self._read_cell(cell))
            written.set(NONE)

    def store(self, statement: ApiStatement, value: str) -> None:
        cell, ops = self._body.cell(statement), self._ops
        assert cell is not None
        (held, written), x = self._held[cell], self._lanes(cell.array)
        if type_of(cell.array).dtype == BOOL:
            value = ops.flags.convert("zext", value, x)
        held.set(ops.merged(x, value, held.get()))
        written.set(ops.flags.either(written.get(), ops.mask))

    def commit(self, lanes: str) -> None:
        for cell, (held, written) in self._held.items():
            x, mask = self._lanes(cell.array), self._ops.flags.both(written.get(), lanes)
            first, slopes = self._first(cell), [index.slope for index in cell.indices]
            value, step = held.get(), step_in_elements(cell.array, slopes)
            if step == -1:
                first, value = self._last(x, first), self._reversed(x, value)
                mask = self._reversed(self._ops.flags, mask)
            if step in (1, -1):
                self._masked("store", x, f"{x.type} {value}", f"ptr {first}", mask=mask)
            else:
                pointers = self._pointers(first, self._offsets(cell.array, slopes))
                self._masked("scatter", x, f"{x.type} {value}", pointers, mask=mask)

    def load_cell(self, cell: Cell) -> str:
        value = self._held[cell][0].get() if cell in self._held else self._read_cell(cell)
        return self._in_register(cell.array, value)

    def load_evenly(self, array: Symbol, indices: Sequence[str], slopes: Sequence[DimExpr]) -> str:
        """`indices` are those of the first lane."""
        first = address(self._h, self._h.arrays[array], indices)
        return self._in_register(array, self._read(array, first, slopes, self._ops.mask))

    def gather(self, array: Symbol, indices: Sequence[str]) -> str:
        ops, value, x = self._ops, self._h.arrays[array], self._ops.lanes(INT)
        offsets = NONE
        for index, stride in zip(indices, value.strides, strict=True):
            offsets = x.binary("add", offsets, x.binary("mul", index, ops.splat(stride, INT)))
        pointers = self._pointers(value.data, offsets)
        loaded = self._masked("gather", self._lanes(array), pointers, mask=ops.mask)
        return self._in_register(array, loaded)

    def _in_register(self, array: Symbol, value: str) -> str:
        dtype: DType = type_of(array).dtype
        return self._lanes(array).truth(value) if dtype == BOOL else value

    def _first(self, cell: Cell) -> str:
        indices = [self._run.at(form, self._trip) for form in cell.indices]
        return address(self._h, self._h.arrays[cell.array], indices)

    def _last(self, x: Lanes, first: str) -> str:
        return self._h.offset(first, -x.dtype.itemsize * (x.width - 1))

    def _reversed(self, x: Lanes, value: str) -> str:
        return value if value == ALL else x.shuffle(value, "poison", range(x.width)[::-1])

    def _step(self, array: Symbol, slopes: Sequence[DimExpr]) -> str:
        h, step = self._h, "0"
        for slope, stride in zip(slopes, h.arrays[array].strides, strict=True):
            step = h.out.value(f"add i64 {step}, {h.multiply(self._run.value(slope), stride)}")
        return step

    def _offsets(self, array: Symbol, slopes: Sequence[DimExpr]) -> str:
        steps = self._ops.splat(self._step(array, slopes), INT)
        return self._ops.lanes(INT).binary("mul", steps, iota(self._ops.width))

    def _pointers(self, base: str, offsets: str) -> str:
        width = self._ops.width
        pointers = self._h.out.value(f"getelementptr i8, ptr {base}, <{width} x i64> {offsets}")
        return f"<{width} x ptr> {pointers}"

    def _read_cell(self, cell: Cell) -> str:
        """It is in bounds on every trip, whether or not the trip reads it."""
        return self._read(cell.array, self._first(cell), [i.slope for i in cell.indices], ALL)

    def _read(self, array: Symbol, first: str, slopes: Sequence[DimExpr], mask: str) -> str:
        h, x, step = self._h, self._lanes(array), step_in_elements(array, slopes)
        if step == 1:
            return self._masked("load", x, f"ptr {first}", mask=mask)
        if step == -1:
            mask = self._reversed(self._ops.flags, mask)
            return self._reversed(
                x, self._masked("load", x, f"ptr {self._last(x, first)}", mask=mask)
            )
        if mask != ALL:
            pointers = self._pointers(first, self._offsets(array, slopes))
            return self._masked("gather", x, pointers, mask=mask)
        value, stride = "poison", self._step(array, slopes)
        for lane in range(x.width):  # on many processors, this beats a gather
            item = h.word(first, 0, x.element)
            value = h.out.value(f"insertelement {x.type} {value}, {x.element} {item}, i64 {lane}")
            first = h.offset(first, stride)
        return value

    def _masked(self, action: str, x: Lanes, *operands: str, mask: str) -> str:
        loads, out = action in ("load", "gather"), self._h.out
        typed = [*operands, f"i32 {x.dtype.itemsize}", f"{self._ops.flags.type} {mask}"]
        typed += [f"{x.type} {NONE}"] * loads
        pointer = "p0" if action in ("load", "store") else f"v{x.width}p0"
        callee = f"{x.type if loads else 'void'} @llvm.masked.{action}.{x.suffix}.{pointer}"
        types = (
            each[: each.index(">") + 1] if each[0] == "<" else each.split()[0] for each in typed
        )
        out.declare(f"declare {callee}({', '.join(types)})")
        call = f"call {callee}({', '.join(typed)})"
        if loads:
            return out.value(call)
        out.line(call)
        return ""
