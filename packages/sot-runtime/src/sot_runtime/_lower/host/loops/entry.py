"""The way into an express loop, and out of it into the careful loop's header."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from typing import Protocol

from sot_runtime._lower.kernels import llvm_type
from sot_runtime._queries import type_of
from sot_sir import Symbol
from sot_symbolic import Add, DimExpr, Mul, Negative

from ..extents import lie_apart
from ..function import LIKELY, HostFunction, lower_statement, value_type
from .body import MAX_TRIPS, Body, Form

_LONGEST_PAUSE = 64


class Variable:
    """A value that changes. LLVM keeps it in a register and works out the phis."""

    def __init__(self, h: HostFunction, type_: str) -> None:
        self._out, self._type, self._place = h.out, type_, h.out.new_name()
        h.stack_space.append(f"  {self._place} = alloca {type_}")
        h.stack_space.append(f"  store {type_} zeroinitializer, ptr {self._place}")

    def get(self) -> str:
        return self._out.value(f"load {self._type}, ptr {self._place}")

    def set(self, value: str) -> None:
        self._out.line(f"store {self._type} {value}, ptr {self._place}")


def variables_for(h: HostFunction, symbols: Iterable[Symbol]) -> dict[Symbol, Variable]:
    return {symbol: Variable(h, value_type(type_of(symbol))) for symbol in symbols}


class Plan(Protocol):
    body: Body
    least_trips: int  # for which an attempt pays

    def write(self, run: Run) -> None:
        """Take up to `run.count` trips, each whole or not at all, and go to `run.end`."""


class Run:
    """One attempt to take many trips at once."""

    def __init__(self, h: HostFunction, body: Body) -> None:
        self.h, self.body = h, body
        self.end, self.count = h.out.new_label(), "0"
        self.params = variables_for(h, body.blocks[0].params)
        self.taken = Variable(h, "i64")  # trips
        self.pause = Variable(h, "i64")  # careful trips to take before the next attempt
        self._leaves: dict[str, str] = {}

    def _op(self, instruction: str, a: str | int, b: str | int) -> str:
        return self.h.out.value(f"{instruction} i64 {a}, {b}")

    def _fold(self, instruction: str, values: Iterable[str]) -> str:
        return functools.reduce(functools.partial(self._op, instruction), values)

    def extreme(self, name: str, a: str | int, b: str | int) -> str:
        return self.h.call("i64", f"llvm.{name}.i64", f"i64 {a}", f"i64 {b}")

    def _leaf(self, name: str) -> str:
        if name not in self._leaves:
            symbol = self.body.leaves[name]
            value, type_ = self.h.values[symbol], llvm_type(type_of(symbol).dtype)
            is_wide = type_ == "i64"
            self._leaves[name] = (
                value if is_wide else self.h.out.value(f"sext {type_} {value} to i64")
            )
        return self._leaves[name]

    def value(self, expr: DimExpr) -> str:
        """An expression of the leaves."""
        if expr.constant is not None:
            return str(expr.constant)
        if isinstance(expr, Negative):
            return self._op("sub", 0, self.value(expr.operands[0]))
        if isinstance(expr, Add | Mul):
            # What the enclosing loops leave alone comes first, so that LLVM can hoist that part.
            parts = sorted(expr.operands, key=self._depth)
            return self._fold("add" if isinstance(expr, Add) else "mul", map(self.value, parts))
        return self._leaf(str(expr))

    def _depth(self, expr: DimExpr) -> int:
        leaves, program = self.body.leaves, self.body.program
        return max((program.depths.get(leaves[name], 0) for name in expr.symbols), default=0)

    def at(self, form: Form, trip: str) -> str:
        moved = self._op("mul nsw", self.value(form.slope), trip)
        return self._op("add nsw", self.value(form.start), moved)

    def define_forms(self, trip: str) -> None:
        values = {form: self.at(form, trip) for form in dict.fromkeys(self.body.forms.values())}
        for symbol, form in self.body.forms.items():
            value, type_ = values[form], llvm_type(type_of(symbol).dtype)
            is_wide = type_ == "i64"
            self.h.values[symbol] = (
                value if is_wide else self.h.out.value(f"trunc i64 {value} to {type_}")
            )

    def prepare(self, plan: Plan, most_trips: str | None) -> None:
        """Do the invariant work, and count the trips on which all the conditions hold."""
        h, body = self.h, self.body
        for statement in body.before:
            for symbol in statement.inputs:
                if symbol in body.forms:
                    h.values[symbol] = self.value(body.forms[symbol].start)
                elif symbol in body.same:
                    h.values[symbol] = h.values[body.same[symbol]]
            lower_statement(h, statement)
        h.settle_floats()
        h.values.update((symbol, h.values[first]) for symbol, first in body.same.items())
        for name in body.bounds:
            self._leaf(name)  # now, while `h.values` holds what trip 0 starts with
        for first, second in body.apart:
            h.unless(lie_apart(h, first, second), self.end)
        for array in body.distinct:
            self._require_distinct(array)
        self._require_bounds()
        self._count_trips()
        if most_trips is not None:
            self.count = self.extreme("smin", self.count, most_trips)
        h.unless(self._op("icmp sge", self.count, plan.least_trips), self.end)

    def _require_distinct(self, symbol: Symbol) -> None:
        """Of any two axes, one must fit within a single step of the other."""
        h, array = self.h, self.h.arrays[symbol]
        steps = [self.extreme("smax", s, self._op("sub", 0, s)) for s in array.strides]
        spans = [self._op("mul", *pair) for pair in zip(steps, array.shape, strict=True)]
        for step in steps:
            h.unless(self._op("icmp sge", step, type_of(symbol).dtype.itemsize), self.end)
        for one, other in itertools.combinations(range(len(steps)), 2):
            fits = [
                self._op("icmp sle", spans[a], steps[b]) for a, b in ((one, other), (other, one))
            ]
            h.unless(h.out.value(f"or i1 {fits[0]}, {fits[1]}"), self.end)

    def _require_bounds(self) -> None:
        """Each leaf is moved so that its bounds admit only low bits, and all are tested at once."""
        excess = ["0"]
        for name in sorted(self.body.bounds, key=lambda name: self._depth(DimExpr.symbol(name))):
            low, high = self.body.bounds[name]
            moved = self._op("sub", self._leaf(name), low)
            excess.append(self._op("and", moved, -1 << (high - low + 1).bit_length() - 1))
        self.h.unless(self._op("icmp eq", self._fold("or", excess), 0), self.end)

    def _count_trips(self) -> None:
        tightest: dict[Form, int] = {}
        for condition in self.body.conditions:
            offset = condition.start.evaluate(dict.fromkeys(condition.start.symbols, 0))
            rest = condition.plus(-offset)
            tightest[rest] = min(offset, tightest.get(rest, offset))
        conditions = [rest.plus(offset) for rest, offset in tightest.items()]
        # No trip polls, so their number is limited.
        last, signs = str(MAX_TRIPS // (1 + self.body.size) - 1), ["0"]
        for condition in sorted(conditions, key=lambda form: self._depth(form.start)):
            start = room = self.value(condition.start)
            if condition.slope != -1:
                signs.append(start)
            if (condition.slope.range(self.body.bounds).lower or 0) < 0:
                if condition.slope != -1:
                    room = self._op("udiv", start, self.value(-condition.slope))
                last = self.extreme("smin", last, room)
        self.h.unless(self._op("icmp sge", self._fold("or", signs), 0), self.end)
        self.count = self._op("add", last, 1)

    def advance_params(self) -> None:
        taken = self.taken.get()
        for variable in self.body.loop.induction_variables:
            if variable.symbol in self.body.forms:
                param, slope = self.params[variable.symbol], self.body.forms[variable.symbol].slope
                moved = self._op("mul", self.value(slope), taken)
                param.set(self._op("add", param.get(), moved))


def write_express_loop(h: HostFunction, plan: Plan, most_trips: str | None = None) -> str:
    """At the top of a loop's header, take as many trips as are safe, and rebind its parameters.

    Returns their number. Attempts that come to little are followed by ever longer pauses, so that
    they cost little too.
    """
    out, body = h.out, plan.body
    run, failures = Run(h, body), Variable(h, "i64")
    for param, variable in run.params.items():
        variable.set(h.values[param])
    attempt, paused, failed, careful = (out.new_label() for _ in range(4))
    run.taken.set("0")
    pause = run.pause.get()
    is_due = out.value(f"icmp eq i64 {pause}, 0")
    out.line(f"br i1 {is_due}, label %{attempt}, label %{paused}, {LIKELY}")
    out.start_block(paused)
    run.pause.set(out.value(f"sub i64 {pause}, 1"))
    out.line(f"br label %{careful}")

    out.start_block(attempt)
    diversion, h.diversion = h.diversion, run.end
    run.prepare(plan, most_trips)
    plan.write(run)
    h.diversion = diversion

    out.start_block(run.end)
    run.advance_params()
    so_far = failures.get()
    failures.set("0")
    paid = out.value(f"icmp sge i64 {run.taken.get()}, {plan.least_trips}")
    out.line(f"br i1 {paid}, label %{careful}, label %{failed}, {LIKELY}")
    out.start_block(failed)
    failures.set(out.value(f"add i64 {so_far}, 1"))
    wait = h.call(
        "i64", "llvm.umin.i64", f"i64 {out.value(f'and i64 {so_far}, -4')}", f"i64 {_LONGEST_PAUSE}"
    )
    run.pause.set(out.value(f"add i64 {run.pause.get()}, {wait}"))
    out.line(f"br label %{careful}")

    out.start_block(careful)
    h.values.update((param, variable.get()) for param, variable in run.params.items())
    return run.taken.get()
