"""Where one path of the translation stands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from sot_runtime._decode import Code, Instruction
from sot_sir import Snapshot, SourceFrame

from .values import NONE, Record, Ref, Value


class Frame(NamedTuple):
    code: Code
    globals: dict[str, Any]
    pc: int
    locals: tuple[Value, ...]
    stack: tuple[Value, ...] = ()
    discards: bool = False  # a caller that does not push what its callee returns
    repeats: bool = False  # a caller whose callee only prepares an operand for its instruction
    generator: Ref | None = None  # the generator that this frame belongs to
    handling: Value = NONE  # the exception whose `except` or `finally` block is running

    @property
    def is_hidden(self) -> bool:
        return "__sot_hidden__" in self.globals

    @property
    def instruction(self) -> Instruction:
        return self.code.instructions[self.pc]

    @property
    def iterator(self) -> Value:
        """What the FOR_ITER at which the frame stands is stepping."""
        value: Value = self.stack[-self.instruction.arg]
        return value


@dataclass(slots=True)
class State:
    """Every field is replaced and never edited, so a shallow copy is a fork.

    `facts` is the exception: it maps pure operations to their results and conditions to their
    known truth, holds for the rest of the block, and is copied where the block branches.
    """

    callers: tuple[Frame, ...]
    frame: Frame
    heap: dict[int, Record]
    facts: dict[Any, Any]
    block: int
    checkpoint: Snapshot | None = None  # valid while nothing visible has happened since
    call_stack: tuple[SourceFrame, ...] = ()

    def copy(self) -> State:
        return State(
            self.callers,
            self.frame,
            self.heap,
            self.facts,
            self.block,
            self.checkpoint,
            self.call_stack,
        )

    @property
    def frames(self) -> tuple[Frame, ...]:
        return (*self.callers, self.frame)

    @property
    def position(self) -> tuple[int, ...]:
        """Ascends along every forward path, through inlined calls too."""
        return tuple([frame.code.rank[frame.pc] for frame in self.frames])

    def push(self, *values: Value) -> None:
        self.frame = self.frame._replace(stack=self.frame.stack + values)

    def pop(self, count: int) -> tuple[Value, ...]:
        stack = self.frame.stack
        split = len(stack) - count
        self.frame = self.frame._replace(stack=stack[:split])
        return stack[split:]

    def set_local(self, slot: int, value: Value) -> None:
        slots = self.frame.locals
        self.frame = self.frame._replace(locals=(*slots[:slot], value, *slots[slot + 1 :]))

    def leave_frame(self) -> None:
        self.frame, self.callers = self.callers[-1], self.callers[:-1]
        self.call_stack = self.call_stack[:-1]

    def go_to(self, pc: int) -> None:
        self.frame = self.frame._replace(pc=pc)
