"""The user's source, with a note on each line of what became of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sot_runtime._execute.findings import Finding, printable, source_line
from sot_runtime._where import Where, is_library

from .steps import Line, Step, flatten

_MAX_GAP = 3  # lines with no note that are still shown
_MAX_KERNELS = 3  # named on one line
_KINDS = ("problem", "call", "objects", "fused", "compiled")  # the first that a line has is its own


class Row(NamedTuple):
    number: int
    source: str
    kind: str  # one of _KINDS, or nothing
    note: str


def _row(filename: str, number: int, notes: dict[str, list[str]]) -> Row:
    kind = next((kind for kind in _KINDS if kind in notes), "")
    labels = {each: list(dict.fromkeys(notes.get(each, ()))) for each in _KINDS}
    if kernels := [label.removeprefix("kernel ") for label in labels["fused"]]:
        shown = ", ".join([*kernels[:_MAX_KERNELS], *["..."] * (len(kernels) > _MAX_KERNELS)])
        labels["fused"] = [f"fused in kernel{'s' * (len(kernels) > 1)} {shown}"]
    labels["compiled"] = labels["compiled"][:1] if kind == "compiled" else []
    note = "; ".join(label for each in _KINDS for label in labels[each])
    return Row(number, printable(source_line(filename, number).expandtabs()), kind, printable(note))


def listings(
    starts: Iterable[Where], programs: Iterable[Sequence[Step]], findings: Iterable[Finding]
) -> dict[str, list[Row]]:
    """By file. Long stretches with no note are left out."""
    notes: dict[Line, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for start in starts:
        if not is_library(start.code.co_filename):
            notes.setdefault((start.code.co_filename, start.line), defaultdict(list))
    for finding in findings:
        notes[finding.where.code.co_filename, finding.where.line]["problem"].append(finding.title)
    for step in (step for program in programs for step in flatten(program) if step.kind in _KINDS):
        for line in step.definitions:
            notes.setdefault(line, defaultdict(list))
        for line in step.inlining:
            notes[line]["compiled"].insert(0, "inlined")
        for line in step.lines:
            notes[line][step.kind].append(step.label)
    files: dict[str, list[Row]] = defaultdict(list)
    for filename, number in sorted(notes):
        rows = files[filename]
        gap = range(rows[-1].number + 1 if rows else number, number)
        for each in [*(gap if len(gap) <= _MAX_GAP else ()), number]:
            rows.append(_row(filename, each, notes.get((filename, each), {})))
    return files
