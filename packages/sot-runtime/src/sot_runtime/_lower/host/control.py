"""Loops and joins inside the code of one statement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sot_runtime._lower.text_loop import TextLoop

from .function import HostFunction


@contextmanager
def each_index(h: HostFunction, shape: Sequence[str]) -> Iterator[list[str]]:
    """Nested loops over a shape that is not empty."""
    out, loops, indices = h.out, [], []
    for size in shape:
        if size == "1":
            indices.append("0")
            continue
        loop = TextLoop(out)
        indices.append(loop.carry("i64", "0"))
        loops.append((loop, indices[-1], size))
    yield indices
    for loop, index, size in reversed(loops):
        following = out.value(f"add nuw nsw i64 {index}, 1")
        loop.close(out.value(f"icmp slt i64 {following}, {size}"), {index: following})


class Detour:
    """A fast way to some values, and a general way that the code takes where the fast one fails.

    Write the fast way, call `turn` with its values, write the general way, and call `join`.
    """

    def __init__(self, h: HostFunction) -> None:
        self._h, self.label, self._joined = h, h.out.new_label(), h.out.new_label()
        self._fast: list[str] = []

    def unless(self, condition: str) -> None:
        self._h.unless(condition, self.label)

    def _leave(self, values: Sequence[str]) -> list[str]:
        self._h.out.line(f"br label %{self._joined}")
        return [f"[{value}, %{self._h.out.current_label}]" for value in values]

    def turn(self, *values: str) -> None:
        self._fast = self._leave(values)
        self._h.out.start_block(self.label)

    def join(self, types: Sequence[str] = (), values: Sequence[str] = ()) -> list[str]:
        general, out = self._leave(values), self._h.out
        out.start_block(self._joined)
        arms = zip(types, self._fast, general, strict=True)
        return [out.value(f"phi {type_} {fast}, {other}") for type_, fast, other in arms]
