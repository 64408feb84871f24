"""A loop in LLVM text."""

from __future__ import annotations

from .llvm import FunctionText


class TextLoop:
    """A loop that runs at least once, and the values that it carries."""

    def __init__(self, out: FunctionText) -> None:
        self.out, self._before, self._header = out, out.current_label, out.new_label()
        out.line(f"br label %{self._header}")
        out.start_block(self._header)
        self._lines: dict[str, int] = {}

    def carry(self, type_: str, first: str) -> str:
        """Nothing else may have been written since the loop opened."""
        name = self.out.value(f"phi {type_} [{first}, %{self._before}]")
        self._lines[name] = len(self.out.lines) - 1
        return name

    def close(self, again: str, following: dict[str, str]) -> None:
        out, after = self.out, self.out.new_label()
        for name, value in following.items():
            out.lines[self._lines[name]] += f", [{value}, %{out.current_label}]"
        out.line(f"br i1 {again}, label %{self._header}, label %{after}")
        out.start_block(after)
