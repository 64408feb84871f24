"""Reports, by source line, on what compiled and what did not."""

from __future__ import annotations

import functools
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from sot_runtime._dist import traffic
from sot_runtime._execute.journal import Journal
from sot_runtime._execute.rehearsal import checkpoint, copy_arguments, reaches_shards
from sot_runtime._native import _frames
from sot_runtime._where import Where

from .diagnosis import count_of, diagnose, duration, passed_over
from .report import Report

__all__ = ["Report", "explain_call", "explain_program"]
__sot_hidden__ = True


def _gain(plain: float, warm: float, compiling: float) -> str:
    if warm >= plain:
        return "none: the compiled call is no faster"
    calls = count_of(math.ceil(compiling / (plain - warm)), "call")
    return f"{plain / warm:,.1f}x, or {duration(plain - warm)} a call: compiling pays after {calls}"


def explain_call(
    compiled: _frames.JitFunction,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    earlier: Journal | None,
) -> Report:
    """`compiled` has never been called. `earlier` is the journal of one like it that has."""
    import sot_runtime._execute.driver  # noqa: F401  (loading is not counted as compiling)

    journal: Journal = compiled._driver.journal
    journal.detailed = True
    given = {f"argument {at + 1}": value for at, value in enumerate(args)} | kwargs

    def timed(call: Callable[[tuple[Any, ...], dict[str, Any]], Any]) -> float:
        copies = copy_arguments(given)
        positional = tuple(copies.values())[: len(args)]
        named, started = {name: copies[name] for name in kwargs}, time.perf_counter()
        call(positional, named)
        return time.perf_counter() - started

    restore = checkpoint(compiled, given.values())
    try:
        plain = None
        if not reaches_shards(compiled, given.values()):  # plain, it could gather them all
            plain = timed(functools.partial(_frames.call_uncompiled, compiled._function))
            restore()
        with traffic.listening(journal.communicated):
            first = timed(lambda positional, named: compiled(*positional, **named))
        exits, known = journal.exits.copy(), len(journal.versions)
        transfers = journal.transfers.copy()
        # What the first call did to globals is kept, since that may cause a recompile.
        warm = timed(lambda positional, named: compiled(*positional, **named))
    finally:
        restore()
    journal.exits, journal.transfers = exits, transfers
    compiling = max(first - warm, sum(version.seconds for version in journal.versions[:known]))
    summary = [] if plain is None else [("Plain call", duration(plain))]
    if journal.versions:
        summary += [("Compiled call", duration(warm)), ("Compiling", duration(compiling))]
        summary += [] if plain is None else [("Gain", _gain(plain, warm, compiling))]
    elif compiled._plain or sys.gettrace():
        why = "it is a generator or a coroutine, SOT_DISABLE is set, or a debugger is running"
        journal.fell_back(why, "explain the function that loops over it, or run without those")
    findings = diagnose([journal], [earlier] if earlier else [])
    return Report(journal.name, summary, findings, [journal])


def explain_program(
    name: str, seconds: float, journals: Sequence[Journal], skipped: Counter[tuple[Where, str]]
) -> Report:
    """`skipped` has the milliseconds of each hot place that was left alone, and the reason."""
    used = [journal for journal in journals if journal.versions or journal.fallbacks]
    compiling = sum(version.seconds for journal in used for version in journal.versions)
    names = dict.fromkeys(journal.name for journal in used if journal.versions)
    summary = [
        ("Run time", duration(seconds)),
        *[("Compiling", duration(compiling))] * bool(names),
        ("Compiled", ", ".join(names) or "nothing: none of its numeric code ran for long enough"),
    ]
    return Report(name, summary, [*diagnose(used, []), *passed_over(skipped)], used)
