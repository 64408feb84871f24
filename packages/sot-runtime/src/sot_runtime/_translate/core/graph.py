"""The IR under construction, with what is known about its symbols."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import Any

from sot_infermeta import MetaTensor, get_op
from sot_runtime._decode import Code
from sot_runtime._native import _frames
from sot_sir import ApiStatement, SourceFrame, Statement, StatementIRBuilder, Symbol, Terminator
from sot_symbolic import Constraints, DimExpr, ExpressionLimitError

from .kinds import Kind
from .state import Frame
from .values import FLOAT, INT, OBJECT, is_python, literal

ENTRY = 0  # this block holds the constants, so that they dominate every use


class Graph:
    def __init__(self, builder: StatementIRBuilder) -> None:
        self.builder = builder
        self.constraints = Constraints()
        self.hints: dict[str, int] = {}  # the inputs' ints and sizes in the call being translated
        self.kinds: dict[Symbol, Kind] = {}  # what objects are expected to be
        self._numbers = itertools.count()
        self._constants: dict[Hashable, Symbol] = {}
        self._source_frames: dict[tuple[Code, int, int], SourceFrame] = {}

    def new_symbol(self, type_: MetaTensor) -> Symbol:
        """Every Python int gets a value, if only its own name, so that it can be a size."""
        name = f"v{next(self._numbers)}"
        if is_python(type_) and type_.dtype == INT.dtype and type_.value is None:
            type_ = type_.replace(value=DimExpr.symbol(name))
        return Symbol(name, type_)

    def new_size(self, at_least: int | None = 0) -> DimExpr:
        size = DimExpr.symbol(f"s{next(self._numbers)}")
        if at_least is not None:
            self.constraints.add_bounds(size, lower=at_least)
        return size

    def hint(self, expr: DimExpr) -> int | None:
        """The value in the call being translated, if the inputs alone decide it."""
        if not all(name in self.hints for name in expr.symbols):
            return None
        try:
            return expr.evaluate(self.hints)
        except ZeroDivisionError:
            return None

    def at_most(self, a: DimExpr | int, b: DimExpr | int) -> bool | None:
        """Whether `a <= b`, if that is plain to see. A full search is too slow to try so often."""
        try:
            low, high = self.constraints.range_of(DimExpr.of(b) - a, search=False)
        except ExpressionLimitError:
            return None
        if low is not None and low >= 0:
            return True
        return False if high is not None and high < 0 else None

    def add(self, block: int, statement: Statement) -> None:
        self.builder.switch_to(block)
        self.builder.add_statement(statement)

    def end(self, block: int, terminator: Terminator) -> None:
        self.builder.switch_to(block)
        self.builder.terminate(terminator)

    def constant(self, value: Any, *, boxed: bool = False) -> Symbol:
        key = boxed, literal(value)
        if key not in self._constants:
            symbol = self.new_symbol(OBJECT if boxed else MetaTensor.of(value))
            op = get_op("object" if boxed else "constant")
            self.add(ENTRY, ApiStatement(op, (), (symbol,), (("value", value),)))
            self._constants[key] = symbol
        return self._constants[key]

    def complex_part(self, given: Symbol, imag: bool) -> Symbol:
        """A part of an input that is guarded to be complex."""
        part = self.new_symbol(FLOAT)
        self.add(ENTRY, ApiStatement(get_op("complex_part"), (given,), (part,), (("imag", imag),)))
        return part

    def call_stack(self, outer: tuple[SourceFrame, ...], frame: Frame) -> tuple[SourceFrame, ...]:
        """What a polyfill does is put down to the line that called it."""
        return (*outer, outer[-1] if outer and frame.is_hidden else self.source_frame(frame))

    def source_frame(self, frame: Frame) -> SourceFrame:
        key = frame.code, id(frame.globals), frame.pc
        if key not in self._source_frames:
            code, instruction = frame.code.original, frame.instruction
            site = _frames.Site(code, frame.globals, instruction.offset)
            self._source_frames[key] = SourceFrame(
                code.co_filename, instruction.line, code.co_name, site
            )
        return self._source_frames[key]
