"""The symbolic translator: from a call, or from frames in mid-run, to IR and its guards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from types import FunctionType
from typing import Any

import sot_guards as guards
from sot_runtime._decode import decode
from sot_runtime._lower.kernels import FloatPolicy
from sot_sir import Jump, StatementIR, StatementIRFactory, Symbol

# The modules of rules and handlers are imported for the tables that they fill.
from .arrays import all_rules  # noqa: F401
from .budget import Budget
from .core.assumptions import Assumption, Miss, first_miss
from .core.exits import ExitPlan, Place, Then, locate
from .core.experience import Experience
from .core.graph import ENTRY, Graph
from .core.inputs import Inputs
from .core.recipes import follow
from .core.state import Frame, State
from .core.stops import MeetsShards, Restart
from .core.suspensions import Paused, revive
from .core.tracer import Tracer
from .instructions import (  # noqa: F401
    control,
    handlers,
    import_handlers,
    patterns,
    variable_handlers,
)
from .python import (  # noqa: F401
    attributes,
    callable_rules,
    collection_rules,
    complex_rules,
    gradient_rules,
    iterator_rules,
    layer_rules,
    math_rules,
    numpy_callbacks,
    operators,
    python_builtins,
    python_methods,
    random_rules,
    subscripts,
    text_rules,
)
from .python.calls import new_frame
from .resumption import take_up
from .scheduler import Scheduler

__all__ = [
    "Assumption",
    "ExitPlan",
    "Experience",
    "Miss",
    "Paused",
    "Place",
    "Then",
    "Translation",
    "first_miss",
    "follow",
    "locate",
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
    assumptions: list[Assumption]  # what the chain's guards mean, but for the last
    sources: dict[Symbol, guards.ExprNodeBase]  # how to fetch each input
    held: set[Symbol]  # inputs that must live to the end of a run even if it never uses them
    overlapping: bool  # whether two of this call's arrays may share memory
    hints: dict[str, int]  # this call's sizes
    is_sharded: bool  # whether it is for sharded arrays. Its first `poll` can then leave untouched
    may_be_surprised: bool  # whether it is a gradient that only a run can finish typing


def _attempt(
    graph: Graph,
    inputs: Inputs,
    t: Tracer,
    start: Callable[[Tracer], Sequence[Frame]],
    budget: Budget,
) -> None:
    body = graph.builder.new_block()
    graph.end(ENTRY, Jump(body))
    t.state = state = State((), None, {}, {}, body)  # type: ignore[arg-type]
    *callers, state.frame = start(t)
    state.callers = tuple(callers)
    inputs.locate = lambda: locate(t.state.frames)
    state.call_stack = reduce(graph.call_stack, callers, ())
    if t.experience.is_sharded:
        t.begin(state)
        t.emit("poll", snapshot=t.snapshot(state, Then.GIVE_UP), revalidate=False)
    Scheduler(t, budget.renewed()).translate(state)
    for symbol in inputs.sources:
        graph.builder.add_input(symbol)


def _translate(experience: Experience, start: Callable[[Tracer], Sequence[Frame]]) -> Translation:
    experience.translations += 1
    budget = Budget()
    while True:
        error_state = guards.LegacyGuardNode(
            guards.NumPyErrorStateMatchGuard(), guards.ConstantExprNode(None)
        )
        policy, factory = FloatPolicy(*guards.numpy_error_state()), StatementIRFactory()
        graph = Graph(factory.create())
        inputs = Inputs(graph, experience)
        try:
            _attempt(graph, inputs, t := Tracer(graph, inputs, experience, policy), start, budget)
            ir = layer_rules.inline_layers(t, graph.builder.build())
            ir, may_be_surprised = gradient_rules.with_gradients(t, ir)
            sources = {symbol: source.node for symbol, source in inputs.sources.items()}
            assumptions = inputs.assumptions()
            chain = [*(each.guard for each in assumptions), error_state]
            return Translation(
                ir,
                factory,
                policy,
                chain,
                assumptions,
                sources,
                inputs.finalised,
                inputs.arrays_overlap(),
                graph.hints,
                experience.is_sharded,
                may_be_surprised,
            )
        except Restart:
            continue
        except MeetsShards:
            return _translate(experience.of_shards, start)
        finally:
            inputs.forget()


def translate_call(
    function: FunctionType, parameters: Sequence[Any], experience: Experience
) -> Translation:
    """Translate `function` from its start, for these values of its parameter slots."""
    code = decode(function.__code__)

    def start(t: Tracer) -> Sequence[Frame]:
        names = code.original.co_varnames
        values = [t.inputs.slot(None, i, names[i], value) for i, value in enumerate(parameters)]
        return [new_frame(t, t.inputs.function(function), code, values)]

    return _translate(experience, start)


def translate_frames(
    places: Sequence[Place], slots: Sequence[Sequence[Any]], experience: Experience
) -> Translation:
    """Translate the rest of a call. Guards see the frames' slots as one flat sequence."""
    return _translate(experience, lambda t: take_up(t, places, slots))
