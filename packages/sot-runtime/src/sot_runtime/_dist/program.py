"""An optimised IR as a program that every rank runs in step, on sharded arrays.

Its first statement is a vote. Only if all ranks have the same IR, and the same values wherever
those steer it, do they go on, and then they make the same collectives and take the same exits.
Otherwise they leave at once, and CPython takes each operation in turn.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from sot_infermeta import Refused
from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._options import Options
from sot_runtime._queries import closure, is_array
from sot_runtime._walk.steps import Step
from sot_runtime._walk.walker import Walker
from sot_sir import (
    ApiStatement,
    Branch,
    CallStatement,
    Jump,
    Statement,
    StatementIR,
    StatementIRFactory,
    Symbol,
)

from . import traffic, world
from .array import describe, is_sharded
from .loops import WholeLoop
from .steps import Run, StepMaker

__sot_hidden__ = True

_SOURCE_POSITION = re.compile(r' at ".*')  # the script may have another path on another host
_DISAGREED = "the ranks differ in the code that they compiled, or in a value that steers it"


def _steering(ir: StatementIR) -> set[Symbol]:
    """The symbols on which a branch, a check or some work on arrays depends."""
    sources: dict[Symbol, list[Symbol]] = {}
    pending: list[Symbol] = []
    for block in ir.blocks:
        for each in block.statements:
            sources.update((symbol, list(each.inputs)) for symbol in each.outputs)
            checks = isinstance(each, ApiStatement) and each.op.name in ("check", "index")
            if checks or any(map(is_array, (*each.inputs, *each.outputs))):
                pending += each.inputs
        end = block.terminator
        pending += [end.condition] if isinstance(end, Branch) else []
        if isinstance(end, Jump):
            for parameter, value in zip(ir.block(end.target).params, end.args, strict=True):
                sources.setdefault(parameter, []).append(value)
    return closure(pending, lambda symbol: sources.get(symbol, ()))


class Program(Walker):
    def __init__(
        self, ir: StatementIR, factory: StatementIRFactory, policy: FloatPolicy, options: Options
    ) -> None:
        self._options = options
        statements = (each for each in ir.statements if isinstance(each, ApiStatement))
        self._constants = {s.outputs[0]: s for s in statements if s.op.name == "constant"}
        polls = (s for s in ir.statements if isinstance(s, ApiStatement) and s.op.name == "poll")
        self._vote = next(polls)
        super().__init__(ir, factory, policy)
        groups = [factory[each.name] for each in ir.statements if isinstance(each, CallStatement)]
        text = _SOURCE_POSITION.sub("", "".join(map(str, [ir, *groups, policy, options])))
        self._digest, steering = world.digest(text), _steering(ir)
        self._steering = [at for at, symbol in enumerate(ir.inputs) if symbol in steering]
        self._loops = {
            header: WholeLoop(self._flow, loop, self._slots, factory, options)
            for header, loop in self._flow.loops.items()
        }
        self._around = {
            block.label: [at for at, loop in self._loops.items() if block.label in loop.labels]
            for block in ir.blocks
        }

    def _step(self, statement: Statement, policy: FloatPolicy) -> Step:
        if statement is self._vote:
            return self._propose
        maker = StepMaker(self._factory, self._slots, self._constants, self._options)
        return maker.step(statement, policy)

    def _propose(self, values: list[Any]) -> None:
        if not world.all_propose(values[-1].proposal):
            traffic.note(traffic.LEFT_TO_CPYTHON, 0, _DISAGREED)
            raise Refused(_DISAGREED)

    def assembly(self) -> str:
        return ""

    def __call__(self, *inputs: Any) -> Any:
        sharded = [each for each in inputs if is_sharded(each)]
        models = [each.sharding for each in sharded if max(each.dims_mapping, default=-1) >= 0]
        steering = (inputs[at] for at in self._steering)
        facts = [describe(each, with_value=True) for each in (*sharded, *steering)]
        values = [*self._blank, Run(tuple(dict.fromkeys(models)), f"{self._digest} {facts}")]
        values[: len(inputs)] = inputs
        outer = traffic.cursor.stack
        try:
            return self._run(values)
        finally:
            values.clear()
            traffic.cursor.stack = outer

    def _run(self, values: list[Any]) -> Any:
        block, run = self._ir.blocks[0], values[-1]
        before, walked, widest = block.label, Counter[int](), Counter[int]()
        while True:
            if (loop := self._loops.get(label := block.label)) is not None:
                if before not in loop.labels:
                    walked[label] = widest[label] = 0
                if loop.is_due(values, walked[label], widest[label]):
                    if not isinstance(outcome := loop.run(values), int):
                        return outcome
                    before, block = label, self._skip_to(outcome, values)
                    continue
            run.widest = 0
            following, result = self._run_block(block, values, traffic.cursor)
            if following is None:
                return result
            for header in self._around[label]:
                walked[header] += len(block.statements)
                widest[header] = max(widest[header], run.widest)
            before, block = label, following
