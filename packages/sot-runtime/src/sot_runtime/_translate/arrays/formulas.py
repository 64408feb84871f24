"""A way to write NumPy's composite functions as the operations that NumPy itself performs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from sot_infermeta import Effect, OpCategory
from sot_runtime._lower.kernels import INSIDE_NUMPY
from sot_sir import ApiStatement, Statement

from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import Composite, Opaque, Ref, Traced, Value
from . import arithmetic, elementwise
from .array_arguments import Declined, given

Rule: TypeAlias = Callable[..., Value | None]

_MAX_NESTING = 3


def _inside_numpy(statement: Statement) -> Statement:
    if not isinstance(statement, ApiStatement) or Effect.WARNS not in statement.effects:
        return statement
    if statement.op.category is not OpCategory.ELEMENTWISE:
        return statement
    return replace(statement, stack=(*statement.stack, INSIDE_NUMPY))


def formula(rule: Rule) -> Rule:
    """For a composite function: if a step raises a flag, NumPy redoes the call and warns."""
    return all_or_nothing(rule, _inside_numpy)


def _split_on_items(t: Tracer, value: object, depth: int = 0) -> None:
    """Reading an item that is of several kinds splits the path, so that is done beforehand."""
    if isinstance(value, Opaque):
        t.read(value)
    elif isinstance(value, Composite | Ref) and depth < _MAX_NESTING:
        items = value.parts if isinstance(value, Composite) else t.record(value).items
        for item in items or ():
            _split_on_items(t, item, depth + 1)


def all_or_nothing(rule: Rule, mark: Callable[[Statement], Statement] = lambda s: s) -> Rule:
    """If a step declines, the earlier ones are taken back, or they would warn as well as
    NumPy's call. The rule must not split the path."""

    @functools.wraps(rule)
    def attempt(*args: Any, **kwargs: Value) -> Value | None:
        t = next(arg for arg in args if isinstance(arg, Tracer))
        args = tuple(t.untag(arg) if isinstance(arg, Value) else arg for arg in args)
        kwargs = {name: t.untag(value) for name, value in kwargs.items()}
        for value in (*args, *kwargs.values()):
            _split_on_items(t, value)
        state, builder = t.state, t.graph.builder
        block, facts, checkpoint = state.block, dict(state.facts), state.checkpoint
        start = builder.statement_count(block)
        try:
            result = rule(*args, **kwargs)
        except Declined:
            result = None
        assert t.state.block == block
        steps = builder.take_back(block, start)
        if result is None:
            state.facts, state.checkpoint = facts, checkpoint
            return None
        for statement in steps:
            t.graph.add(block, mark(statement))
        return result

    return attempt


def function_and_method(name: str, rule: Rule) -> None:
    translates(getattr(np, name))(method(np.ndarray, name)(rule))


def ufunc(t: Tracer, function: np.ufunc, *operands: Value) -> Traced:
    result = given(elementwise.apply(t, function, *operands))
    assert isinstance(result, Traced)
    return result


def operated(t: Tracer, name: str, *operands: Value) -> Value:
    return given(arithmetic.operate(t, name, *operands))


def where(t: Tracer, condition: Value, a: Value, b: Value) -> Traced:
    return given(elementwise.where(t, condition, a, b))
