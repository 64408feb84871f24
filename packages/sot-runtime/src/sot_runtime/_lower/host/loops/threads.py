"""An express loop whose trips are shared among threads, by native/machine/trips.cpp."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sot_runtime._lower.kernels import llvm_type
from sot_runtime._lower.kernels.ops import literal
from sot_runtime._lower.llvm import FunctionText, vector_bits
from sot_runtime._queries import is_array, type_of
from sot_sir import Block, Branch, Jump, Symbol

from ..float_errors import FloatWatch
from ..function import HostFunction, lower_statement
from ..lanes import address
from .body import Body, on_roots
from .carried import Flow
from .costs import cost_of
from .entry import Plan, Run, Variable, variables_for, write_express_loop
from .independence import Slab, private_slabs

EAGERNESS = 1.0  # the factor by which work is overrated. Tests raise it to share small loops.
_LEAST_COST = 24  # of a trip with no loop in it. A cheaper one mostly waits for memory.
_NEEDS_THE_GIL = re.compile(r"@_?Py|@sot_|%constants")
_PAUSE_FIELD = 11


def plan_threads(body: Body, plans: Mapping[int, Plan]) -> ThreadPlan | None:
    if not body.loop.children and sum(map(cost_of, body)) < _LEAST_COST:
        return None
    if (slabs := private_slabs(body)) is None:
        return None
    plan, flow = ThreadPlan(body, slabs, plans), Flow(body)
    for param in body.carried:
        if flow.is_unused(param):
            plan.overwritten.append(param)
        elif (counter := flow.as_counter(param)) and not counter.is_read:
            plan.counters.append(param)
            body.keep_small(param)
        elif type_of(param).dtype.kind != "b":  # a flag is expected to keep its value
            return None
    return plan


class ThreadPlan:
    def __init__(self, body: Body, slabs: list[Slab], plans: Mapping[int, Plan]) -> None:
        self.body, self._slabs = body, slabs
        self.plans = {label: plans[label] for label in body.labels if label in plans}
        own = self.plans.get(body.loop.header)
        self._granule = own.least_trips if own else 1
        self.least_trips = 4 * self._granule if body.loop.children else 256
        self.counters: list[Symbol] = []
        self.overwritten: list[Symbol] = []

    def write(self, run: Run) -> None:
        h, out, results = run.h, run.h.out, [*self.counters, *self.overwritten]
        chunk, name = _Chunk(self, run), f"@trips.{self.body.loop.header}"
        if _NEEDS_THE_GIL.search(text := chunk.write(name)):
            out.line(f"br label %{run.end}")
            return
        out.declarations |= {text, *chunk.h.out.declarations}
        variables = h.words([f"{_type(param)} {run.params[param].get()}" for param in results])
        slabs = h.words([word for slab in self._slabs for word in _describe(run, slab)])
        loop = h.words(
            [
                *(f"ptr {each}" for each in (name, h.words(chunk.inputs))),
                f"ptr {h.call('ptr', 'sot_attention')}",
                *(f"i64 {each}" for each in (run.count, self._granule)),
                f"ptr {variables}",
                *(f"i64 {len(each)}" for each in (results, self.counters)),
                f"ptr {slabs}",
                f"i64 {len(self._slabs)}",
                f"double {literal(EAGERNESS, np.dtype(float))}",
                "i64 0",
            ]
        )
        run.taken.set(h.call("i64", "sot_share_trips", f"ptr {loop}"))
        pause = h.word(loop, 8 * _PAUSE_FIELD)
        # A pause is counted at the header, to which the loop's own express form seldom comes.
        run.pause.set(out.value(f"lshr i64 {pause}, {4 * (self.body.loop.header in self.plans)}"))
        for place, param in enumerate(results):
            run.params[param].set(h.word(variables, 8 * place, _type(param)))
        out.line(f"br label %{run.end}")


def _type(symbol: Symbol) -> str:
    return llvm_type(type_of(symbol).dtype)


def _describe(run: Run, slab: Slab) -> list[str]:
    h, array = run.h, run.h.arrays[slab.array]
    shape, strides = list(array.shape), list(array.strides)
    del shape[slab.axis]
    step = h.multiply(run.value(slab.index.slope), strides.pop(slab.axis))
    first = address(h, array, [*["0"] * slab.axis, run.value(slab.index.start)])
    tables = (h.words([f"i64 {n}" for n in each]) for each in (("0", *shape), (step, *strides)))
    sizes = type_of(slab.array).dtype.itemsize, len(array.shape)
    return [f"ptr {first}", *(f"i64 {n}" for n in sizes), *(f"ptr {table}" for table in tables)]


class _Chunk:
    """A function that takes `%count` trips from `%first` on. It gives up where they would leave."""

    def __init__(self, plan: ThreadPlan, run: Run) -> None:
        self._plan, self._run, self._body = plan, run, plan.body
        self.inputs: list[str] = []  # the host's values, in the order in which it reads them
        h: HostFunction = copy.copy(run.h)
        self.h, h.out, h.values, h.arrays, h.stack_space = h, FunctionText(), {}, {}, []
        h.watch = FloatWatch(h.out, h.policy.watched, h.options.fastmath)
        h.diversion = "failed"
        blocks = plan.body.blocks
        self._statements = {b.label: list(on_roots(plan.body.program, b)) for b in blocks}
        self._params = variables_for(h, (param for block in blocks for param in block.params))
        self._left = Variable(h, "i64")

    def _receive(self, type_: str, value: str) -> str:
        if not value.startswith("%"):
            return value
        self.inputs.append(f"{type_} {value}")
        return self.h.word("%inputs", 8 * (len(self.inputs) - 1), type_)

    def _receive_operands(self) -> None:
        h, host = self.h, self._run.h
        statements = [statement for each in self._statements.values() for statement in each]
        made = {*self._params, *(symbol for each in statements for symbol in each.outputs)}
        used = [symbol for each in statements for symbol in each.inputs]
        used += [symbol for block in self._body.blocks for symbol in block.terminator.operands]
        # The test of a branch may have been made before the loop, from other values.
        used += [leaf for plan in self._plan.plans.values() for leaf in plan.body.leaves.values()]
        for symbol in dict.fromkeys(symbol for symbol in used if symbol not in made):
            if not is_array(symbol):
                h.values[symbol] = self._receive(_type(symbol), host.values[symbol])
                continue
            array = host.arrays[symbol]
            h.arrays[symbol] = replace(
                array,
                data=self._receive("ptr", array.data),
                shape=tuple(self._receive("i64", size) for size in array.shape),
                strides=tuple(self._receive("i64", stride) for stride in array.strides),
                writeable=self._receive("i64", array.writeable),
            )

    def write(self, name: str) -> str:
        h, out, plan, run = self.h, self.h.out, self._plan, self._run
        self._receive_operands()
        flags = {}
        for param in self._body.blocks[0].params:
            value = self._receive(_type(param), run.params[param].get())
            if form := self._body.forms.get(param):
                moved = h.multiply(self._receive("i64", run.value(form.slope)), "%first")
                value = out.value(f"add i64 {value}, {moved}")
            elif param in plan.counters:
                value = "0"
            elif param not in plan.overwritten:
                flags[param] = value
            self._params[param].set(value)
        self._left.set("%count")
        out.line(f"br label %B{self._body.loop.header}")
        for block in self._body.blocks:
            self._block(block)

        out.start_block("done")
        for param, value in flags.items():
            h.require(out.value(f"icmp eq i1 {self._params[param].get()}, {value}"), None)
        results = (*plan.counters, *plan.overwritten)
        h.store_words("%results", [f"{_type(each)} {self._params[each].get()}" for each in results])
        out.line("ret i64 1")
        out.start_block("failed")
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
        taken = "0"
        if plan := self._plan.plans.get(block.label):
            taken = write_express_loop(h, plan, self._left.get() if is_header else None)
        if is_header:
            for param in block.params:
                self._params[param].set(h.values[param])
            left = out.value(f"sub i64 {self._left.get()}, {taken}")
            self._left.set(out.value(f"sub i64 {left}, 1"))
            h.unless(out.value(f"icmp ne i64 {left}, 0"), "done")
        if block.label in self._body.program.loops:
            self._poll()
        for statement in self._statements[block.label]:
            lower_statement(h, statement)
        h.settle_floats()

        targets = [f"B{to}" if to in self._body.labels else "failed" for to in end.successors]
        if isinstance(end, Jump):
            for param, arg in zip(h.ir.block(end.target).params, end.args, strict=True):
                self._params[param].set(h.values[arg])
        test = f"i1 {h.values[end.condition]}, " if isinstance(end, Branch) else ""
        out.line(f"br {test}{', '.join(f'label %{target}' for target in targets)}")
