"""A loop of scalar code, sorted into what never changes, what moves evenly, and the rest."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

import numpy as np

from sot_infermeta import DataLayout, Effect, ValueKind
from sot_runtime._lower.kernels.ops import NATIVE_DTYPES
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, Block, Branch, Loop, Overlap, Statement, Symbol
from sot_symbolic import DimExpr, ExpressionLimitError

from .program import Program

# Forms cannot overflow within so many trips, while their leaves are within these limits.
MAX_TRIPS = 1 << 18
WIDE_LIMIT, NARROW_LIMIT = 1 << 44, 1 << 30
_MAX_STATEMENTS = 400
_LEAST_PERIOD = 16  # of `i % n`, below which the runs between two wraps are too short to pay

_ZERO = DimExpr.of(0)
_ON_ARRAYS = ("load", "store", "dim", "writeable", "select")
_HARMLESS = Effect.EXITS | Effect.WARNS
SIGNS = {"py_add": 1, "add": 1, "py_sub": -1, "subtract": -1}
# For `a < b` and the like: the sign of `b - a`, and the least that it then is.
_ORDERS = {"py_lt": (1, 1), "py_le": (1, 0), "py_gt": (-1, 1), "py_ge": (-1, 0)}


@dataclass(frozen=True, slots=True)
class Form:
    """An int that is `start + slope * trip`. Both are in terms of values known before trip 0."""

    start: DimExpr
    slope: DimExpr = _ZERO

    def plus(self, other: Form | int, times: int = 1) -> Form:
        if isinstance(other, int):
            return Form(self.start + other, self.slope)
        return Form(self.start + other.start * times, self.slope + other.slope * times)

    def times(self, factor: DimExpr | int) -> Form:
        return Form(self.start * factor, self.slope * factor)


class Cell(NamedTuple):
    """An element whose indices all have forms."""

    array: Symbol
    indices: tuple[Form, ...]


def is_number(symbol: Symbol) -> bool:
    type_ = type_of(symbol)
    is_scalar = type_.kind in (ValueKind.PYTHON_SCALAR, ValueKind.NUMPY_SCALAR)
    return is_scalar and type_.dtype in NATIVE_DTYPES


def is_scalar_code(statement: Statement) -> TypeGuard[ApiStatement]:
    if not isinstance(statement, ApiStatement) or statement.op.name == "ufunc":
        return False
    if statement.op.name in _ON_ARRAYS:
        return type_of(statement.inputs[0]).dtype in NATIVE_DTYPES
    numbers = all(map(is_number, (*statement.inputs, *statement.outputs)))
    return numbers and not statement.effects & ~_HARMLESS


def is_scalar_loop(program: Program, loop: Loop) -> bool:
    """Whether it counts its trips, and has only a moderate amount of scalar code at any depth."""
    blocks = program.blocks_in(loop) if loop.induction_variables else []
    statements = [statement for block in blocks for statement in block.statements]
    return (
        0 < len(statements) <= _MAX_STATEMENTS
        and all(is_number(param) for block in blocks for param in block.params)
        and all(map(is_scalar_code, statements))
    )


def indices_of(access: ApiStatement) -> tuple[Symbol, ...]:
    return access.inputs[1 if access.op.name == "load" else 2 :]


def on_roots(program: Program, block: Block) -> Iterator[ApiStatement]:
    """The statements with `a[i][j]` turned into `a[i, j]`, and with no polls."""
    for statement in block.statements:
        assert isinstance(statement, ApiStatement)
        if (name := statement.op.name) in ("select", "poll"):
            continue
        while name in _ON_ARRAYS and (view := program.made_by(statement.inputs[0], "select")):
            (parent, position), axis = view.inputs, view.attr("axis")
            operands, attrs = list(statement.inputs[1:]), statement.attrs
            if name in ("load", "store"):
                operands.insert(axis + (name == "store"), position)
            elif name == "dim":
                attrs = (("axis", statement.attr("axis") + (statement.attr("axis") >= axis)),)
            statement = replace(statement, inputs=(parent, *operands), attrs=attrs)
        yield statement


class Body:
    """What is left to do on each trip, once `before` has run and `conditions` are known to hold.

    The loop must be one that `is_scalar_loop` accepts.
    """

    def __init__(self, program: Program, loop: Loop) -> None:
        self.program, self.loop = program, loop
        self.blocks = program.blocks_in(loop)
        self.labels = {block.label for block in self.blocks}
        self.before: list[ApiStatement] = []  # to run once, with the values of trip 0
        self.same: dict[Symbol, Symbol] = {}  # results of repeats of those
        self.forms: dict[Symbol, Form] = {}  # of the ints that move evenly
        self.conditions: list[Form] = []  # none of these is negative on any trip
        self.apart: dict[tuple[Symbol, Symbol], None] = {}  # arrays that share no memory
        self.distinct: list[Symbol] = []  # arrays in which no two elements share memory
        self.leaves: dict[str, Symbol] = {}
        self.bounds: dict[str, tuple[int, int]] = {}  # which each leaf that matters must keep to
        self.decided: dict[int, int] = {}  # branches that the conditions keep in the loop
        self.statements: dict[int, list[ApiStatement]] = {}
        self._changing = {param for block in self.blocks for param in block.params}
        self._tests: list[Form] = []  # the conditions that come of those branches
        self._firsts: dict[Hashable, Symbol] = {}

        self._code = code = {block.label: list(self._to_sort(block)) for block in self.blocks}
        self.stored = list(dict.fromkeys(self._written()))
        self._indexing = {
            s.inputs[0] for each in code.values() for s in each if s.op.name == "index"
        }
        for variable in loop.induction_variables:
            start, step = self._leaf(variable.symbol), self._leaf(variable.step)
            self._define(variable.symbol, Form(start, step * variable.sign))
        self.carried = [param for param in self.blocks[0].params if param not in self.forms]
        for block in self.blocks:
            self.statements[block.label] = [s for s in code[block.label] if self._remains(s)]
            self._decide_exit(block)
        self._drop_unused()

    def __iter__(self) -> Iterator[ApiStatement]:
        return (statement for each in self.statements.values() for statement in each)

    @property
    def size(self) -> int:
        return sum(map(len, self.statements.values()))

    def code_of(self, block: Block) -> Iterator[Statement]:
        """All that a trip does in the block, whatever is known before the loop."""
        return iter(self._code[block.label])

    def is_invariant(self, symbol: Symbol) -> bool:
        return symbol not in self._changing

    def successors(self, block: Block) -> tuple[int, ...]:
        decided = self.decided.get(block.label)
        return block.terminator.successors if decided is None else (decided,)

    def form(self, symbol: Symbol) -> Form | None:
        if self.is_invariant(symbol) and type_of(symbol).dtype.kind == "i":
            return Form(self._leaf(symbol))
        return self.forms.get(symbol)

    def cell(self, access: ApiStatement) -> Cell | None:
        forms = [form for index in indices_of(access) if (form := self.form(index))]
        is_cell = len(forms) == len(indices_of(access))
        return Cell(access.inputs[0], tuple(forms)) if is_cell else None

    def keep_apart(self, array: Symbol, others: Sequence[Symbol], *, likely: bool) -> bool:
        """Demand that `array` shares no memory with `others`, if `likely` only if that is so."""
        overlaps = {other: self.program.aliases.overlap(array, other) for other in others}
        if likely and Overlap.POSSIBLE in overlaps.values():
            return False
        for other, overlap in overlaps.items():
            if overlap is not Overlap.NEVER and (other, array) not in self.apart:
                self.apart[array, other] = None
        return True

    def keep_distinct(self, array: Symbol) -> None:
        if type_of(array).layout not in (DataLayout.C, DataLayout.F):
            self.distinct.append(array)

    @property
    def most_trips(self) -> float:
        """As far as constants decide it."""
        firsts = {
            variable.symbol.name: int(first)
            for variable in self.loop.induction_variables
            if (first := self.program.constant(variable.initial)) is not None
        }
        limits = (
            form.start.evaluate(firsts) // -slope + 1
            for form in self._tests
            if form.start.symbols <= firsts.keys() and (slope := form.slope.constant or 0) < 0
        )
        return min(limits, default=math.inf)

    def keep_small(self, symbol: Symbol) -> None:
        self.bounds.setdefault(str(self._leaf(symbol)), (-WIDE_LIMIT, WIDE_LIMIT))

    # Sorting the statements

    def _to_sort(self, block: Block) -> Iterator[ApiStatement]:
        return on_roots(self.program, block)

    def _written(self) -> Iterator[Symbol]:
        return (s.inputs[0] for each in self._code.values() for s in each if s.op.name == "store")

    def _remains(self, statement: ApiStatement) -> bool:
        if self._can_hoist(statement):
            self._hoist(statement, tuple(self.same.get(s, s) for s in statement.inputs))
            return False
        self._changing.update(statement.outputs)
        try:
            return not self._find_form(statement)
        except ExpressionLimitError:
            return True

    def _drop_unused(self) -> None:
        """Such as the test of a branch that has been decided."""
        undecided = (block for block in self.blocks if block.label not in self.decided)
        used = {symbol for block in undecided for symbol in block.terminator.operands}
        for statements in reversed(self.statements.values()):
            for place, statement in reversed(list(enumerate(statements))):
                is_silent = statement.snapshot is None and statement.op.name != "store"
                if is_silent and used.isdisjoint(statement.outputs):
                    del statements[place]
                else:
                    used.update(statement.inputs)

    def _can_hoist(self, statement: ApiStatement) -> bool:
        if statement.op.name == "store" or not all(map(self.is_invariant, statement.inputs)):
            return False
        is_load = statement.op.name == "load"
        return not is_load or self.keep_apart(statement.inputs[0], self.stored, likely=True)

    def _hoist(self, statement: ApiStatement, operands: Hashable) -> None:
        key = statement.op.name, operands, repr(statement.attrs)
        for result in statement.outputs:
            if (first := self._firsts.setdefault(key, result)) != result:
                self.same[result] = first
                return
        self.before.append(statement)

    def _leaf(self, symbol: Symbol) -> DimExpr:
        if (constant := self.program.constant(symbol)) is not None:
            return DimExpr.of(int(constant))
        symbol = self.same.get(symbol, symbol)
        self.leaves[symbol.name] = symbol
        return DimExpr.symbol(symbol.name)

    def _find_form(self, statement: ApiStatement) -> bool:
        name = statement.op.name
        if not statement.outputs or any(map(is_array, statement.inputs)):
            return False
        forms = [form for symbol in statement.inputs if (form := self.form(symbol))]
        result, dtype = statement.outputs[0], type_of(statement.outputs[0]).dtype
        if len(forms) < len(statement.inputs) or dtype.kind != "i" or dtype.itemsize < 4:
            return False
        first, last = forms[0], forms[-1]
        if name in SIGNS:
            form = first.plus(last, SIGNS[name])
        elif name in ("py_mul", "multiply") and _ZERO in (first.slope, last.slope):
            form = first.times(last.start) if last.slope == 0 else last.times(first.start)
        elif name in ("py_neg", "cast", "py_cast"):
            form = first.times(-1 if name == "py_neg" else 1)
        elif name == "index" and last.slope == 0:
            return self._define(result, first, first, last.plus(first, -1).plus(-1))
        elif name == "py_mod" and result in self._indexing:
            return self._find_wrap(statement, first, last)
        else:
            return False
        if dtype.itemsize == 8:
            return self._define(result, form)
        limits = np.iinfo(dtype)
        return self._define(result, form, form.plus(-limits.min), form.times(-1).plus(limits.max))

    def _find_wrap(self, statement: ApiStatement, dividend: Form, divisor: Form) -> bool:
        """`i % n` moves as `i` does until it wraps around."""
        is_short = divisor.start.constant is not None and divisor.start.constant < _LEAST_PERIOD
        if dividend.slope not in (1, -1) or divisor.slope != 0 or is_short:
            return False
        self._hoist(statement, (dividend, divisor))
        form = Form(self._leaf(statement.outputs[0]), dividend.slope)
        room = divisor.plus(form, -1).plus(-1)
        return self._define(statement.outputs[0], form, form, room, divisor.plus(-_LEAST_PERIOD))

    def _define(self, symbol: Symbol, form: Form, *conditions: Form) -> bool:
        if not self._admit(form, *conditions):
            return False
        self.forms[symbol] = form
        self.conditions += conditions
        return True

    def _admit(self, *forms: Form) -> bool:
        """Bound the leaves so that these forms cannot overflow and their slopes keep a sign."""
        bounds: dict[str, tuple[int, int]] = {}
        for form in forms:
            limit = NARROW_LIMIT if form.slope.symbols else WIDE_LIMIT
            for name in sorted(form.start.symbols | form.slope.symbols):
                low, high = bounds.get(name) or self.bounds.get(name, (-limit, limit))
                least = 1 if name in form.slope.symbols else -limit
                bounds[name] = max(low, least), min(high, limit)
        for form in forms:
            starts, slopes = form.start.range(bounds), form.slope.range(bounds)
            low, high = (end or 0 for end in slopes)
            reach = max(abs(end or 0) for end in starts) + max(-low, high) * MAX_TRIPS
            if low < 0 <= high or reach >= 1 << 62:
                return False
        self.bounds |= bounds
        return True

    def _decide_exit(self, block: Block) -> None:
        end = block.terminator
        if not isinstance(end, Branch) or self.labels.issuperset(end.successors):
            return
        test = self.program.makers.get(end.condition)
        if test is not None and test.op.name == "choose" and self._is_rising(test.inputs[0]):
            test = self.program.makers.get(test.inputs[1])  # a `range` with a step of either sign
        if test is None or test.op.name not in _ORDERS:
            return
        a, b = map(self.form, test.inputs)
        if a is None or b is None:
            return
        sign, least = _ORDERS[test.op.name]
        margin = b.plus(a, -1).times(sign).plus(-least)
        stays_if_true = end.if_true in self.labels
        margin = margin if stays_if_true else margin.times(-1).plus(-1)
        if self._admit(margin):
            self.conditions.append(margin)
            self._tests.append(margin)
            self.decided[block.label] = end.if_true if stays_if_true else end.if_false

    def _is_rising(self, condition: Symbol) -> bool:
        test = self.program.made_by(condition, "py_gt")
        if test is None or self.program.constant(test.inputs[1]) != 0:
            return False
        return self.bounds.get(test.inputs[0].name, (0, 0))[0] > 0
