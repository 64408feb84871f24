"""Running a loop compiled, in a frame that CPython started and that it gets back afterwards."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, NamedTuple

import numpy as np

from sot_runtime._decode import Code, Opcode
from sot_runtime._decode.regions import private_globals, region
from sot_runtime._execute.frames import Frames
from sot_runtime._native import _frames
from sot_runtime._translate import ExitPlan, Paused, Place, revive
from sot_runtime._where import Where, without_hidden

from .unasked import UnaskedDriver

__sot_hidden__ = True

_DIRECTIONS: dict[type, str] = {
    **dict.fromkeys((type(iter([])), type(iter(())), type(iter(np.empty(0)))), "forward"),
    **dict.fromkeys((type(reversed([])), type(reversed(()))), "backward"),
}
_RANGE_ITERATOR = type(iter(range(0)))


def _in_parts(held: list[Any], index: int) -> Any:
    """An iterator in the form that compiled code steps by itself, if nothing else could step it."""
    if sys.getrefcount(held[index]) > 3:  # its owner, `held` and the argument
        return held[index]
    cls = type(held[index])
    if cls not in (_RANGE_ITERATOR, enumerate, zip, *_DIRECTIONS):
        return held[index]
    _, parts, *state = held[index].__reduce__()
    parts = list(parts)
    if cls is _RANGE_ITERATOR:
        rest = parts[0][(state[0] if state else 0) or 0 :]
        return Paused("range", (rest.start, rest.stop, rest.step))
    if cls is enumerate:
        return Paused("enumerate", (_in_parts(parts, 0), parts[1]))
    if cls is zip and not state:
        return Paused("zip", tuple([_in_parts(parts, at) for at in range(len(parts))]))
    if cls is not zip and state and type(parts[0]) in (list, tuple, np.ndarray):
        return Paused(_DIRECTIONS[cls], (parts[0], state[0]))
    return held[index]


class Return(NamedTuple):
    """The lent frame as it is to go on. native/frames/takeover.cpp reads it."""

    slots: list[Any]
    offset: int
    error: BaseException | None
    handled: BaseException | None


class _LentFrames(Frames):
    """The outermost frame is not finished here, but given back."""

    @property
    def can_continue(self) -> bool:
        return self._opcode(-1) is not Opcode.LEAVE and super().can_continue

    def finish(self, error: BaseException | None = None) -> Any:
        for slots in self.slots:
            slots[:] = map(revive, slots)
        if len(self.places) > 1:
            error = self._finish_callee(0, 1, error, self.handling[0])
        try:
            return self.slots[0], self.places[0].pc, error, self.handling[0]
        finally:
            error = None


class LoopDriver(UnaskedDriver):
    """In a module, the variables that the loop assigns are locals while compiled code runs."""

    def __init__(
        self, code: Code, header: int, namespace: dict[str, Any], give_up: Callable[[], None]
    ) -> None:
        line, original = code.instructions[header].line, code.original
        super().__init__(f"the loop at line {line}", Where(original, line), give_up)
        is_module = not original.co_flags & inspect.CO_OPTIMIZED
        owns_globals = is_module and namespace.get("__file__") == original.co_filename
        self._kept = private_globals(code, header) if owns_globals else ()
        self._kept_slots = slice(n_locals := len(code.slots.names), n_locals + len(self._kept))
        self._code, self._header, self._namespace = code, header, namespace
        self._region = region(code, header, self._kept)
        self.finished = False  # whether the last run went on to the end of the loop

    def _store_globals(self, frames: Frames) -> None:
        if any(type(value) is Paused for value in frames.slots[0][self._kept_slots]):
            for slots in frames.slots:
                slots[:] = map(revive, slots)
        for name, value in zip(self._kept, frames.slots[0][self._kept_slots], strict=True):
            if value is _frames.NULL:
                self._namespace.pop(name, None)
            else:
                self._namespace[name] = value
        del frames.slots[0][self._kept_slots]

    def _rebuild(self, plan: ExitPlan, values: list[Any]) -> Frames:
        frames = _LentFrames.rebuild(plan, values)
        self._store_globals(frames)
        return frames

    def _continue(self, frames: Frames) -> Any:
        at = self._kept_slots.start
        frames.slots[0][at:at] = [self._namespace.get(name, _frames.NULL) for name in self._kept]
        try:
            return super()._continue(frames)
        finally:
            if frames.slots:  # compiled code has not taken them
                del frames.slots[0][self._kept_slots]

    def run(self, frame: FrameType, slots: list[Any], pc: int) -> Return:
        """Go on from the loop header `pc`, with the frame's locals and stack."""
        stack = range(len(self._code.slots.names), len(slots))
        slots[stack.start :] = [_in_parts(slots, index) for index in stack]
        place = Place(self._region, self._namespace, pc, False, False, False)
        slots, pc, error, handled = self.take_over(_LentFrames([place], [slots], [None], []))
        self.finished = self._region.instructions[pc].opcode is Opcode.LEAVE
        instruction = self._code.instructions[pc]
        handler = instruction.handler
        try:
            if error is None:
                return Return(slots, instruction.start, None, handled)
            if handler in (None, self._code.instructions[self._header].handler):
                return Return(slots, instruction.offset, error, handled)
            # CPython would look for a handler where it lent the frame, so the unwinding is ours.
            assert handler is not None
            below = without_hidden(error.__traceback__)
            error.__traceback__ = TracebackType(below, frame, instruction.offset, instruction.line)
            position = [instruction.offset // 2] * handler.pushes_position
            slots[stack.start + handler.depth :] = [*position, error]
            return Return(slots, self._code.instructions[handler.target].start, None, handled)
        finally:
            error = None
