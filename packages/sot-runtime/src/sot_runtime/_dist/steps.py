"""Each statement as a function over a program's values, any of which may be sharded."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sot_infermeta import Effect, Refused, Sharding
from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._options import Options
from sot_runtime._queries import is_array, type_of
from sot_runtime._walk.steps import Step, Thrown, bound, undefined
from sot_sir import (
    ApiStatement,
    CallStatement,
    MethodStatement,
    Statement,
    StatementIRFactory,
    Symbol,
)

from . import foreign, moving, views
from .array import ShardedArray, block_shape, is_sharded
from .groups import Group
from .kernels import allocate
from .mirror import Mirror
from .placing import for_new_array, project
from .rules import OF_HEADER, RULES, Way

__sot_hidden__ = True


class Run:
    """What one run of a program knows besides its values. It is the last of them."""

    def __init__(self, models: tuple[Sharding, ...], proposal: str) -> None:
        self.proposal = proposal  # equal on ranks that would make the same collectives
        self.models = models  # how the inputs are split
        self.widest = 0  # the most elements of a sharded operand, since this was last cleared

    def saw(self, values: list[Any], slots: list[int]) -> None:
        for slot in slots:
            if type(array := values[slot]) is ShardedArray:
                self.widest = max(self.widest, array.size)


class StepMaker:
    def __init__(
        self,
        factory: StatementIRFactory,
        slots: Mapping[Symbol, int],
        constants: Mapping[Symbol, ApiStatement],
        options: Options,
    ) -> None:
        self._factory, self._slots = factory, slots
        self._constants, self._options = constants, options

    def _arrays(self, statement: Statement) -> list[int]:
        return [self._slots[symbol] for symbol in statement.inputs if is_array(symbol)]

    def step(self, statement: Statement, policy: FloatPolicy) -> Step:
        if isinstance(statement, CallStatement):
            return self._fused(statement, policy)
        if isinstance(statement, MethodStatement):
            return self._call(statement, statement.keywords, statement.name)
        assert isinstance(statement, ApiStatement)
        name = statement.op.name
        if name == "call":
            return self._call(statement, statement.attr("keywords", ()), None)
        if name == "undefined":
            return undefined(statement.outputs[0], self._slots)
        rule, plain = RULES[name], self._plain(statement)
        if rule is Way.CREATES:
            return self._creating(statement, plain)
        if rule is Way.BLIND or rule is Way.FUSED:  # outside a group, its operands are scalars
            return plain
        return self._by_rule(statement, plain)

    def _fused(self, statement: CallStatement, policy: FloatPolicy) -> Step:
        parts = self._slots, self._constants, policy, self._options
        group, arrays = Group(self._factory[statement.name], *parts), self._arrays(statement)

        def run(values: list[Any]) -> None:
            values[-1].saw(values, arrays)
            group(values)

        return run

    def _plain(self, statement: ApiStatement) -> Step:
        """All ranks have the same operands, so they all leave if one does."""
        op, is_opaque = statement.op, Effect.OPAQUE in statement.effects
        kernel = bound(op.select_kernel(map(type_of, statement.inputs)), statement, self._slots)

        def run(values: list[Any]) -> None:
            try:
                kernel(values)
            except Refused:
                raise
            except Exception as error:
                raise (Thrown() if is_opaque else Refused(str(error))) from error

        return run

    def _by_rule(self, statement: ApiStatement, plain: Step) -> Step:
        name, attrs = statement.op.name, dict(statement.attrs)
        rule, is_of_header = RULES[name], name in OF_HEADER
        inputs, arrays = [self._slots[each] for each in statement.inputs], self._arrays(statement)
        outputs = [self._slots[each] for each in statement.outputs]
        written = inputs[0] if Effect.WRITES in statement.effects else None
        may_be_sharded, why = (
            arrays or inputs[:1],
            f"{name} has no rule for operands split like this",
        )

        def on_whole(values: list[Any]) -> None:
            given = {slot: values[slot] for slot in arrays}
            writes = written is not None and is_sharded(given[written])
            mirror = Mirror(filter(is_sharded, given.values() if writes else ()), why)
            try:
                for slot, array in given.items():
                    values[slot] = moving.gathered(mirror.whole(array), why)
                plain(values)
                mirror.write_back()
            finally:
                for slot, array in given.items():
                    values[slot] = array

        def run(values: list[Any]) -> None:
            for slot in may_be_sharded:
                if type(values[slot]) is ShardedArray:
                    break
            else:
                return plain(values)
            operands = [values[slot] for slot in inputs]
            if not is_of_header:
                values[-1].saw(values, arrays)
                if any(is_sharded(each) and each._is_scattered for each in operands):
                    return on_whole(values)
            if isinstance(rule, Way) or (result := rule(*operands, **attrs)) is NotImplemented:
                return on_whole(values)
            for slot in outputs:
                values[slot] = result

        return run

    def _creating(self, statement: ApiStatement, plain: Step) -> Step:
        name, dtype = statement.op.name, type_of(statement.outputs[0]).dtype
        sizes = [self._slots[symbol] for symbol in statement.inputs if not is_array(symbol)]
        models, output = self._arrays(statement), self._slots[statement.outputs[0]]
        in_fortran_order = name == "arranged" and not models

        def run(values: list[Any]) -> None:
            shape = tuple([values[slot] for slot in sizes])
            sharding = (
                for_new_array(shape, values[-1].models) if min(shape, default=0) > 0 else None
            )
            if sharding is None:
                if not any(is_sharded(values[slot]) for slot in models):
                    return plain(values)
                values[output] = np.empty(shape, dtype)
                return None
            axes = tuple(range(len(shape)))[::-1]
            if in_fortran_order:
                sharding = project(sharding, axes, shape[::-1])
            make = np.zeros if name == "zeros" else allocate
            array = ShardedArray._of(sharding, make(block_shape(sharding), dtype))
            values[output] = views.transpose(array, axes) if in_fortran_order else array
            return None

        return run

    def _call(self, statement: Statement, keywords: tuple[str, ...], method: str | None) -> Step:
        first, *rest = (self._slots[symbol] for symbol in statement.inputs)
        split, outputs = len(rest) - len(keywords), [self._slots[s] for s in statement.outputs]
        is_traced = not isinstance(statement, ApiStatement) or statement.attr("traced", False)
        site: Any = statement.stack[-1].site if is_traced else None

        def run(values: list[Any]) -> None:
            callee, given = values[first], [values[slot] for slot in rest]
            args, named = given[:split], dict(zip(keywords, given[split:], strict=True))
            try:
                callee = foreign.adapted(
                    callee if method is None else getattr(callee, method), given
                )
                result = site.call(callee, *args, **named) if site else callee(*args, **named)
            except BaseException as error:
                raise Thrown from error
            for slot in outputs:
                values[slot] = result

        return run
