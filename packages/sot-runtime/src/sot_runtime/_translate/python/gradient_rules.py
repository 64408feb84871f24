"""Rules for `grad`, `no_grad` and `custom_vjp`. They leave markers for the pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import numpy as np

import sot_guards
from sot_infermeta import DataLayout, MetaTensor, Op
from sot_runtime import _differentiated
from sot_runtime._grad_markers import ALL_FLAGS, PAUSE, PULL, RESUME, WATCH, Request
from sot_runtime._native import _frames
from sot_runtime._where import Where
from sot_sir import ApiStatement, Leave, Snapshot, StatementIR, Symbol

from ..core import in_graph
from ..core.exits import ExitPlan, Then, differentiates
from ..core.registry import Result, translates
from ..core.stops import Break, Raises, Restart
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    Composite,
    Const,
    Opaque,
    Ref,
    Traced,
    Value,
    is_array,
    tuple_of,
)
from . import containers, trees
from .calls import call

# The translator notes in this dict's record whether the code has turned the mode round.
_MODE = {"is_reversed": False}


@dataclass(frozen=True, slots=True)
class _Watched:
    symbols: Sequence[Symbol]
    sparse: Sequence[int]
    builders: Sequence[trees.Builder]


def _mark(
    t: Tracer, op: Op, inputs: Sequence[Symbol] = (), outputs: Sequence[Symbol] = (), **attrs: Any
) -> None:
    snapshot = t.here() if op is WATCH else None
    statement = ApiStatement(
        op, tuple(inputs), tuple(outputs), tuple(attrs.items()), t.call_stack(), snapshot
    )
    t.graph.add(t.state.block, statement)
    t.state.checkpoint = None


def _line_of(t: Tracer, function: Value) -> str:
    function = t.read(function)
    if isinstance(function, Composite):
        return _line_of(t, function.parts[0])
    if isinstance(function, Ref) and t.holds(function, FunctionType):
        return str(Where.start_of(t.record(function).static[0]))
    if isinstance(function, Ref) and t.holds(function, _frames.JitFunction):
        symbol = t.record(function).symbol
        assert symbol is not None
        return _line_of(t, t.inputs.attribute(symbol, "_function"))
    return "the function"


# Gradients


@translates(_differentiated.call_compiled, lazy=True)
def _call_compiled(t: Tracer, run: Value, *operands: Value) -> Result:
    if not (t.experience.inlines_gradients or t.is_differentiating):
        raise Break("gradient", "this gradient has a call whose result only a run can type")
    function = t.read(operands[0])
    symbol = t.record(function).symbol if isinstance(function, Ref) else None
    is_compiled = t.holds(function, _frames.JitFunction) and not t.experience.on_gpu
    if (
        is_compiled
        and symbol
        and t.inputs.require_value(t.inputs.attribute(symbol, "_insists").symbol)
    ):
        raise Break("opaque-call", "the function that is differentiated runs on a GPU")
    return call(t, t.inputs.fixed(_differentiated.differentiate), operands, {})


@translates(_differentiated.watch)
def _watch(t: Tracer, positions: Value, args: Value) -> Value:
    if t.experience.is_sharded:
        raise Break("gradient", "sharded arrays have no gradients, so gather them first")
    known, items = t.specialise(positions), in_graph.sequence_items(t, args)
    if (
        known is None
        or items is None
        or not all(-len(items) <= i < len(items) for i in known.value)
    ):
        raise Raises
    if len({i % len(items) for i in known.value}) < len(known.value):
        raise Raises
    found, twins, builders = trees.Trees(t), list(items), []
    for position in known.value:
        twins[position], builder = found.argument(items[position])
        builders.append(builder)
    is_nested = sum(map(differentiates, t.state.frames)) > 1
    request = Request(_line_of(t, t.state.frame.locals[0]), is_nested)
    t.gradients[request] = _Watched(found.watched, found.sparse, builders)
    # Small arrays and scalars leave compiled code to warn, and here that would be an error.
    ignored = 0 if t.policy.interrupts else ALL_FLAGS
    t.emit("enter_error_state", ignored=ignored, watched=0, interrupts=False)
    places = {"sparse": tuple(found.sparse), "parameters": tuple(found.parameters)}
    _mark(t, WATCH, found.given, found.watched, request=request, **places)
    return tuple_of(Const(request), tuple_of(*twins), tuple_of(*found.twins))


def _result_types(t: Tracer, watched: _Watched) -> Iterator[MetaTensor]:
    for index, type_ in enumerate(Traced(symbol).type for symbol in watched.symbols):
        if index in watched.sparse:
            count = t.graph.new_size()
            yield MetaTensor(np.int64, [count])
            yield MetaTensor(type_.dtype, [count, *type_.shape[1:]])
        else:
            yield type_ if type_.layout is DataLayout.F else type_.replace(layout=DataLayout.C)


@translates(_differentiated.pull)
def _pull(t: Tracer, request: Value, result: Value, has_aux: Value, twins: Value) -> Value:
    if not isinstance(request, Const):
        raise Break("too-many-types", "paths with arguments of unlike types meet in this function")
    if t.decide(has_aux):
        pair = in_graph.sequence_items(t, result)
        if pair is None or len(pair) != 2:
            raise Raises
        result = t.read(pair[0])
    value = trees.float_in(t, result)
    if value is None or Traced(value).type.ndim:
        raise Raises
    if is_array(Traced(value)):
        value = t.emit("load", value)
    watched = t.gradients[request.value]
    assert isinstance(watched, _Watched)
    results = list(map(t.graph.new_symbol, _result_types(t, watched)))
    _mark(t, PULL, [value], results, request=request.value)
    trees.write_back(t, twins)
    remaining = iter(results)
    return tuple_of(*(build(t, remaining) for build in watched.builders))


@translates(_differentiated.finish, lazy=True)
def _finish(t: Tracer, request: Value) -> Value:
    t.emit("exit_error_state")
    _forget_floats(t)
    return NONE


def _refuser(snapshot: Snapshot, why: str) -> Snapshot:
    assert isinstance(snapshot.token, ExitPlan)
    return Snapshot(snapshot.values, replace(snapshot.token, refusal=why))


def with_gradients(t: Tracer, ir: StatementIR) -> tuple[StatementIR, bool]:
    """The IR with the code for its markers, and whether it is to be rehearsed."""
    if not t.gradients:
        return ir, False
    from sot_runtime._grad import differentiate

    def retypes(snapshot: Snapshot | None) -> bool:
        plan = snapshot and snapshot.token
        return (
            isinstance(plan, ExitPlan)
            and plan.then is Then.CONTINUE
            and bool(plan.lessons)
            and plan.loses_gradient
        )

    stops = any(
        retypes(b.terminator.snapshot) for b in ir.blocks if isinstance(b.terminator, Leave)
    )
    is_unsure = stops or any(retypes(each.snapshot) for each in ir.statements)
    is_own = differentiates(t.state.frames[0])
    if (
        is_unsure
        and not is_own
        and (stops or not (t.experience.is_fullgraph or t.experience.on_gpu))
    ):
        t.experience.inlines_gradients = False
        raise Restart
    if is_unsure:
        t.inputs.require_value(
            t.inputs.item(t.inputs.fixed(t.experience.surprises).symbol, 0).symbol
        )
    return differentiate(ir, t.graph.hints, _refuser), is_unsure and is_own


@translates(_differentiated.call_custom, lazy=True)
def _call_custom(t: Tracer, custom: Value, function: Value, args: Value) -> Result:
    items = in_graph.sequence_items(t, t.read(args))
    assert items is not None
    if not t.is_differentiating:
        return call(t, function, items, {})
    from sot_runtime._grad import apply_custom

    operands = list(map(t.read, items))
    if any(trees.is_layer(t, each) for each in operands):
        raise Break("opaque-operand", "a custom_vjp function takes arrays, not layers")
    symbol = t.call(Const(apply_custom), [custom, *operands], {})
    result = in_graph.result_of(t, symbol, None, operands, {})
    # This instruction is the same for every such function, so the caller's tells them apart.
    origin = tuple((frame.code.original, frame.pc) for frame in t.state.frames), *result.origins
    t.expected[symbol] = t.experience.results.get(origin)
    return Opaque(symbol, origins=frozenset([origin]))


# The gradient mode


def _forget_floats(t: Tracer) -> None:
    """The same formula is a constant on one side of `no_grad`, and not on the other."""
    facts = t.state.facts.items()
    t.state.facts = {
        key: known
        for key, known in facts
        if not (
            isinstance(known, Symbol)
            and not is_array(Traced(known))
            and Traced(known).type.dtype.kind == "f"
        )
    }


@translates(_differentiated.is_grad_enabled)
def _is_grad_enabled(t: Tracer) -> Const:
    noted = t.record(containers.external(t, t.inputs.fixed(_MODE))).entries
    is_reversed = "is_reversed" in noted and t.decide(t.read(noted["is_reversed"]))
    return Const(t.inputs.require_grad_mode() != is_reversed)


@translates(_differentiated.switch)
def _switch(t: Tracer, enabled: Value) -> Const:
    was, now = _is_grad_enabled(t), t.decide(enabled)
    if now != was.value:
        t.call_quietly(sot_guards.set_grad_enabled, t.box(Const(now)))
        mode = containers.external(t, t.inputs.fixed(_MODE))
        t.update(mode, entries={"is_reversed": Const(now != t.inputs.require_grad_mode())})
    return was


@translates(_differentiated.pause)
def _pause(t: Tracer) -> Value:
    was = _switch(t, Const(False))
    if t.is_differentiating:
        _mark(t, PAUSE)
        _forget_floats(t)
    return was


@translates(_differentiated.resume)
def _resume(t: Tracer, was_enabled: Value) -> Value:
    _switch(t, was_enabled)
    if t.is_differentiating:
        _mark(t, RESUME)
        _forget_floats(t)
    return NONE
