"""Handlers for jumps, loops, returns and yields."""

from __future__ import annotations

from sot_runtime._decode import Instruction, Opcode
from sot_sir import Return

from ..core.contents import element_of
from ..core.exits import PendingCall
from ..core.stops import Break, Restart, Unsupported
from ..core.tracer import Tracer
from ..core.values import NONE, NULL, Const, Opaque, Ref, Traced, Value, is_none
from ..python import generators, iteration
from ..python.accessors import access
from ..python.exception_objects import new_exception
from ..python.truth_rules import truth
from .dispatch import Step, break_graph, enter, handles, prepare
from .exceptions import throw


def _deliver(t: Tracer, result: Value) -> Step:
    """Finish the caller's instruction, now that its callee has returned or yielded."""
    caller = t.state.frame
    if not caller.discards:
        t.state.push(result, *[NULL] * (caller.instruction.null_after and not caller.repeats))
    t.state.go_to(caller.pc + (not caller.repeats))
    return Step.MOVED


def _exhausted(t: Tracer, result: Value) -> Step:
    """Finish the instruction that stepped a generator, which has returned `result`."""
    instruction = t.state.frame.instruction
    if instruction.opcode is Opcode.FOR_ITER:
        t.state.pop(instruction.arg)
    elif instruction.opcode is Opcode.SEND:
        t.state.pop(instruction.arg)
        t.state.push(result)
    else:
        return throw(t, new_exception(t, StopIteration, [] if is_none(result) else [result]))
    assert instruction.target is not None
    t.state.go_to(instruction.target)
    return Step.MOVED


@handles(Opcode.RETURN)
def _return(t: Tracer, instruction: Instruction) -> Step:
    state = t.state
    (result,) = state.pop(1)
    frame = state.frame
    if not state.callers:
        state.frame = frame._replace(locals=(), stack=())
        generators.require_none_abandoned(t, result)
        t.graph.end(state.block, Return((t.box(result),)))
        return Step.ENDED
    state.leave_frame()
    if (
        frame.code.original.co_name == "__init__"
        and state.frame.discards
        and not is_none(t.read(result))
    ):
        t.experience.bad_initialisers.add(frame.code.original)
        raise Restart
    if frame.generator is None:
        return _deliver(t, result)
    generators.finish(t, frame)
    return _exhausted(t, result)


@handles(Opcode.YIELD)
def _yield(t: Tracer, instruction: Instruction) -> Step:
    if t.state.frame.generator is None:
        raise Unsupported("generator", "a generator is compiled only as part of what iterates it")
    (item,) = t.state.pop(1)
    generators.suspend(t, t.state.frame)
    t.state.leave_frame()
    return _deliver(t, item)


def _step_generator(t: Tracer, generator: Ref, sent: Value) -> Step:
    frame = generators.resume(t, generator, sent)
    t.state.frame = t.state.frame._replace(discards=False, repeats=False)
    return _exhausted(t, NONE) if frame is None else enter(t, frame)


@handles(Opcode.SEND)
def _send(t: Tracer, instruction: Instruction) -> Step:
    (sent,) = t.state.pop(1)
    receiver = t.state.frame.stack[-instruction.arg]
    if isinstance(receiver, Ref) and iteration.suspension_of(t, receiver):
        return _step_generator(t, receiver, sent)
    if not iteration.is_native_iterator(t, receiver) or not is_none(t.read(sent)):
        raise Unsupported("generator", "this `yield from` delegates to an iterator of CPython's")
    item = iteration.advance(t, receiver)
    if item is None:
        return _exhausted(t, NONE)
    t.state.push(item)
    return Step.NEXT


def _step_in_graph(t: Tracer, iterator: Opaque, instruction: Instruction) -> None:
    symbol = access(t, "next_or", iterator, t.box(NULL))
    over = t.fork(Traced(t.emit("same", symbol, t.box(NULL))))
    over.pop(instruction.arg)
    assert instruction.target is not None
    over.go_to(instruction.target)
    t.state.push(element_of(t, symbol, iterator))


@handles(Opcode.FOR_ITER)
def _for_iter(t: Tracer, instruction: Instruction) -> Step | int | None:
    iterator = t.read(t.state.frame.iterator)
    if isinstance(iterator, Ref) and iteration.suspension_of(t, iterator):
        return _step_generator(t, iterator, NONE)
    if isinstance(iterator, Opaque):
        _step_in_graph(t, iterator, instruction)
        return None
    if not iteration.is_native_iterator(t, iterator):
        stop = Break("opaque-iterator", "this iterator is stepped by CPython")
        return break_graph(t, stop, PendingCall(Const(next), (iterator, NULL)), False)
    if (item := iteration.advance(t, iterator)) is None:
        t.state.pop(instruction.arg)
        return instruction.target
    t.state.push(item)
    return None


@handles(Opcode.JUMP)
def _jump(t: Tracer, instruction: Instruction) -> int | None:
    return instruction.target


@handles(Opcode.JUMP_IF)
def _jump_if(t: Tracer, instruction: Instruction) -> Step | int | None:
    wanted, keeps = instruction.arg
    try:
        condition = truth(t, t.state.frame.stack[-1])
    except Break:
        if keeps:
            raise
        return prepare(t, Const(bool))
    (value,) = t.state.pop(1)
    if t.decide(condition) != wanted:
        return None
    t.state.push(*[value] * keeps)
    return instruction.target


@handles(Opcode.JUMP_IF_NONE)
def _jump_if_none(t: Tracer, instruction: Instruction) -> int | None:
    return instruction.target if is_none(t.read(*t.state.pop(1))) == instruction.arg else None
