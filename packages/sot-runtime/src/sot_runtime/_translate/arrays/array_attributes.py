"""Attributes of arrays and of NumPy's scalars."""

from __future__ import annotations

import numpy as np

from ..core import held, in_graph
from ..core.numbers import compute, count_of, size_of
from ..core.tracer import Tracer
from ..core.values import NONE, Const, Traced, Value, is_array, is_python, tuple_of
from .array_building import emitted, transpose

_OF_HEADER = ("shape", "size", "ndim", "dtype", "itemsize", "nbytes")


def _part(t: Tracer, array: Traced, is_imaginary: bool) -> Traced:
    dtype = np.finfo(array.type.dtype).dtype
    return emitted(t, "reinterpret", array, dtype=dtype, offset=is_imaginary * dtype.itemsize)


def _of_traced(t: Tracer, value: Traced, name: str) -> Value | None:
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
        case "nbytes":
            return compute(t, "mul", count_of(t, value, axes), type_.dtype.itemsize)
        case "real" | "imag" if type_.dtype.kind == "c":
            return _part(t, value, name == "imag")
        case "real":
            return value
        case "T" if is_array(value):
            return transpose(t, value, axes[::-1])
        case "mT" if type_.ndim > 1:
            return transpose(t, value, [*axes[:-2], axes[-1], axes[-2]])
    return None


def get(t: Tracer, value: Value, name: str) -> Value | None:
    if name in _OF_HEADER:
        value = held.mapped_memory(t, value) or value
    kind = held.expected_wide(t, value) or (name in _OF_HEADER and held.expected_cell(t, value))
    if kind and name in (*_OF_HEADER, "real", "imag", "T", "mT"):
        value = held.opened(t, value, kind)
    if not isinstance(value, Traced) or is_python(value.type):
        return None
    found = _of_traced(t, value, name)
    return found and held.closed(t, found)


def assign(t: Tracer, owner: Value, name: str, value: Value) -> Value | None:
    """Only the attributes that write elements: the others change the array's type."""
    if name not in ("real", "imag", "flat") or not in_graph.is_plain(t, value):
        return None
    t.call(Const(setattr), [owner, Const(name), value], {})
    return NONE
