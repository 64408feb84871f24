"""Rules for the NumPy functions that make, fill, copy and convert arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sot_runtime._lower.kernels import can_cast

from ..core import numbers
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import NONE, Const, DType, Traced, Value, is_array, is_none, scalar_type

# The modules of rules are imported for the tables that they fill.
from . import elementwise, joining, random_draws, ranges, reshaping  # noqa: F401
from .array_arguments import (
    array_of,
    declining,
    dtype_of,
    given,
    integers,
    known_axes,
    only_if,
    sizes_of,
)
from .array_building import allocate, copied, emitted, from_nested, is_ordered, write
from .indexing import set_item as store
from .products import product

__all__ = ["from_nested", "known_axes", "product", "store"]


def _filled(t: Tracer, sizes: Sequence[Value], dtype: DType, fill: Any) -> Value:
    """`fill` is "empty", "zeros" or a number."""
    if isinstance(fill, str):
        return allocate(t, sizes, dtype, fill)
    given(scalar_type(fill))
    return write(t, allocate(t, sizes, dtype), fill)


@declining
def _new(fill: Any, t: Tracer, /, shape: Value, dtype: Value = NONE) -> Value:
    return _filled(t, integers(t, shape), dtype_of(dtype, float), fill)


@declining
def _new_like(fill: Any, t: Tracer, like: Value, /, dtype: Value = NONE) -> Value:
    array = array_of(like)
    only_if(is_ordered(array))
    return _filled(t, sizes_of(t, array), dtype_of(dtype, array.type.dtype), fill)


for _name, _fill in {"empty": "empty", "zeros": "zeros", "ones": Const(1)}.items():
    translates(getattr(np, _name))(partial(_new, _fill))
    translates(getattr(np, f"{_name}_like"))(partial(_new_like, _fill))


@translates(np.full)
@declining
def _full(t: Tracer, /, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    target = dtype_of(dtype, given(scalar_type(fill_value)).dtype)
    return _filled(t, integers(t, shape), target, fill_value)


@translates(np.full_like)
def _full_like(t: Tracer, /, a: Value, fill_value: Value, dtype: Value = NONE) -> Value | None:
    return _new_like(fill_value, t, a, dtype)


@method(np.ndarray, "fill")
def _fill_in_place(t: Tracer, array: Value, value: Value, /) -> Value | None:
    done = is_array(array) and scalar_type(value) and elementwise.assign(t, array, value)
    return NONE if done else None


@method(np.ndarray, "astype")
@declining
def _astype(t: Tracer, array: Value, /, dtype: Value) -> Value:
    target = dtype_of(dtype, float)
    only_if(can_cast(array_of(array).type.dtype, target))
    return emitted(t, "cast", array, dtype=target)


@translates(np.copy)
def _copy_in_same_order(t: Tracer, /, a: Value) -> Value | None:
    return _astype(t, a, Const(a.type.dtype)) if is_array(a) else None


@method(np.ndarray, "copy")
@declining
def _copy(t: Tracer, array: Value, /) -> Value:
    return copied(t, array_of(array))


@declining
def _as_array(copies: bool, t: Tracer, value: Value, /, dtype: Value = NONE) -> Value | None:
    if not is_array(value):
        return from_nested(t, value, None if is_none(dtype) else dtype_of(dtype, float))
    target = dtype_of(dtype, value.type.dtype)
    return value if target == value.type.dtype and not copies else _astype(t, value, Const(target))


translates(np.array)(partial(_as_array, True))
translates(np.asarray, np.asanyarray)(partial(_as_array, False))


def _scalar_of(dtype: DType, t: Tracer, value: Value, /) -> Value | None:
    symbol = None if isinstance(value, Const) else elementwise.element(t, value, dtype)
    return None if symbol is None else Traced(symbol)


for _code in "?bBhHiIlLfd":
    translates(np.dtype(_code).type)(partial(_scalar_of, np.dtype(_code)))
    method(np.dtype(_code).type, "item")(
        lambda t, value, /: numbers.convert(t, value, type(t.class_of(value)().item()))
    )
