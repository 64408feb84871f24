"""The kernel that scans the middle axis of a dense array of three, in chunks."""

from __future__ import annotations

import functools

from sot_runtime._lower.kernels.ops import DType

from . import elements
from .text import INT, KernelText


@functools.cache
def scan_text(ufunc: str, dtype: DType, width: int, only_totals: bool) -> str:
    """`width` threads take each chunk: one, or a whole warp.

    With `only_totals` it writes each chunk's total. Otherwise it writes the running totals, and a
    chunk starts from the scanned total of those before it.
    """
    out = KernelText()
    source, target, carries, count, length, inner, chunk, chunks = (
        out.parameter() for _ in range(8)
    )
    identity = elements.identity(ufunc, dtype)

    def combine(a: str, b: str) -> str:
        return elements.emit(out, ufunc, [dtype] * 2, dtype, [a, b])

    def at(base: str, index: str) -> str:
        return out.integer("add", base, out.integer("mul", index, dtype.itemsize))

    def load_if(condition: str, address: str) -> str:
        loaded = out.load(out.choose(condition, address, source), dtype)
        return out.choose(condition, loaded, identity, dtype)

    def trip(position: str, carry: str) -> list[str]:
        own = out.integer("add", position, lane)
        index = out.integer("add", origin, out.integer("mul", own, inner))
        active = out.less(own, end)
        value, distance = load_if(active, at(source, index)), 1
        while distance < width:
            joined = combine(out.shuffle("up", value, dtype, distance), value)
            value = out.choose(out.less(lane, distance), value, joined, dtype)
            distance *= 2
        # A scan starts from its first element, which an identity could change: a sign, for one.
        is_first = out.integer("icmp eq", position, start if only_totals else 0)
        value = out.choose(is_first, value, combine(carry, value), dtype)
        if not only_totals:
            with out.when(active):
                out.store(at(target, index), value, dtype)
        last = out.shuffle("idx", value, dtype, width - 1) if width > 1 else value
        return [out.integer("add", position, width), last]

    thread = out.global_thread()
    lane, slot = out.integer("urem", thread, width), out.integer("udiv", thread, width)
    with out.when(out.less(slot, count)):
        column, row = out.integer("urem", slot, inner), out.integer("udiv", slot, inner)
        number, outer = out.integer("urem", row, chunks), out.integer("udiv", row, chunks)
        origin = out.integer("mul", outer, out.integer("mul", length, inner))
        origin = out.integer("add", origin, column)
        start = out.integer("mul", number, chunk)
        end = out.integer("add", start, chunk)
        end = out.choose(out.less(end, length), end, length)
        carry = identity
        if not only_totals:
            carry = load_if(out.less(0, number), at(carries, out.integer("sub", slot, inner)))
        carried = [(INT, start), (dtype, carry)]
        total = out.loop(carried, lambda position, _: out.less(position, end), trip)[1]
        if only_totals:
            with out.when(out.integer("icmp eq", lane, 0)):
                out.store(at(target, slot), total, dtype)
    return out.finish()
