"""Arrays that native code can hold but that most rules do not know: those of complex numbers or
float16, and those of no axes.

Between instructions such an array is `Opaque`, so NumPy is called for it. A rule that does know it
opens it as `Traced`. Every rule's result is closed again, but stays unboxed until something needs
the object, so that a chain of such rules fuses.
"""

from __future__ import annotations

import numpy as np

from sot_infermeta import MetaTensor, ValueKind
from sot_runtime._lower.kernels import WIDE_DTYPES

from .kinds import ANY_SIZE, kind_of_type
from .tracer import Tracer
from .values import (
    MAX_RANK,
    OBJECT,
    DType,
    Opaque,
    Traced,
    Value,
    is_array,
    is_native,
    is_traced,
    is_tuple,
    tuple_of,
)


def is_held(dtype: DType) -> bool:
    return is_native(dtype) or (dtype in WIDE_DTYPES and dtype.metadata is None)


def _expected_array(t: Tracer, value: Value) -> MetaTensor | None:
    if not isinstance(value, Opaque) or value.cls is not np.ndarray:
        return None
    kind = t.graph.kinds.get(value.symbol)
    return kind if isinstance(kind, MetaTensor) and kind.ndim <= MAX_RANK else None


def expected_wide(t: Tracer, value: Value) -> MetaTensor | None:
    """The type that a complex or float16 array is expected to have."""
    kind = _expected_array(t, value)
    if kind is None or not kind.ndim or not isinstance(value, Opaque):
        return None
    if all(size == 1 for size in kind.shape) and value.symbol.type == OBJECT:
        return None  # the next call's array is not likely to be of one element too
    return kind if is_held(kind.dtype) and not is_native(kind.dtype) else None


def expected_cell(t: Tracer, value: Value) -> MetaTensor | None:
    """The type that an array of no axes is expected to have."""
    kind = _expected_array(t, value)
    return kind if kind is not None and not kind.ndim and is_native(kind.dtype) else None


def mapped_memory(t: Tracer, value: Value) -> Traced | None:
    """The elements of a `np.memmap` as an array, if its type is known."""
    if not isinstance(value, Opaque) or value.cls is not np.memmap:
        return None
    symbol = t.state.facts.get(("opened", value.symbol), value.symbol)
    return Traced(symbol) if symbol.type and symbol.type.kind is ValueKind.ARRAY else None


def opened(t: Tracer, value: Value, kind: MetaTensor) -> Traced:
    """An array that is expected to be of this kind. If it is not, the run takes a side exit."""
    assert isinstance(value, Opaque) and value.symbol.type is not None
    if value.symbol.type.kind is ValueKind.ARRAY:
        return Traced(value.symbol)
    facts, key = t.state.facts, ("opened", value.symbol)
    if key not in facts:
        shape = [t.graph.new_size() if size == ANY_SIZE else size for size in kind.shape]
        facts[key] = t.emit("unbox", value.symbol, like=kind.replace(shape=shape))
        facts["closed", facts[key]] = value
    return Traced(facts[key])


def closed(t: Tracer, value: Value) -> Value:
    if is_tuple(value) and value.whole is None and any(map(_is_open, value.parts)):
        return tuple_of(*(closed(t, part) for part in value.parts))
    if not _is_open(value):
        return value
    assert isinstance(value, Traced)
    t.graph.kinds[value.symbol] = kind_of_type(value.type)
    original: Value | None = t.state.facts.get(("closed", value.symbol))
    return original or Opaque(value.symbol, np.ndarray)


def _is_open(value: Value) -> bool:
    return is_array(value) and not is_traced(value.type)
