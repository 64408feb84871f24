"""What `explain` returns, and its form as text."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from sot_runtime._execute.findings import Finding, printable
from sot_runtime._execute.journal import Journal

from . import page
from .listing import Row, listings
from .steps import steps_of

_MAX_SOURCE_WIDTH = 72


def _listing(filename: str, rows: Sequence[Row]) -> Iterator[str]:
    yield printable(filename)
    width = min(max(len(row.source) for row in rows), _MAX_SOURCE_WIDTH)
    for before, row in zip([rows[0], *rows], rows, strict=False):
        if row.number > before.number + 1:
            yield "      ..."
        mark = "!" if row.kind == "problem" else " "
        yield f"{mark}{row.number:4} {row.source:{width}}  {row.note and '# '}{row.note}".rstrip()


class Report:
    """`str()` gives text for a terminal. A notebook shows the page that `save` writes."""

    def __init__(
        self,
        subject: str,
        summary: Sequence[tuple[str, str]],
        findings: Sequence[Finding],
        journals: Sequence[Journal],
    ) -> None:
        self._title, self._summary, self._findings = f"SOT report on {subject}", summary, findings
        numbers: dict[Hashable, int] = {}
        self._programs = [
            page.Program(journal.name, version, steps_of(version.compiled, numbers))
            for journal in journals
            for version in journal.versions
            if version.compiled
        ]
        starts = [journal.start for journal in journals]
        self._listings = listings(starts, (each.steps for each in self._programs), findings)
        whole = "Nothing stands in the way: no graph break, side exit or recompile."
        self._verdict = whole if self._programs and not findings else ""

    def __repr__(self) -> str:
        summary = (f"  {label + ':':15}{printable(text)}" for label, text in self._summary)
        parts = [
            "\n".join([printable(self._title), *summary]),
            *("\n".join(_listing(*each)) for each in self._listings.items()),
            *map(str, self._findings),
            self._verdict,
        ]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        parts = self._summary, self._verdict, self._findings, self._listings, self._programs
        return page.render(self._title, *parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML page, which needs no other file and runs no script."""
        Path(path).write_text(self._repr_html_(), encoding="utf-8")
