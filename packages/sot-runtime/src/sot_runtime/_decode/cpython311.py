"""The decoder for CPython 3.11."""

import dis
import operator
from collections.abc import Callable
from types import CodeType
from typing import Any

from .instructions import Handler, Instruction, Opcode, Slots

_PREFIXES = frozenset({"EXTENDED_ARG", "KW_NAMES", "PRECALL"})
_PROLOGUE = frozenset({"MAKE_CELL", "COPY_FREE_VARS", "RESUME"})
_FUNCTION_PARTS = ("__defaults__", "__kwdefaults__", "__annotations__", "__closure__")
_CONVERSIONS = (None, str, repr, ascii)

_BINARY = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor",
}  # fmt: skip
_OPERATORS = {
    **{sign: f"__{name}__" for sign, name in _BINARY.items()},
    **{f"{sign}=": f"__i{name}__" for sign, name in _BINARY.items()},
    "<": "lt",
    "<=": "le",
    "==": "eq",
    "!=": "ne",
    ">": "gt",
    ">=": "ge",
}

_FIXED: dict[str, tuple[Opcode, Any]] = {
    "NOP": (Opcode.NOP, None),
    "POP_TOP": (Opcode.POP, None),
    "PUSH_NULL": (Opcode.PUSH_NULL, None),
    "UNARY_POSITIVE": (Opcode.OPERATE, (operator.pos, 1)),
    "UNARY_NEGATIVE": (Opcode.OPERATE, (operator.neg, 1)),
    "UNARY_NOT": (Opcode.OPERATE, (operator.not_, 1)),
    "UNARY_INVERT": (Opcode.OPERATE, (operator.invert, 1)),
    "BINARY_SUBSCR": (Opcode.OPERATE, (operator.getitem, 2)),
    "GET_ITER": (Opcode.OPERATE, (iter, 1)),
    "LIST_TO_TUPLE": (Opcode.OPERATE, (tuple, 1)),
    "STORE_SUBSCR": (Opcode.STORE_ITEM, None),
    "DELETE_SUBSCR": (Opcode.DELETE_ITEM, None),
    "LOAD_ASSERTION_ERROR": (Opcode.LOAD_CONST, AssertionError),
    "BEFORE_WITH": (Opcode.ENTER_CONTEXT, None),
    "RETURN_VALUE": (Opcode.RETURN, None),
    "RESUME": (Opcode.NOP, None),
    "RETURN_GENERATOR": (Opcode.YIELD, True),
    "YIELD_VALUE": (Opcode.YIELD, False),
    "SEND": (Opcode.SEND, False),
    "GET_YIELD_FROM_ITER": (Opcode.OPERATE, (iter, 1)),
    "JUMP_BACKWARD_NO_INTERRUPT": (Opcode.JUMP, None),
    "RERAISE": (Opcode.RERAISE, None),
    "PUSH_EXC_INFO": (Opcode.BEGIN_HANDLING, None),
    "POP_EXCEPT": (Opcode.END_HANDLING, None),
    "CHECK_EXC_MATCH": (Opcode.MATCH_EXCEPTION, None),
    "WITH_EXCEPT_START": (Opcode.EXIT_CONTEXT, 1),
    "MATCH_KEYS": (Opcode.MATCH_KEYS, None),
    "MATCH_SEQUENCE": (Opcode.MATCH_KIND, "sequence"),
    "MATCH_MAPPING": (Opcode.MATCH_KIND, "mapping"),
    "GET_LEN": (Opcode.PUSH_LENGTH, None),
    "FOR_ITER": (Opcode.FOR_ITER, 1),
    "JUMP_FORWARD": (Opcode.JUMP, None),
    "JUMP_BACKWARD": (Opcode.JUMP, None),
    "JUMP_IF_TRUE_OR_POP": (Opcode.JUMP_IF, (True, True)),
    "JUMP_IF_FALSE_OR_POP": (Opcode.JUMP_IF, (False, True)),
    **{
        f"POP_JUMP_{direction}_IF_{test}": decoded
        for direction in ("FORWARD", "BACKWARD")
        for test, decoded in {
            "TRUE": (Opcode.JUMP_IF, (True, False)),
            "FALSE": (Opcode.JUMP_IF, (False, False)),
            "NONE": (Opcode.JUMP_IF_NONE, True),
            "NOT_NONE": (Opcode.JUMP_IF_NONE, False),
        }.items()
    },
}

_NUMBERED = {
    "RAISE_VARARGS": Opcode.RAISE,
    "MATCH_CLASS": Opcode.MATCH_CLASS,
    "COPY": Opcode.COPY,
    "SWAP": Opcode.SWAP,
    "LOAD_FAST": Opcode.LOAD_LOCAL,
    "LOAD_CLOSURE": Opcode.LOAD_LOCAL,
    "STORE_FAST": Opcode.STORE_LOCAL,
    "DELETE_FAST": Opcode.DELETE_LOCAL,
    "LOAD_DEREF": Opcode.LOAD_CELL,
    "STORE_DEREF": Opcode.STORE_CELL,
    "BUILD_TUPLE": Opcode.BUILD_TUPLE,
    "BUILD_LIST": Opcode.BUILD_LIST,
    "BUILD_SET": Opcode.BUILD_SET,
    "BUILD_MAP": Opcode.BUILD_DICT,
    "BUILD_CONST_KEY_MAP": Opcode.BUILD_KEYED_DICT,
    "BUILD_STRING": Opcode.BUILD_STRING,
    "DICT_MERGE": Opcode.MERGE_KEYWORDS,
}


def _operator(sign: str) -> tuple[Opcode, Any]:
    return Opcode.OPERATE, (getattr(operator, _OPERATORS[sign]), 2)


_COMPUTED: dict[str, Callable[[dis.Instruction, int], tuple[Opcode, Any]]] = {
    "LOAD_CONST": lambda raw, n: (Opcode.LOAD_CONST, raw.argval),
    "LOAD_GLOBAL": lambda raw, n: (Opcode.LOAD_GLOBAL, (raw.argval, bool(n & 1))),
    "STORE_GLOBAL": lambda raw, n: (Opcode.STORE_GLOBAL, raw.argval),
    "LOAD_ATTR": lambda raw, n: (Opcode.LOAD_ATTRIBUTE, (raw.argval, False)),
    "LOAD_METHOD": lambda raw, n: (Opcode.LOAD_ATTRIBUTE, (raw.argval, True)),
    "STORE_ATTR": lambda raw, n: (Opcode.STORE_ATTRIBUTE, raw.argval),
    "DELETE_ATTR": lambda raw, n: (Opcode.DELETE_ATTRIBUTE, raw.argval),
    "BINARY_OP": lambda raw, n: _operator(raw.argrepr),
    "COMPARE_OP": lambda raw, n: _operator(raw.argrepr),
    "IS_OP": lambda raw, n: (Opcode.OPERATE, (operator.is_not if n else operator.is_, 2)),
    "CONTAINS_OP": lambda raw, n: (Opcode.CONTAINS, bool(n)),
    "BUILD_SLICE": lambda raw, n: (Opcode.OPERATE, (slice, n)),
    "FORMAT_VALUE": lambda raw, n: (Opcode.FORMAT, (_CONVERSIONS[n & 3], bool(n & 4))),
    "LIST_APPEND": lambda raw, n: (Opcode.ADD_TO, ("append", n, 1)),
    "LIST_EXTEND": lambda raw, n: (Opcode.ADD_TO, ("extend", n, 1)),
    "SET_ADD": lambda raw, n: (Opcode.ADD_TO, ("add", n, 1)),
    "SET_UPDATE": lambda raw, n: (Opcode.ADD_TO, ("update", n, 1)),
    "MAP_ADD": lambda raw, n: (Opcode.ADD_TO, ("__setitem__", n, 2)),
    "DICT_UPDATE": lambda raw, n: (Opcode.ADD_TO, ("update", n, 1)),
    "UNPACK_SEQUENCE": lambda raw, n: (Opcode.UNPACK, (n, None)),
    "UNPACK_EX": lambda raw, n: (Opcode.UNPACK, (n & 0xFF, n >> 8)),
    "CALL_FUNCTION_EX": lambda raw, n: (Opcode.CALL_STARRED, bool(n & 1)),
    "MAKE_FUNCTION": lambda raw, n: (
        Opcode.MAKE_FUNCTION,
        tuple(part for bit, part in enumerate(_FUNCTION_PARTS) if n >> bit & 1),
    ),
}


def _meaning(raw: dis.Instruction, keywords: tuple[str, ...]) -> tuple[Opcode, Any]:
    if raw.opname == "CALL":
        return Opcode.CALL, (raw.arg, keywords)
    if raw.opname in _NUMBERED:
        return _NUMBERED[raw.opname], raw.arg
    if raw.opname in _COMPUTED:
        return _COMPUTED[raw.opname](raw, raw.arg or 0)
    return _FIXED.get(raw.opname, (Opcode.UNKNOWN, raw.opname))


def decode_instructions(code: CodeType) -> tuple[Instruction, ...]:
    """Decode the body. The prologue is left out: `Slots` says what it does."""
    bytecode = dis.Bytecode(code)
    found: list[tuple[int, dis.Instruction, tuple[str, ...]]] = []
    start: int | None = None
    keywords: tuple[str, ...] = ()
    for raw in bytecode:
        start = raw.offset if start is None else start
        if raw.opname == "KW_NAMES":
            keywords = code.co_consts[raw.arg or 0]
        if raw.opname not in _PREFIXES:
            if found or raw.opname not in _PROLOGUE:
                found.append((start, raw, keywords))
            start, keywords = None, ()

    index_at = {start: index for index, (start, _, _) in enumerate(found)}
    handler_at = {
        offset: Handler(index_at[entry.target], entry.depth, entry.lasti)
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2)
    }
    instructions = []
    line = code.co_firstlineno
    for start, raw, keywords in found:
        line = (raw.positions and raw.positions.lineno) or line
        target = index_at[raw.argval] if raw.opcode in dis.hasjrel else None
        opcode, arg = _meaning(raw, keywords)
        handler = handler_at.get(raw.offset)
        instructions.append(Instruction(opcode, arg, start, raw.offset, line, target, handler))
    return tuple(instructions)


def decode_slots(code: CodeType) -> Slots:
    own = code.co_varnames + tuple(n for n in code.co_cellvars if n not in code.co_varnames)
    cells = tuple(slot for slot, name in enumerate(own) if name in code.co_cellvars)
    return Slots(own + code.co_freevars, cells, len(own))
