"""The symbolic translator: from a call, or from frames in mid-run, to IR and the guards it needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import sot_guards as guards
from sot_runtime._decode import decode
from sot_runtime._lower.kernels import FloatPolicy
from sot_sir import Jump, StatementIR, StatementIRFactory, Symbol

# The modules of rules are imported for the tables that they fill.
from . import (  # noqa: F401
    attributes,
    construction,
    control,
    handlers,
    numpy_math,
    python_builtins,
    python_methods,
)
from .calls import new_frame
from .containers import external
from .exits import ExitPlan, Place, Reason, Then
from .experience import Experience
from .graph import ENTRY, Graph
from .inputs import Inputs
from .iteration import cursor
from .recipes import Paused, follow, revive
from .scheduler import Scheduler
from .state import Frame, State
from .stops import Restart
from .tracer import Tracer
from .values import Composite, Unread, Value

__all__ = [
    "ExitPlan",
    "Experience",
    "Place",
    "Reason",
    "Then",
    "Translation",
    "follow",
    "revive",
    "translate_call",
    "translate_frames",
]


@dataclass(frozen=True, slots=True)
class Translation:
    ir: StatementIR
    factory: StatementIRFactory
    policy: FloatPolicy
    chain: list[guards.GuardNodeBase]
    sources: dict[Symbol, guards.ExprNodeBase]  # how to fetch each input
    held: set[Symbol]  # inputs that must live to the end of a run even if it never uses them


def _attempt(
    graph: Graph, inputs: Inputs, t: Tracer, start: Callable[[Tracer], Sequence[Frame]]
) -> None:
    body = graph.builder.new_block()
    graph.end(ENTRY, Jump(body))
    t.state = state = State((), None, {}, {}, body)  # type: ignore[arg-type]
    *callers, state.frame = start(t)
    state.callers = tuple(callers)
    state.call_stack = tuple(map(graph.source_frame, callers))
    Scheduler(t).translate(state)
    for symbol in inputs.sources:
        graph.builder.add_input(symbol)


def _translate(experience: Experience, start: Callable[[Tracer], Sequence[Frame]]) -> Translation:
    experience.translations += 1
    while True:
        error_state = guards.LegacyGuardNode(
            guards.NumPyErrorStateMatchGuard(), guards.ConstantExprNode(None)
        )
        policy, factory = FloatPolicy(*guards.numpy_error_state()), StatementIRFactory()
        graph = Graph(factory.create())
        inputs = Inputs(graph, experience)
        try:
            _attempt(graph, inputs, Tracer(graph, inputs, experience, policy), start)
            sources = {symbol: source.node for symbol, source in inputs.sources.items()}
            chain = [*inputs.chain(), error_state]
            return Translation(
                graph.builder.build(), factory, policy, chain, sources, inputs.finalised
            )
        except Restart:
            continue
        finally:
            inputs.sources.clear()  # the user's objects must not wait for the cycle collector


def translate_call(
    function: FunctionType, parameters: Sequence[Any], experience: Experience
) -> Translation:
    """Translate `function` from its start, for these values of its parameter slots."""
    code = decode(function.__code__)

    def start(t: Tracer) -> Sequence[Frame]:
        names = code.original.co_varnames
        values = [t.inputs.slot(None, i, names[i], value) for i, value in enumerate(parameters)]
        return [new_frame(t, external(t, t.inputs.fixed(function)), code, values)]

    return _translate(experience, start)


def _resumed(t: Tracer, value: Value) -> Value:
    """Take up an iterator that an exit left in parts."""
    if not isinstance(value, Unread) or type(t.inputs.example(value.symbol)) is not Paused:
        return value
    paused = t.read(value)
    assert isinstance(paused, Composite)
    variant, parts = paused.parts[0], t.read(paused.parts[1])
    assert isinstance(variant, Unread) and isinstance(parts, Composite)
    name = t.inputs.require_value(variant.symbol)
    return cursor(t, name, *(_resumed(t, part) for part in parts.parts))


def translate_frames(
    places: Sequence[Place], slots: Sequence[Sequence[Any]], experience: Experience
) -> Translation:
    """Translate the rest of a call. Guards see the frames' slots as one flat sequence."""
    point = tuple((place.code.original, place.pc) for place in places)

    def start(t: Tracer) -> Sequence[Frame]:
        frames, index = [], 0
        for place, contents in zip(places, slots, strict=True):
            names = place.code.slots.names
            values = [
                t.inputs.slot(point, index + i, names[i] if i < len(names) else "<stack>", value)
                for i, value in enumerate(contents)
            ]
            index += len(values)
            for value in values[len(names) :]:
                if isinstance(value, Unread):  # an iterator in parts must be told from a real one
                    t.inputs.require_class(value.symbol)
            stack = tuple(_resumed(t, value) for value in values[len(names) :])
            frames.append(
                Frame(
                    place.code,
                    place.globals,
                    place.pc,
                    tuple(values[: len(names)]),
                    stack,
                    place.discards,
                )
            )
        return frames

    return _translate(experience, start)
