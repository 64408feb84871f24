"""Positions in the user's source."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from types import CodeType, TracebackType
from typing import NamedTuple

_LIBRARIES = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<frozen ")


def is_library(filename: str) -> bool:
    """Whether a file is Python's, SOT's or an installed package's, and so not the user's."""
    return filename.startswith(_LIBRARIES) or f"-packages{os.sep}" in filename


class Where(NamedTuple):
    code: CodeType
    line: int
    offset: int | None = None  # of an instruction

    @classmethod
    def start_of(cls, code: CodeType) -> Where:
        return cls(code, code.co_firstlineno)

    @property
    def columns(self) -> tuple[int, int] | None:
        """The bytes of the line that the instruction came from, if it came from one line."""
        if self.offset is None:
            return None
        positions = itertools.islice(self.code.co_positions(), self.offset // 2, None)
        first, last, start, stop = next(positions)
        is_known = first == last == self.line
        return (start, stop) if is_known and start is not None and stop is not None else None

    def __str__(self) -> str:
        name = self.code.co_name
        return f"{self.code.co_filename}:{self.line} in {name}{'()' * name.isidentifier()}"


def users_own(stack: Sequence[Where]) -> Where:
    """The innermost position of a call stack that the user can edit, or else its outermost."""
    return next((at for at in reversed(stack) if not is_library(at.code.co_filename)), stack[0])


def without_hidden(traceback: TracebackType | None) -> TracebackType | None:
    """The same entries, less those of the runtime's own frames."""
    entries = []
    while traceback is not None:
        entries += [traceback] * ("__sot_hidden__" not in traceback.tb_frame.f_globals)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        entry.tb_next, traceback = traceback, entry
    return traceback
