"""Rules for the NumPy functions that make, fill, copy and convert arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import can_cast

from ..core import numbers
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    TRUE,
    Const,
    DType,
    Traced,
    Value,
    is_array,
    is_none,
    scalar_type,
    tuple_of,
)
from . import (
    elementwise,
    reshaping,
    slicing,
)
from .arranging import is_fortran, new_in_order, order_of, reversed_axes
from .array_arguments import (
    array_of,
    declining,
    dtype_of,
    element_count,
    given,
    integer,
    integers,
    known_integer,
    listed,
    only_if,
    option,
    require,
    sizes_of,
)
from .array_building import (
    ZERO,
    allocate,
    as_array,
    emitted,
    from_nested,
    is_ordered,
    is_range,
    long_axes,
    with_rank,
    write,
)
from .formulas import formula


def _filled(
    t: Tracer, sizes: Sequence[Value], dtype: DType, fill: Any, order: str, model: Traced | None
) -> Value:
    """`fill` is "empty", "zeros", a number or an array."""
    if fill == "zeros" and (order == "C" or (order != "F" and is_ordered(given(model)))):
        return allocate(t, sizes, dtype, "zeros")
    array = new_in_order(t, sizes, dtype, order, model)
    if isinstance(fill, str):
        return write(t, array, ZERO) if fill == "zeros" else array
    return write(t, array, fill if scalar_type(fill) else as_array(t, fill))


@declining
def _new(fill: Any, t: Tracer, /, shape: Value, dtype: Value = NONE, order: Value = NONE) -> Value:
    only_if(order_of(order, "C") in "CF")
    return _filled(
        t, integers(t, shape), dtype_of(dtype, float, wide=True), fill, order_of(order, "C"), None
    )


@declining
def _new_like(
    fill: Any,
    t: Tracer,
    like: Value,
    /,
    dtype: Value = NONE,
    order: Value = NONE,
    *,
    shape: Value = NONE,
) -> Value:
    model = as_array(t, like)
    if not is_none(shape):  # the stride of an axis of size 1 counts too, as it may grow
        is_plain = model.type.layout is DataLayout.C or model.type.ndim == 1
        only_if(is_plain or (is_ordered(model) and long_axes(model) == model.type.ndim))
    sizes = sizes_of(t, model) if is_none(shape) else integers(t, shape)
    return _filled(
        t, sizes, dtype_of(dtype, model.type.dtype, wide=True), fill, order_of(order, "K"), model
    )


@translates(np.ndarray)
def _uninitialised(t: Tracer, /, shape: Value, dtype: Value = NONE) -> Value | None:
    return _new("empty", t, shape, dtype)


for _name, _fill in {"empty": "empty", "zeros": "zeros", "ones": Const(1)}.items():
    translates(getattr(np, _name))(partial(_new, _fill))
    translates(getattr(np, f"{_name}_like"))(partial(_new_like, _fill))


@translates(np.full)
@formula
def _full(
    t: Tracer, /, shape: Value, fill_value: Value, dtype: Value = NONE, order: Value = NONE
) -> Value | None:
    fill = fill_value if scalar_type(fill_value) else as_array(t, fill_value)
    target = dtype_of(dtype, given(elementwise.type_of(fill)).dtype, wide=True)
    return _new(fill, t, shape, Const(target), order)


@translates(np.full_like)
@formula
def _full_like(
    t: Tracer,
    /,
    a: Value,
    fill_value: Value,
    dtype: Value = NONE,
    order: Value = NONE,
    *,
    shape: Value = NONE,
) -> Value | None:
    return _new_like(fill_value, t, a, dtype, order, shape=shape)


@method(np.ndarray, "fill")
def _fill_in_place(t: Tracer, array: Value, value: Value, /) -> Value | None:
    done = is_array(array) and scalar_type(value) and elementwise.assign(t, array, value)
    return NONE if done else None


def _converted(t: Tracer, array: Traced, dtype: DType, order: str, copies: bool) -> Traced:
    """The array in this dtype and order. Unless `copies`, it is the same array if that serves."""
    only_if(can_cast(array.type.dtype, dtype))
    only_if(dtype != np.float16 or dtype == array.type.dtype)  # its underflow needs more care
    if not copies and dtype == array.type.dtype:
        if order == "C":
            return given(reshaping.contiguous(t, array))
        if order == "K" or array.type.layout is DataLayout.F:
            return array
        only_if(order == "F")
        if array.type.layout is DataLayout.C and long_axes(array) <= 1:
            return array
        only_if(is_fortran(t, reversed_axes(t, array)))
    if order == "K" or (order == "C" and is_ordered(array)):
        return emitted(t, "cast", array, dtype=dtype)
    return write(t, new_in_order(t, sizes_of(t, array), dtype, order, array), array)


@translates(np.astype)
def _astype_function(t: Tracer, x: Value, dtype: Value, /, *, copy: Value = TRUE) -> Value | None:
    return _astype(t, x, dtype, copy=copy)


@method(np.ndarray, "astype")
@declining
def _astype(
    t: Tracer, array: Value, /, dtype: Value, order: Value = NONE, *, copy: Value = TRUE
) -> Value:
    target, copies = dtype_of(dtype, float, wide=True), option(copy, True, False)
    return _converted(t, array_of(array), target, order_of(order, "K"), copies)


@declining
def _copy(default: str, t: Tracer, /, a: Value, order: Value = NONE) -> Value:
    return _converted(t, array_of(a), array_of(a).type.dtype, order_of(order, default), True)


translates(np.copy)(partial(_copy, "K"))
method(np.ndarray, "copy")(partial(_copy, "C"))


@declining
def _array(
    t: Tracer,
    value: Value,
    /,
    dtype: Value = NONE,
    *,
    copy: Value = TRUE,
    order: Value = NONE,
    ndmin: Value = ZERO,
) -> Value:
    copies, layout = bool(option(copy, True, None)), order_of(order, "K")
    if is_range(value):
        only_if(is_none(dtype))
        value, copies = as_array(t, value), False
    elif t.holds(value, list) and listed(t, value) == []:
        value, copies = allocate(t, [ZERO], dtype_of(dtype, float, wide=True)), False
    elif not is_array(value):
        asked = None if is_none(dtype) else dtype_of(dtype, float)
        value, copies = given(from_nested(t, value, asked)), False
    array = _converted(t, value, dtype_of(dtype, value.type.dtype, wide=True), layout, copies)
    return with_rank(t, array, known_integer(t, ndmin))


translates(np.array)(_array)


@translates(np.asarray, np.asanyarray)
def _asarray(t: Tracer, value: Value, /, dtype: Value = NONE, order: Value = NONE) -> Value | None:
    return _array(t, value, dtype, copy=NONE, order=order)


translates(np.ascontiguousarray)(lambda t, a, /, dtype=NONE: _asarray(t, a, dtype, Const("C")))
translates(np.asfortranarray)(lambda t, a, /, dtype=NONE: _asarray(t, a, dtype, Const("F")))


def _scalar_of(dtype: DType, t: Tracer, value: Value, /) -> Value | None:
    symbol = None if isinstance(value, Const) else elementwise.element(t, value, dtype)
    return None if symbol is None else Traced(symbol)


for _code in "?bBhHiIlLfd":
    translates(np.dtype(_code).type)(partial(_scalar_of, np.dtype(_code)))
    method(np.dtype(_code).type, "item")(
        lambda t, value, /: numbers.convert(t, value, type(t.class_of(value)().item()))
    )


@method(np.ndarray, "item")
@declining
def _item(t: Tracer, a: Value, /, *index: Value) -> Value:
    array = array_of(a)
    if not index:
        require(t, element_count(t, array), "eq", 1)
    positions = [integer(t, each) for each in index] or [ZERO] * array.type.ndim
    only_if(len(positions) == array.type.ndim)
    element = given(slicing.get_item(t, array, tuple_of(*positions)))
    return numbers.convert(t, element, type(array.type.dtype.type().item()))
