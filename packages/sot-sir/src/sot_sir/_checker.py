"""The rules that a valid IR keeps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations

from sot_infermeta import DataLayout, MetaTensor, OpCategory, ValueKind
from sot_symbolic import DimExpr, ExpressionLimitError

from ._errors import IRError
from ._factory import StatementIRFactory
from ._flow import Dominators
from ._ir import Block, Branch, Jump, Return, StatementIR
from ._statements import ApiStatement, CallStatement, LayerStatement, MethodStatement, Statement
from ._values import Reference, Symbol, is_scalar


def check(ir: StatementIR, factory: StatementIRFactory | None = None) -> None:
    """Raise `IRError` unless `ir` is well formed and well typed.

    Given `factory`, the IRs that it calls are checked too. Symbols with no type pass any type rule.
    """
    if not isinstance(ir, StatementIR):
        raise TypeError(f"expected a StatementIR, got {type(ir).__name__}")
    programs, seen = [ir], {ir.name}
    for program in programs:  # grows as calls are found
        _Checker(program, factory).run()
        if factory is not None:
            for statement in program.statements:
                if isinstance(statement, CallStatement) and statement.name not in seen:
                    seen.add(statement.name)
                    programs.append(factory[statement.name])


class _Checker:
    def __init__(self, ir: StatementIR, factory: StatementIRFactory | None) -> None:
        self._ir = ir
        self._factory = factory
        self._defined: dict[str, tuple[Symbol, int]] = {}
        self._label = ir.blocks[0].label
        self._place = ""
        self._snapshots: set[int] = set()  # those seen in this block
        self._returned = ir.outputs

    def run(self) -> None:
        try:
            self._dominators = Dominators(self._ir)
            if self._ir.blocks[0].params:
                raise IRError("the entry block has parameters")
            self._define(self._ir.inputs)
            for block in self._ir.blocks:
                self._check_block(block)
        except IRError as error:
            raise IRError(f"in {self._ir.name!r}{self._place}: {error}") from error.__cause__

    def _check_block(self, block: Block) -> None:
        self._label, self._place = block.label, f", block {block.label}"
        self._snapshots.clear()
        self._define(block.params)
        for position, statement in enumerate(block.statements):
            self._place = f", block {block.label}, statement {position}"
            self._check_statement(statement)

        self._place = f", at the end of block {block.label}"
        end = block.terminator
        self._use(end.operands)
        if isinstance(end, Jump):
            _check_passing(end.args, self._ir.block(end.target).params, f"block {end.target}")
        elif isinstance(end, Branch):
            condition = end.condition.type
            if condition and not (is_scalar(end.condition) and condition.dtype.kind == "b"):
                raise IRError(f"the condition %{end.condition} is {condition}, not a bool scalar")
            for target in end.successors:
                if self._ir.block(target).params:
                    raise IRError(f"a branch goes to block {target}, which has parameters")
        elif isinstance(end, Return) and len(end.values) != len(self._returned):
            raise IRError(
                f"it returns {len(end.values)} values, but another block {len(self._returned)}"
            )

    def _check_statement(self, statement: Statement) -> None:
        if not isinstance(statement, Statement):
            raise IRError(f"expected a Statement, found {type(statement).__name__}")
        self._use(statement.inputs)
        if statement.snapshot is not None and id(statement.snapshot) not in self._snapshots:
            self._snapshots.add(id(statement.snapshot))
            self._use(statement.snapshot.values)
        self._define(statement.outputs)

        if isinstance(statement, ApiStatement):
            _check_op(statement)
        elif isinstance(statement, MethodStatement):
            if not statement.inputs:
                raise IRError(f"the method {statement.name!r} has no receiver")
            _check_keywords(statement.keywords, len(statement.inputs) - 1)
            for symbol in (*statement.inputs, *statement.outputs):
                if symbol.type and symbol.type.kind is not ValueKind.OBJECT:
                    raise IRError(f"a method works on objects, but %{symbol} is {symbol.type}")
        elif isinstance(statement, LayerStatement):
            if not isinstance(statement.layer, Reference):
                raise IRError(f"a layer is a Reference, not {type(statement.layer).__name__}")
            _check_keywords(statement.keywords, len(statement.inputs))
        elif isinstance(statement, CallStatement) and self._factory is not None:
            if statement.name not in self._factory:
                raise IRError(f"the factory has no IR named {statement.name!r}")
            callee = self._factory[statement.name]
            _check_passing(statement.inputs, callee.inputs, repr(callee.name))
            for block in callee.blocks:
                if isinstance(block.terminator, Return):
                    _check_passing(block.terminator.values, statement.outputs, "the caller")

    def _define(self, symbols: Iterable[Symbol]) -> None:
        for symbol in _only_symbols(symbols):
            if symbol.name in self._defined:
                raise IRError(f"%{symbol} is defined twice")
            self._defined[symbol.name] = symbol, self._label

    def _use(self, symbols: Iterable[Symbol]) -> None:
        for symbol in _only_symbols(symbols):
            if symbol.name not in self._defined:
                raise IRError(f"%{symbol} is used before it is defined")
            definition, home = self._defined[symbol.name]
            if not self._dominators.dominates(home, self._label):
                raise IRError(f"%{symbol} is defined in block {home}, which some paths here miss")
            if symbol is not definition and symbol.type != definition.type:
                raise IRError(f"%{symbol} is used as {symbol.type} but is {definition.type}")


def _only_symbols(values: Iterable[object]) -> Iterable[Symbol]:
    for value in values:
        if not isinstance(value, Symbol):
            raise IRError(f"expected a Symbol, found {type(value).__name__}")
        if not isinstance(value.name, str) or not value.name:
            raise IRError(f"a symbol's name is a non-empty string, not {value.name!r}")
        if not isinstance(value.type, MetaTensor | None):
            raise IRError(f"%{value} has a {type(value.type).__name__} for its type")
        yield value


def _check_keywords(keywords: Sequence[str], n_arguments: int) -> None:
    if len(keywords) > n_arguments or len(set(keywords)) != len(keywords):
        raise IRError(f"the keywords {keywords} must be distinct and name the last arguments")


def _check_passing(values: Sequence[Symbol], params: Sequence[Symbol], receiver: str) -> None:
    if len(values) != len(params):
        raise IRError(f"{len(values)} values are passed to {receiver}, which takes {len(params)}")
    for value, param in zip(values, _only_symbols(params), strict=True):
        given, wanted = value.type, param.type
        if given is None or wanted is None:
            continue
        # A symbolic size may be rebound by the jump, so only constants can be compared.
        if not (
            _same_representation(given, wanted)
            and _layout_follows(given, wanted)
            and all(
                ours == theirs or ours.constant is None or theirs.constant is None
                for ours, theirs in zip(given.shape, wanted.shape, strict=True)
            )
        ):
            raise IRError(f"%{value} is {given}, but {receiver} takes %{param}, {wanted}")


def _check_op(statement: ApiStatement) -> None:
    op = statement.op
    operands = [symbol.type for symbol in statement.inputs if symbol.type is not None]
    if len(operands) != len(statement.inputs):
        return
    try:
        listed = bool(op.schema.outputs) and op.schema.outputs[-1].is_list
        count = len(statement.outputs) if listed else None
        results = op.infer(operands, dict(statement.attrs), n_outputs=count)
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise IRError(f"{op.name} rejects its operands: {error}") from error
    if len(results) != len(statement.outputs):
        raise IRError(f"{op.name} has {len(results)} outputs, not {len(statement.outputs)}")

    for output, inferred in zip(statement.outputs, results, strict=True):
        declared = output.type
        if declared is not None and not (
            _same_representation(inferred, declared)
            and _layout_follows(inferred, declared)
            and not any(map(_differ, inferred.shape, declared.shape))
        ):
            raise IRError(f"%{output} is declared {declared}, but {op.name} gives {inferred}")

    if op.category is OpCategory.ELEMENTWISE:
        for one, other in combinations(operands, 2):
            for ours, theirs in zip(one.shape[::-1], other.shape[::-1], strict=False):
                if ours != 1 and theirs != 1 and _differ(ours, theirs):
                    raise IRError(f"{op.name} mixes the sizes {ours} and {theirs} on one axis")


def _same_representation(one: MetaTensor, other: MetaTensor) -> bool:
    return (one.kind, one.dtype, one.ndim, one.place) == (
        other.kind,
        other.dtype,
        other.ndim,
        other.place,
    )


def _layout_follows(known: MetaTensor, claimed: MetaTensor) -> bool:
    if known.layout.implies(claimed.layout):
        return True
    long_axes = min(sum(size != 1 for size in each.shape) for each in (known, claimed))
    contiguous = known.layout in (DataLayout.C, DataLayout.F)
    return long_axes == 0 or (
        long_axes == 1 and (contiguous or claimed.layout is DataLayout.ORDERED)
    )


def _differ(one: DimExpr, other: DimExpr) -> bool:
    try:
        return one != other and (one - other).constant is not None
    except ExpressionLimitError:
        return False
