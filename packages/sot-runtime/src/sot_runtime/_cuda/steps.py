"""Each statement as a function over a program's values, on the GPU or else on the host."""

from __future__ import annotations

import functools
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from sot_infermeta import Effect, OpCategory, Refused
from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._lower.kernels.nest import statements_of
from sot_runtime._queries import is_array, type_of
from sot_runtime._walk.steps import Step, Thrown, bound, error_modes, undefined
from sot_sir import (
    ApiStatement,
    Block,
    CallStatement,
    MethodStatement,
    Return,
    Statement,
    StatementIR,
    StatementIRFactory,
    Symbol,
)

from .calls import call_on_host
from .codegen.text import Unsupported
from .groups import Group
from .launch import may_overlap, require_finite
from .routines import gpu_version, kernel_for
from .session import ON_CPU, current

__sot_hidden__ = True

# Seconds after which a loop looks again at variables that other threads may have changed.
REVALIDATION_PERIOD = 1.0
_UNINITIALISED = ("empty", "arranged")
_BLIND = ("access", "enter_error_state", "exit_error_state")  # opaque, but they read no elements


def _others_may_have_run() -> bool:
    handlers = map(signal.getsignal, signal.valid_signals())
    return threading.active_count() > 1 or any(
        callable(handler) and handler is not signal.default_int_handler for handler in handlers
    )


def _revalidate(values: list[Any]) -> None:
    session = current()
    if (now := time.monotonic()) - session.validated > REVALIDATION_PERIOD:
        session.validated = now
        if _others_may_have_run():
            raise Refused("a variable may have changed")


def is_fusable(statement: ApiStatement) -> bool:
    categories = OpCategory.ELEMENTWISE, OpCategory.REDUCTION
    operands = (*statement.inputs, *statement.outputs)
    return statement.op.category in categories and any(map(is_array, operands))


class StepMaker:
    def __init__(
        self, factory: StatementIRFactory, slots: Mapping[Symbol, int], policy: FloatPolicy
    ) -> None:
        self._factory, self._slots, self._policy = factory, slots, policy

    def step(self, statement: Statement) -> Step:
        if isinstance(statement, CallStatement):
            group = self._factory[statement.name]
            return self._fused(group, functools.cache(lambda: self._in_turn(group)))
        if isinstance(statement, MethodStatement):
            return self._call(statement, statement.keywords, statement.name)
        assert isinstance(statement, ApiStatement)
        name, inputs = statement.op.name, [self._slots[symbol] for symbol in statement.inputs]
        if name == "call":
            return self._call(statement, statement.attr("keywords", ()), None)
        if name == "poll" and statement.attr("revalidate", False):
            return _revalidate
        if name == "undefined":
            return undefined(statement.outputs[0], self._slots)
        if name == "check_disjoint":

            def check_disjoint(values: list[Any]) -> None:
                if may_overlap(values[inputs[0]], values[inputs[1]]):
                    raise Refused("the arrays may share memory")

            return check_disjoint
        if (kernel := kernel_for(statement)) is None:
            return self._on_host(statement, f"{name} has no GPU kernel")
        return self._routine(statement, bound(kernel, statement, self._slots))

    # On the GPU

    def _fused(self, group: StatementIR, otherwise: Callable[[], Step] | None = None) -> Step:
        (first, *_), policy = statements_of(group), self._policy

        def instead(why: Unsupported) -> Step:
            return otherwise() if otherwise else self._on_host(first, str(why))

        try:
            launch = Group(group, self._slots, policy.interrupts)
        except Unsupported as why:
            return instead(why)

        def run(values: list[Any]) -> None:
            try:
                return launch(values)
            except Unsupported as why:
                step = instead(why)
            step(values)

        return run

    def _in_turn(self, group: StatementIR) -> Step:
        """Only the statements that have no GPU code go to the host."""
        steps = []
        for each in statements_of(group):
            body = Block(0, (), (each,), Return(each.outputs))
            alone = StatementIR(group.name, tuple(dict.fromkeys(each.inputs)), (body,))
            steps.append((each, self._fused(alone) if is_fusable(each) else self.step(each)))
        made = {symbol for each in group.statements for symbol in each.outputs}
        temporaries = [self._slots[symbol] for symbol in made - set(group.outputs)]

        def run(values: list[Any]) -> None:
            session, has_written = current(), False
            for statement, step in steps:
                session.stack = statement.stack
                try:
                    step(values)
                except Refused as refusal:
                    if has_written:  # too late for CPython to redo the group
                        raise refusal.__cause__ or ValueError(str(refusal)) from None
                    raise
                has_written |= statement.op.name == "assign" and statement.inputs[0] not in made
            for slot in temporaries:
                values[slot] = None

        return run

    def _routine(self, statement: ApiStatement, kernel: Step) -> Step:
        checks = self._policy.interrupts and Effect.WARNS in statement.effects
        checked = [self._slots[symbol] for symbol in statement.outputs if checks]

        def run(values: list[Any]) -> None:
            try:
                kernel(values)
                for slot in checked:
                    require_finite(values[slot])
                return
            except Unsupported as why:
                step = self._on_host(statement, str(why))
            step(values)

        return run

    # On the host

    def _on_host(self, statement: ApiStatement, why: str) -> Step:
        op, effects, slots = statement.op, statement.effects, self._slots
        kernel = bound(op.select_kernel(map(type_of, statement.inputs)), statement, slots)
        arrays = [slots[symbol] for symbol in statement.inputs if is_array(symbol)]
        made = [slots[symbol] for symbol in statement.outputs if is_array(symbol)]

        def or_refuse(values: list[Any]) -> None:
            try:
                kernel(values)
            except Refused:
                raise
            except Exception as error:
                raise Refused(str(error)) from error

        def allocate(values: list[Any]) -> None:
            or_refuse(values)
            current().memory.adopt(values[made[0]], zeroed=op.name == "zeros")

        def or_throw(values: list[Any]) -> None:
            session = current()
            session.queue.interruptions += 1
            if op.name not in _BLIND:
                session.memory.give_all_to_host(why)
            try:
                kernel(values)
            except Exception as error:
                raise Thrown from error

        if Effect.OPAQUE in effects:
            return or_throw
        if op.name in (*_UNINITIALISED, "zeros"):
            return allocate
        touches_data = effects & (Effect.READS | Effect.WRITES)

        def take_from_object(values: list[Any]) -> None:
            or_refuse(values)
            current().memory.admit(values[made[0]])

        if not touches_data and not (made and Effect.ALLOCATES in effects):
            return take_from_object if made and not arrays else or_refuse
        written = arrays[: Effect.WRITES in effects and is_array(statement.inputs[0])]
        modes = error_modes(self._policy)

        def run(values: list[Any]) -> None:
            session = current()
            read = [values[slot] for slot in arrays] if touches_data else []
            if any(array.size for array in read):
                session.report(ON_CPU, 0, why)
            changed = [values[slot] for slot in written]
            with session.memory.on_host(read, changed, why), np.errstate(**modes):
                or_refuse(values)
            for slot in made:
                session.memory.admit(values[slot])

        return run

    def _call(self, statement: Statement, keywords: tuple[str, ...], method: str | None) -> Step:
        first, *rest = (self._slots[symbol] for symbol in statement.inputs)
        split, outputs = len(rest) - len(keywords), [self._slots[s] for s in statement.outputs]
        traced = not isinstance(statement, ApiStatement) or statement.attr("traced", False)
        may_launch = not (method or keywords or self._policy.interrupts)
        site: Any = statement.stack[-1].site if traced else None

        def run(values: list[Any]) -> None:
            callee, given = values[first], [values[slot] for slot in rest]
            args, named = given[:split], dict(zip(keywords, given[split:], strict=True))
            if version := may_launch and gpu_version(callee, len(args)):
                with suppress(Unsupported):
                    values[outputs[0]] = version(*args)
                    return
            current().queue.interruptions += 1
            try:
                callee = callee if method is None else getattr(callee, method)
            except Exception as error:
                raise Thrown from error

            def call() -> Any:
                try:
                    return site.call(callee, *args, **named) if site else callee(*args, **named)
                except BaseException as error:
                    raise Thrown from error

            result = call_on_host(call, callee, args, named)
            for slot in outputs:
                values[slot] = result

        return run
