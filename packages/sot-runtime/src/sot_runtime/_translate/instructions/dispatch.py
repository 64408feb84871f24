"""Running one instruction's handler, and finishing an instruction with a call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import TypeAlias

from sot_runtime._decode import Instruction, Opcode

from ..core import in_graph
from ..core.exits import PendingCall, Then
from ..core.state import Frame, State
from ..core.stops import Break, Raises, Unsupported
from ..core.tracer import Tracer, is_exceptional
from ..core.values import (
    NULL,
    Const,
    Traced,
    Value,
)
from ..python import iteration, polyfills
from ..python.calls import call, class_attribute

_RAISES = (Opcode.RAISE, Opcode.RERAISE)


class Step(Enum):
    NEXT = auto()
    MOVED = auto()  # into a callee, or back to a caller
    AGAIN = auto()
    ENDED = auto()


Handler: TypeAlias = Callable[[Tracer, Instruction], Step | int | None]  # an int is a jump's target
HANDLERS: dict[Opcode, Handler] = {}


def handles(opcode: Opcode) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS[opcode] = handler
        return handler

    return register


def break_graph(
    t: Tracer, stop: Break, pending: PendingCall, discards: bool, repeats: bool = False
) -> Step:
    if is_exceptional(t.state):
        raise Raises
    t.state.frame = t.state.frame._replace(discards=discards, repeats=repeats)
    t.leave(Then.CALL, stop, replace(pending, callee=t.read(pending.callee)))
    return Step.ENDED


def enter(t: Tracer, frame: Frame) -> Step:
    state = t.state
    state.call_stack = t.call_stack()
    state.callers, state.frame = (*state.callers, state.frame), frame
    return Step.MOVED


def invoke(
    t: Tracer,
    callee: Value,
    args: Sequence[Value],
    kwargs: Mapping[str, Value] | None = None,
    discards: bool = False,
    repeats: bool = False,
) -> Step:
    """Finish the instruction with a call, whose operands are off the stack already."""
    state, heap = t.state, t.state.heap
    frame = state.frame = state.frame._replace(discards=discards, repeats=repeats)
    try:
        result = call(t, callee, args, kwargs or {})
    except Unsupported:
        raise
    except Break as stop:
        state.frame, state.heap = frame, heap
        return break_graph(
            t, stop, PendingCall(callee, tuple(args), kwargs or {}), discards, repeats
        )
    if isinstance(result, Frame):
        return enter(t, result)
    if not discards:
        state.push(result, *[NULL] * (frame.instruction.null_after and not repeats))
    return Step.AGAIN if repeats else Step.NEXT


def prepare(t: Tracer, callee: Value, *extra: Value) -> Step:
    """Replace the top of the stack by `callee(top, *extra)`, and then run the instruction again."""
    return invoke(t, callee, [*t.state.pop(1), *extra], repeats=True)


def _unpacked_iterator(t: Tracer, instruction: Instruction) -> Step | None:
    """An iterable that is unpacked and that has to run code becomes a tuple first."""
    starred = instruction.opcode is Opcode.CALL_STARRED
    if not (starred or instruction.opcode is Opcode.UNPACK) or t.state.frame.stack[-1] is NULL:
        return None
    source = t.read(t.state.frame.stack[-1])
    if t.holds(source, dict) or iteration.is_sequence(t, source) or isinstance(source, Traced):
        return None
    stepwise = iteration.is_stepwise(t, source)
    if not stepwise and (
        iteration.is_iterable(t, source)
        or class_attribute(t, t.class_of(source), "__iter__") is NULL
    ):
        return None
    if starred or instruction.arg[1] is not None:
        return prepare(t, Const(tuple))
    return prepare(t, t.inputs.fixed(polyfills.first_items), Const(instruction.arg[0]))


def _is_left_to_cpython(state: State) -> bool:
    """Whether the path is sure to raise, and no handler can catch that."""
    code, pc = state.frame.code, state.frame.pc
    if pc not in code.cold or any(frame.instruction.handler for frame in state.frames):
        return False
    end = next(
        i for i in range(pc, len(code.instructions)) if code.instructions[i].opcode in _RAISES
    )
    return not code.instructions[end].handler


def run_instruction(t: Tracer) -> bool:
    """Translate the instruction at which `t.state` stands. False if the path ends there."""
    frame = t.state.frame
    if _is_left_to_cpython(t.state):
        raise Raises
    instruction = frame.instruction
    step = _unpacked_iterator(t, instruction) or HANDLERS[instruction.opcode](t, instruction)
    if step is Step.ENDED:
        return False
    if step not in (Step.MOVED, Step.AGAIN):
        t.state.go_to(step if isinstance(step, int) else frame.pc + 1)
    following = t.state.frame.instruction.opcode
    if following is not Opcode.POP and (following is not Opcode.RETURN or t.state.callers):
        in_graph.type_results(t)
    return True
