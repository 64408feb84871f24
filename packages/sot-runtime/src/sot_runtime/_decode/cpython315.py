"""CPython 3.15: two slots for an iterator, and a generator expression that calls iter() itself."""

from collections.abc import Sequence
from types import CodeType

from . import cpython314
from .instructions import Opcode
from .reader import Dialect, Meaning, Raw, Table, sequence, unknown


def _import(raws: Sequence[Raw]) -> Meaning:
    is_lazy = raws[0].number & 1
    return unknown(raws) if is_lazy else Meaning(Opcode.IMPORT, raws[0].value)


def _takes_iterable(code: CodeType) -> bool:
    return code.co_argcount == 1 and code.co_varnames[0] == ".0"


TABLE: Table = {
    **cpython314.TABLE,
    # CPython keeps an index in the second slot where it can, but takes a NULL for any iterator.
    "GET_ITER": Meaning(Opcode.OPERATE, (iter, 1), null_after=True),
    "FOR_ITER": Meaning(Opcode.FOR_ITER, 2, skips=2),
    "SEND": Meaning(Opcode.SEND, 2, skips=1),
    "POP_ITER": sequence((Opcode.POP, None), (Opcode.POP, None)),
    "IMPORT_NAME": _import,
}

DIALECT = Dialect(TABLE, _takes_iterable)
