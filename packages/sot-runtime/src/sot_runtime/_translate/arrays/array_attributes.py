"""Attributes of arrays and of NumPy's scalars."""

from __future__ import annotations

from ..core import in_graph
from ..core.numbers import count_of, size_of
from ..core.tracer import Tracer
from ..core.values import NONE, Const, Traced, Value, is_array, tuple_of


def get(t: Tracer, value: Traced, name: str) -> Value | None:
    type_ = value.type
    axes = range(type_.ndim)
    match name:
        case "shape":
            return tuple_of(*(size_of(t, value, axis) for axis in axes))
        case "size":
            return count_of(t, value, axes)
        case "ndim":
            return Const(type_.ndim)
        case "dtype":
            return Const(type_.dtype)
        case "itemsize":
            return Const(type_.dtype.itemsize)
        case "real":
            return value
        case "T" if is_array(value):
            return Traced(t.emit("transpose", value.symbol, axes=tuple(reversed(axes))))
    return None


def assign(t: Tracer, owner: Value, name: str, value: Value) -> Value | None:
    """Only the attributes that write elements: the others change the array's type."""
    if name not in ("real", "imag", "flat") or not in_graph.is_plain(t, value):
        return None
    t.call(Const(setattr), [owner, Const(name), value], {})
    return NONE
