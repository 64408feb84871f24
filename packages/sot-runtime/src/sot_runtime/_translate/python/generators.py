"""Generators, inlined: stepping one enters its frame, and a yield goes back to its caller."""

from __future__ import annotations

import itertools
from dataclasses import replace
from types import GeneratorType

from sot_runtime._decode import Code, Instruction, Opcode

from ..core.registry import Result, method
from ..core.state import Frame
from ..core.stops import Raises, Unsupported
from ..core.suspensions import FINISHED, RUNNING, Suspension
from ..core.tracer import Tracer
from ..core.values import NONE, Cursor, Record, Ref, Value, is_none, is_tuple
from . import iteration, polyfills
from .iteration import suspension_of

_ENDS_WITH_ITS_SHORTEST = polyfills.zip_.__code__
_ENDS_WITH_ITS_RANGE = polyfills.islice.__code__


def create(t: Tracer, frame: Frame) -> Ref:
    at = Suspension(frame.code, frame.globals, id(frame.globals), 0)
    return t.allocate(Record(GeneratorType, items=(*frame.locals, NONE), static=at))


def resume(t: Tracer, ref: Ref, *sent: Value) -> Frame | None:
    """The generator's frame after its yield, or at it if nothing is sent. None if it is over."""
    record, at = t.record(ref), t.record(ref).static
    if at.pc == FINISHED:
        return None
    if at.pc == RUNNING or (at.pc == 0 and not all(map(is_none, sent))):
        raise Raises
    (*slots, handling), split = record.items or (), len(at.code.slots.names)
    t.update(ref, items=(), static=replace(at, pc=RUNNING, must_close=False))
    own, stack, pc = tuple(slots[:split]), (*slots[split:], *sent), at.pc + len(sent)
    return Frame(at.code, at.globals, pc, own, stack, generator=ref, handling=t.read(handling))


def finish(t: Tracer, frame: Frame) -> None:
    assert frame.generator is not None
    t.update(frame.generator, static=replace(t.record(frame.generator).static, pc=FINISHED))


def suspend(t: Tracer, frame: Frame) -> None:
    assert frame.generator is not None
    live, must_close = frame.code.live[frame.pc], frame.instruction.handler is not None
    live = -1 if t.unclosed(t.state) else live  # a dead local may hold such a generator
    slots = [value if live >> slot & 1 else NONE for slot, value in enumerate(frame.locals)]
    at = replace(t.record(frame.generator).static, pc=frame.pc, must_close=must_close)
    t.update(frame.generator, items=(*slots, *frame.stack, frame.handling), static=at)
    t.closes_generators |= must_close


def _is_for_loop(code: Code, header: int) -> bool:
    return code.instructions[header].opcode in (Opcode.FOR_ITER, Opcode.SEND)


def is_short(t: Tracer, value: Value, depth: int = 0) -> bool:
    """Whether an iterator looks set to give only a few items, so that it can be unrolled."""
    if t.holds(value, Cursor):
        trips, structural = iteration.trips_left(t, value)
        return trips is not None and (structural or trips <= iteration.MAX_UNROLLED_TRIPS)
    at = suspension_of(t, value)
    if at is None or not isinstance(value, Ref) or depth > 8:
        return False
    held = itertools.chain.from_iterable(
        item.parts if is_tuple(item) else (item,) for item in t.record(value).items or ()
    )
    inner = [item for item in held if t.holds(item, Cursor) or suspension_of(t, item)]
    if at.code.original is _ENDS_WITH_ITS_SHORTEST:
        return at.pc == 0 or any(is_short(t, item, depth + 1) for item in inner)
    if at.code.original is _ENDS_WITH_ITS_RANGE:
        return at.pc == 0 or any(is_short(t, i, depth + 1) for i in inner if t.holds(i, Cursor))
    bounded = all(_is_for_loop(at.code, header) for header in at.code.loops)
    return at.pc <= 0 or (bounded and all(is_short(t, item, depth + 1) for item in inner))


def require_none_abandoned(t: Tracer, *extra: Value) -> None:
    """Dropping a generator that stands in a `try` runs its handlers, which is left to CPython."""
    waiting = t.unclosed(t.state)
    if waiting and not waiting <= t.reachable(*extra):
        raise Unsupported("generator", "a generator is dropped inside a try or a with block")


@method(GeneratorType, "send", lazy=True)
def send(t: Tracer, ref: Value, value: Value = NONE, /) -> Result | None:
    if not isinstance(ref, Ref) or suspension_of(t, ref) is None:
        return None
    sent = t.read(value) if t.record(ref).static.pc == 0 else value
    if (frame := resume(t, ref, sent)) is None:
        raise Raises(StopIteration)
    return frame


method(GeneratorType, "__next__")(lambda t, ref, /: send(t, ref))


def delegates(at: Suspension) -> bool:
    instruction: Instruction = at.code.instructions[max(at.pc - 1, 0)]
    return at.pc > 0 and instruction.opcode is Opcode.SEND
