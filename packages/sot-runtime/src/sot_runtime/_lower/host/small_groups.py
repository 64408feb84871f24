"""Fusion groups over a few elements of known shape, as one vector in the host function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import (
    WIDE_DTYPES,
    FloatPolicy,
    LoopNest,
    Node,
    Reduction,
    llvm_type,
)
from sot_runtime._lower.kernels.nest import is_array, type_of
from sot_runtime._lower.kernels.ops import DType, has_vector_code
from sot_sir import Snapshot, Symbol

from .arrays import address
from .function import MAX_SMALL_ELEMENTS, HostFunction
from .scalars import checked_integer, evaluate, literal, load_lanes, store_lanes

_MAX_WORK = 2048  # elements times operations
_DIVIDE, _INVALID = 1, 8
_DIVISIONS = ("floor_divide", "remainder")
_UNROLLED_SUMS = 8  # NumPy's pairwise sum keeps this many partial sums


def _fits_host(nest: LoopNest, node: Node, policy: FloatPolicy) -> bool:
    """Whether the host function can tell this node's errors, since it reads no flags."""
    dtypes = [nest.nodes[operand].dtype for operand in node.operands]
    if node.function is not None or node.dtype in WIDE_DTYPES:
        return False
    if not dtypes or node.dtype.kind not in "iu" or has_vector_code(node.op, dtypes, node.dtype):
        return True
    if node.op in _DIVISIONS:  # a zero divisor leaves, which is too slow where it is expected
        return bool(policy.watched & _DIVIDE)
    return node.op in ("power", "gcd", "lcm")


def is_small(nest: LoopNest, policy: FloatPolicy) -> bool:
    count = math.prod(size.constant or 0 for size in nest.shape)
    if not 0 < count <= min(MAX_SMALL_ELEMENTS, _MAX_WORK // len(nest.nodes)):
        return False
    if any(load.shifts for load in nest.loads):
        return False
    if not all(_fits_host(nest, node, policy) for node in nest.nodes):
        return False
    return all(type_of(symbol).layout is DataLayout.C for symbol, _ in nest.results)


class SmallGroup:
    """Everything is loaded and checked before anything is stored, so an exit is always safe."""

    def __init__(self, h: HostFunction, nest: LoopNest, snapshot: Snapshot | None) -> None:
        self._h, self._nest, self._snapshot = h, nest, snapshot
        self._shape = tuple(size.constant or 0 for size in nest.shape)
        self._width = math.prod(self._shape)

    def _pack(self, lanes: Sequence[str], dtype: DType) -> str:
        if len(lanes) == 1:
            return lanes[0]
        element, vector = llvm_type(dtype), "poison"
        type_ = f"<{len(lanes)} x {element}>"
        if len(set(lanes)) == 1:
            first = self._h.out.value(f"insertelement {type_} poison, {element} {lanes[0]}, i32 0")
            zeros = f"<{len(lanes)} x i32> zeroinitializer"
            return self._h.out.value(f"shufflevector {type_} {first}, {type_} poison, {zeros}")
        for index, lane in enumerate(lanes):
            vector = self._h.out.value(
                f"insertelement {type_} {vector}, {element} {lane}, i32 {index}"
            )
        return vector

    def _unpack(self, vector: str, dtype: DType) -> list[str]:
        if self._width == 1:
            return [vector]
        type_ = f"<{self._width} x {llvm_type(dtype)}>"
        return [
            self._h.out.value(f"extractelement {type_} {vector}, i32 {i}")
            for i in range(self._width)
        ]

    def _is_whole(self, symbol: Symbol) -> bool:
        type_ = type_of(symbol)
        spans = math.prod(size.constant or 0 for size in type_.shape) == self._width
        return spans and type_.layout is DataLayout.C

    def _indices(self, symbol: Symbol) -> list[tuple[str, ...]]:
        """For each lane, its element of an array that may broadcast."""
        shape = type_of(symbol).shape
        return [
            tuple(
                "0" if size == 1 else str(i)
                for size, i in zip(shape, index[-len(shape) :], strict=True)
            )
            for index in np.ndindex(*self._shape)
        ]

    def _load(self, symbol: Symbol) -> str:
        h, array, dtype = self._h, self._h.arrays[symbol], type_of(symbol).dtype
        if self._is_whole(symbol):
            return load_lanes(h, array.data, dtype, self._width)
        indices = self._indices(symbol)
        loaded = {i: h.from_memory(address(h, array, i), dtype) for i in dict.fromkeys(indices)}
        return self._pack([loaded[index] for index in indices], dtype)

    def _store(self, symbol: Symbol, vector: str) -> None:
        h, array, dtype = self._h, self._h.arrays[symbol], type_of(symbol).dtype
        if self._is_whole(symbol):
            store_lanes(h, array.data, vector, dtype, self._width)
            return
        for index, lane in zip(self._indices(symbol), self._unpack(vector, dtype), strict=True):
            store_lanes(h, address(h, array, index), lane, dtype, 1)

    def _fold(self, ufunc: str, dtype: DType, terms: list[str], pairwise: bool) -> str:
        """Combine the terms in NumPy's order."""

        def combine(a: str, b: str) -> str:
            value = evaluate(self._h, ufunc, [dtype, dtype], dtype, [a, b])
            self._h.watch.add(ufunc, (value, dtype), [(a, dtype), (b, dtype)], 1)
            return value

        if ufunc != "add" or dtype.kind != "f":
            return reduce(combine, terms)
        if pairwise and len(terms) >= _UNROLLED_SUMS:
            whole = len(terms) - len(terms) % _UNROLLED_SUMS
            sums = [reduce(combine, terms[i:whole:_UNROLLED_SUMS]) for i in range(_UNROLLED_SUMS)]
            while len(sums) > 1:
                sums = list(map(combine, sums[::2], sums[1::2]))
            terms = sums + terms[whole:]
        # A sum starts from zero, which matters only to the sign of a zero result.
        return combine(reduce(combine, terms), literal(0.0, dtype))

    def _reduce(self, reduction: Reduction, vector: str) -> str:
        dtype, first, last = type_of(reduction.symbol).dtype, reduction.axes[0], reduction.axes[-1]
        outer, inner = math.prod(self._shape[:first]), math.prod(self._shape[last + 1 :])
        lanes = np.array(self._unpack(vector, dtype), object).reshape(outer, -1, inner)
        totals = [
            self._fold(reduction.ufunc, dtype, list(lanes[i, :, j]), pairwise=inner == 1)
            for i, j in np.ndindex(outer, inner)
        ]
        return self._pack(totals, dtype)

    def _define(self, symbol: Symbol, vector: str) -> None:
        h, type_ = self._h, type_of(symbol)
        if not is_array(symbol):
            h.values[symbol] = vector
            return
        shape = [size.constant or 0 for size in type_.shape]
        h.allocate(symbol, list(map(str, shape)), self._snapshot)
        store_lanes(h, h.arrays[symbol].data, vector, type_.dtype, math.prod(shape))

    def _require_convertible(self, vector: str, source: DType, target: DType) -> None:
        """Leave if a float is beyond the integer through which the processor converts it."""
        if not self._h.policy.watched & _INVALID:
            return
        h, limit = self._h, literal(2.0 ** (8 * max(target.itemsize, 4) - 1), source)
        size = evaluate(h, "fabs", [source], source, [vector], self._width)
        bound = self._pack([limit] * self._width, source)
        fits = evaluate(h, "less", [source] * 2, np.dtype(bool), [size, bound], self._width)
        if self._width > 1:
            bits = h.out.value(f"bitcast <{self._width} x i1> {fits} to i{self._width}")
            fits = h.out.value(f"icmp eq i{self._width} {bits}, -1")
        h.require(fits, self._snapshot)

    def _without_minus_one(self, divisors: str, dtype: DType) -> str:
        """Dividing by 1 leaves the same remainder, and cannot overflow."""
        h, width, flags = self._h, self._width, np.dtype(bool)
        minus, plus = (self._pack([number] * width, dtype) for number in ("-1", "1"))
        found = evaluate(h, "equal", [dtype, dtype], flags, [divisors, minus], width)
        return evaluate(h, "where", [flags, dtype, dtype], dtype, [found, plus, divisors], width)

    def _compute(self, node: Node, operands: list[str]) -> str:
        h, sources = self._h, [self._nest.nodes[index] for index in node.operands]
        dtypes = [source.dtype for source in sources]
        if node.dtype.kind in "iu" and node.op in (*_DIVISIONS, "power"):
            if node.op == "remainder" and node.dtype.kind == "i":
                operands = [operands[0], self._without_minus_one(operands[1], node.dtype)]
            pairs = list(zip(*(self._unpack(each, node.dtype) for each in operands), strict=True))
            for pair in pairs:
                checked_integer(h, node.op, node.dtype, list(pair), self._snapshot, wraps=True)
            if node.op != "power":
                lanes = [evaluate(h, node.op, dtypes, node.dtype, pair) for pair in pairs]
                return self._pack(lanes, node.dtype)
        elif node.op == "cast" and dtypes[0].kind == "f" and node.dtype.kind in "iu":
            self._require_convertible(operands[0], dtypes[0], node.dtype)
        uniform = [source.op == "scalar" for source in sources]
        value = evaluate(h, node.op, dtypes, node.dtype, operands, self._width, uniform)
        typed = list(zip(operands, dtypes, strict=True))
        h.watch.add(node.op, (value, node.dtype), typed, self._width)
        return value

    def lower(self, outputs: Sequence[Symbol]) -> None:
        h, nest = self._h, self._nest
        h.watch_snapshot = self._snapshot
        values: list[str] = []
        for node in nest.nodes:
            if node.op == "load":
                values.append(self._load(nest.loads[node.index].array))
            elif node.op == "scalar":
                values.append(
                    self._pack([h.values[nest.scalars[node.index]]] * self._width, node.dtype)
                )
            else:
                values.append(self._compute(node, [values[index] for index in node.operands]))
        results = [(symbol, values[node]) for symbol, node in nest.results]
        if nest.reduction is not None:
            results.append(
                (nest.reduction.symbol, self._reduce(nest.reduction, values[nest.reduction.node]))
            )
        h.settle_floats()
        for symbol, vector in results:
            if symbol in outputs:
                self._define(symbol, vector)
        for symbol, node_index in nest.stores:
            self._store(symbol, values[node_index])
