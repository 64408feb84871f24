"""Loops and joins inside the code of one statement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .function import HostFunction


class Counter:
    """A loop over `range(0, count, step)` that runs at least once. It is open until `close`."""

    def __init__(self, h: HostFunction, count: str, step: int = 1) -> None:
        self._out, self._count, self._step = h.out, count, step
        self._phis: list[int] = []  # their lines, which `close` finishes
        self._before = h.out.current_label
        self._header = h.out.new_label()
        h.out.line(f"br label %{self._header}")
        h.out.start_block(self._header)
        self.index = self.carry("i64", "0")

    def carry(self, type_: str, first: str) -> str:
        """A value that goes round the loop. Nothing else may have been written since it opened."""
        self._phis.append(len(self._out.lines))
        return self._out.value(f"phi {type_} [{first}, %{self._before}]")

    def close(self, *carried: str) -> None:
        out, after = self._out, self._out.new_label()
        following = out.value(f"add nuw nsw i64 {self.index}, {self._step}")
        for line, value in zip(self._phis, (following, *carried), strict=True):
            out.lines[line] += f", [{value}, %{out.current_label}]"
        more = out.value(f"icmp slt i64 {following}, {self._count}")
        out.line(f"br i1 {more}, label %{self._header}, label %{after}")
        out.start_block(after)


@contextmanager
def each_index(h: HostFunction, shape: Sequence[str]) -> Iterator[list[str]]:
    """Nested loops over a shape that is not empty."""
    counters = [None if size == "1" else Counter(h, size) for size in shape]
    yield ["0" if counter is None else counter.index for counter in counters]
    for counter in filter(None, reversed(counters)):
        counter.close()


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
