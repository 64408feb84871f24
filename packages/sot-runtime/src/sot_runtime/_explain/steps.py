"""A compiled program as the steps that a user would recognise, each with its source lines."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from sot_runtime._execute.compiler import Compiled
from sot_runtime._native import _frames
from sot_runtime._translate import ExitPlan
from sot_runtime._where import is_library
from sot_sir import (
    ApiStatement,
    Block,
    CallStatement,
    Jump,
    Leave,
    MethodStatement,
    Statement,
    Symbol,
    loop_tree,
)

Line: TypeAlias = tuple[str, int]  # a file, and a number in it
_FREE = frozenset({"constant", "object", "undefined", "poll", "box", "box_either", "unbox"})


@dataclass(eq=False)
class Step:
    kind: str  # fused, compiled, call, objects, break or loop
    label: str
    lines: set[Line] = field(default_factory=set)
    inlining: set[Line] = field(default_factory=set)  # the lines whose calls lead to those
    definitions: set[Line] = field(default_factory=set)  # of the inlined functions
    operations: list[str] = field(default_factory=list)
    sources: set[Step] = field(default_factory=set)  # the steps whose results it reads
    body: list[Step] = field(default_factory=list)

    def note(self, statement: Statement) -> None:
        own = [(at.filename, at.line) for at in statement.stack if not is_library(at.filename)]
        own = [line for line in own if line[0] != "<numpy>"]
        own = own or [(at.filename, at.line) for at in statement.stack[:1]]
        self.lines.update(own[-1:])
        sites = [at.site for at in statement.stack[1:] if (at.filename, at.line) in own]
        codes = [site.code for site in sites if isinstance(site, _frames.Site)]
        self.definitions.update((code.co_filename, code.co_firstlineno) for code in codes)
        self.inlining.update(own[:-1])


def flatten(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from flatten(step.body)


def _name_of(function: object) -> str:
    module = str(getattr(function, "__module__", None) or "builtins")
    public = itertools.takewhile(lambda part: part[:1] != "_", module.split("."))
    owner = ".".join(public).replace("numpy", "np", 1).removesuffix("builtins")
    return f"{owner}{'.' * bool(owner)}{getattr(function, '__name__', type(function).__name__)}"


class _Reader:
    def __init__(self, compiled: Compiled, numbers: dict[Hashable, int]) -> None:
        self._ir, self._factory, self._numbers = compiled.ir, compiled.factory, numbers
        self._loops = loop_tree(compiled.ir)
        self._owners = {
            label: loop.header for loop in self._loops.values() for label in loop.blocks
        }
        self._objects: dict[Symbol, object] = {}
        self._sources: dict[Symbol, set[Step]] = {}

    def steps(self, loop: int | None = None) -> list[Step]:
        steps: list[Step] = []
        for block in self._ir.blocks:
            if self._owners.get(block.label) == loop:
                self._block(block, steps)
            elif block.label in self._loops and self._loops[block.label].parent == loop:
                steps.append(Step("loop", "loop", body=self.steps(block.label)))
        return steps

    def _step_for(self, statement: Statement) -> Step:
        if isinstance(statement, CallStatement):
            step = Step("fused", "")
            for each in self._factory[statement.name].statements:
                if isinstance(each, ApiStatement) and each.op.name not in _FREE:
                    step.note(each)
                    step.operations.append(each.op.name)
            key = frozenset(step.lines), tuple(step.operations)  # the same in every version
            step.label = f"kernel {self._numbers.setdefault(key, len(self._numbers) + 1)}"
            return step
        if isinstance(statement, MethodStatement):
            return Step("call", f"calls .{statement.name}()")
        assert isinstance(statement, ApiStatement)
        if statement.op.name != "call":
            return Step("compiled", "compiled")
        if statement.attr("traced", False) and statement.inputs[0] in self._objects:
            return Step("call", f"calls {_name_of(self._objects[statement.inputs[0]])}")
        return Step("objects", "uses Python objects")

    def _block(self, block: Block, steps: list[Step]) -> None:
        for statement in block.statements:
            sources = {step for each in statement.inputs for step in self._sources.get(each, ())}
            name = statement.op.name if isinstance(statement, ApiStatement) else None
            if isinstance(statement, ApiStatement) and name == "object":
                self._objects[statement.outputs[0]] = statement.attr("value")
            if name not in _FREE:
                step = self._step_for(statement)
                if step.kind in ("fused", "call"):
                    step.sources, sources = sources, {step}
                elif steps and steps[-1].kind == step.kind:
                    step = steps.pop()
                if step.kind != "fused":
                    step.note(statement)
                steps.append(step)
            self._sources.update(dict.fromkeys(statement.outputs, sources))
        end = block.terminator
        if isinstance(end, Jump):
            for parameter, value in zip(self._ir.block(end.target).params, end.args, strict=True):
                known = self._sources.get(parameter, set())
                self._sources[parameter] = known | self._sources.get(value, set())
        elif isinstance(end, Leave):
            plan = end.snapshot.token
            if isinstance(plan, ExitPlan) and plan.reason:
                line = plan.where.code.co_filename, plan.where.line
                steps.append(Step("break", "graph break", {line}))


def steps_of(compiled: Compiled, kernel_numbers: dict[Hashable, int]) -> list[Step]:
    return _Reader(compiled, kernel_numbers).steps()
