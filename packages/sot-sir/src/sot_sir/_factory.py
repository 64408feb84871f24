"""IRs by name."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ._builder import StatementIRBuilder
from ._errors import IRError
from ._ir import StatementIR


class StatementIRFactory:
    """The IRs that call statements name. It holds programs only, never their arguments."""

    def __init__(self) -> None:
        self._entries: dict[str, StatementIR | StatementIRBuilder] = {}
        self._generated: set[str] = set()
        # Names are never reused, so an old call statement cannot name a newer IR.
        self._fresh_names = map("SIR_{}".format, itertools.count())

    def create(self, name: str | None = None) -> StatementIRBuilder:
        """Reserve a name, given or generated, and give the builder of its IR.

        Until `update` is given the finished IR, a look-up builds whatever the builder holds.
        """
        if name is None:
            name = next(each for each in self._fresh_names if each not in self._entries)
            self._generated.add(name)
        elif name in self._entries:
            raise IRError(f"an IR named {name!r} already exists")
        builder = self._entries[name] = StatementIRBuilder(name)
        return builder

    def update(self, ir: StatementIR) -> None:
        """Keep `ir` under its name, in place of whatever had that name."""
        if not isinstance(ir, StatementIR):
            raise TypeError(f"expected a StatementIR, got {type(ir).__name__}")
        self._entries[ir.name] = ir

    def clear(self) -> None:
        """Forget the IRs whose names were generated."""
        for name in self._generated:
            del self._entries[name]
        self._generated.clear()

    def __getitem__(self, name: str) -> StatementIR:
        try:
            entry = self._entries[name]
        except KeyError:
            raise KeyError(f"no IR is named {name!r}") from None
        return entry.build() if isinstance(entry, StatementIRBuilder) else entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
