"""The reference interpreter, which defines what an IR means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sot_infermeta import (
    Effect,
    KernelContext,
    MetaTensor,
    Scope,
    build_phi_context,
    build_scope,
)

from ._errors import IRError
from ._factory import StatementIRFactory
from ._ir import Block, Branch, Jump, Return, StatementIR
from ._statements import ApiStatement, CallStatement, LayerStatement, MethodStatement, Statement
from ._values import Snapshot, Symbol

MAX_CALL_DEPTH = 100


class Left(Exception):
    """The IR was left early, with `values` for the symbols of `snapshot`.

    `error` is what an opaque statement raised. If it is None, the work since the snapshot had no
    visible effect and is to be redone; `__cause__` then tells why a statement gave up.
    """

    def __init__(
        self, snapshot: Snapshot, values: tuple[Any, ...], error: Exception | None = None
    ) -> None:
        super().__init__(snapshot, values, error)
        self.snapshot = snapshot
        self.values = values
        self.error = error

    def __str__(self) -> str:
        reason = self.error or self.__cause__
        return "the IR was left by a snapshot" + (f": {reason!r}" if reason else "")


def interpret(
    ir: StatementIR, args: Sequence[object], factory: StatementIRFactory | None = None
) -> tuple[Any, ...]:
    """Run a checked IR with NumPy and give its outputs, or raise `Left`.

    A statement that fails leaves by its snapshot, or else by that of the call that it is in.
    With neither, its exception passes through.
    """
    if len(args) != len(ir.inputs):
        raise TypeError(f"{ir.name!r} takes {len(ir.inputs)} arguments, got {len(args)}")
    for symbol, value in zip(ir.inputs, args, strict=True):
        if symbol.type is not None and not symbol.type.describes(value):
            raise TypeError(f"%{symbol} must be {symbol.type}, got {MetaTensor.of(value)}")
    try:
        return _Activation(ir, factory, 0).run(args)
    except _Failure as failure:
        error = failure.error
    raise error  # outside the handler, so that `_Failure` is not its context


class _Failure(Exception):
    """A statement's exception, on its way to a snapshot."""

    def __init__(self, error: Exception, opaque: bool) -> None:
        self.error = error
        self.opaque = opaque


class _Activation:
    """One run of one IR, with a variable for each symbol."""

    def __init__(self, ir: StatementIR, factory: StatementIRFactory | None, depth: int) -> None:
        self._ir = ir
        self._factory = factory
        self._depth = depth
        self._scope = Scope()
        self._variables = build_scope(Block(0, ir.inputs, (), Return()), self._scope)
        for block in ir.blocks:
            build_scope(block, self._scope, self._variables)

    def run(self, args: Sequence[object]) -> tuple[Any, ...]:
        self._write(self._ir.inputs, args)
        block = self._ir.blocks[0]
        while True:
            for statement in block.statements:
                try:
                    self._execute(statement)
                except _Failure as failure:
                    if statement.snapshot is None:
                        raise
                    values = self._read(statement.snapshot.values)
                    error = failure.error if failure.opaque else None
                    raise Left(statement.snapshot, values, error) from failure.error

            end = block.terminator
            values = self._read(end.operands)
            if isinstance(end, Jump):
                block = self._ir.block(end.target)
                self._write(block.params, values)
            elif isinstance(end, Branch):
                block = self._ir.block(end.if_true if values[0] else end.if_false)
            elif isinstance(end, Return):
                return values
            else:
                raise Left(end.snapshot, values)

    def _execute(self, statement: Statement) -> None:
        args = self._read(statement.inputs)
        if isinstance(statement, ApiStatement):
            context = KernelContext()
            kernel = build_phi_context(context, statement, self._scope, self._variables)
            try:
                kernel(context)
            except Exception as error:
                raise _Failure(error, Effect.OPAQUE in statement.effects) from None
        elif isinstance(statement, CallStatement):
            self._write(statement.outputs, self._enter(statement.name).run(args))
        elif isinstance(statement, MethodStatement | LayerStatement):
            try:
                results = _call_object(statement, args)
            except Exception as error:
                raise _Failure(error, opaque=True) from None
            self._write(statement.outputs, results)
        else:
            raise IRError(f"{type(statement).__name__} is not one of the four kinds of statement")

    def _enter(self, name: str) -> _Activation:
        if self._factory is None or name not in self._factory:
            raise IRError(f"{self._ir.name!r} calls {name!r}: pass the factory that holds it")
        if self._depth >= MAX_CALL_DEPTH:
            raise IRError(f"calls of {name!r} are nested more than {MAX_CALL_DEPTH} deep")
        return _Activation(self._factory[name], self._factory, self._depth + 1)

    def _read(self, symbols: Sequence[Symbol]) -> tuple[Any, ...]:
        for symbol in symbols:
            if symbol not in self._variables.names or not self._variables[symbol].is_set:
                raise IRError(f"in {self._ir.name!r}: %{symbol} is used before it is defined")
        return tuple([self._variables[symbol].get() for symbol in symbols])

    def _write(self, symbols: Sequence[Symbol], values: Sequence[object]) -> None:
        if len(symbols) != len(values):
            raise IRError(f"in {self._ir.name!r}: {len(values)} values for {len(symbols)} symbols")
        for symbol, value in zip(symbols, values, strict=True):
            self._variables[symbol].set(value)


def _call_object(
    statement: MethodStatement | LayerStatement, args: tuple[Any, ...]
) -> tuple[Any, ...]:
    if isinstance(statement, MethodStatement):
        callee, args = getattr(args[0], statement.name), args[1:]
    else:
        callee = statement.layer()
    split = len(args) - len(statement.keywords)
    result = callee(*args[:split], **dict(zip(statement.keywords, args[split:], strict=True)))
    count = len(statement.outputs)
    if count <= 1:
        return (result,)[:count]
    results = tuple(result)
    if len(results) != count:
        raise ValueError(f"expected {count} results to unpack, got {len(results)}")
    return results
