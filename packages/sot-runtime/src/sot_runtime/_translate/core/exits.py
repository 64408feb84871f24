"""Exit plans: how to rebuild the original frames from a snapshot, and what to do with them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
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


def differentiates(frame: Place | Frame) -> bool:
    """Whether the frame is one that takes the gradient of its callee."""
    return "__sot_differentiates__" in frame.globals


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
    refusal: str = ""  # with this, the exit raises an error that says it

    @property
    def loses_gradient(self) -> bool:
        return any(map(differentiates, self.places))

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


def _set_bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def _kept(frame: Frame, keep_dead: bool, held: Collection[Symbol | Ref]) -> dict[int, Value]:
    """The slots that matter. Dead locals are not visited, as a long function has many."""
    live = (1 << len(frame.locals)) - 1 if keep_dead else frame.code.live[frame.pc]
    for slot, value in enumerate(frame.locals if held else ()):
        live |= ((value.symbol if isinstance(value, Unread) else value) in held) << slot
    kept = {slot: frame.locals[slot] for slot in _set_bits(live)}
    kept.update(enumerate([*frame.stack, *filter(None, [frame.generator])], len(frame.locals)))
    return kept


def _fill(
    recipe: Recipe,
    operands: Sequence[Value],
    frames: Sequence[Frame],
    contents: list[dict[int, Value]],
    pause: bool,
) -> list[tuple[int, ...]]:
    """The steps of the operands, and then of each frame's slots. What must be real comes first."""
    called = tuple(map(recipe.add, operands))
    # A dead local is None rather than empty, since CPython may assume that it is bound.
    dead = [recipe.add(NONE)]
    slots = [dead * (len(f.locals) + len(f.stack) + (f.generator is not None)) for f in frames]
    later = []
    for steps, kept in zip(slots, contents, strict=True):
        for slot, value in kept.items():
            if pause and recipe.can_pause(value):
                later.append((steps, slot, value))
            else:
                steps[slot] = recipe.add(value)
    for steps, slot, value in later:
        steps[slot] = recipe.add_paused(value)
    return [called, *map(tuple, slots)]


def take_snapshot(
    state: State,
    record_of: Callable[[Ref], Record],
    held: Collection[Symbol | Ref],
    then: Then,
    reason: Reason | None = None,
    call: PendingCall | None = None,
) -> Snapshot:
    """`held` names what is kept even in a dead local, because dropping it runs code."""
    frames = state.frames
    operands = () if call is None else (call.callee, *call.args, *call.kwargs.values())
    keywords = () if call is None else tuple(call.kwargs)
    # A generator that must be closed may lie at any depth in a dead local.
    keep_dead = call is not None or any(isinstance(each, Ref) for each in held)
    contents = [_kept(frame, keep_dead, held) for frame in frames]
    shows_locals = any(
        isinstance(v, Const) and v.value is f for v in operands[:1] for f in _SHOW_LOCALS
    )
    try:
        called, *slots = _fill(
            recipe := Recipe(record_of), operands, frames, contents, not shows_locals
        )
        handling = tuple([recipe.add(frame.handling) for frame in frames])
    except Entangled:
        called, *slots = _fill(recipe := Recipe(record_of), operands, frames, contents, False)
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
