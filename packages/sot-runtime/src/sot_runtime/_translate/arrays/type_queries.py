"""NumPy's questions about types and shapes, answered while translating so that branches fold."""

from __future__ import annotations

import typing
from functools import partial
from typing import Any

import numpy as np

from ..core import in_graph
from ..core.held import expected_cell, expected_wide, opened
from ..core.numbers import size_of
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import (
    Const,
    Traced,
    Value,
    is_array,
    is_python,
    python_class,
    scalar_type,
    tuple_of,
)
from . import array_attributes
from .array_arguments import array_of, declining, known_axis


def _stand_in(t: Tracer, value: Value) -> Value:
    """A constant that has the type of `value`."""
    value = t.untag(value)
    if kind := expected_wide(t, value) or expected_cell(t, value):
        value = opened(t, value, kind)
    if not isinstance(value, Traced):
        return value
    type_ = value.type
    if is_array(value):
        return Const(np.empty((0,) * type_.ndim, type_.dtype))
    return Const((python_class(type_) if is_python(type_) else type_.dtype.type)(1))


def _by_type(function: Any, t: Tracer, /, *args: Value, **kwargs: Value) -> Value | None:
    if not all(in_graph.is_plain(t, value) for value in (*args, *kwargs.values())):
        return None
    return in_graph.fold(function, [_stand_in(t, value) for value in args], kwargs)


for _name in (
    *("can_cast", "finfo", "iinfo", "iscomplexobj", "isrealobj", "isscalar"),
    *("issubdtype", "ndim", "promote_types", "result_type"),
):
    translates(getattr(np, _name))(partial(_by_type, getattr(np, _name)))


def _attribute(name: str, t: Tracer, value: Value, /) -> Value | None:
    if name in ("shape", "size") and scalar_type(value):
        return tuple_of() if name == "shape" else Const(1)
    return array_attributes.get(t, value, name)


for _name in ("shape", "size", "real", "imag"):
    translates(getattr(np, _name))(partial(_attribute, _name))


@translates(np.size)
@declining
def _size_along(t: Tracer, /, a: Value, axis: Value) -> Value:
    return size_of(t, array_of(a), known_axis(t, axis, array_of(a).type.ndim))


@translates(np.lib.array_utils.normalize_axis_index)
def _normalize_axis(t: Tracer, /, *args: Value) -> Value | None:
    known = [t.specialise(value) or value for value in args]
    return in_graph.fold(np.lib.array_utils.normalize_axis_index, known, {})


translates(typing.cast, lazy=True)(lambda t, annotation, value, /: value)
