"""The range of memory that an array spans."""

from __future__ import annotations

from sot_runtime._queries import type_of
from sot_sir import Symbol

from .function import HostFunction


def _extent(h: HostFunction, symbol: Symbol) -> tuple[str, str]:
    out, array = h.out, h.arrays[symbol]
    low = out.value(f"ptrtoint ptr {array.data} to i64")
    high = out.value(f"add i64 {low}, {type_of(symbol).dtype.itemsize}")
    for size, stride in zip(array.shape, array.strides, strict=True):
        reach = f"i64 {h.multiply(out.value(f'sub i64 {size}, 1'), stride)}"
        low = out.value(f"add i64 {low}, {h.call('i64', 'llvm.smin.i64', reach, 'i64 0')}")
        high = out.value(f"add i64 {high}, {h.call('i64', 'llvm.smax.i64', reach, 'i64 0')}")
    return low, high


def lie_apart(h: HostFunction, first: Symbol, second: Symbol) -> str:
    """Whether one array ends before the other starts."""
    (low, high), (other_low, other_high) = _extent(h, first), _extent(h, second)
    below = h.out.value(f"icmp ule i64 {high}, {other_low}")
    above = h.out.value(f"icmp ule i64 {other_high}, {low}")
    return h.out.value(f"or i1 {below}, {above}")
