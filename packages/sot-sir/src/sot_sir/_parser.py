"""Reads the text form back."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from sot_infermeta import Backend, DataLayout, MetaTensor, Op, Place, ValueKind, get_op
from sot_symbolic import DimExpr

from ._errors import IRError, ParseError
from ._ir import Block, Branch, Jump, Leave, Return, StatementIR, Terminator
from ._printer import MAX_LITERAL_DEPTH, VERSION
from ._statements import ApiStatement, CallStatement, LayerStatement, MethodStatement, Statement
from ._values import Reference, Snapshot, SourceFrame, Symbol

T = TypeVar("T")

_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(
    rf"""\s*+(
        %?{_STRING} | %[A-Za-z0-9_.]+ | \[[^\]]*+\] | [$#][0-9]+ | @[a-z]+
        | -?[0-9][0-9A-Za-z.+-]* | -?[A-Za-z_][A-Za-z0-9_.]* | [(),;:=/]
    )""",
    re.VERBOSE,
)
_INTEGER = re.compile(r"-?[0-9]{1,40}")
_WORDS = {"None": None, "True": True, "False": False}
_PYTHON_TYPES = {"py.bool": np.bool_, "py.int": np.int64, "py.float": np.float64}
_DTYPES = {
    name: np.dtype(name)
    for dtype in map(np.dtype, "?bBhHiIlLqQefdgFDGO")
    for name in (dtype.name, dtype.type.__name__)
}


def parse(text: str, objects: Sequence[object] = ()) -> StatementIR:
    """The IR that `to_text` printed as `text`, given the side table that it filled.

    Nothing in the text is executed. Malformed text raises `ParseError`; use `check` for the rest.
    """
    if not isinstance(text, str):
        raise TypeError(f"expected text, got {type(text).__name__}")
    parser = _Parser(objects)
    for number, line in enumerate(text.split("\n"), 1):
        try:
            parser.read_line(line.rstrip())
        except (ValueError, ArithmeticError, TypeError, KeyError, struct.error) as error:
            raise ParseError(f"line {number}: {_brief(str(error), 200)}") from None
    try:
        return parser.finish()
    except IRError as error:
        raise ParseError(f"at the end of the text: {error}") from None


def _brief(text: str, limit: int = 40) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


class _Tokens:
    """One line's tokens, read on demand. `next` is empty at the end of the line."""

    def __init__(self, line: str) -> None:
        self._line, self._offset, self.next = line, 0, ""
        self.take()

    def take(self) -> str:
        token = self.next
        if match := _TOKEN.match(self._line, self._offset):
            self.next, self._offset = match[1], match.end()
        elif self._offset == len(self._line):
            self.next = ""
        else:
            raise ValueError(f"cannot read {_brief(self._line[self._offset :].strip())!r}")
        return token

    def unexpected(self, wanted: str) -> ValueError:
        found = repr(_brief(self.next)) if self.next else "the end of the line"
        return ValueError(f"expected {wanted}, found {found}")

    def accept(self, token: str) -> bool:
        return self.next == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def starting(self, prefix: str, wanted: str) -> str:
        if not self.next.startswith(prefix):
            raise self.unexpected(wanted)
        return self.take()

    def integer(self) -> int:
        if not _INTEGER.fullmatch(self.next):
            raise self.unexpected("an integer")
        return int(self.take())

    def string(self) -> str:
        return str(json.loads(self.starting('"', "a string")))

    def word(self) -> str:
        return self.take() if self.next.isidentifier() else self.string()

    def items(self, read: Callable[[], T], *ends: str) -> tuple[T, ...]:
        """Items between commas; none if the next token is one of `ends`."""
        if self.next in ends:
            return ()
        items = [read()]
        while self.accept(","):
            items.append(read())
        return tuple(items)

    def bracketed(self, read: Callable[[], T]) -> T:
        self.expect("(")
        value = read()
        self.expect(")")
        return value


class _Parser:
    def __init__(self, objects: Sequence[object]) -> None:
        self._objects = objects
        self._tokens = _Tokens("")
        self._has_version = False
        self._header: tuple[str, tuple[Symbol, ...]] | None = None
        self._open: tuple[int, tuple[Symbol, ...]] | None = None
        self._statements: list[Statement] = []
        self._blocks: list[Block] = []
        self._symbols: dict[str, Symbol] = {}
        self._snapshots: dict[str, Snapshot] = {}

    def read_line(self, line: str) -> None:
        if not line:
            return
        tokens = self._tokens = _Tokens(line)
        if not self._has_version:
            tokens.expect("sir")
            if (version := tokens.integer()) != VERSION:
                raise ValueError(f"this is version {version} of the text form, not {VERSION}")
            self._has_version = True
        elif self._header is None:
            tokens.expect("ir")
            self._header = tokens.string(), self._symbol_list()
        elif self._open is None:
            tokens.expect("block")
            self._open = tokens.integer(), self._symbol_list() if tokens.next == "(" else ()
            tokens.expect(":")
        elif tokens.next == "block":
            raise ValueError(f"block {self._open[0]} has no terminator")
        elif tokens.next.startswith("#"):
            self._define_snapshot()
        elif (end := self._terminator()) is not None:
            self._blocks.append(Block(*self._open, tuple(self._statements), end))
            self._open, self._statements = None, []
        else:
            self._statements.append(self._statement())
        if tokens.next:
            raise tokens.unexpected("the end of the line")

    def finish(self) -> StatementIR:
        if self._header is None:
            raise IRError("there is no header")
        if self._open is not None:
            raise IRError(f"block {self._open[0]} has no terminator")
        return StatementIR(*self._header, tuple(self._blocks))

    def _terminator(self) -> Terminator | None:
        tokens = self._tokens
        if tokens.accept("jump"):
            return Jump(tokens.integer(), self._symbol_list() if tokens.next else ())
        if tokens.accept("branch"):
            condition = self._symbol()
            tokens.expect(",")
            if_true = tokens.integer()
            tokens.expect(",")
            return Branch(condition, if_true, tokens.integer())
        if tokens.accept("return"):
            return Return(tokens.items(self._symbol, ""))
        return Leave(self._snapshot()) if tokens.accept("leave") else None

    def _statement(self) -> Statement:
        tokens = self._tokens
        outputs: tuple[Symbol, ...] = ()
        if tokens.next.startswith("%"):
            outputs = tokens.items(lambda: self._symbol(defines=True))
            tokens.expect("=")
        kind = tokens.take() if tokens.next in ("@call", "@method", "@layer") else "op"
        target: Any
        if kind == "@layer":
            target = self._object(Reference)
        elif kind == "op":
            target = self._object(Op) if tokens.next.startswith("$") else get_op(tokens.word())
        else:
            target = tokens.string()
        tokens.expect("(")
        inputs = tokens.items(self._symbol, ";", ")")
        attrs = tokens.items(self._attribute) if tokens.accept(";") else ()
        tokens.expect(")")
        snapshot = self._snapshot() if tokens.accept("else") else None
        stack = tokens.items(self._frame) if tokens.accept("at") else ()

        if kind == "op":
            return ApiStatement(target, inputs, outputs, attrs, stack, snapshot)
        settings = dict(attrs)
        keywords = () if kind == "@call" else settings.pop("keywords", ())
        if settings:
            raise ValueError(f"{kind} has no attribute {next(iter(settings))!r}")
        if type(keywords) is not tuple or any(type(each) is not str for each in keywords):
            raise ValueError("keywords must be a tuple of strings")
        if kind == "@call":
            return CallStatement(target, inputs, outputs, stack, snapshot)
        if kind == "@method":
            return MethodStatement(target, inputs, outputs, keywords, stack, snapshot)
        return LayerStatement(target, inputs, outputs, keywords, stack, snapshot)

    def _frame(self) -> SourceFrame:
        filename = self._tokens.string()
        self._tokens.expect(":")
        return SourceFrame(filename, self._tokens.integer(), self._tokens.word())

    def _define_snapshot(self) -> None:
        tokens = self._tokens
        name = tokens.take()
        if name in self._snapshots:
            raise ValueError(f"snapshot {name} is defined twice")
        for token in ("=", "snapshot", "("):
            tokens.expect(token)
        values = tokens.items(self._symbol, ";")
        tokens.expect(";")
        self._snapshots[name] = Snapshot(values, self._object(object))
        tokens.expect(")")

    def _snapshot(self) -> Snapshot:
        name = self._tokens.starting("#", "a snapshot")
        if name not in self._snapshots:
            raise ValueError(f"snapshot {name} is not defined")
        return self._snapshots[name]

    def _symbol_list(self) -> tuple[Symbol, ...]:
        return self._tokens.bracketed(lambda: self._tokens.items(self._symbol, ")"))

    def _symbol(self, defines: bool = False) -> Symbol:
        name = self._tokens.starting("%", "a symbol")[1:]
        if name.startswith('"'):
            name = json.loads(name)
        if self._tokens.accept(":"):
            self._symbols[name] = Symbol(name, self._type())
        elif defines or name not in self._symbols:
            self._symbols[name] = Symbol(name)
        return self._symbols[name]

    def _type(self) -> MetaTensor:
        tokens = self._tokens
        dtype: Any
        shape: list[DimExpr] = []
        value = None
        if tokens.accept("py.object"):
            dtype, kind = object, ValueKind.OBJECT
        elif tokens.next in _PYTHON_TYPES:
            dtype, kind = _PYTHON_TYPES[tokens.take()], ValueKind.PYTHON_SCALAR
            if tokens.next.startswith("["):
                value = DimExpr.parse(tokens.take()[1:-1])
        else:
            kind = ValueKind.SELECTED_ROWS if tokens.accept("rows") else ValueKind.ARRAY
            dtype = self._dtype()
            if kind is ValueKind.ARRAY and not tokens.next.startswith("["):
                kind = ValueKind.NUMPY_SCALAR
            else:
                shape = _sizes(tokens.starting("[", "a shape")[1:-1])
        layout = DataLayout(tokens.word()) if tokens.accept("/") else DataLayout.C
        place = Place()
        if tokens.next.startswith("@"):
            backend = Backend(tokens.take()[1:])
            tokens.expect(":")
            place = Place(backend, tokens.integer())
        return MetaTensor(dtype, shape, layout, place, kind, value)

    def _dtype(self) -> np.dtype[Any]:
        if self._tokens.next.startswith("$"):
            dtype: np.dtype[Any] = self._object(np.dtype)
            return dtype
        if self._tokens.next not in _DTYPES:
            raise self._tokens.unexpected("a dtype")
        return _DTYPES[self._tokens.take()]

    def _attribute(self) -> tuple[str, object]:
        name = self._tokens.word()
        self._tokens.expect("=")
        return name, self._literal(0)

    def _literal(self, depth: int) -> Any:
        tokens = self._tokens
        token = tokens.next
        if token == "(":
            if depth >= MAX_LITERAL_DEPTH:
                raise ValueError(f"a literal is nested more than {MAX_LITERAL_DEPTH} deep")
            return tokens.bracketed(lambda: tokens.items(lambda: self._literal(depth + 1), ")"))
        if token.startswith("$"):
            return self._object(object)
        if token.startswith('"'):
            return tokens.string()
        if tokens.accept("type"):
            return tokens.bracketed(self._type)
        if tokens.accept("dtype"):
            return tokens.bracketed(self._dtype)
        if tokens.accept("bits"):
            digits = tokens.bracketed(lambda: tokens.starting("0x", "16 hexadecimal digits"))
            return struct.unpack(">d", bytes.fromhex(digits[2:]))[0]
        if token in _DTYPES:
            dtype = self._dtype()
            with np.errstate(over="raise"):
                return dtype.type(tokens.bracketed(self._number))
        return self._number()

    def _number(self) -> object:
        tokens = self._tokens
        if tokens.next in _WORDS:
            return _WORDS[tokens.take()]
        if re.fullmatch(r"-?[0-9]+", tokens.next):
            return tokens.integer()
        if not re.fullmatch(r"-?(inf|[0-9]++(\.[0-9]++)?(e[+-]?[0-9]++)?)", tokens.next):
            raise tokens.unexpected("a literal")
        return float(tokens.take())

    def _object(self, kind: type) -> Any:
        index = int(self._tokens.starting("$", "an index into the side table")[1:])
        if index >= len(self._objects):
            raise ValueError(f"${index} is past the side table's {len(self._objects)} objects")
        value = self._objects[index]
        if not isinstance(value, kind):
            raise ValueError(f"${index} must be a {kind.__name__}, not {type(value).__name__}")
        return value


def _sizes(text: str) -> list[DimExpr]:
    """Split at the commas that are outside brackets."""
    if not text.strip():
        return []
    sizes, depth, start = [], 0, 0
    for match in re.finditer(r"[(),]", text):
        depth += {"(": 1, ")": -1, ",": 0}[match[0]]
        if match[0] == "," and depth == 0:
            sizes.append(DimExpr.parse(text[start : match.start()]))
            start = match.end()
    return [*sizes, DimExpr.parse(text[start:])]
