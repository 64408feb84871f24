"""Turns `x[m] = f(x[m], y[m])` into `x[...] = where(m, f(x, y), x)`, which fuses into one loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sot_infermeta import DataLayout, MetaTensor, OpCategory, get_op

from .._ir import Block, StatementIR
from .._statements import ApiStatement, Statement
from .._values import SourceFrame, Symbol, is_array
from .fuse import last_uses, unboxes_an_operand
from .rewrite import OPAQUE, PINNED_OPS, WARNS, WRITES, with_blocks

# These give a NaN for a NaN and raise no flag. So elements that are not selected go in as NaNs.
_COMPLEX_ARITHMETIC = frozenset({"add", "subtract", "multiply", "square", "negative", "cast"})
_ARITHMETIC = _COMPLEX_ARITHMETIC | {"divide", "reciprocal", "sqrt", "absolute"}
# These never warn. Like those above they cost less than reading their operands from memory.
_QUIET = frozenset(
    """where maximum minimum equal not_equal less less_equal greater greater_equal logical_and
    logical_or logical_not bitwise_and bitwise_or bitwise_xor invert left_shift right_shift floor
    ceil""".split()  # noqa: SIM905
)
_MOST_STATEMENTS = 100
_OBJECT = MetaTensor.of(None)


def merge_masked_updates(
    ir: StatementIR, *, keep_warnings: bool = True, silent: SourceFrame | None = None
) -> StatementIR:
    """Compute on whole arrays what is selected by a mask, changed cheaply, and put back by it.

    The mask must be computed in the same block. Its pass over the array is then paid for anyway,
    whereas a given mask that selects little is quicker to follow.
    """
    if not any(_name(statement) == "place" for statement in ir.statements):
        return ir
    last_use, position, blocks = last_uses(ir), 0, []
    for block in ir.blocks:
        statements: list[Statement] = []
        computed = set[Symbol]()
        for statement in block.statements:
            statements.append(statement)
            if _is_elementwise(statement):
                computed.update(statement.outputs)
            elif _name(statement) == "place" and statement.inputs[2] in computed:
                steps = _steps(statements)
                results = [symbol for step in steps.values() for symbol in step.outputs]
                is_private = all(last_use.get(each.name, 0) <= position for each in results)
                # A step that leaves instead of warning would go back past the others' warnings.
                may_leave = any(step.stack[-1:] == (silent,) for step in steps.values())
                if steps and is_private and not may_leave:
                    _merge(statements, steps, keep_warnings)
            position += 1
        position += 1
        blocks.append(Block(block.label, block.params, tuple(statements), block.terminator))
    return with_blocks(ir, blocks)


def _name(statement: Statement) -> str:
    return statement.op.name if isinstance(statement, ApiStatement) else ""


def _is_elementwise(statement: Statement) -> bool:
    return isinstance(statement, ApiStatement) and statement.op.category is OpCategory.ELEMENTWISE


def _type(symbol: Symbol) -> MetaTensor:
    return symbol.type or _OBJECT


def _varies(symbol: Symbol) -> bool:
    return is_array(symbol) and any(size != 1 for size in _type(symbol).shape)


def _is_cheap(statement: ApiStatement) -> bool:
    name, result = statement.op.name, _type(statement.outputs[0]).dtype
    dtypes = [result, *(_type(each).dtype for each in statement.inputs)]
    kinds = {dtype.kind for dtype in dtypes}
    if np.dtype(np.float16) in dtypes or not kinds <= set("biufc"):
        return False
    if "c" in kinds:
        return name == "where" or (name in _COMPLEX_ARITHMETIC and result.kind == "c")
    if "f" in kinds:
        return name in _QUIET or (name in _ARITHMETIC and result.kind == "f")
    return name in _QUIET or name in _COMPLEX_ARITHMETIC


def _steps(statements: Sequence[Statement]) -> dict[int, ApiStatement]:
    """By position, all that computes what the last statement places. Empty if that will not do."""
    target, values, mask, count = statements[-1].inputs
    rank = _type(mask).ndim
    if _type(target).ndim != rank or _type(target).layout is not DataLayout.C:
        return {}
    wanted, steps = {values}, {}
    for at in reversed(range(max(len(statements) - _MOST_STATEMENTS, 0), len(statements) - 1)):
        each = statements[at]
        if not isinstance(each, ApiStatement):
            break
        if wanted.isdisjoint(each.inputs[:1] if each.op.name == "assign" else each.outputs):
            continue
        steps[at] = each
        wanted.difference_update(each.outputs)
        if each.op.name == "compress":
            source = _type(each.inputs[0])
            is_plain = source.layout is DataLayout.C or source.dtype.kind != "c"
            if each.inputs[1:] != (mask, count) or source.ndim != rank or not is_plain:
                break
        elif each.op.name == "assign":
            wanted.add(each.inputs[1])
        elif _is_elementwise(each) and _is_cheap(each) and _varies(each.outputs[0]):
            wanted.update(filter(_varies, each.inputs))
        else:
            break
        if not wanted:
            return dict(sorted(steps.items()))
    return {}


def _merge(statements: list[Statement], steps: dict[int, ApiStatement], warns: bool) -> None:
    """Replace the steps and the last statement, if all that lies between them can go first."""
    start, place = min(steps), statements[-1]
    snapshot, others = statements[start].snapshot, list[Statement]()
    selected = {symbol for step in steps.values() for symbol in step.outputs}
    visible = OPAQUE | WRITES | (WARNS if warns else 0)
    for at, each in enumerate(statements[start:-1], start):
        if at in steps:
            continue
        if _name(each) == "writeable" and each.inputs[0] in selected:
            others.append(ApiStatement(get_op("constant"), (), each.outputs, (("value", True),)))
            continue
        is_pinned = _name(each) in PINNED_OPS and not (
            isinstance(each, ApiStatement) and unboxes_an_operand(each)
        )
        if each.effects._value_ & visible or is_pinned or not selected.isdisjoint(each.inputs):
            return
        others.append(each.rebind(each.inputs, each.snapshot and snapshot))
    writer = _Writer(place.rebind(place.inputs, snapshot))
    statements[start:] = others + writer.write(list(steps.values()), warns)


class _Writer:
    """Writes the steps anew, on arrays of the mask's shape."""

    def __init__(self, place: Statement) -> None:
        self._place, self._mask = place, place.inputs[2]
        self._statements: list[Statement] = []
        self._nans: dict[np.dtype[Any], Symbol] = {}
        self._hidden: set[Symbol] = set()  # arrays that hold a NaN wherever the mask is false

    def write(self, steps: Sequence[ApiStatement], warns: bool) -> list[Statement]:
        target, values = self._place.inputs[:2]
        # Reading comes first. If it has to end a fusion group, then nothing has warned yet.
        whole = {
            step.outputs[0]: self._hide(step.inputs[0], warns)
            for step in steps
            if step.op.name == "compress"
        }
        for step in steps:
            if step.op.name == "assign":
                whole[step.inputs[0]] = whole[step.inputs[1]]
            elif step.op.name != "compress":
                whole[step.outputs[0]] = self._compute(step, whole, warns)
        blend = self._add("where", (self._mask, whole[values], target), self._spanning(target))
        stack, snapshot = self._place.stack, self._place.snapshot
        assign = ApiStatement(get_op("assign"), (target, blend), (), (), stack, snapshot)
        return [*self._statements, assign]

    def _compute(self, step: ApiStatement, whole: dict[Symbol, Symbol], warns: bool) -> Symbol:
        is_arithmetic = warns and step.op.name in _ARITHMETIC
        operands = [
            self._hide(whole[each], True)
            if each in whole and is_arithmetic and _type(each).dtype.kind in "fc"
            else whole.get(each, each)
            for each in step.inputs
        ]
        result = self._add(step.op.name, operands, self._spanning(step.outputs[0]), step)
        # A real NaN that becomes complex has an imaginary part of 0.
        is_lost = step.op.name == "cast" and _type(result).dtype.kind == "c"
        if is_arithmetic and not is_lost and not self._hidden.isdisjoint(operands):
            self._hidden.add(result)
        return result

    def _hide(self, array: Symbol, warns: bool) -> Symbol:
        if array in self._hidden:
            return array
        dtype = _type(array).dtype
        filler = self._nan(dtype) if warns and dtype.char in "fdFD" else array
        result = self._add("where", (self._mask, array, filler), self._spanning(array))
        if filler is not array:
            self._hidden.add(result)
        return result

    def _nan(self, dtype: np.dtype[Any]) -> Symbol:
        if dtype not in self._nans and dtype.kind == "f":
            nan = dtype.type(np.nan)
            self._nans[dtype] = self._add("constant", (), MetaTensor.of(nan), value=nan)
        elif dtype not in self._nans:
            number = self._add("object", (), _OBJECT, value=dtype.type(complex(np.nan, np.nan)))
            self._nans[dtype] = self._add("cell", (number,), MetaTensor(dtype, (1,)), dtype=dtype)
        return self._nans[dtype]

    def _spanning(self, array: Symbol) -> MetaTensor:
        return _type(self._mask).replace(dtype=_type(array).dtype)

    def _add(
        self,
        op: str,
        inputs: Sequence[Symbol],
        type_: MetaTensor,
        like: ApiStatement | None = None,
        **attrs: Any,
    ) -> Symbol:
        result = Symbol(f"{self._place.inputs[1].name}_{len(self._statements)}", type_)
        named, stack = like.attrs if like else tuple(attrs.items()), (like or self._place).stack
        snapshot = self._place.snapshot if inputs else None
        self._statements.append(
            ApiStatement(get_op(op), tuple(inputs), (result,), named, stack, snapshot)
        )
        return result
