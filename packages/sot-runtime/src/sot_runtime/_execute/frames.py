"""The real frames behind an exit."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from sot_runtime._decode import Opcode
from sot_runtime._native import _frames
from sot_runtime._translate import ExitPlan, Place, follow, revive

__sot_hidden__ = True


@dataclass(slots=True)
class Frames:
    """Holds the only references to the frames' values, so that objects die when they should."""

    places: list[Place]
    slots: list[list[Any]]
    call: list[Any]  # at a graph break, the callee and its arguments

    @classmethod
    def rebuild(cls, plan: ExitPlan, values: list[Any]) -> Frames:
        made = follow(plan.steps, plan.leaves, values)
        values.clear()
        slots = [[made[step] for step in frame] for frame in plan.slots]
        return cls(list(plan.places), slots, [made[step] for step in plan.call])

    @property
    def point(self) -> Hashable:
        """Equal for frames that the same compiled code could take over."""
        *callers, last = self.places
        outer = [(place.code, id(place.globals), place.pc, place.discards) for place in callers]
        return *outer, last.code, id(last.globals), last.pc

    def _native(self, resumes: bool) -> list[Any]:
        """Only the innermost frame can stand before its instruction. Callers stand within it."""
        frames = []
        for place, slots in zip(self.places, self.slots, strict=True):
            here, *after = place.code.instructions[place.pc : place.pc + 2]
            offset = here.start if resumes and slots is self.slots[-1] else here.offset
            following = after[0].start if after else offset
            discard = 1 if place.discards else 2 * here.null_after
            frames.append((place.code.original, place.globals, slots, offset, following, discard))
        return frames

    def make_call(self, keywords: tuple[str, ...]) -> None:
        """Make the opaque call under the real frames, and step past its instruction."""
        callee, *args = self.call
        self.call.clear()
        split = len(args) - len(keywords)
        named = dict(zip(keywords, args[split:], strict=True))
        result = _frames.call_under(self._native(False), callee, tuple(args[:split]), named)
        place, stack = self.places[-1], self.slots[-1]
        instruction, pc = place.code.instructions[place.pc], place.pc + 1
        if instruction.opcode is Opcode.FOR_ITER and result is _frames.NULL:
            assert instruction.target is not None
            del stack[-instruction.arg :]
            pc = instruction.target
        elif not place.discards:
            stack += [result, *[_frames.NULL] * instruction.null_after]
        self.places[-1] = place._replace(pc=pc)

    def finish(self, error: BaseException | None = None) -> Any:
        """Let CPython run the rest of the call, after throwing `error` if there is one."""
        for slots in self.slots:
            slots[:] = map(revive, slots)
        return _frames.resume(self._native(error is None), error)
