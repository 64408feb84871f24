"""CPython 3.13: paired loads and stores, truth tests, and a call's NULL above its callee."""

import itertools
from collections.abc import Sequence

from . import cpython312
from .cpython311 import CONVERSIONS, FUNCTION_PARTS, binary, operate
from .instructions import Opcode
from .reader import Dialect, Meaning, Raw, Rule, Table, begins_with, sequence, unknown

_TEST_TRUTH = frozenset({"POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE", "UNARY_NOT"})
_ATTRIBUTES = {1 << bit: part for bit, part in enumerate((*FUNCTION_PARTS, "__annotate__"))}


def paired(first: Opcode, second: Opcode) -> Rule:
    return lambda raws: sequence((first, raws[0].number >> 4), (second, raws[0].number & 15))


def _null_after(opcode: Opcode) -> Rule:
    return lambda raws: Meaning(opcode, (raws[0].value, False), bool(raws[0].number & 1))


def _is_tested(raws: Sequence[Raw]) -> bool:
    """Whether the next instruction tests the result's truth.

    The conversion to bool is then left to it, and `_frames` converts before resuming there.
    """
    return len(raws) > 1 and raws[1].name in _TEST_TRUTH


def _compare(raws: Sequence[Raw]) -> Meaning:
    converts = raws[0].number & 16
    return unknown(raws) if converts and not _is_tested(raws) else binary(raws[0].value)


def _load_const(raws: Sequence[Raw]) -> Meaning:
    if begins_with(raws[1:], "CALL_KW"):
        return Meaning(Opcode.CALL, (raws[1].number, raws[0].value), span=2, acting=1)
    return Meaning(Opcode.LOAD_CONST, raws[0].value)


def _make_function(raws: Sequence[Raw]) -> Meaning:
    setters = itertools.takewhile(lambda raw: raw.name == "SET_FUNCTION_ATTRIBUTE", raws[1:])
    parts = tuple(_ATTRIBUTES[raw.number] for raw in setters)
    return Meaning(Opcode.MAKE_FUNCTION, parts[::-1], span=1 + len(parts))


TABLE: Table = {
    **cpython312.TABLE,
    "LOAD_FAST_LOAD_FAST": paired(Opcode.LOAD_LOCAL, Opcode.LOAD_LOCAL),
    "STORE_FAST_LOAD_FAST": paired(Opcode.STORE_LOCAL, Opcode.LOAD_LOCAL),
    "STORE_FAST_STORE_FAST": paired(Opcode.STORE_LOCAL, Opcode.STORE_LOCAL),
    "LOAD_GLOBAL": _null_after(Opcode.LOAD_GLOBAL),
    "LOAD_ATTR": _null_after(Opcode.LOAD_ATTRIBUTE),
    "LOAD_SUPER_ATTR": _null_after(Opcode.LOAD_SUPER_ATTRIBUTE),
    "LOAD_CONST": _load_const,
    "TO_BOOL": lambda r: Meaning(Opcode.NOP) if _is_tested(r) else operate(bool, 1),
    "COMPARE_OP": _compare,
    "MAKE_FUNCTION": _make_function,
    "CONVERT_VALUE": lambda r: operate(CONVERSIONS[r[0].number], 1),
    "FORMAT_SIMPLE": Meaning(Opcode.FORMAT, (None, False)),
    "FORMAT_WITH_SPEC": Meaning(Opcode.FORMAT, (None, True)),
    "FOR_ITER": Meaning(Opcode.FOR_ITER, 1, skips=2),  # END_FOR, and the pop of the iterator
}

DIALECT = Dialect(TABLE)
