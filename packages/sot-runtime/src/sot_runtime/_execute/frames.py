"""The real frames behind an exit."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

from sot_infermeta import DistTensor
from sot_runtime._decode import Opcode
from sot_runtime._native import _frames
from sot_runtime._translate import ExitPlan, Place, follow, revive

__sot_hidden__ = True


_STEPPING = (Opcode.FOR_ITER, Opcode.SEND)


def _link_context(error: BaseException, handled: BaseException | None) -> None:
    """A call from compiled code does not see the exception that the compiled code is handling."""
    outside, chain = sys.exception(), [error]
    while (earlier := chain[-1].__context__) is not None and earlier is not outside:
        if any(earlier is each for each in chain):
            return
        chain.append(earlier)
    if handled is not None and not any(handled is each for each in chain):
        chain[-1].__context__ = handled


@dataclass(slots=True)
class Frames:
    """Holds the only references to the frames' values, so that objects die when they should."""

    places: list[Place]
    slots: list[list[Any]]  # a generator's frame has the generator after its stack
    handling: list[BaseException | None]
    call: list[Any]  # at a graph break, the callee and its arguments

    @classmethod
    def rebuild(cls, plan: ExitPlan, values: list[Any]) -> Frames:
        made = follow(plan.steps, plan.leaves, values)
        values.clear()
        *slots, handling, call = (
            [made[step] for step in steps] for steps in (*plan.slots, plan.handling, plan.call)
        )
        made.clear()  # a traceback that was made here keeps this frame
        return cls(list(plan.places), slots, handling, call)

    @property
    def point(self) -> Hashable:
        """Equal for frames that the same compiled code could take over."""
        *callers, last = self.places
        outer = [(p.code, id(p.globals), p.pc, p.discards, p.repeats) for p in callers]
        return *outer, last.code, id(last.globals), last.pc

    @property
    def is_in_handler(self) -> bool:
        """Compiled code that started here would not know which exception is being handled."""
        return any(each is not None for each in self.handling)

    @property
    def can_continue(self) -> bool:
        """Compiled code cannot take over the frame of a generator that other code holds."""
        owners = (s[-1] for p, s in zip(self.places, self.slots, strict=True) if p.in_generator)
        return not any(type(owner) is GeneratorType for owner in owners)

    def _native(self, start: int, stop: int, resumes: bool) -> list[Any]:
        """Only the innermost frame can stand before its instruction. Callers stand within it."""
        frames = []
        for index in range(start, stop):
            place, slots = self.places[index], self.slots[index]
            here, *after = place.code.instructions[place.pc : place.pc + 2]
            offset = here.start if resumes and index == stop - 1 else here.offset
            following = after[0].start if after and not place.repeats else here.start
            discard = 1 if place.discards else 2 * (here.null_after and not place.repeats)
            own = slots[:-1] if place.in_generator else slots
            frames.append((place.code.original, place.globals, own, offset, following, discard))
        return frames

    def _deliver(self, index: int, result: Any, exhausted: bool = False) -> None:
        """Finish the instruction of a frame whose callee gave `result`."""
        place, slots = self.places[index], self.slots[index]
        generator = [slots.pop()] if place.in_generator else []
        instruction, pc = place.code.instructions[place.pc], place.pc + (not place.repeats)
        if exhausted:
            assert instruction.target is not None
            is_loop, pc = instruction.opcode is Opcode.FOR_ITER, instruction.target
            del slots[len(slots) - instruction.arg :]
            slots += [] if is_loop else [result]
        elif not place.discards:
            slots += [result, *[_frames.NULL] * (instruction.null_after and not place.repeats)]
        slots += generator
        self.places[index] = place._replace(pc=pc)

    def _opcode(self, index: int) -> Opcode:
        return self.places[index].code.instructions[self.places[index].pc].opcode

    def make_call(self, keywords: tuple[str, ...]) -> None:
        """Make the opaque call under the real frames, and step past its instruction."""
        callee, *args = self.call
        self.call.clear()
        if any(issubclass(type(each), DistTensor) for each in args):
            from sot_runtime._dist.foreign import adapted

            callee = adapted(callee, args)
        split = len(args) - len(keywords)
        named = dict(zip(keywords, args[split:], strict=True))
        frames = self._native(0, len(self.places), False)
        _frames.handle_signals()  # the call may wait for ever
        result = _frames.call_under(frames, callee, tuple(args[:split]), named)
        self._deliver(-1, result, self._opcode(-1) is Opcode.FOR_ITER and result is _frames.NULL)

    def finish(self, error: BaseException | None = None) -> Any:
        """Let CPython run the rest of the call, after throwing `error` if there is one."""
        for slots in self.slots:
            slots[:] = map(revive, slots)
        if error is not None:
            _link_context(error, next(filter(None, reversed(self.handling)), None))
        try:
            return self._finish_from(0, error)
        finally:
            error = None  # or the traceback and this frame would keep each other alive

    def _finish_from(self, start: int, error: BaseException | None) -> Any:
        """A generator's frame runs by itself. So does each run of ordinary frames between them."""
        places, stop = self.places, start + 1
        while stop < len(places) and not (places[start].in_generator or places[stop].in_generator):
            stop += 1
        handled = next(filter(None, reversed(self.handling[start:stop])), None)
        try:
            if stop < len(places):
                error = self._finish_callee(start, stop, error, handled)
            frames = self._native(start, stop, error is None)
            if not places[start].in_generator:
                return _frames.resume(frames, error, handled)
            generator = self.slots[start].pop()
            self.slots[start].clear()
            return _frames.run_generator(generator, frames[0][2], frames[0][3], error, handled)
        finally:
            error = None

    def _finish_callee(
        self, start: int, stop: int, error: BaseException | None, handled: BaseException | None
    ) -> BaseException | None:
        """Run the frames from `stop` on under their callers. Returns what to throw into those."""
        steps = self.places[stop].in_generator and self._opcode(stop - 1) in _STEPPING
        callers = self._native(start, stop, False)
        try:
            result = _frames.call_under(
                callers,
                _frames.call_uninterrupted,
                (self._finish_from, stop, error),
                {},
                handled=handled,
            )
        except BaseException as raised:
            if not (steps and isinstance(raised, StopIteration)):
                return raised
            self._deliver(stop - 1, raised.value, exhausted=True)
        else:
            self._deliver(stop - 1, result)
        return None
