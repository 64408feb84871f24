"""Backward code that raises where a derivative would be lost."""

from __future__ import annotations

from sot_runtime._where import is_library
from sot_sir import Statement

from .adjoints import Adjoints
from .running import refuse, refuse_unless_zero
from .terms import Term


def line_of(statement: Statement) -> str:
    frames = statement.stack[::-1]
    at = next((frame for frame in frames if not is_library(frame.filename)), frames[0])
    return f"{at.filename}:{at.line} in {at.function}{'()' * at.function.isidentifier()}"


def write_refusal(a: Adjoints, statement: Statement, why: str, adjoint: Term | None) -> None:
    """Raise when the backward code gets here, unless the adjoint makes it harmless."""
    message = f"{line_of(statement)}: {why}"
    if adjoint is None or a.tape.region.request.is_nested:
        a.w.call(refuse, message)
    else:
        a.w.call(refuse_unless_zero, message, adjoint)
