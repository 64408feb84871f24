"""The Python that a gradient's compiled code calls while it runs."""

from __future__ import annotations

import copy
import operator
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any

import numpy as np

from sot_runtime._errors import GraphBreakError

from . import contractions, linear_algebra, signals  # noqa: F401  (they fill the table)
from .custom import CustomNote, apply_custom
from .notes import Note, Site, find_rule
from .shadows import Array, Shadows
from .table import CALL_RULES, Callee, flat

__all__ = [
    "ADJOINT_HELPERS",
    "CALL_RULES",
    "Callee",
    "CustomNote",
    "Note",
    "Shadows",
    "Site",
    "apply_custom",
    "find_rule",
]
__sot_hidden__ = True


def pull(note: Note | CustomNote, shadows: Shadows) -> None:
    note.pull(shadows)


def refuse(message: str) -> None:
    raise GraphBreakError(message)


def refuse_unless_zero(message: str, adjoint: Any) -> None:
    if np.any(adjoint):
        refuse(message)


def write_back(given: Array, written: Array) -> None:
    if given.flags.writeable:
        given[...] = written


def joined_rows(picks: list[Array], dense: Array | None, table: Array) -> tuple[Array, Array]:
    """The row numbers and the rows of a sparse gradient, from pairs of them and any dense rest."""
    picks += [np.arange(len(table)), dense] if dense is not None else []
    rows = np.concatenate([np.zeros(0, np.int64), *picks[::2]])
    rows[rows < 0] += len(table)
    return rows, np.ascontiguousarray(np.concatenate([table[:0], *picks[1::2]]))


def cut_back(tape: list[Any], length: int) -> None:
    del tape[length:]


def copy_generators(*generators: np.random.Generator) -> tuple[np.random.Generator, ...]:
    return copy.deepcopy(generators)


# Their work is hidden from a gradient that is taken of the code that calls them.
ADJOINT_HELPERS = frozenset(
    {Shadows.add, Shadows.take, Shadows.hand_back, pull, joined_rows, write_back}
)
_BOOKKEEPING = frozenset(
    {operator.setitem, operator.delitem, setattr, delattr, next, Shadows.of, Note.finish}
)


def is_bookkeeping(callee: Callee | None) -> bool:
    """Whether one of the translator's own calls only builds or edits an object."""
    is_constructor = isinstance(callee, type) and callee not in CALL_RULES
    is_method = isinstance(callee, MethodDescriptorType | WrapperDescriptorType)
    return (
        is_constructor
        or is_method
        or callee in _BOOKKEEPING
        or getattr(callee, "__name__", "") == "__new__"
    )


def has_constant_result(callee: Callee | None) -> bool:
    return callee in CALL_RULES and CALL_RULES[callee].function is flat
