"""NumPy's questions about types and shapes, answered while translating so that branches fold."""

from __future__ import annotations

import typing
from functools import partial
from typing import Any

import numpy as np

from ..core import in_graph
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import Const, Traced, Value, is_array, is_python, python_class
from . import array_attributes


def _stand_in(t: Tracer, value: Value) -> Value:
    """A constant that has the type of `value`."""
    value = t.untag(value)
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
    return array_attributes.get(t, value, name) if isinstance(value, Traced) else None


translates(np.shape)(partial(_attribute, "shape"))
translates(np.size)(partial(_attribute, "size"))


@translates(np.lib.array_utils.normalize_axis_index)
def _normalize_axis(t: Tracer, /, *args: Value) -> Value | None:
    known = [t.specialise(value) or value for value in args]
    return in_graph.fold(np.lib.array_utils.normalize_axis_index, known, {})


translates(typing.cast, lazy=True)(lambda t, annotation, value, /: value)
