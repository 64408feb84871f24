"""CPython's reference counts, kept in line where a loop would otherwise call for each."""

from __future__ import annotations

import sys

from sot_runtime._lower.llvm import FunctionText

# From 3.12 the count has 32 bits, and an object whose count is negative is immortal.
_HAS_IMMORTALS = sys.version_info >= (3, 12)
_COUNT = "i32" if _HAS_IMMORTALS else "i64"


def _add(out: FunctionText, pointer: str, count: str, step: int) -> None:
    changed = out.value(f"add {_COUNT} {count}, {step}")
    if _HAS_IMMORTALS:
        is_immortal = out.value(f"icmp slt i32 {count}, 0")
        changed = out.value(f"select i1 {is_immortal}, i32 {count}, i32 {changed}")
    out.line(f"store {_COUNT} {changed}, ptr {pointer}")


def increment(out: FunctionText, pointer: str) -> None:
    _add(out, pointer, out.value(f"load {_COUNT}, ptr {pointer}"), 1)


def decrement(out: FunctionText, pointer: str) -> None:
    count = out.value(f"load {_COUNT}, ptr {pointer}")
    shared, last, done = (out.new_label() for _ in range(3))
    is_shared = out.value(f"icmp ne {_COUNT} {count}, 1")
    out.line(f"br i1 {is_shared}, label %{shared}, label %{last}, !prof !0")
    out.start_block(shared)
    _add(out, pointer, count, -1)
    out.line(f"br label %{done}")
    out.start_block(last)
    out.declare("declare void @Py_DecRef(ptr)")
    out.line(f"call void @Py_DecRef(ptr {pointer})")
    out.line(f"br label %{done}")
    out.start_block(done)
