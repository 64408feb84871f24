"""CPython 3.12: comprehensions are inlined, and a loop's jump passes over its clean-up."""

import operator
from collections.abc import Sequence

from . import cpython311
from .cpython311 import numbered, operate
from .instructions import Opcode
from .reader import Dialect, Meaning, Raw, Table, begins_with, sequence


def _save_local(raws: Sequence[Raw]) -> Meaning:
    # A cell's slot must not be seen empty, so the new cell is made in the same step.
    makes_cell = begins_with(raws[1:], "MAKE_CELL")
    return Meaning(Opcode.SAVE_LOCAL, (raws[0].number, makes_cell), span=1 + makes_cell)


def _load_super(raws: Sequence[Raw]) -> Meaning:
    name, number = raws[0].value, raws[0].number
    return Meaning(Opcode.LOAD_SUPER_ATTRIBUTE, (name, bool(number & 1)))


TABLE: Table = {
    **cpython311.TABLE,
    "LOAD_FAST_CHECK": numbered(Opcode.LOAD_LOCAL),
    "LOAD_FAST_AND_CLEAR": _save_local,
    "LOAD_ATTR": lambda r: Meaning(Opcode.LOAD_ATTRIBUTE, (r[0].value, bool(r[0].number & 1))),
    "LOAD_SUPER_ATTR": _load_super,
    "RETURN_CONST": lambda r: sequence((Opcode.LOAD_CONST, r[0].value), (Opcode.RETURN, None)),
    "BINARY_SLICE": sequence((Opcode.BUILD_SLICE, None), (Opcode.OPERATE, (operator.getitem, 2))),
    "STORE_SLICE": sequence((Opcode.BUILD_SLICE, None), (Opcode.STORE_ITEM, None)),
    "INTRINSIC_UNARY_POSITIVE": operate(operator.pos, 1),
    "INTRINSIC_LIST_TO_TUPLE": operate(tuple, 1),
    "FOR_ITER": Meaning(Opcode.FOR_ITER, 1, skips=1),  # END_FOR
    "SEND": Meaning(Opcode.SEND, 1, skips=1),  # END_SEND
}

DIALECT = Dialect(TABLE)
