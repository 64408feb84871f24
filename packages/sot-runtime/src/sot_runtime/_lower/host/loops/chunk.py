"""The function that each thread calls to take some of a loop's trips."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sot_runtime._lower.llvm import FunctionText, vector_bits
from sot_runtime._queries import is_array, op_name, type_of
from sot_sir import ApiStatement, Block, Branch, CallStatement, Jump, Symbol

from ..float_errors import FloatWatch
from ..function import HostFunction, lower_statement, value_type
from ..groups import lower_group
from .entry import Plan, Run, Variable, variables_for, write_express_loop


def typed(symbol: Symbol, value: str) -> str:
    return f"{value_type(type_of(symbol))} {value}"


class Chunk:
    """A function that takes `%count` trips from `%first` on. It gives up where they would leave."""

    def __init__(
        self,
        run: Run,
        plans: Mapping[int, Plan],
        counters: Sequence[Symbol],
        overwritten: Sequence[Symbol],
    ) -> None:
        self._run, self._body, self._plans = run, run.body, plans
        self._counters, self._overwritten = counters, overwritten
        self.inputs: list[str] = []  # the host's values, in the order in which it reads them
        h: HostFunction = copy.copy(run.h)
        self.h, h.out, h.values, h.arrays, h.stack_space = h, FunctionText(), {}, {}, []
        h.watch = FloatWatch(h.out, h.policy.watched, h.options.fastmath)
        h.diversion, h.on_stack = "failed", {}
        blocks = run.body.blocks
        self._statements = {block.label: list(run.body.code_of(block)) for block in blocks}
        self._params = variables_for(h, (param for block in blocks for param in block.params))
        self._left = Variable(h, "i64")
        results = (s for code in self._statements.values() for each in code for s in each.outputs)
        self._made = {*self._params, *results}
        # Each thread holds references only to the arrays that its trips make.
        self._owners = h.ownership.in_order(self._made.intersection(h.ownership.slots))
        if self._owners:
            slots = h.reserve(8 * h.ownership.array_slots, fill=0)
            h.stack_space.append(f"  %slots = getelementptr i8, ptr {slots}, i64 0")

    def _receive(self, type_: str, value: str) -> str:
        if not value.startswith("%"):
            return value
        self.inputs.append(f"{type_} {value}")
        return self.h.word("%inputs", 8 * (len(self.inputs) - 1), type_)

    def _receive_operands(self) -> None:
        h, host = self.h, self._run.h
        bodies = [self._body, *(plan.body for plan in self._plans.values())]
        code = (each for body in bodies for block in body.blocks for each in body.code_of(block))
        used = [symbol for statement in code for symbol in statement.inputs]
        used += [symbol for block in self._body.blocks for symbol in block.terminator.operands]
        # The test of a branch may have been made before the loop, from other values.
        used += [leaf for plan in self._plans.values() for leaf in plan.body.leaves.values()]
        for symbol in dict.fromkeys(symbol for symbol in used if symbol not in self._made):
            if not is_array(symbol):
                h.values[symbol] = self._receive(value_type(type_of(symbol)), host.values[symbol])
                continue
            array = host.arrays[symbol]
            h.arrays[symbol] = replace(
                array,
                handle="poison",
                offset="0",
                data=self._receive("ptr", array.data),
                shape=tuple(self._receive("i64", size) for size in array.shape),
                strides=tuple(self._receive("i64", stride) for stride in array.strides),
                writeable=self._receive("i64", array.writeable),
            )

    def write(self, name: str) -> str:
        h, out, run = self.h, self.h.out, self._run
        self._receive_operands()
        flags = {}
        for param in self._body.blocks[0].params:
            value = self._receive(value_type(type_of(param)), run.params[param].get())
            if form := self._body.forms.get(param):
                moved = h.multiply(self._receive("i64", run.value(form.slope)), "%first")
                value = out.value(f"add i64 {value}, {moved}")
            elif param in self._counters:
                value = "0"
            elif param not in self._overwritten:
                flags[param] = value
            self._params[param].set(value)
        self._left.set("%count")
        out.line(f"br label %B{self._body.loop.header}")
        for block in self._body.blocks:
            self._block(block)

        out.start_block("done")
        for param, value in flags.items():
            h.require(out.value(f"icmp eq i1 {self._params[param].get()}, {value}"), None)
        results = (*self._counters, *self._overwritten)
        h.store_words("%results", [typed(each, self._params[each].get()) for each in results])
        out.line("ret i64 1")
        out.start_block("failed")
        for owner in self._owners:
            array = h.word("%slots", 8 * h.ownership.slots[owner], "ptr")
            h.call("void", "sot_array_release", f"ptr {array}")
        out.line("ret i64 0")
        out.lines[:0] = h.stack_space
        parameters = "ptr %inputs, i64 %first, i64 %count, ptr %results, ptr %failure, ptr %signal"
        width = f'"min-legal-vector-width"="{vector_bits()}"'
        return out.render(f"define internal i64 {name}({parameters}) nounwind {width}")

    def _poll(self) -> None:
        h, out = self.h, self.h.out
        failure = out.value("load atomic i64, ptr %failure monotonic, align 8")
        h.require(out.value(f"icmp slt i64 %first, {failure}"), None)
        h.require(out.value(f"icmp eq i8 {out.value('load volatile i8, ptr %signal')}, 0"), None)

    def _block(self, block: Block) -> None:
        h, out, end = self.h, self.h.out, block.terminator
        is_header = block is self._body.blocks[0]
        out.start_block(f"B{block.label}")
        h.values.update((param, self._params[param].get()) for param in block.params)
        for param in filter(is_array, block.params):
            h.own(param, h.values[param])
        taken = "0"
        if plan := self._plans.get(block.label):
            taken = write_express_loop(h, plan, self._left.get() if is_header else None)
        if is_header:
            for param in block.params:
                self._params[param].set(h.values[param])
            left = out.value(f"sub i64 {self._left.get()}, {taken}")
            self._left.set(out.value(f"sub i64 {left}, 1"))
            h.unless(out.value(f"icmp ne i64 {left}, 0"), "done")
        if block.label in self._body.program.loops:
            self._poll()
        self._write_statements(block)
        if isinstance(end, Jump):
            self._edge(block, end.target, end.args)
            return
        assert isinstance(end, Branch)
        labels = out.new_label(), out.new_label()
        out.line(f"br i1 {h.values[end.condition]}, label %{labels[0]}, label %{labels[1]}")
        for label, target in zip(labels, end.successors, strict=True):
            out.start_block(label)
            self._edge(block, target, ())

    def _write_statements(self, block: Block) -> None:
        h = self.h
        unused, *deaths = h.ownership.deaths(block)
        dying_after = dict(zip(map(id, block.statements), deaths, strict=True))
        h.release(unused)
        for statement in self._statements[block.label]:
            if isinstance(statement, CallStatement):
                lower_group(h, statement)
            elif op_name(statement) != "poll":
                assert isinstance(statement, ApiStatement)
                lower_statement(h, statement)
            h.release(dying_after.get(id(statement), ()))
        h.settle_floats()

    def _edge(self, block: Block, target: int, args: Sequence[Symbol]) -> None:
        h = self.h
        if target not in self._body.labels:
            h.out.line("br label %failed")
            return
        values = h.pass_on(h.ownership.at_terminator(block) & self._made, target, args)
        for param, value in zip(h.ir.block(target).params, values, strict=True):
            self._params[param].set(value)
        h.out.line(f"br label %B{target}")
