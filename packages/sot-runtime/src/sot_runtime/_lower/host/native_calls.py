"""Passing operands to a native routine, and taking its result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from sot_infermeta import DataLayout
from sot_runtime._lower.llvm import pointer_to
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, Statement, Symbol

from .function import ArrayValue, HostFunction


def integers(*values: object) -> list[str]:
    return [f"i64 {value}" for value in values]


def count(h: HostFunction, shape: Sequence[str]) -> str:
    return reduce(h.multiply, shape, "1")


def loop_steps(h: HostFunction, array: ArrayValue) -> list[str]:
    """NumPy gives a loop the stride 0 for an axis of size 1, which decides its way through BLAS."""
    steps = []
    for size, stride in zip(array.shape, array.strides, strict=True):
        if size.startswith("%"):
            single = h.out.value(f"icmp eq i64 {size}, 1")
            stride = h.out.value(f"select i1 {single}, i64 0, i64 {stride}")
        steps.append("0" if size == "1" else stride)
    return steps


def require_done(h: HostFunction, status: str, stmt: Statement) -> None:
    h.require(h.out.value(f"icmp ne i64 {status}, 0"), stmt.snapshot)


def result_space(h: HostFunction, stmt: ApiStatement, shape: Sequence[str]) -> str:
    """Where a routine writes the statement's result, which is a scalar if it has no shape."""
    (result,) = stmt.outputs
    if not is_array(result):
        return h.reserve(type_of(result).dtype.itemsize)
    h.allocate(result, shape, stmt.snapshot)
    return h.arrays[result].data


def result_value(h: HostFunction, stmt: ApiStatement, space: str) -> str | None:
    (result,) = stmt.outputs
    return None if is_array(result) else h.from_memory(space, type_of(result).dtype)


def operand(h: HostFunction, array: Symbol) -> str:
    return f"ptr {h.words(h.describe(array))}"


def require_c_order(array: Symbol) -> None:
    if type_of(array).layout is not DataLayout.C:
        raise ValueError(f"a routine needs {array} in C order")


def scalar_space(h: HostFunction, scalar: Symbol) -> str:
    return h.store_words(h.reserve(type_of(scalar).dtype.itemsize), [h.stored(scalar)])


def elements(h: HostFunction, symbol: Symbol) -> tuple[str, tuple[str, ...]]:
    """The address and shape of a scalar, or of an array in C order."""
    if not is_array(symbol):
        return scalar_space(h, symbol), ()
    require_c_order(symbol)
    return h.arrays[symbol].data, h.arrays[symbol].shape


def addresses(numbers: Iterable[int] | None) -> list[str]:
    """Such as those of a loop of NumPy's and of its data, which must have been found."""
    assert numbers is not None
    return [f"ptr {pointer_to(number)}" for number in numbers]


def require_disjoint(h: HostFunction, pair: Sequence[Symbol], stmt: Statement) -> None:
    arguments = []
    for array in pair:
        type_ = type_of(array)
        arguments += [*integers(type_.dtype.itemsize, type_.ndim), operand(h, array)]
    require_done(h, h.call("i64", "sot_disjoint", *arguments), stmt)
