"""Handlers for jumps, loops and returns."""

from __future__ import annotations

from sot_runtime._decode import Instruction, Opcode
from sot_sir import Return

from . import iteration
from .dispatch import Step, break_graph, handles
from .exits import PendingCall
from .operators import truth
from .stops import Break
from .tracer import Tracer
from .values import (
    NULL,
    Const,
    is_none,
)


@handles(Opcode.RETURN)
def _return(t: Tracer, instruction: Instruction) -> Step:
    state = t.state
    (result,) = state.pop(1)
    if not state.callers:
        boxed = t.box(result)
        t.graph.end(state.block, Return((boxed,)))
        return Step.ENDED
    caller = state.callers[-1]
    stack = (
        caller.stack
        if caller.discards
        else (*caller.stack, result, *[NULL] * caller.instruction.null_after)
    )
    state.frame = caller._replace(pc=caller.pc + 1, stack=stack)
    state.callers, state.call_stack = state.callers[:-1], state.call_stack[:-1]
    return Step.MOVED


@handles(Opcode.JUMP)
def _jump(t: Tracer, instruction: Instruction) -> int | None:
    return instruction.target


@handles(Opcode.JUMP_IF)
def _jump_if(t: Tracer, instruction: Instruction) -> int | None:
    wanted, keeps = instruction.arg
    (value,) = t.state.pop(1)
    if t.decide(truth(t, value)) != wanted:
        return None
    t.state.push(*[value] * keeps)
    return instruction.target


@handles(Opcode.JUMP_IF_NONE)
def _jump_if_none(t: Tracer, instruction: Instruction) -> int | None:
    return instruction.target if is_none(t.read(*t.state.pop(1))) == instruction.arg else None


@handles(Opcode.FOR_ITER)
def _for_iter(t: Tracer, instruction: Instruction) -> Step | int | None:
    iterator = t.state.frame.stack[-instruction.arg]
    if not iteration.is_native_iterator(t, iterator):
        stop = Break("opaque-iterator", "this iterator is stepped by CPython")
        return break_graph(t, stop, PendingCall(Const(next), (iterator, NULL)), False)
    if (item := iteration.advance(t, iterator)) is None:
        t.state.pop(instruction.arg)
        return instruction.target
    t.state.push(item)
    return None
