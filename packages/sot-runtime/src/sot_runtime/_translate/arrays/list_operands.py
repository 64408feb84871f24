"""Lists and tuples as operands of ufuncs, which first make arrays of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.tracer import Tracer
from ..core.values import NONE, Value, is_array, is_tuple
from . import arithmetic, elementwise
from .array_building import as_array
from .fallback_arithmetic import register_arithmetic
from .formulas import all_or_nothing


def _is_sequence(t: Tracer, value: Value) -> bool:
    return t.holds(value, list) or (is_tuple(value) and value.cls is tuple)


def _as_arrays(t: Tracer, operands: Sequence[Value]) -> list[Value]:
    return [as_array(t, value) if _is_sequence(t, value) else value for value in operands]


@all_or_nothing
def _apply(function: np.ufunc, t: Tracer, *operands: Value) -> Value | None:
    return elementwise.apply(t, function, *_as_arrays(t, operands))


@all_or_nothing
def _operate(name: str, t: Tracer, out: Value, *operands: Value) -> Value | None:
    return arithmetic.operate(t, name, *_as_arrays(t, operands), out=out if is_array(out) else None)


def _ufunc(function: np.ufunc, t: Tracer, /, *operands: Value) -> Value | None:
    concerns = len(operands) == function.nin and any(_is_sequence(t, x) for x in operands)
    return _apply(function, t, *operands) if concerns else None


def _operator(name: str, in_place: bool, t: Tracer, /, *operands: Value) -> Value | None:
    if not any(map(is_array, operands)) or not any(_is_sequence(t, x) for x in operands):
        return None
    return _operate(name, t, operands[0] if in_place else NONE, *operands)


register_arithmetic(_ufunc, _operator)
