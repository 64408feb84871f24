"""Exceptions that the program raises and catches itself, followed into their handlers.

An exception that nothing catches, or that comes from a failed check or a call, is CPython's.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from types import GeneratorType, TracebackType

from sot_runtime._decode import Instruction, Opcode

from ..core.registry import Result, method
from ..core.stops import Raises
from ..core.suspensions import FINISHED, RUNNING
from ..core.tracer import Tracer
from ..core.values import NONE, NULL, TRUE, Composite, Const, Opaque, Ref, Value, is_none, is_tuple
from ..python import generators, iteration, polyfills
from ..python.calls import call, polyfill
from ..python.exception_objects import is_virtual_exception, new_exception, set_field
from .dispatch import Step, handles, invoke


def _handled(t: Tracer) -> Value:
    return next((f.handling for f in reversed(t.state.frames) if not is_none(f.handling)), NONE)


def _cut_context_at(t: Tracer, link: Value, error: Ref) -> None:
    """Raising an exception again takes it out of the chain, so that no cycle forms."""
    seen = set()
    while isinstance(link, Ref) and link not in seen and is_virtual_exception(t, link):
        seen.add(link)
        if (earlier := t.record(link).entries["__context__"]) == error:
            set_field(t, link, "__context__", NONE)
        link = earlier


def _link_context(t: Tracer, error: Ref) -> None:
    """Where the program handles nothing itself, its caller may: only the run can tell."""
    if is_none(handled := _handled(t)):
        set_field(t, error, "__context__", Opaque(t.call_quietly(sys.exception)))
    elif handled != error:
        _cut_context_at(t, handled, error)
        set_field(t, error, "__context__", handled)


def throw(t: Tracer, error: Ref, *, again: bool = False) -> Step:
    """Unwind to the nearest handler. If there is none, CPython redoes the instruction."""
    state = t.state
    if not any(frame.instruction.handler for frame in state.frames):
        raise Raises
    if not again:
        _link_context(t, error)
    while True:
        frame = state.frame
        if not again and not frame.is_hidden:
            entry = t.record(error).entries["__traceback__"], Const(t.graph.source_frame(frame))
            set_field(t, error, "__traceback__", Composite(TracebackType, entry))
        if (handler := frame.instruction.handler) is not None:
            position = [Const(frame.instruction.offset // 2)] * handler.pushes_position
            stack = (*frame.stack[: handler.depth], *position, error)
            state.frame = frame._replace(pc=handler.target, stack=stack)
            return Step.MOVED
        if frame.generator is not None:
            generators.finish(t, frame)
            if issubclass(t.record(error).cls, StopIteration):
                cause, message = error, Const("generator raised StopIteration")
                error = new_exception(t, RuntimeError, [message])
                for name in ("__cause__", "__context__"):
                    set_field(t, error, name, cause)
                set_field(t, error, "__suppress_context__", TRUE)
        state.leave_frame()
        again = False


def _instance(t: Tracer, value: Value) -> Ref:
    value = t.read(value)
    if isinstance(value, Const) and isinstance(value.value, type):
        made = call(t, value, [], {}) if issubclass(value.value, BaseException) else NONE
        value = made if isinstance(made, Value) else NONE
    if not isinstance(value, Ref) or not is_virtual_exception(t, value):
        raise Raises
    return value


@handles(Opcode.RAISE)
def _raise(t: Tracer, instruction: Instruction) -> Step:
    if instruction.arg == 0:
        return throw(t, _instance(t, _handled(t)), again=True)
    error, *causes = t.state.pop(instruction.arg)
    raised = _instance(t, error)
    for cause in map(t.read, causes):
        set_field(t, raised, "__cause__", NONE if is_none(cause) else _instance(t, cause))
        set_field(t, raised, "__suppress_context__", TRUE)
    return throw(t, raised)


@handles(Opcode.RERAISE)
def _reraise(t: Tracer, instruction: Instruction) -> Step:
    return throw(t, _instance(t, *t.state.pop(1)), again=True)


@handles(Opcode.BEGIN_HANDLING)
def _begin_handling(t: Tracer, instruction: Instruction) -> None:
    (error,) = t.state.pop(1)
    t.state.push(t.state.frame.handling, error)
    t.state.frame = t.state.frame._replace(handling=error)


@handles(Opcode.END_HANDLING)
def _end_handling(t: Tracer, instruction: Instruction) -> None:
    (outer,) = t.state.pop(1)
    t.state.frame = t.state.frame._replace(handling=outer)


@handles(Opcode.MATCH_EXCEPTION)
def _match_exception(t: Tracer, instruction: Instruction) -> None:
    wanted = t.read(*t.state.pop(1))
    classes = [t.read(part) for part in wanted.parts] if is_tuple(wanted) else [wanted]
    known = [each.value for each in classes if isinstance(each, Const)]
    usable = [cls for cls in known if isinstance(cls, type) and issubclass(cls, BaseException)]
    if len(usable) < len(classes):
        raise Raises
    bases = t.class_of(t.state.frame.stack[-1]).__mro__
    t.state.push(Const(any(cls is base for cls in usable for base in bases)))


@handles(Opcode.EXIT_CONTEXT)
def _exit_context(t: Tracer, instruction: Instruction) -> Step:
    stack = t.state.frame.stack
    error = _instance(t, stack[-1])
    callee, *bound = (value for value in stack[-3 - instruction.arg : -3] if value is not NULL)
    details = Const(t.record(error).cls), error, t.record(error).entries["__traceback__"]
    return invoke(t, callee, [*bound, *details])


@method(GeneratorType, "throw")
def _throw_into(t: Tracer, ref: Value, /, *details: Value) -> Result | None:
    at = iteration.suspension_of(t, ref)
    if at is None or not isinstance(ref, Ref) or at.pc <= 0 or generators.delegates(at):
        return None
    given = [each for each in details[:2] if isinstance(each, Ref)]
    if len(given) != 1 or not is_virtual_exception(t, given[0]):
        return None
    frame = generators.resume(t, ref)
    assert frame is not None
    t.thrown = given[0]
    return frame


@method(GeneratorType, "close")
def _close(t: Tracer, ref: Value, /) -> Result | None:
    at = iteration.suspension_of(t, ref)
    if at is None or not isinstance(ref, Ref) or at.pc == RUNNING or generators.delegates(at):
        return None
    if at.must_close:
        return polyfill(t, polyfills.close, ref)
    t.update(ref, items=(), static=replace(at, pc=FINISHED))
    return NONE
