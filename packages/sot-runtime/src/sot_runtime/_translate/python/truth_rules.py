"""The truth of a value of any class."""

from __future__ import annotations

import operator

from ..arrays import zero_rank
from ..core import held, in_graph, numbers
from ..core.complex_values import is_complex
from ..core.registry import Result, translates
from ..core.stops import Break
from ..core.tracer import Tracer
from ..core.values import (
    BOOL,
    FALSE,
    NULL,
    TRUE,
    Const,
    Cursor,
    Opaque,
    Ref,
    Traced,
    Value,
    is_array,
    scalar_type,
)
from . import accessors, complex_rules, containers, iteration, polyfills
from .calls import class_attribute, polyfill, user_hook


def dict_length(t: Tracer, table: Ref) -> Value:
    if iteration.is_stepwise(t, table):
        return Traced(accessors.access(t, "length", table))
    return Const(len(containers.all_entries(t, t.record(table))))


def _is_always_true(fixture: object) -> bool:
    """Of a function or a class, unless a metaclass has a say."""
    return type(fixture) is type or (not isinstance(fixture, type) and callable(fixture))


def truth(t: Tracer, value: Value) -> Value:
    """`bool(value)`."""
    value = t.read(value)
    if isinstance(value, Const) and (in_graph.is_plain(t, value) or _is_always_true(value.value)):
        return Const(bool(value.value))
    if scalar_type(value) is not None:
        return numbers.convert(t, value, bool)
    if is_complex(value):
        return complex_rules.is_nonzero(t, value)
    if isinstance(value, Opaque) and (length := accessors.length(t, value)):
        return numbers.compute(t, "gt", length, 0)
    if is_array(value) and all(size == 1 for size in value.type.shape):
        return truth(
            t, Traced(t.emit("load", value.symbol, *[t.graph.constant(0)] * value.type.ndim))
        )
    if held.expected_cell(t, value):
        return truth(t, zero_rank.element_of(t, value))
    if is_array(value) or isinstance(value, Opaque):
        return in_graph.certain(t, bool, BOOL, value)
    if iteration.is_sequence(t, value):
        return numbers.compute(t, "gt", iteration.length_of(t, value), 0)
    if isinstance(value, Ref) and t.holds(value, dict):
        return numbers.compute(t, "gt", dict_length(t, value), 0)
    cls = t.class_of(value)
    if cls is Cursor or all(class_attribute(t, cls, n) is NULL for n in ("__bool__", "__len__")):
        return TRUE
    raise Break(
        "opaque-truth", f"the truth of a {cls.__name__} is decided by code that is not seen"
    )


def _truth_hook(t: Tracer, value: Value) -> tuple[Value, Value] | None:
    if hook := user_hook(t, value, "__bool__"):
        return hook, FALSE
    hook = user_hook(t, value, "__len__")
    return (
        (hook, TRUE) if hook and class_attribute(t, t.class_of(value), "__bool__") is NULL else None
    )


@translates(bool, operator.truth)
def _bool(t: Tracer, value: Value, /) -> Result:
    if found := _truth_hook(t, value):
        return polyfill(t, polyfills.truth, found[0], value, found[1])
    return truth(t, value)


@translates(operator.not_)
def _not(t: Tracer, value: Value, /) -> Result:
    if _truth_hook(t, value):
        return polyfill(t, polyfills.falsehood, value)
    return numbers.compute(t, "not", truth(t, value))
