"""The kernel for a formula over a space of elements: a map, or a reduction.

Neighbouring threads always take neighbouring elements, so that their accesses coalesce. Sizes and
strides are parameters, so one kernel serves all arrays that lie alike.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from sot_runtime._lower.kernels import Node
from sot_runtime._lower.kernels.ops import DType, literal

from . import elements
from .formula import Formula
from .text import BLOCK, BOOL, INT, WARP, KernelText

# How a walk moves along an axis: by a stride that is a parameter, or by a known one.
ANY_STRIDE = -1
NARROW = 1 << 31  # below this, a division is a multiplication


class Move(NamedTuple):
    stride: int
    rolled: bool


class Form(NamedTuple):
    """All that the text depends on, besides the formula. Axes go from the outermost inwards.

    The parameters are the operands' addresses, the scalars, the flag's address and the totals'.
    Then, for the kept axes and again for the reduced ones: the number of elements; a `divisor` for
    each axis; and each walk's unknown strides and shifts. A reduction ends with a `divisor` for the
    number of totals, and the number of parts.
    """

    kept: int  # how many axes
    reduced: int
    walks: tuple[tuple[Move, ...], ...]  # operands with the same strides share one
    operands: tuple[int, ...]  # the walk of each
    items: int  # elements that a thread has in flight
    packed: bool  # whether those are neighbours, to be moved as one vector
    width: int  # threads that share a total
    narrow: bool


def divisor(size: int) -> tuple[int, int, int]:
    """The size, and a factor and a shift that divide any number below `NARROW` by it."""
    shift = 31 + (size - 1).bit_length()
    return size, -(-(1 << shift) // size), shift


class _Item(NamedTuple):
    offsets: list[str]  # of each walk
    active: str


class _Axes:
    """The parameters of some axes, which are walked by one flat index."""

    def __init__(self, out: KernelText, form: Form, axes: range) -> None:
        self._out, self._narrow = out, form.narrow
        self.count = out.parameter()
        self._divisors = [self.take_divisor() for _ in axes]
        self._moves = [[self._take_move(walk[axis]) for axis in axes] for walk in form.walks]

    def take_divisor(self) -> list[str]:
        return [self._out.parameter() for _ in range(3)]

    def _take_move(self, move: Move) -> tuple[str, str | None]:
        stride = self._out.parameter() if move.stride == ANY_STRIDE else str(move.stride)
        return stride, self._out.parameter() if move.rolled else None

    def divide(self, number: str, by: Sequence[str]) -> tuple[str, str]:
        out, (size, factor, shift) = self._out, by
        if self._narrow:
            number, size, factor = (out.integer("and", n, 2**32 - 1) for n in (number, *by[:2]))
            quotient = out.integer("lshr", out.integer("mul", number, factor), shift)
            quotient = out.integer("and", quotient, 2**32 - 1)
        else:
            quotient = out.integer("udiv", number, size)
        return quotient, out.integer("sub", number, out.integer("mul", quotient, size))

    def offsets(self, index: str, starts: Sequence[str]) -> list[str]:
        out, offsets = self._out, list(starts)
        for axis, by in reversed(list(enumerate(self._divisors))):
            index, coordinate = self.divide(index, by) if axis else ("0", index)
            for walk, moves in enumerate(self._moves):
                (stride, shift), position = moves[axis], coordinate
                if shift is not None:
                    moved = out.integer("add", coordinate, shift)
                    wrapped = out.integer("sub", moved, by[0])
                    position = out.choose(out.less(moved, by[0]), moved, wrapped)
                if stride != "0":
                    step = out.integer("mul", position, stride)
                    offsets[walk] = out.integer("add", offsets[walk], step)
        return offsets


def _search(out: KernelText, operands: Sequence[str], dtype: DType, right: bool) -> str:
    table, stride, count, key = operands

    def before(a: str, b: str) -> str:
        """In NumPy's order, in which NaNs come last."""
        less = elements.emit(out, "less", [dtype] * 2, BOOL, [a, b])
        nans = [elements.emit(out, "isnan", [dtype], BOOL, [each]) for each in (a, b)]
        return out.choose(nans[0], "false", out.choose(nans[1], "true", less, BOOL), BOOL)

    def trip(low: str, high: str) -> list[str]:
        middle = out.integer("lshr", out.integer("add", low, high), 1)
        item = out.load(out.integer("add", table, out.integer("mul", middle, stride)), dtype)
        onward = out.value(f"xor i1 {before(key, item)}, true") if right else before(item, key)
        past = out.integer("add", middle, 1)
        return [out.choose(onward, past, low), out.choose(onward, high, middle)]

    return out.loop([(INT, "0"), (INT, count)], out.less, trip)[0]


class _Writer:
    def __init__(self, formula: Formula, form: Form) -> None:
        self.formula, self.form = formula, form
        self.out = out = KernelText()
        self.addresses = [out.parameter() for _ in form.operands]
        scalars = {node.index: node.dtype for node in formula.nodes if node.op == "scalar"}
        self.scalars = [out.scalar_parameter(scalars[index]) for index in range(len(scalars))]
        self.flag, self.totals = out.parameter(), out.parameter()
        self.kept = _Axes(out, form, range(form.kept))
        self.reduced = _Axes(out, form, range(form.kept, form.kept + form.reduced))
        self.origin = ["0"] * len(form.walks)

    def _address(self, operand: int, item: _Item) -> str:
        offset = item.offsets[self.form.operands[operand]]
        return self.out.integer("add", self.addresses[operand], offset)

    def _load(self, node: Node, items: Sequence[_Item], packed: bool) -> list[str]:
        out, walk = self.out, self.form.walks[self.form.operands[node.index]]
        if packed and walk[-1].stride == node.dtype.itemsize:
            return out.load_vector(self._address(node.index, items[0]), node.dtype, len(items))
        return [out.load(self._address(node.index, item), node.dtype) for item in items]

    def _refuse_if(self, condition: str | None, item: _Item) -> None:
        if condition is not None:
            with self.out.when(self.out.both(item.active, condition)):
                self.out.store(self.flag, "1", INT)

    def _compute(self, node: Node, values: Sequence[str], item: _Item) -> str:
        out, op = self.out, node.op
        operands = [values[index] for index in node.operands]
        dtypes = [self.formula.nodes[index].dtype for index in node.operands]
        if op == "scalar":
            return self.scalars[node.index]
        if op == "constant":
            return literal(node.index, node.dtype)
        if op.startswith("identity "):
            return elements.identity(op.removeprefix("identity "), node.dtype)
        if op == "address":
            return self._address(node.index, item)
        if op == "fetch":
            return out.load(operands[0], node.dtype)
        if op == "exponent":
            shifted = out.integer("lshr", out.to_word(operands[0], dtypes[0]), 52)
            return out.integer("and", shifted, 0x7FF)
        if op == "search":
            return _search(out, operands, dtypes[-1], bool(node.index))
        if op == "refuse":
            self._refuse_if(operands[0], item)
        elif op == "put" or op.startswith("atomic "):
            with out.when(out.both(item.active, operands[2])):
                if op == "put":
                    out.store(operands[0], operands[1], dtypes[1])
                else:
                    out.atomic(op.removeprefix("atomic "), operands[0], operands[1], dtypes[1])
        else:
            value = elements.emit(out, op, dtypes, node.dtype, operands)
            self._refuse_if(elements.must_refuse(out, op, dtypes, operands), item)
            if self.formula.refuses_float_errors:
                error = elements.float_error(out, op, dtypes, node.dtype, operands, value)
                self._refuse_if(error, item)
            return value
        return "poison"

    def evaluate(self, items: Sequence[_Item], packed: bool = False) -> list[list[str]]:
        """Every node's value for each item. All the loads are under way before any is needed."""
        out, nodes, stores = self.out, self.formula.nodes, self.formula.stores
        loaded = {node: self._load(node, items, packed) for node in nodes if node.op == "load"}
        results: list[list[str]] = [[] for _ in items]
        for position, (item, values) in enumerate(zip(items, results, strict=True)):
            for node in nodes:
                is_load = node.op == "load"
                values.append(
                    loaded[node][position] if is_load else self._compute(node, values, item)
                )
        targets = list(enumerate(stores, len(self.addresses) - len(stores)))
        if packed:
            for operand, index in targets:
                lanes = [values[index] for values in results]
                out.store_vector(self._address(operand, items[0]), lanes, nodes[index].dtype)
        elif targets:
            for item, values in zip(items, results, strict=True):
                with out.when(item.active):
                    for operand, index in targets:
                        out.store(self._address(operand, item), values[index], nodes[index].dtype)
        return results

    def _spread(self, axes: _Axes, first: str, step: str, starts: Sequence[str]) -> list[_Item]:
        """Items that lie `step` apart. One that is past the end reads the first's elements."""
        out, items = self.out, [_Item(axes.offsets(first, starts), "true")]
        for position in range(1, self.form.items):
            index = out.integer("add", first, out.integer("mul", step, position))
            active = out.less(index, axes.count)
            items.append(_Item(axes.offsets(out.choose(active, index, first), starts), active))
        return items

    def write_spread_map(self) -> None:
        out = self.out
        first = out.integer("mul", out.block(), BLOCK * self.form.items)
        first = out.integer("add", first, out.thread())
        with out.when(out.less(first, self.kept.count)):
            self.evaluate(self._spread(self.kept, first, str(BLOCK), self.origin))

    def write_packed_map(self) -> None:
        """Rows hold whole vectors. A single row may end in elements that take a thread each."""
        out, form, thread = self.out, self.form, self.out.global_thread()
        vectors = out.integer("udiv", self.kept.count, form.items)
        with out.when(out.less(thread, vectors)):
            starts = self.kept.offsets(out.integer("mul", thread, form.items), self.origin)
            items = [_Item(starts, "true")]
            for _ in range(1, form.items):
                pairs = zip(items[-1].offsets, form.walks, strict=True)
                offsets = [out.integer("add", offset, walk[-1].stride) for offset, walk in pairs]
                items.append(_Item(offsets, "true"))
            self.evaluate(items, packed=True)
        if form.kept == 1:
            index = out.integer("add", thread, out.integer("mul", vectors, form.items - 1))
            is_spare = out.integer("icmp sge", thread, vectors)
            with out.when(out.both(is_spare, out.less(index, self.kept.count))):
                self.evaluate([_Item(self.kept.offsets(index, self.origin), "true")])

    def write_reduction(self, ufunc: str, source: int) -> None:
        """Each total comes in parts, whose terms meet in an order that only the shape decides."""
        out, width, dtype = self.out, self.form.width, self.formula.nodes[source].dtype
        totals, parts = self.kept.take_divisor(), out.parameter()
        identity = elements.identity(ufunc, dtype)

        def combine(a: str, b: str) -> str:
            return elements.emit(out, ufunc, [dtype] * 2, dtype, [a, b])

        def trip(index: str, total: str) -> list[str]:
            items = self._spread(self.reduced, index, step, starts)
            for item, values in zip(items, self.evaluate(items), strict=True):
                total = combine(total, out.choose(item.active, values[source], identity, dtype))
            return [out.integer("add", index, out.integer("mul", step, len(items))), total]

        thread = out.global_thread()
        lane, slot = out.integer("urem", thread, width), out.integer("udiv", thread, width)
        part, position = self.kept.divide(slot, totals)
        is_needed, step = out.less(part, parts), out.integer("mul", parts, width)
        starts = self.kept.offsets(position, self.origin)
        first = out.integer("add", out.integer("mul", part, width), lane)
        end = out.choose(is_needed, self.reduced.count, 0)
        carried = [(INT, first), (dtype, identity)]
        total = out.loop(carried, lambda index, _: out.less(index, end), trip)[1]

        distance = min(width, WARP)
        while distance := distance // 2:
            total = combine(total, out.shuffle("down", total, dtype, distance))
        if width > WARP:
            with out.when(out.integer("icmp eq", out.integer("urem", lane, WARP), 0)):
                out.store_shared(out.integer("udiv", lane, WARP), total, dtype)
            out.barrier()
        with out.when(out.both(is_needed, out.integer("icmp eq", lane, 0))):
            for warp in range(1, width // WARP):
                total = combine(total, out.load_shared(warp, dtype))
            offset = out.integer("mul", slot, dtype.itemsize)
            out.store(out.integer("add", self.totals, offset), total, dtype)
            if self.formula.refuses_float_errors and ufunc in ("add", "multiply"):
                error = elements.float_error(out, ufunc, [], dtype, [], total)
                self._refuse_if(error, _Item([], "true"))


@functools.lru_cache(1024)
def nest_text(formula: Formula, form: Form) -> str:
    writer = _Writer(formula, form)
    if formula.reduction is not None:
        writer.write_reduction(*formula.reduction)
    elif form.packed:
        writer.write_packed_map()
    else:
        writer.write_spread_map()
    return writer.out.finish()
