"""Running one instruction's handler, and finishing an instruction with a call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import TypeAlias

from sot_runtime._decode import Instruction, Opcode

from . import in_graph
from .calls import call
from .exits import PendingCall, Then
from .state import Frame
from .stops import Break, Raises, Unsupported
from .tracer import Tracer
from .values import (
    NULL,
    Value,
)


class Step(Enum):
    NEXT = auto()
    MOVED = auto()  # into a callee, or back to a caller
    ENDED = auto()


Handler: TypeAlias = Callable[[Tracer, Instruction], Step | int | None]  # an int is a jump's target
HANDLERS: dict[Opcode, Handler] = {}


def handles(opcode: Opcode) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS[opcode] = handler
        return handler

    return register


def break_graph(t: Tracer, stop: Break, pending: PendingCall, discards: bool) -> Step:
    t.state.frame = t.state.frame._replace(discards=discards)
    t.leave(Then.CALL, stop, pending)
    return Step.ENDED


def invoke(
    t: Tracer,
    callee: Value,
    args: Sequence[Value],
    kwargs: Mapping[str, Value] | None = None,
    discards: bool = False,
) -> Step:
    """Finish the instruction with a call, whose operands are off the stack already."""
    state, heap = t.state, t.state.heap
    state.frame = state.frame._replace(discards=discards)
    frame = state.frame
    try:
        result = call(t, callee, args, kwargs or {})
    except Unsupported:
        raise
    except Break as stop:
        state.frame, state.heap = frame, heap
        return break_graph(t, stop, PendingCall(callee, tuple(args), kwargs or {}), discards)
    if isinstance(result, Frame):
        state.call_stack = t.call_stack()
        state.callers, state.frame = (*state.callers, state.frame), result
        return Step.MOVED
    if not discards:
        state.push(result, *[NULL] * frame.instruction.null_after)
    return Step.NEXT


def run_instruction(t: Tracer) -> bool:
    """Translate the instruction at which `t.state` stands. False if the path ends there."""
    frame = t.state.frame
    if frame.pc in frame.code.cold:
        raise Raises
    step = HANDLERS[frame.instruction.opcode](t, frame.instruction)
    if step is Step.ENDED:
        return False
    if step is not Step.MOVED:
        t.state.go_to(step if isinstance(step, int) else frame.pc + 1)
        following = t.state.frame.instruction.opcode
        if following is not Opcode.POP and (following is not Opcode.RETURN or t.state.callers):
            in_graph.type_results(t)
    return True
