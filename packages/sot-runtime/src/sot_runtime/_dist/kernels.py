"""A fusion group as native code over blocks of any size."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sot_infermeta import DataLayout, MetaTensor, get_op
from sot_runtime._lower.host import compile_program
from sot_runtime._lower.kernels import INSIDE_NUMPY, FloatPolicy
from sot_runtime._lower.kernels.nest import build_nest, statements_of
from sot_runtime._lower.kernels.replay import apply_with_numpy
from sot_runtime._native import _machine
from sot_runtime._options import Options
from sot_runtime._queries import is_array, type_of
from sot_sir import (
    ApiStatement,
    Block,
    CallStatement,
    Leave,
    Return,
    Snapshot,
    Statement,
    StatementIR,
    StatementIRFactory,
    Symbol,
)
from sot_symbolic import DimExpr

from .strides import Ints
from .world import Array

__sot_hidden__ = True

_DONE, _REFUSED = "done", Snapshot((), "refused")
_INT = MetaTensor.of(0).replace(value=None)


class Operand(NamedTuple):
    """An array that the group reads or writes. Each roll of an array is one more operand."""

    source: Symbol
    shifts: tuple[Symbol, ...] = ()
    is_written: bool = False


def _compiled(
    inputs: Sequence[Symbol],
    statements: Sequence[Statement],
    outputs: Sequence[Symbol],
    *context: Any,
) -> _machine.Program:
    block = Block(0, (), tuple(statements), Leave(Snapshot(tuple(outputs), _DONE)))
    factory, policy, options = context
    return compile_program(
        StatementIR("block", tuple(inputs), (block,)), factory, policy, options, {}
    )


@functools.cache
def _allocator(dtype: np.dtype[Any], ndim: int) -> _machine.Program:
    sizes = [Symbol(f"n{k}", _INT.replace(value=DimExpr.symbol(f"n{k}"))) for k in range(ndim)]
    result = Symbol("block", MetaTensor(dtype, [DimExpr.symbol(size.name) for size in sizes]))
    making = ApiStatement(
        get_op("empty"), tuple(sizes), (result,), (("dtype", dtype),), (), _REFUSED
    )
    return _compiled(
        sizes, [making], [result], StatementIRFactory(), FloatPolicy(0, False), Options()
    )


def allocate(shape: Ints, dtype: np.dtype[Any]) -> Array:
    """From the kernels' pool of buffers, which spares a loop the page faults of fresh memory."""
    made = _allocator(dtype, len(shape))(*shape).values if shape else ()
    return made[0] if made else np.empty(shape, dtype)


class BlockKernel:
    """Takes the operands, each roll's shifts and the scalars, and then arrays for any results."""

    def __init__(
        self,
        group: StatementIR,
        constants: Mapping[Symbol, ApiStatement],
        policy: FloatPolicy,
        options: Options,
    ) -> None:
        self._group, self._policy, self._options = group, policy, options
        nest = build_nest(group)
        self.shape, self.reduction = nest.shape, nest.reduction
        self.results = [symbol for symbol, _ in nest.results]
        self.outputs = nest.made
        written = dict(nest.stores)
        arrays: dict[Symbol, Operand] = {}
        shifts: list[Symbol] = []
        self._statements = []
        for statement in statements_of(group):
            inputs = statement.inputs
            if statement.op.name == "roll":
                name = statement.outputs[0].name
                own = [Symbol(f"{name}_by{k}", _INT) for k in range(len(inputs) - 1)]
                arrays[rolled := Symbol(f"{name}_of", inputs[0].type)] = Operand(
                    inputs[0], inputs[1:]
                )
                inputs, shifts = (rolled, *own), shifts + own
            self._statements.append(statement.rebind(inputs, None))
        used = {symbol for statement in self._statements for symbol in statement.inputs}
        given = [symbol for symbol in group.inputs if symbol in used]
        arrays |= {each: Operand(each, (), each in written) for each in given if is_array(each)}
        self.operands = list(arrays.values())
        self.scalars = [each for each in given if not is_array(each) and each not in constants]
        self._constants = [constants[each] for each in given if each in constants]
        self._inputs = [*arrays, *shifts, *self.scalars]
        self._program = functools.cache(self._compile)

    def _retyped(self, symbol: Symbol, cut: Ints, is_input: bool) -> Symbol:
        """A block has sizes of its own, and may be a part of an array that is in C order."""
        type_, axes = type_of(symbol), range(len(self.shape))
        if not is_array(symbol):
            is_known = type_.value is None or type_.value.constant is not None
            return symbol if is_known else Symbol(symbol.name, type_.replace(value=None))
        if (reduction := self.reduction) and symbol == reduction.symbol and not reduction.keepdims:
            along = [k for k in axes if k not in reduction.axes]
        else:
            along = list(axes[len(axes) - type_.ndim :])
        sizes = [
            own if own == 1 else self.shape[k] if is_fixed else DimExpr.symbol(f"n{k}")
            for own, k in zip(type_.shape, along, strict=True)
            for is_fixed in [k not in cut and self.shape[k].constant is not None]
        ]
        layout = DataLayout.C
        if is_input:
            is_ordered = type_.layout.implies(DataLayout.ORDERED)
            layout = DataLayout.ORDERED if is_ordered else DataLayout.ANY
        return Symbol(symbol.name, type_.replace(shape=sizes, layout=layout))

    def _with_targets(self, fills: bool) -> tuple[list[Symbol], list[ApiStatement]]:
        targets = [Symbol(f"{each.name}_into", each.type) for each in self.results if fills]
        pairs = zip(targets, self.results, strict=False)
        stack = self._statements[-1].stack
        filling = [ApiStatement(get_op("assign"), pair, (), (), stack) for pair in pairs]
        return [*self._inputs, *targets], [*self._statements, *filling]

    def _compile(self, cut: Ints, fills: bool) -> _machine.Program:
        given, statements = self._with_targets(fills)

        def retyped(symbols: Sequence[Symbol]) -> tuple[Symbol, ...]:
            return tuple([self._retyped(each, cut, each in given) for each in symbols])

        body = [
            replace(s, inputs=retyped(s.inputs), outputs=retyped(s.outputs)) for s in statements
        ]
        inputs, outputs = retyped(given), retyped([] if fills else self.outputs)
        arguments = (*inputs, *(each.outputs[0] for each in self._constants))
        factory = StatementIRFactory()
        name = factory.create().name
        factory.update(StatementIR(name, arguments, (Block(0, (), tuple(body), Return(outputs)),)))
        call = CallStatement(name, arguments, outputs, body[0].stack, _REFUSED)
        context = factory, self._policy, self._options
        return _compiled(inputs, [*self._constants, call], outputs, *context)

    def __call__(self, arguments: Sequence[Any], cut: Ints, fills: bool) -> list[Any]:
        """`cut` has the axes along which this is only a part of the whole."""
        left: _machine.Exit = self._program(cut, fills)(*arguments)
        if left.program.keep.tokens[left.index] == _DONE:
            return left.values
        return self._with_numpy(arguments, fills)

    def _with_numpy(self, arguments: Sequence[Any], fills: bool) -> list[Any]:
        """Where the kernel refuses, the other ranks have gone on, so this rank cannot leave."""
        given, statements = self._with_targets(fills)
        values = dict(zip(given, arguments, strict=True))
        values |= {each.outputs[0]: each.attr("value") for each in self._constants}
        for each in statements:
            operands = [values[symbol] for symbol in each.inputs]
            if each.op.name in ("assign", "reduce", "roll"):
                results = each.op.run(operands, dict(each.attrs))
            else:
                stack = tuple([frame for frame in each.stack if frame != INSIDE_NUMPY])
                results = (apply_with_numpy(replace(each, stack=stack), operands),)
            values.update(zip(each.outputs, results, strict=True))
        return [] if fills else [values[symbol] for symbol in self.outputs]
