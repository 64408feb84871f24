"""What the instructions of CPython 3.11 mean. Each later version lists its changes to this."""

import operator
from collections.abc import Sequence

from .instructions import Opcode
from .reader import Dialect, Meaning, Raw, Rule, Table

FUNCTION_PARTS = ("__defaults__", "__kwdefaults__", "__annotations__", "__closure__")
CONVERSIONS = (None, str, repr, ascii)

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
    "[]": "getitem",
}


def operate(function: object, count: int) -> Meaning:
    return Meaning(Opcode.OPERATE, (function, count))


def binary(sign: str) -> Meaning:
    return operate(getattr(operator, _OPERATORS[sign]), 2)


def numbered(opcode: Opcode) -> Rule:
    return lambda raws: Meaning(opcode, raws[0].number)


def valued(opcode: Opcode) -> Rule:
    return lambda raws: Meaning(opcode, raws[0].value)


def _add_to(method: str, count: int = 1) -> Rule:
    return lambda raws: Meaning(Opcode.ADD_TO, (method, raws[0].number, count))


def _call(raws: Sequence[Raw]) -> Meaning:
    """KW_NAMES and PRECALL only prepare the CALL that follows them."""
    at = [raw.name for raw in raws].index("CALL")
    keywords = raws[0].value if raws[0].name == "KW_NAMES" else ()
    return Meaning(Opcode.CALL, (raws[at].number, keywords), span=at + 1, acting=at)


def _make_function(raws: Sequence[Raw]) -> Meaning:
    parts = tuple(part for bit, part in enumerate(FUNCTION_PARTS) if raws[0].number >> bit & 1)
    return Meaning(Opcode.MAKE_FUNCTION, parts)


TABLE: Table = {
    # The stack and variables
    "NOP": Meaning(Opcode.NOP),
    "RESUME": Meaning(Opcode.NOP),
    "POP_TOP": Meaning(Opcode.POP),
    "PUSH_NULL": Meaning(Opcode.PUSH_NULL),
    "COPY": numbered(Opcode.COPY),
    "SWAP": numbered(Opcode.SWAP),
    "LOAD_CONST": valued(Opcode.LOAD_CONST),
    "LOAD_ASSERTION_ERROR": Meaning(Opcode.LOAD_CONST, AssertionError),
    "LOAD_FAST": numbered(Opcode.LOAD_LOCAL),
    "LOAD_CLOSURE": numbered(Opcode.LOAD_LOCAL),
    "STORE_FAST": numbered(Opcode.STORE_LOCAL),
    "DELETE_FAST": numbered(Opcode.DELETE_LOCAL),
    "LOAD_DEREF": numbered(Opcode.LOAD_CELL),
    "STORE_DEREF": numbered(Opcode.STORE_CELL),
    "DELETE_DEREF": numbered(Opcode.DELETE_CELL),
    "LOAD_GLOBAL": lambda r: Meaning(Opcode.LOAD_GLOBAL, (r[0].value, bool(r[0].number & 1))),
    "STORE_GLOBAL": valued(Opcode.STORE_GLOBAL),
    "DELETE_GLOBAL": valued(Opcode.DELETE_GLOBAL),
    # In a module. The body of a class is never translated.
    "LOAD_NAME": lambda r: Meaning(Opcode.LOAD_GLOBAL, (r[0].value, False)),
    "STORE_NAME": valued(Opcode.STORE_GLOBAL),
    "DELETE_NAME": valued(Opcode.DELETE_GLOBAL),
    "LOAD_ATTR": lambda r: Meaning(Opcode.LOAD_ATTRIBUTE, (r[0].value, False)),
    "LOAD_METHOD": lambda r: Meaning(Opcode.LOAD_ATTRIBUTE, (r[0].value, True)),
    "STORE_ATTR": valued(Opcode.STORE_ATTRIBUTE),
    "DELETE_ATTR": valued(Opcode.DELETE_ATTRIBUTE),
    "IMPORT_NAME": valued(Opcode.IMPORT),
    "IMPORT_FROM": valued(Opcode.IMPORT_FROM),
    # Operators
    "UNARY_POSITIVE": operate(operator.pos, 1),
    "UNARY_NEGATIVE": operate(operator.neg, 1),
    "UNARY_NOT": operate(operator.not_, 1),
    "UNARY_INVERT": operate(operator.invert, 1),
    "BINARY_OP": lambda r: binary(r[0].text),
    "COMPARE_OP": lambda r: binary(r[0].value),
    "IS_OP": lambda r: operate(operator.is_not if r[0].number else operator.is_, 2),
    "CONTAINS_OP": lambda r: Meaning(Opcode.CONTAINS, bool(r[0].number)),
    "BINARY_SUBSCR": binary("[]"),
    "STORE_SUBSCR": Meaning(Opcode.STORE_ITEM),
    "DELETE_SUBSCR": Meaning(Opcode.DELETE_ITEM),
    # Building and unpacking
    "BUILD_SLICE": lambda r: operate(slice, r[0].number),
    "BUILD_TUPLE": numbered(Opcode.BUILD_TUPLE),
    "BUILD_LIST": numbered(Opcode.BUILD_LIST),
    "BUILD_SET": numbered(Opcode.BUILD_SET),
    "BUILD_MAP": numbered(Opcode.BUILD_DICT),
    "BUILD_CONST_KEY_MAP": numbered(Opcode.BUILD_KEYED_DICT),
    "BUILD_STRING": numbered(Opcode.BUILD_STRING),
    "FORMAT_VALUE": lambda r: Meaning(
        Opcode.FORMAT, (CONVERSIONS[r[0].number & 3], bool(r[0].number & 4))
    ),
    "LIST_TO_TUPLE": operate(tuple, 1),
    "LIST_APPEND": _add_to("append"),
    "LIST_EXTEND": _add_to("extend"),
    "SET_ADD": _add_to("add"),
    "SET_UPDATE": _add_to("update"),
    "MAP_ADD": _add_to("__setitem__", 2),
    "DICT_UPDATE": _add_to("update"),
    "DICT_MERGE": numbered(Opcode.MERGE_KEYWORDS),
    "UNPACK_SEQUENCE": lambda r: Meaning(Opcode.UNPACK, (r[0].number, None)),
    "UNPACK_EX": lambda r: Meaning(Opcode.UNPACK, (r[0].number & 0xFF, r[0].number >> 8)),
    # Functions
    "MAKE_FUNCTION": _make_function,
    "KW_NAMES": _call,
    "PRECALL": _call,
    "CALL": _call,
    "CALL_FUNCTION_EX": lambda r: Meaning(Opcode.CALL_STARRED, bool(r[0].number & 1)),
    "RETURN_VALUE": Meaning(Opcode.RETURN),
    # Jumps and iteration
    "JUMP_FORWARD": Meaning(Opcode.JUMP),
    "JUMP_BACKWARD": Meaning(Opcode.JUMP),
    "JUMP_BACKWARD_NO_INTERRUPT": Meaning(Opcode.JUMP),
    "JUMP_IF_TRUE_OR_POP": Meaning(Opcode.JUMP_IF, (True, True)),
    "JUMP_IF_FALSE_OR_POP": Meaning(Opcode.JUMP_IF, (False, True)),
    **{
        f"POP_JUMP_{direction}IF_{test}": meaning
        for direction in ("FORWARD_", "BACKWARD_", "")
        for test, meaning in {
            "TRUE": Meaning(Opcode.JUMP_IF, (True, False)),
            "FALSE": Meaning(Opcode.JUMP_IF, (False, False)),
            "NONE": Meaning(Opcode.JUMP_IF_NONE, True),
            "NOT_NONE": Meaning(Opcode.JUMP_IF_NONE, False),
        }.items()
    },
    "GET_ITER": operate(iter, 1),
    "GET_YIELD_FROM_ITER": operate(iter, 1),
    "FOR_ITER": Meaning(Opcode.FOR_ITER, 1),
    "RETURN_GENERATOR": Meaning(Opcode.YIELD, True),
    "YIELD_VALUE": Meaning(Opcode.YIELD, False),
    "SEND": Meaning(Opcode.SEND, 1),
    # Exceptions and patterns
    "RAISE_VARARGS": numbered(Opcode.RAISE),
    "RERAISE": Meaning(Opcode.RERAISE),
    "PUSH_EXC_INFO": Meaning(Opcode.BEGIN_HANDLING),
    "POP_EXCEPT": Meaning(Opcode.END_HANDLING),
    "CHECK_EXC_MATCH": Meaning(Opcode.MATCH_EXCEPTION),
    "BEFORE_WITH": Meaning(Opcode.ENTER_CONTEXT, 1),
    "WITH_EXCEPT_START": Meaning(Opcode.EXIT_CONTEXT, 1),
    "MATCH_CLASS": numbered(Opcode.MATCH_CLASS),
    "MATCH_KEYS": Meaning(Opcode.MATCH_KEYS),
    "MATCH_SEQUENCE": Meaning(Opcode.MATCH_KIND, "sequence"),
    "MATCH_MAPPING": Meaning(Opcode.MATCH_KIND, "mapping"),
    "GET_LEN": Meaning(Opcode.PUSH_LENGTH),
}

DIALECT = Dialect(TABLE)
