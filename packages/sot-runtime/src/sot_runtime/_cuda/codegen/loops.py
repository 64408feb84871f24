"""The kernel for an independent scalar loop: each thread runs the blocks of one trip."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sot_infermeta import ValueKind
from sot_runtime._lower.kernels.ops import literal, llvm_type
from sot_runtime._queries import is_array, type_of
from sot_runtime._walk.flow import Flow
from sot_sir import ApiStatement, Block, Branch, Jump, Statement, Symbol

from ..independence import Independent
from .scalars import ScalarWriter
from .text import BOOL, INT, KernelText, Unsupported

_GIVE_UP, _DONE = "give_up", "done"


class _Array(NamedTuple):
    address: str
    shape: list[str]
    strides: list[str]
    writeable: str


def operands_of(flow: Flow, plan: Independent, made: set[Symbol]) -> list[Symbol]:
    """What the kernel takes from outside the loop."""
    used = [symbol for block in plan.blocks for each in block.statements for symbol in each.inputs]
    used += [symbol for block in plan.blocks for symbol in block.terminator.operands]
    return [
        each for each in dict.fromkeys(used) if each not in made and flow.op_of(each) != "constant"
    ]


class _LoopWriter:
    def __init__(self, flow: Flow, plan: Independent, inner: Independent | None) -> None:
        self.flow, self.plan, self.inner = flow, plan, inner
        self.out = out = KernelText()
        self.flag, self.trips, self.width = (out.parameter() for _ in range(3))
        self.values: dict[Symbol, str] = {}
        self.arrays: dict[Symbol, _Array] = {}
        self.labels = {block.label for block in plan.blocks}
        self.phis: dict[Symbol, int] = {}  # the line of each
        self.incoming: dict[Symbol, list[str]] = {}
        self.distinguishing = plan.distinguishing | (inner.distinguishing if inner else set())
        self.lane = "0"

    def take(self, symbol: Symbol) -> None:
        type_, out = type_of(symbol), self.out
        if is_array(symbol):
            address = out.parameter()
            shape, strides = ([out.parameter() for _ in type_.shape] for _ in range(2))
            self.arrays[symbol] = _Array(address, shape, strides, out.scalar_parameter(BOOL))
        elif type_.kind is ValueKind.OBJECT:
            raise Unsupported("the loop handles a Python object")
        else:
            self.values[symbol] = out.scalar_parameter(type_.dtype)

    def value(self, symbol: Symbol) -> str:
        if self.flow.op_of(symbol) == "constant":
            return literal(self.flow.makers[symbol].attr("value"), type_of(symbol).dtype)
        if symbol not in self.values:
            raise Unsupported("the loop passes an array or an object around")
        return self.values[symbol]

    def give_up_if(self, condition: str) -> None:
        onward = self.out.new_label()
        self.out.line(f"br i1 {condition}, label %{_GIVE_UP}, label %{onward}")
        self.out.start_block(onward)

    def _moved(self, address: str, indices: Sequence[Symbol], strides: Sequence[str]) -> str:
        for index, stride in zip(indices, strides, strict=True):
            step = self.out.integer("mul", self.value(index), stride)
            address = self.out.integer("add", address, step)
        return address

    def _on_array(self, statement: ApiStatement) -> str | None:
        name, (first, *rest) = statement.op.name, statement.inputs
        array, dtype = self.arrays[first], type_of(first).dtype
        if name == "dim":
            return array.shape[int(statement.attr("axis"))]
        if name == "writeable":
            return array.writeable
        if name == "load":
            return self.out.load(self._moved(array.address, rest, array.strides), dtype)
        if name == "store":
            address = self._moved(array.address, rest[1:], array.strides)
            self.out.store(address, self.value(rest[0]), dtype)
        elif name == "select":
            axis, shape, strides = statement.attr("axis"), list(array.shape), list(array.strides)
            del shape[axis]
            address = self._moved(array.address, rest, [strides.pop(axis)])
            self.arrays[statement.outputs[0]] = _Array(address, shape, strides, array.writeable)
        else:
            raise Unsupported(f"{name} has no GPU code in a loop")
        return None

    def _statement(self, statement: Statement, scalars: ScalarWriter) -> str | None:
        out = self.out
        if not isinstance(statement, ApiStatement):
            raise Unsupported("the loop calls a method")
        name = statement.op.name
        if name in ("poll", "constant"):
            return None
        if statement.inputs and statement.inputs[0] in self.arrays:
            return self._on_array(statement)
        operands = [self.value(symbol) for symbol in statement.inputs]
        if name == "check":
            self.give_up_if(out.value(f"xor i1 {operands[0]}, true"))
            return None
        if name == "index":
            position, size = operands
            if statement.outputs[0] not in self.distinguishing:
                wrapped = out.integer("add", position, size)
                position = out.choose(out.less(position, 0), wrapped, position)
            self.give_up_if(out.integer("icmp uge", position, size))
            return position
        kinds = {type_of(symbol).kind for symbol in statement.outputs}
        if not kinds or kinds & {ValueKind.ARRAY, ValueKind.OBJECT}:
            raise Unsupported(f"{name} has no GPU code in a loop")
        return "zeroinitializer" if name == "undefined" else scalars.write(statement, operands)

    def _label(self, target: int) -> str:
        if target not in self.labels:
            return _GIVE_UP
        return _DONE if target == self.plan.loop.header else f"B{target}"

    def _jump(self, block: Block, jump: Jump) -> None:
        out, inner, params = self.out, self.inner, self.flow.ir.block(jump.target).params
        passed = dict(zip(params, map(self.value, jump.args), strict=True))
        if inner is not None and jump.target == inner.loop.header:
            # A thread starts at its lane's trip, and then skips those of the other lanes.
            is_latch = block.label in inner.loop.latches
            skipped = out.integer("sub", self.width, 1) if is_latch else self.lane
            for counter in inner.loop.induction_variables:
                gap = out.integer("mul", skipped, self.value(counter.step))
                instruction = "add" if counter.sign > 0 else "sub"
                passed[counter.symbol] = out.integer(instruction, passed[counter.symbol], gap)
        for param, value in passed.items():
            self.incoming.setdefault(param, []).append(f"[{value}, %{out.current_label}]")
        out.line(f"br label %{self._label(jump.target)}")

    def _block(self, block: Block, checks: bool) -> None:
        out, scalars = self.out, ScalarWriter(self.out, self.give_up_if, checks)
        out.start_block(f"B{block.label}")
        for symbol in block.params:
            self.phis[symbol] = len(out.lines)
            self.values[symbol] = out.value(f"phi {llvm_type(type_of(symbol).dtype)} ")
        for statement in block.statements:
            if (value := self._statement(statement, scalars)) is not None:
                self.values[statement.outputs[0]] = value
        if isinstance(end := block.terminator, Jump):
            self._jump(block, end)
        else:
            assert isinstance(end, Branch)
            true, false = map(self._label, end.successors)
            out.line(f"br i1 {self.value(end.condition)}, label %{true}, label %{false}")

    def write(self, operands: Sequence[Symbol]) -> str:
        out, (header, *body) = self.out, self.plan.blocks
        for symbol in (*header.params, *operands):
            self.take(symbol)
        thread = out.global_thread()
        trip, self.lane = (out.integer(part, thread, self.width) for part in ("udiv", "urem"))
        for counter in self.plan.loop.induction_variables:
            gone = out.integer("mul", trip, self.value(counter.step))
            instruction = "add" if counter.sign > 0 else "sub"
            self.values[counter.symbol] = out.integer(
                instruction, self.values[counter.symbol], gone
            )
        self.values[header.statements[0].outputs[0]] = "true"
        first = self._label(header.terminator.successors[0])
        out.line(f"br i1 {out.less(trip, self.trips)}, label %{first}, label %{_DONE}")
        for block in body:
            self._block(block, self.flow.policies[block.label][-1].interrupts)
        for symbol, line in self.phis.items():
            out.lines[line] += ", ".join(self.incoming[symbol])
        out.start_block(_GIVE_UP)
        out.store(self.flag, "1", INT)
        out.line(f"br label %{_DONE}")
        out.start_block(_DONE)
        return out.finish()


def loop_text(
    flow: Flow, plan: Independent, inner: Independent | None, operands: Sequence[Symbol]
) -> str:
    """The parameters are the flag's address, the number of trips and the threads for each; then the
    header's own, and the operands. An array is its address, sizes, strides and writeability."""
    return _LoopWriter(flow, plan, inner).write(operands)
