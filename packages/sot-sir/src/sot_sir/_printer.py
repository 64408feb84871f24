"""The text form. The README gives its grammar."""

from __future__ import annotations

import json
import math
import re
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from sot_infermeta import DataLayout, MetaTensor, Op, Place, ValueKind, all_ops

from ._errors import IRError
from ._ir import Block, Branch, Jump, Return, StatementIR, Terminator
from ._statements import ApiStatement, CallStatement, LayerStatement, MethodStatement, Statement
from ._values import Snapshot, Symbol, is_plain_dtype, is_plain_scalar

VERSION = 1
MAX_LITERAL_DEPTH = 32
PYTHON_TYPE_NAMES = {"b": "py.bool", "i": "py.int", "f": "py.float"}

_BARE_NAME = re.compile(r"[A-Za-z0-9_.]+")


def to_text(ir: StatementIR, objects: list[object] | None = None) -> str:
    """Print `ir`. A live object prints as `$k`, its index in `objects`, to which it is added."""
    printer = Printer([] if objects is None else objects)
    lines = [f"sir {VERSION}", printer.header(ir)]
    for block in ir.blocks:
        lines += printer.block(block)
    return "\n".join(lines) + "\n"


class Printer:
    def __init__(self, objects: list[object], *, stacks: bool = True) -> None:
        self._objects = objects
        self._stacks = stacks
        self._indices = {id(value): index for index, value in enumerate(objects)}
        self._built_in = set(all_ops())
        self._introduced: set[str] = set()
        self._snapshots: dict[Snapshot, int] = {}
        self._lines: list[str] = []

    def header(self, ir: StatementIR) -> str:
        return f"ir {json.dumps(ir.name)}({self._definitions(ir.inputs)})"

    def block(self, block: Block) -> list[str]:
        params = f"({self._definitions(block.params)})" if block.params else ""
        self._lines = [f"block {block.label}{params}:"]
        for statement in block.statements:
            self._lines.append("  " + self._statement(statement))
        self._lines.append("  " + self._terminator(block.terminator))
        return self._lines

    def _statement(self, statement: Statement) -> str:
        # A new snapshot takes a line of its own first, so it is printed before the rest.
        leave = "" if statement.snapshot is None else f" else {self._snapshot(statement.snapshot)}"
        arguments = self._uses(statement.inputs)
        attrs: Iterable[tuple[str, Any]] = ()
        if isinstance(statement, ApiStatement):
            target, attrs = self._op(statement.op), statement.attrs
        elif isinstance(statement, CallStatement):
            target = f"@call {json.dumps(statement.name)}"
        elif isinstance(statement, MethodStatement | LayerStatement):
            if isinstance(statement, MethodStatement):
                target = f"@method {json.dumps(statement.name)}"
            else:
                target = f"@layer {self._object(statement.layer)}"
            attrs = [("keywords", tuple(statement.keywords))] if statement.keywords else []
        else:
            raise IRError(f"{type(statement).__name__} is not one of the four kinds of statement")

        literal = self._object if target == "object" else self._literal
        settings = ", ".join(f"{_word(name)}={literal(value)}" for name, value in attrs)
        text = f"{target}({arguments}{'; ' * bool(settings)}{settings}){leave}"
        if statement.outputs:
            text = f"{self._definitions(statement.outputs)} = {text}"
        if statement.stack and self._stacks:
            text += " at " + ", ".join(
                f"{json.dumps(frame.filename)}:{frame.line} {_word(frame.function)}"
                for frame in statement.stack
            )
        return text

    def _terminator(self, end: Terminator) -> str:
        if isinstance(end, Jump):
            return f"jump {end.target}" + (f"({self._uses(end.args)})" if end.args else "")
        if isinstance(end, Branch):
            return f"branch {self._uses(end.operands)}, {end.if_true}, {end.if_false}"
        if isinstance(end, Return):
            return f"return {self._uses(end.values)}".rstrip()
        return f"leave {self._snapshot(end.snapshot)}"

    def _snapshot(self, snapshot: Snapshot) -> str:
        if snapshot not in self._snapshots:
            number = self._snapshots[snapshot] = len(self._snapshots)
            values, token = self._uses(snapshot.values), self._object(snapshot.token)
            self._lines.append(f"  #{number} = snapshot({values}; {token})")
        return f"#{self._snapshots[snapshot]}"

    def _op(self, op: Op) -> str:
        return op.name if op in self._built_in else self._object(op)

    def _definitions(self, symbols: Iterable[Symbol]) -> str:
        return ", ".join(self._symbol(symbol, typed=True) for symbol in symbols)

    def _uses(self, symbols: Iterable[Symbol]) -> str:
        # A free symbol has no definition, so its first use carries its type.
        return ", ".join(self._symbol(each, each.name not in self._introduced) for each in symbols)

    def _symbol(self, symbol: Symbol, typed: bool) -> str:
        self._introduced.add(symbol.name)
        name = symbol.name if _BARE_NAME.fullmatch(symbol.name) else json.dumps(symbol.name)
        return f"%{name}: {self._type(symbol.type)}" if typed and symbol.type else f"%{name}"

    def _type(self, meta: MetaTensor) -> str:
        if meta.kind is ValueKind.PYTHON_SCALAR:
            text = PYTHON_TYPE_NAMES[meta.dtype.kind]
            if meta.value is not None:
                text += f"[{meta.value}]"
        elif meta.kind is ValueKind.OBJECT:
            text = "py.object"
        else:
            text = self._dtype(meta.dtype)
            if meta.kind is not ValueKind.NUMPY_SCALAR:
                text += f"[{', '.join(map(str, meta.shape))}]"
            if meta.kind is ValueKind.SELECTED_ROWS:
                text = "rows " + text
        if meta.layout is not DataLayout.C:
            text += f"/{meta.layout.value}"
        return text if meta.place == Place() else f"{text}@{meta.place}"

    def _dtype(self, dtype: np.dtype[Any]) -> str:
        if not is_plain_dtype(dtype):
            return self._object(dtype)
        # `long` and `long long` may share the name int64.
        return dtype.name if np.dtype(dtype.name).char == dtype.char else dtype.type.__name__

    def _literal(self, value: Any, depth: int = 0) -> str:
        kind = type(value)
        if value is None or kind is bool or (kind is int and value.bit_length() <= 128):
            return repr(value)
        if kind is str:
            return json.dumps(value)
        if kind is float:
            return f"bits(0x{struct.pack('>d', value).hex()})" if math.isnan(value) else repr(value)
        if kind is tuple and depth < MAX_LITERAL_DEPTH:
            return f"({', '.join(self._literal(item, depth + 1) for item in value)})"
        if kind is MetaTensor:
            return f"type({self._type(value)})"
        if issubclass(kind, np.dtype):
            return f"dtype({self._dtype(value)})"
        if issubclass(kind, np.generic) and is_plain_scalar(value) and not np.isnan(value):
            return f"{self._dtype(value.dtype)}({self._literal(value.item())})"
        return self._object(value)

    def _object(self, value: object) -> str:
        if id(value) not in self._indices:
            self._indices[id(value)] = len(self._objects)
            self._objects.append(value)
        return f"${self._indices[id(value)]}"


def _word(text: str) -> str:
    return text if text.isascii() and text.isidentifier() else json.dumps(text)
