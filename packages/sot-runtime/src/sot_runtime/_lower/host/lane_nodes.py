"""A loop nest's operations on lanes of the host function, which reads no float flags."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import WIDE_DTYPES, FloatPolicy, Load, LoopNest, Node
from sot_runtime._lower.kernels.float_flags import DIVIDE, INVALID
from sot_runtime._lower.kernels.ops import DType, literal
from sot_runtime._lower.kernels.ops.lanes import BOOL
from sot_runtime._queries import type_of
from sot_sir import Snapshot

from .function import HostFunction
from .lanes import LaneValue, all_set, apply, join, splat, unpack
from .scalars import checked_integer, evaluate

_DIVISIONS = ("floor_divide", "remainder")
_UNROLLED_SUMS = 8  # NumPy's pairwise sum keeps this many partial sums
_STRUCTURAL = ("load", "scalar", "cast", "where")


def is_checked(node: Node) -> bool:
    """Whether this is an integer operation whose operands are tested one by one."""
    return node.dtype.kind in "iu" and node.op in (*_DIVISIONS, "power")


def _fits(node: Node, policy: FloatPolicy) -> bool:
    if node.function is not None or node.dtype in WIDE_DTYPES:
        return False
    if node.op not in _STRUCTURAL and not isinstance(getattr(np, node.op, None), np.ufunc):
        return False
    if node.dtype.kind not in "iu":
        return True
    if node.op in _DIVISIONS:  # a zero divisor leaves, which is too slow where it is expected
        return bool(policy.watched & DIVIDE)
    return node.op not in ("fmod", "reciprocal")


def known_shifts(load: Load) -> list[int | None]:
    values = (type_of(shift).value for shift in load.shifts or ())
    return [None if value is None else value.constant for value in values]


def fits_host(nest: LoopNest, policy: FloatPolicy) -> bool:
    """Whether the host function can compute the nest, and tell its errors from its values."""
    if any(None in known_shifts(load) for load in nest.loads):
        return False
    if any(type_of(symbol).layout is not DataLayout.C for symbol, _ in nest.results):
        return False
    return all(_fits(node, policy) for node in nest.nodes)


def _require_convertible(h: HostFunction, x: LaneValue, target: DType, at: Snapshot | None) -> None:
    """Leave if a float is beyond the integer through which the processor converts it."""
    if h.policy.watched & INVALID:
        limit = literal(2.0 ** (8 * max(target.itemsize, 4) - 1), x.dtype)
        bound = splat(h, limit, x.dtype, x.width)
        h.require(all_set(h, apply(h, "less", apply(h, "fabs", x), bound, dtype=BOOL)), at)


def _without_minus_one(h: HostFunction, divisors: LaneValue) -> LaneValue:
    """Dividing by 1 leaves the same remainder, and cannot overflow."""
    minus, plus = (splat(h, number, divisors.dtype, divisors.width) for number in ("-1", "1"))
    return apply(h, "where", apply(h, "equal", divisors, minus, dtype=BOOL), plus, divisors)


def watch(h: HostFunction, op: str, result: LaneValue, operands: Sequence[LaneValue]) -> LaneValue:
    typed = [(each.value, each.dtype) for each in operands]
    h.watch.add(op, (result.value, result.dtype), typed, result.width)
    return result


def compute(
    h: HostFunction, nest: LoopNest, node: Node, operands: list[LaneValue], at: Snapshot | None
) -> LaneValue:
    """An integer error leaves at once. A float error is left for `h.watch` to find."""
    dtypes, width = [each.dtype for each in operands], operands[0].width
    if is_checked(node):
        if node.op == "remainder" and node.dtype.kind == "i":
            operands = [operands[0], _without_minus_one(h, operands[1])]
        pairs = list(zip(*(unpack(h, each) for each in operands), strict=True))
        for a, b in pairs:
            checked_integer(h, node.op, node.dtype, [a.value, b.value], at, wraps=True)
        if node.op != "power":
            return join(h, [apply(h, node.op, *pair) for pair in pairs])
    elif node.op == "cast" and dtypes[0].kind == "f" and node.dtype.kind in "iu":
        _require_convertible(h, operands[0], node.dtype, at)
    uniform = [nest.nodes[index].op == "scalar" for index in node.operands]
    values = [each.value for each in operands]
    value = evaluate(h, node.op, dtypes, node.dtype, values, width, uniform)
    return watch(h, node.op, LaneValue(value, node.dtype, width), operands)


def fold(h: HostFunction, ufunc: str, terms: list[LaneValue], pairwise: bool) -> LaneValue:
    """Combine at most 128 terms in NumPy's order."""

    def combine(a: LaneValue, b: LaneValue) -> LaneValue:
        return watch(h, ufunc, apply(h, ufunc, a, b), (a, b))

    if ufunc != "add" or terms[0].dtype.kind != "f":
        return reduce(combine, terms)
    if pairwise and len(terms) >= _UNROLLED_SUMS:
        whole = len(terms) - len(terms) % _UNROLLED_SUMS
        sums = [reduce(combine, terms[i:whole:_UNROLLED_SUMS]) for i in range(_UNROLLED_SUMS)]
        while len(sums) > 1:
            sums = list(map(combine, sums[::2], sums[1::2]))
        terms = sums + terms[whole:]
    # A sum starts from zero, which matters only to the sign of a zero result.
    return combine(
        reduce(combine, terms), LaneValue("zeroinitializer", terms[0].dtype, terms[0].width)
    )
