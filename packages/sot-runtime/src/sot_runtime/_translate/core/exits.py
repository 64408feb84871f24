"""Exit plans: how to rebuild the original frames from a snapshot, and what to do with them."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from sot_runtime._decode import Code
from sot_runtime._where import Where, users_own
from sot_sir import Snapshot, Symbol

from .recipes import Entangled, Recipe, Step
from .state import Frame, State
from .values import NONE, Const, Record, Ref, Unread, Value


class Then(Enum):
    FINISH = auto()  # a side exit: CPython redoes the operation and runs the rest
    RAISE = auto()  # the same, on a path that is known to raise
    GIVE_UP = auto()  # the same, because of code that cannot be translated
    CONTINUE = auto()  # other compiled code takes over
    CALL = auto()  # a graph break: one opaque call, and then other compiled code


class Place(NamedTuple):
    """A frame without its values."""

    code: Code
    globals: dict[str, Any]
    pc: int
    discards: bool
    repeats: bool
    in_generator: bool


def locate(frames: Sequence[Place] | Sequence[Frame]) -> Where:
    """The line that stands for these frames in what the user is told."""
    stack = []
    for frame in frames:
        instruction = frame.code.instructions[frame.pc]
        stack.append(Where(frame.code.original, instruction.line, instruction.offset))
    return users_own(stack)


@dataclass(frozen=True, slots=True)
class Reason:
    """Why a graph breaks, in the user's terms."""

    kind: str
    why: str


@dataclass(frozen=True, slots=True)
class PendingCall:
    callee: Value
    args: tuple[Value, ...]
    kwargs: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class ExitPlan:
    """A snapshot's token. Numbers name steps of the recipe."""

    then: Then
    places: tuple[Place, ...]
    slots: tuple[tuple[int, ...], ...]  # for each frame, its locals, stack and any generator
    handling: tuple[int, ...]  # for each frame, the exception that it is handling, or None
    steps: tuple[Step, ...]
    leaves: tuple[int, ...]  # the step that each of the snapshot's values gives
    lessons: tuple[tuple[Hashable, int], ...]  # calls that the snapshot's values can type
    reason: Reason | None
    call: tuple[int, ...]  # the callee, then its arguments
    keywords: tuple[str, ...]  # the names of the last arguments

    @property
    def where(self) -> Where:
        return locate(self.places)

    @property
    def loop(self) -> Where | None:
        """The innermost loop around the exit."""
        for depth, place in reversed(list(enumerate(self.places))):
            if headers := place.code.loops_around(place.pc):
                return locate([*self.places[:depth], place._replace(pc=headers[-1])])
        return None


_SHOW_LOCALS = (locals, vars, eval, exec)


def _slots(frame: Frame, keep_dead: bool, held: Container[Symbol | Ref]) -> list[Value]:
    """A dead local is None rather than empty, since CPython may assume that it is bound."""
    live = -1 if keep_dead else frame.code.live[frame.pc]
    slots = [
        value
        if live >> slot & 1 or (value.symbol if isinstance(value, Unread) else value) in held
        else NONE
        for slot, value in enumerate(frame.locals)
    ]
    return [*slots, *frame.stack, *filter(None, [frame.generator])]


def _fill(
    recipe: Recipe, operands: Sequence[Value], slots: list[list[Value]], pause: bool
) -> list[tuple[int, ...]]:
    """The steps of the operands, and then of each frame's slots. What must be real comes first."""
    called = tuple(map(recipe.add, operands))
    real = [
        [None if pause and recipe.can_pause(v) else recipe.add(v) for v in each] for each in slots
    ]
    return [
        called,
        *(
            tuple(
                [
                    recipe.add_paused(v) if step is None else step
                    for v, step in zip(*pair, strict=True)
                ]
            )
            for pair in zip(slots, real, strict=True)
        ),
    ]


def take_snapshot(
    state: State,
    record_of: Callable[[Ref], Record],
    held: Container[Symbol | Ref],
    then: Then,
    reason: Reason | None = None,
    call: PendingCall | None = None,
) -> Snapshot:
    """`held` names what is kept even in a dead local, because dropping it runs code."""
    frames = state.frames
    operands = () if call is None else (call.callee, *call.args, *call.kwargs.values())
    keywords = () if call is None else tuple(call.kwargs)
    contents = [_slots(frame, call is not None, held) for frame in frames]
    shows_locals = any(
        isinstance(v, Const) and v.value is f for v in operands[:1] for f in _SHOW_LOCALS
    )
    try:
        called, *slots = _fill(recipe := Recipe(record_of), operands, contents, not shows_locals)
        handling = tuple([recipe.add(frame.handling) for frame in frames])
    except Entangled:
        called, *slots = _fill(recipe := Recipe(record_of), operands, contents, False)
        handling = tuple([recipe.add(frame.handling) for frame in frames])

    values = tuple(recipe.leaves)
    plan = ExitPlan(
        then,
        tuple(
            [
                Place(f.code, f.globals, f.pc, f.discards, f.repeats, f.generator is not None)
                for f in frames
            ]
        ),
        tuple(slots),
        handling,
        tuple(recipe.steps),
        tuple(recipe.leaves.values()),
        tuple((key, values.index(v.symbol)) for v in recipe.untyped for key in v.origins),
        reason,
        called,
        keywords,
    )
    return Snapshot(values, plan)
