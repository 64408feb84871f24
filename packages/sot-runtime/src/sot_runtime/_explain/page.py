"""A report as one HTML page. Every piece of text in it passes through `_tag`, which escapes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib import resources
from typing import NamedTuple

from sot_runtime._execute.findings import Finding, printable
from sot_runtime._execute.journal import Version

from .listing import Row
from .picture import picture
from .steps import Step

_MAX_PROGRAMS = 12
_ASSUMED = ("class", "dtype", "keys", "layout", "length", "value")


class Program(NamedTuple):
    name: str
    version: Version
    steps: list[Step]


def _tag(name: str, text: object, style: str = "") -> str:
    lines = (printable(line.expandtabs()) for line in str(text).split("\n"))
    attribute = f' class="{style}"' * bool(style)
    return f"<{name}{attribute}>{escape(chr(10).join(lines))}</{name}>"


def _definitions(pairs: Sequence[tuple[str, str]]) -> str:
    return f"<dl>{''.join(_tag('dt', term) + _tag('dd', text) for term, text in pairs)}</dl>"


def _folded(label: str, text: str) -> str:
    return f"<details>{_tag('summary', label)}{_tag('pre', text)}</details>"


def _finding(finding: Finding) -> str:
    heading = _tag("h3", finding.title) + _tag("p", finding.where, "place")
    quote = _tag("pre", "\n".join(finding.quote)) * bool(finding.quote)
    return f'<section class="finding">{heading}{quote}{_definitions(finding.paragraphs)}</section>'


def _listing(filename: str, rows: Sequence[Row]) -> Iterator[str]:
    yield _tag("p", filename, "place") + '<div class="scroll"><table>'
    for before, row in zip([rows[0], *rows], rows, strict=False):
        if row.number > before.number + 1:
            yield '<tr><td class="number">&#8942;</td><td></td><td></td></tr>'
        cells = _tag("td", row.number, "number") + _tag("td", row.source, "source")
        yield f'<tr class="{row.kind}">{cells}{_tag("td", row.note, "note")}</tr>'
    yield "</table></div>"


def _program(program: Program) -> Iterator[str]:
    version = program.version
    assert version.compiled is not None
    start = f", from line {version.start.line}" * version.continues
    yield _tag("h3", f"{program.name}{start}{', compiled again' * bool(version.cause)}")
    yield picture(program.steps)
    assumed = {
        f"{subject.name}: {each.aspect} {subject.was}": None
        for each in version.assumptions
        for subject in each.subjects
        if each.aspect in _ASSUMED
    }
    yield _folded("Compiled for", "\n".join(assumed) or "any arguments")
    yield _folded("IR", version.compiled.text)
    yield _folded("Assembly", version.compiled.assembly())


def render(
    title: str,
    summary: Sequence[tuple[str, str]],
    verdict: str,
    findings: Sequence[Finding],
    listings: Mapping[str, Sequence[Row]],
    programs: Sequence[Program],
) -> str:
    body = [_tag("h1", title), _definitions(summary), _tag("p", verdict, "verdict") * bool(verdict)]
    body += [_tag("h2", "What stands in the way") * bool(findings), *map(_finding, findings)]
    body += [_tag("h2", "Source") * bool(listings)]
    body += [part for each in listings.items() for part in _listing(*each)]
    if programs:
        legend = "Steps run from top to bottom. An arrow carries one step's result to another."
        body += [_tag("h2", "Compiled code"), _tag("p", legend, "place")]
        body += [part for program in programs[:_MAX_PROGRAMS] for part in _program(program)]
    if len(programs) > _MAX_PROGRAMS:
        body.append(_tag("p", f"{len(programs) - _MAX_PROGRAMS} more versions are not shown."))
    style = resources.files("sot_runtime._explain").joinpath("page.css").read_text()
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta name="viewport" content="width=device-width">{_tag("title", title)}'
        f"<style>{style}</style></head><body>"
        # The other two classes keep a notebook from reading a $ as mathematics.
        f'<div class="sot-report tex2jax_ignore mathjax_ignore">{"".join(body)}</div>'
        "</body></html>\n"
    )
