"""CPython 3.14: borrowed loads, and two slots for the exit of a `with`."""

import dis
from collections.abc import Sequence

from . import cpython313
from .cpython311 import numbered
from .instructions import Opcode
from .reader import Dialect, Meaning, Raw, Table, begins_with

_ENTER_CONTEXT = ("COPY", "LOAD_SPECIAL", "SWAP", "SWAP", "LOAD_SPECIAL", "CALL")


def _copy(raws: Sequence[Raw]) -> Meaning:
    if begins_with(raws, *_ENTER_CONTEXT) and raws[1].text == "__exit__":
        return Meaning(Opcode.ENTER_CONTEXT, 2, span=6, acting=5)
    return Meaning(Opcode.COPY, raws[0].number)


def _push_null(raws: Sequence[Raw]) -> Meaning:
    if begins_with(raws[1:], "CALL_FUNCTION_EX"):  # in place of the keywords
        return Meaning(Opcode.CALL_STARRED, False, span=2, acting=1)
    return Meaning(Opcode.PUSH_NULL)


def _load_common_constant(raws: Sequence[Raw]) -> Meaning:
    return Meaning(Opcode.LOAD_CONST, vars(dis)["_common_constants"][raws[0].number])


TABLE: Table = {
    **cpython313.TABLE,
    "NOT_TAKEN": Meaning(Opcode.NOP),
    "POP_ITER": Meaning(Opcode.POP),
    "LOAD_SMALL_INT": numbered(Opcode.LOAD_CONST),
    "LOAD_COMMON_CONSTANT": _load_common_constant,
    "LOAD_FAST_BORROW": numbered(Opcode.LOAD_LOCAL),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": cpython313.paired(Opcode.LOAD_LOCAL, Opcode.LOAD_LOCAL),
    "COPY": _copy,
    "WITH_EXCEPT_START": Meaning(Opcode.EXIT_CONTEXT, 2),
    "PUSH_NULL": _push_null,
    "CALL_FUNCTION_EX": Meaning(Opcode.CALL_STARRED, True),
}

DIALECT = Dialect(TABLE)
