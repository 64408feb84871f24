"""Arrays of no axes as operands. They are `Opaque`, and a ufunc treats each as its one element."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from sot_infermeta import MetaTensor

from ..core.tracer import Tracer
from ..core.values import DType, Opaque, Traced, Value, is_array, is_native, numpy_scalar
from . import arithmetic, elementwise
from .fallback_arithmetic import register_arithmetic
from .formulas import all_or_nothing


def _dtype(t: Tracer, value: Value) -> DType | None:
    """The dtype of an input that the guards hold to be a native array of no axes."""
    if not isinstance(value, Opaque) or value.cls is not np.ndarray:
        return None
    kind = t.graph.kinds.get(value.symbol) if value.symbol in t.inputs.sources else None
    if not isinstance(kind, MetaTensor) or kind.ndim or not is_native(kind.dtype):
        return None
    return kind.dtype


def _element(t: Tracer, value: Value) -> Value:
    if (dtype := _dtype(t, value)) is None:
        return value
    item = t.call_quietly(operator.getitem, t.box(value), t.graph.constant((), boxed=True))
    return Traced(t.emit("unbox", item, like=numpy_scalar(dtype)))


@all_or_nothing
def _apply(t: Tracer, function: np.ufunc, out: Traced | None, *operands: Value) -> Value | None:
    return elementwise.apply(t, function, *(_element(t, value) for value in operands), out=out)


def _concerns(t: Tracer, function: np.ufunc, operands: Sequence[Value]) -> bool:
    if len(operands) != function.nin or all(_dtype(t, value) is None for value in operands):
        return False
    # Among scalars alone, a wrapping integer would leave: their operators warn, and ufuncs do not.
    kinds = [_dtype(t, value) for value in operands]
    return any(map(is_array, operands)) or any(k is not None and k.kind == "f" for k in kinds)


def _ufunc(function: np.ufunc, t: Tracer, /, *operands: Value) -> Value | None:
    return _apply(t, function, None, *operands) if _concerns(t, function, operands) else None


def _operator(name: str, in_place: bool, t: Tracer, /, *operands: Value) -> Value | None:
    function, first = arithmetic.UFUNCS[name], operands[0]
    out = first if in_place and is_array(first) else None
    if name == "pow" or not _concerns(t, function, operands):
        return None
    if in_place and _dtype(t, first) is not None:
        return None
    return _apply(t, function, out, *operands)


register_arithmetic(_ufunc, _operator)
