"""Code for matrix products: in registers where that gives NumPy's bits, and else by its loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sot_runtime._lower.kernels import find_loop, llvm_type
from sot_runtime._lower.kernels.float_flags import UNDER
from sot_runtime._lower.llvm import pointer_to
from sot_runtime._lower.product_orders import Order, Product, evaluate_tree, find_order
from sot_runtime._queries import type_of
from sot_sir import ApiStatement

from .control import Detour, each_index
from .function import MAX_SMALL_ELEMENTS, ArrayValue, HostFunction, lowers
from .lanes import (
    LaneValue,
    address,
    all_finite,
    apply,
    define,
    join,
    load_array,
    padded,
    pick,
    static_steps,
    type_suffix,
)
from .library_loops import batch_shape, run_batched
from .native_calls import count, integers, loop_steps, require_done, result_space, result_value
from .scalars import load_lanes, store_lanes

_MAX_TERMS = 16
# The options of `sot_product`, beside the watched flags.
_AS_DOT, _FLOATS = 16, {np.dtype(np.float32): 32, np.dtype(np.float64): 64}


class _OnLanes:
    """The arithmetic of some of a product's elements, one in each lane."""

    def __init__(
        self, h: HostFunction, factors: Sequence[Sequence[LaneValue]], widens: bool
    ) -> None:
        self._h, self._factors = h, factors
        self._dtype = np.dtype(np.float64) if widens else factors[0][0].dtype

    def zero(self) -> LaneValue:
        return LaneValue("zeroinitializer", self._dtype, self._factors[0][0].width)

    def term(self, index: int) -> LaneValue:
        product = apply(self._h, "multiply", *self._factors[index])
        return apply(self._h, "cast", product, dtype=self._dtype)

    def add(self, a: LaneValue, b: LaneValue) -> LaneValue:
        return apply(self._h, "add", a, b)

    def add_term(self, total: LaneValue, index: int) -> LaneValue:
        name = f"llvm.fma.{type_suffix(total.dtype, total.width)}"
        types = ", ".join([total.type] * 3)
        self._h.out.declare(f"declare {total.type} @{name}({types})")
        a, b = self._factors[index]
        value = self._h.out.value(f"call {total.type} @{name}({a}, {b}, {total})")
        return total._replace(value=value)


def _as_matrix(array: ArrayValue, missing_axis: int) -> ArrayValue:
    """The last two axes. A vector gets an axis of size 1."""
    shape, strides = list(array.shape[-2:]), list(array.strides[-2:])
    if len(shape) == 1:
        shape.insert(missing_axis, "1")
        strides.insert(missing_axis, "0")
    return replace(array, shape=tuple(shape), strides=tuple(strides))


class _Multiplication:
    def __init__(self, h: HostFunction, stmt: ApiStatement) -> None:
        self._h, self._stmt = h, stmt
        (self._result,) = stmt.outputs
        self._dtype = type_of(self._result).dtype
        self._arrays = a, b = [h.arrays[symbol] for symbol in stmt.inputs]
        self._a, self._b = _as_matrix(a, 0), _as_matrix(b, 1)
        if not (terms := self._a.shape[1]).startswith("%"):  # either may be the one that is known
            self._b = replace(self._b, shape=(terms, self._b.shape[1]))
        self._a = replace(self._a, shape=(self._a.shape[0], self._b.shape[0]))
        self._sizes = (*self._a.shape, self._b.shape[1])
        self._batch = batch_shape(h, stmt.inputs)
        self._has_rows, self._has_columns = len(a.shape) > 1, len(b.shape) > 1
        core = [self._sizes[0]] * self._has_rows + [self._sizes[2]] * self._has_columns
        self._shape = [*self._batch, *core]
        loop = find_loop(np.matmul, [self._dtype] * 3)
        assert loop is not None
        self._loop = loop

    def lower(self) -> str | None:
        h, (m, _, p) = self._h, self._sizes
        # Every other error shows in the result.
        is_shown = not h.policy.watched & UNDER
        order = self._order() if is_shown else None
        if self._batch:
            out = result_space(h, self._stmt, self._shape)
            self._all_by_numpy(out) if order is None else self._all_in_registers(order, out)
        elif order is not None:
            detour = Detour(h)
            self._finish(detour, self._in_registers(order, self._a, self._b, detour))
        elif m == p == "1" and self._dtype in _FLOATS and is_shown:
            self._finish(Detour(h), self._dot())
        else:
            out = result_space(h, self._stmt, self._shape)
            self._one_by_numpy(self._a.data, self._b.data, out)
            return result_value(h, self._stmt, out)
        return None

    def _order(self) -> Order | None:
        a_steps, b_steps = (static_steps(each, self._dtype) for each in (self._a, self._b))
        if any(size.startswith("%") for size in self._sizes) or self._dtype.kind not in "iuf":
            return None
        m, n, p = map(int, self._sizes)
        if not (m * n * p and n <= _MAX_TERMS and max(m * n, n * p, m * p) <= MAX_SMALL_ELEMENTS):
            return None
        if self._dtype.kind != "f":
            return find_order(Product(self._dtype, (m, n, p), (n, 1), (p, 1)))
        if a_steps is None or b_steps is None or self._dtype not in _FLOATS:
            return None
        (a_m, a_n), (b_n, b_p) = a_steps, b_steps
        product = Product(self._dtype, (m, n, p), (a_m, a_n), (b_n, b_p))
        return (
            None
            if self._stmt.attr("as_dot", False) and product.differs_as_dot
            else find_order(product)
        )

    def _may_coincide(self) -> bool:
        owners = {self._h.ownership.owner[symbol] for symbol in self._stmt.inputs}
        return len(owners) == 1 or owners.isdisjoint(self._h.on_stack)

    def _in_registers(
        self, order: Order, a: ArrayValue, b: ArrayValue, detour: Detour
    ) -> LaneValue:
        h = self._h
        if not order.holds_if_mirrored and self._may_coincide():
            detour.unless(h.out.value(f"icmp ne ptr {a.data}, {b.data}"))
        (a_lanes, a_places), (b_lanes, b_places) = (load_array(h, x, self._dtype) for x in (a, b))
        parts, found = [], []
        for tree, places in order.trees:
            found += padded(places)
            rows, columns = np.divmod(padded(places), b_places.shape[1])
            factors = [
                (pick(h, a_lanes, a_places[rows, k]), pick(h, b_lanes, b_places[k, columns]))
                for k in range(len(b_places))
            ]
            total = evaluate_tree(tree, order, _OnLanes(h, factors, order.widens))
            parts.append(apply(h, "cast", total, dtype=self._dtype))
        return pick(h, join(h, parts), padded(np.unique(found, return_index=True)[1]))

    def _dot(self) -> LaneValue:
        a, b, type_ = self._a, self._b, llvm_type(self._dtype)
        operands = f"ptr {a.data}", f"i64 {a.strides[1]}", f"ptr {b.data}", f"i64 {b.strides[0]}"
        value = self._h.call(type_, f"sot_dot_{type_}", *operands, f"i64 {self._sizes[1]}")
        return LaneValue(value, self._dtype, 1)

    def _finish(self, detour: Detour, lanes: LaneValue) -> None:
        """Define the result. If it is not finite, NumPy's loop tells its NaNs and its errors."""
        h = self._h
        if self._dtype.kind == "f":
            detour.unless(all_finite(h, lanes))
            detour.turn(lanes.value)
            out = h.reserve(lanes.width * self._dtype.itemsize)
            self._one_by_numpy(*self._spilled(), out)
            (value,) = detour.join([lanes.type], [load_lanes(h, out, self._dtype, lanes.width)])
            lanes = lanes._replace(value=value)
        define(h, self._result, lanes, self._stmt.snapshot)

    def _spilled(self) -> tuple[str, str]:
        """The operands' addresses, but of copies, since a stack array whose address is given to a
        function can no longer live in registers."""
        h, copies, pointers = self._h, {}, []
        for symbol, array in zip(self._stmt.inputs, self._arrays, strict=True):
            owner = h.ownership.owner[symbol]
            if owner in h.on_stack and owner not in copies:
                copies[owner] = h.reserve(h.on_stack[owner])
                h.copy_bytes(copies[owner], h.arrays[owner].data, h.on_stack[owner])
            pointers.append(
                h.offset(copies[owner], array.offset) if owner in copies else array.data
            )
        return pointers[0], pointers[1]

    def _one_by_numpy(self, a: str, b: str, out: str) -> None:
        h, (m, _, p), itemsize = self._h, self._sizes, str(self._dtype.itemsize)
        result = replace(self._a, shape=(m, p), strides=(h.multiply(p, itemsize), itemsize))
        steps = [step for each in (self._a, self._b, result) for step in loop_steps(h, each)]
        layout = h.table(integers(1, *self._sizes, 0, 0, 0, *steps))
        options = h.policy.watched | _FLOATS.get(self._dtype, 0)
        options |= _AS_DOT * self._stmt.attr("as_dot", False)
        pointers = (f"ptr {each}" for each in (pointer_to(self._loop[0]), layout, a, b, out))
        require_done(h, h.call("i64", "sot_product", *pointers, f"i64 {options}"), self._stmt)

    def _all_by_numpy(self, out: str) -> None:
        rows, columns = self._has_rows, self._has_columns
        cores = [(rows, True), (True, columns), (rows, columns)]
        run_batched(
            self._h, self._stmt, self._loop, self._sizes, cores, out, self._h.policy.watched
        )

    def _item(self, array: ArrayValue, matrix: ArrayValue, index: Sequence[str]) -> ArrayValue:
        sizes = array.shape[:-2]
        own = index[len(index) - len(sizes) :]
        places = ["0" if size == "1" else i for size, i in zip(sizes, own, strict=True)]
        return replace(matrix, data=address(self._h, array, places))

    def _all_in_registers(self, order: Order, out: str) -> None:
        h, detour = self._h, Detour(self._h)
        detour.unless(h.out.value(f"icmp ne i64 {count(h, self._batch)}, 0"))
        with each_index(h, self._batch) as index:
            a, b = map(self._item, self._arrays, (self._a, self._b), [index] * 2)
            lanes = self._in_registers(order, a, b, detour)
            if self._dtype.kind == "f":
                detour.unless(all_finite(h, lanes))
            target = address(h, h.arrays[self._result], index)
            lanes = pick(h, lanes, range(int(self._sizes[0]) * int(self._sizes[2])))
            store_lanes(h, target, lanes.value, self._dtype, lanes.width)
        detour.turn()
        self._all_by_numpy(out)
        detour.join()


@lowers("matmul")
def _matmul(h: HostFunction, stmt: ApiStatement) -> str | None:
    return _Multiplication(h, stmt).lower()
