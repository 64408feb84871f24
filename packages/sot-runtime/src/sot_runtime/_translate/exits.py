"""Exit plans: how to rebuild the original frames from a snapshot, and what to do with them."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from sot_runtime._decode import Code
from sot_sir import Snapshot, Symbol

from .recipes import Recipe, Step
from .state import Frame, State
from .values import NONE, Record, Ref, Unread, Value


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


@dataclass(frozen=True, slots=True)
class Reason:
    """Why a graph breaks, in the user's terms."""

    kind: str
    why: str
    filename: str
    line: int
    function: str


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
    slots: tuple[tuple[int, ...], ...]  # for each frame, its locals and then its stack
    steps: tuple[Step, ...]
    leaves: tuple[int, ...]  # the step that each of the snapshot's values gives
    lessons: tuple[tuple[Hashable, int], ...]  # calls that the snapshot's values can type
    reason: Reason | None
    call: tuple[int, ...]  # the callee, then its arguments
    keywords: tuple[str, ...]  # the names of the last arguments


def _visible_locals(frame: Frame, keep_dead: bool, finalised: Container[Symbol]) -> list[Value]:
    # A dead local is None rather than empty, since CPython may assume that it is bound.
    live = frame.code.live[frame.pc]
    return [
        value
        if keep_dead
        or live >> slot & 1
        or (isinstance(value, Unread) and value.symbol in finalised)
        else NONE
        for slot, value in enumerate(frame.locals)
    ]


def take_snapshot(
    state: State,
    record_of: Callable[[Ref], Record],
    finalised: Container[Symbol],
    then: Then,
    reason: Reason | None = None,
    call: PendingCall | None = None,
) -> Snapshot:
    recipe = Recipe(record_of)
    frames = state.frames
    operands: tuple[Value, ...] = ()
    keywords: tuple[str, ...] = ()
    if call is not None:
        operands, keywords = (call.callee, *call.args, *call.kwargs.values()), tuple(call.kwargs)
    called = tuple(map(recipe.add, operands))

    slots = []
    for frame in frames:
        visible = _visible_locals(frame, call is not None, finalised)
        if frame.code.slots.names[:1] == (".0",) and not frame.code.live[frame.pc] & 1:
            visible[0] = NONE  # a comprehension's iterator, which is on its stack too
        slots.append([recipe.add(value) for value in visible])
    for frame, filled in zip(frames, slots, strict=True):
        filled += map(recipe.add_paused, frame.stack)

    values = tuple(recipe.leaves)
    plan = ExitPlan(
        then,
        tuple([Place(frame.code, frame.globals, frame.pc, frame.discards) for frame in frames]),
        tuple(map(tuple, slots)),
        tuple(recipe.steps),
        tuple(recipe.leaves.values()),
        tuple((key, values.index(v.symbol)) for v in recipe.untyped for key in v.origins),
        reason,
        called,
        keywords,
    )
    return Snapshot(values, plan)
