"""Rules for the NumPy functions that make, copy, reshape, roll and multiply arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import can_cast, find_loop

from . import elementwise, indexing, numbers
from .in_graph import list_items
from .numbers import as_index, compute, count_of, size_of
from .registry import method, translates
from .tracer import Tracer
from .values import (
    MAX_RANK,
    MAX_STATIC_SIZE,
    NONE,
    Const,
    DType,
    Ref,
    Traced,
    Value,
    is_array,
    is_native,
    is_none,
    is_tuple,
    scalar_type,
    tuple_of,
)

_MAX_NESTED_LEAVES = 64


def _listed(t: Tracer, value: Value) -> list[Value] | None:
    if is_tuple(value):
        return list(map(t.read, value.parts))
    items = list_items(t, value) if isinstance(value, Ref) and t.holds(value, list) else None
    return None if items is None else list(map(t.read, items))


def _integers(t: Tracer, value: Value) -> list[Value] | None:
    """One integer, or a sequence of them."""
    found = [as_index(t, part) for part in _listed(t, value) or [value]]
    integers = [part for part in found if part is not None]
    return integers if len(integers) == len(found) else None


def known_axes(t: Tracer, value: Value, rank: int) -> list[int] | None:
    known = [t.specialise(part) for part in _integers(t, value) or ()]
    axes = [part.value % rank for part in known if part and -rank <= part.value < rank]
    return axes if axes and len(axes) == len(known) else None


def _dtype(value: Value, default: Any) -> DType | None:
    if not isinstance(value, Const) or not isinstance(value.value, type | str | np.dtype | None):
        return None
    try:
        dtype: DType = np.dtype(default if value.value is None else value.value)
    except TypeError:
        return None
    return dtype if is_native(dtype) else None


def _allocate(t: Tracer, op: str, sizes: Sequence[Value], dtype: DType) -> Traced | None:
    negative = any(isinstance(size, Const) and size.value < 0 for size in sizes)
    if negative or not 0 < len(sizes) <= MAX_RANK:
        return None
    return Traced(t.emit(op, *map(t.operand, sizes), dtype=dtype))


def _sizes(t: Tracer, array: Traced) -> list[Value]:
    return [size_of(t, array, axis) for axis in range(array.type.ndim)]


def _filled(
    t: Tracer, sizes: Sequence[Value] | None, dtype: DType | None, fill: Any
) -> Value | None:
    """`fill` is "empty", "zeros" or a number."""
    if sizes is None or dtype is None:
        return None
    if isinstance(fill, str):
        return _allocate(t, fill, sizes, dtype)
    array = _allocate(t, "empty", sizes, dtype) if scalar_type(fill) else None
    return array if array and elementwise.assign(t, array, fill) else None


def _new(fill: Any, t: Tracer, /, shape: Value, dtype: Value = NONE) -> Value | None:
    return _filled(t, _integers(t, shape), _dtype(dtype, float), fill)


def _new_like(fill: Any, t: Tracer, like: Value, /, dtype: Value = NONE) -> Value | None:
    if not is_array(like) or not like.type.layout.implies(DataLayout.ORDERED):
        return None
    return _filled(t, _sizes(t, like), _dtype(dtype, like.type.dtype), fill)


for _name, _fill in {"empty": "empty", "zeros": "zeros", "ones": Const(1)}.items():
    translates(getattr(np, _name))(partial(_new, _fill))
    translates(getattr(np, f"{_name}_like"))(partial(_new_like, _fill))


@translates(np.full)
def _full(t: Tracer, /, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value | None:
    type_ = scalar_type(fill_value)
    return type_ and _filled(t, _integers(t, shape), _dtype(dtype, type_.dtype), fill_value)


@translates(np.full_like)
def _full_like(t: Tracer, /, a: Value, fill_value: Value, dtype: Value = NONE) -> Value | None:
    return _new_like(fill_value, t, a, dtype)


@method(np.ndarray, "fill")
def _fill_in_place(t: Tracer, array: Value, value: Value, /) -> Value | None:
    done = is_array(array) and scalar_type(value) and elementwise.assign(t, array, value)
    return NONE if done else None


@method(np.ndarray, "astype")
def _astype(t: Tracer, array: Value, /, dtype: Value) -> Value | None:
    target = _dtype(dtype, float)
    if not is_array(array) or target is None or not can_cast(array.type.dtype, target):
        return None
    return Traced(t.emit("cast", array.symbol, dtype=target))


@translates(np.copy)
def _copy_in_same_order(t: Tracer, /, a: Value) -> Value | None:
    return _astype(t, a, Const(a.type.dtype)) if is_array(a) else None


@method(np.ndarray, "copy")
def _copy(t: Tracer, array: Value, /) -> Value | None:
    if not is_array(array) or array.type.layout.implies(DataLayout.ORDERED):
        return _copy_in_same_order(t, array)
    copy = _allocate(t, "empty", _sizes(t, array), array.type.dtype)
    return copy if copy and elementwise.assign(t, copy, array) else None


def _leaves(t: Tracer, value: Value, depth: int = 0) -> tuple[list[int], list[Value]] | None:
    """The lengths of evenly nested sequences, and the numbers or arrays at their bottom."""
    if isinstance(value, Traced) or scalar_type(value):
        return [], [value]
    items = _listed(t, value) if depth < MAX_RANK else None
    nested = [found for item in items or () if (found := _leaves(t, item, depth + 1))]
    if not items or len(nested) < len(items) or any(n != nested[0][0] for n, _ in nested):
        return None
    leaves = [leaf for _, found in nested for leaf in found]
    return ([len(items), *nested[0][0]], leaves) if len(leaves) <= _MAX_NESTED_LEAVES else None


def from_nested(t: Tracer, value: Value, dtype: DType | None) -> Traced | None:
    """`np.array(value, dtype)` for nested sequences of numbers, or of arrays of one shape."""
    found = _leaves(t, value)
    if found is None or not found[0]:
        return None
    lengths, leaves = found
    types = [type_ for leaf in leaves if (type_ := elementwise.type_of(leaf))]
    dtype = dtype or np.result_type(*(type_.dtype for type_ in types))
    if not is_native(dtype) or any(type_.shape != types[0].shape for type_ in types):
        return None
    inner = _sizes(t, leaves[0]) if is_array(leaves[0]) else []
    array = _allocate(t, "empty", [*map(Const, lengths), *inner], dtype)
    if array is None:
        return None
    for index, leaf in zip(np.ndindex(*lengths), leaves, strict=True):
        if not indexing.set_item(t, array, tuple_of(*map(Const, index)), leaf):
            return None
    return array


def store(t: Tracer, array: Traced, index: Value, value: Value) -> bool:
    """`array[index] = value`, where `value` may be a nested sequence. False if nothing was done."""
    value = t.read(value)
    source = value if isinstance(value, Traced | Const) else from_nested(t, value, array.type.dtype)
    return source is not None and indexing.set_item(t, array, index, source)


def _as_array(copies: bool, t: Tracer, value: Value, /, dtype: Value = NONE) -> Value | None:
    if not is_array(value):
        target = _dtype(dtype, float)
        return target and from_nested(t, value, None if is_none(dtype) else target)
    target = _dtype(dtype, value.type.dtype)
    if not copies and target is not None and target == value.type.dtype:
        return value
    return None if target is None else _astype(t, value, Const(target))


translates(np.array)(partial(_as_array, True))
translates(np.asarray, np.asanyarray)(partial(_as_array, False))


@method(np.ndarray, "reshape")
def _reshape(t: Tracer, array: Value, /, *shape: Value) -> Value | None:
    sizes = _integers(t, shape[0] if len(shape) == 1 else tuple_of(*shape))
    if not is_array(array) or array.type.layout is not DataLayout.C or not sizes:
        return None
    negative = [compute(t, "lt", size, 0) for size in sizes]
    inferred = [
        axis for axis, flag in enumerate(negative) if isinstance(flag, Const) and flag.value
    ]
    if len(inferred) > 1 or len(sizes) > MAX_RANK:
        return None
    given: Value = Const(1)
    for axis, size in enumerate(sizes):
        if axis not in inferred:
            t.check(compute(t, "not", negative[axis]))
            given = compute(t, "mul", size, given)
    count = count_of(t, array, range(array.type.ndim))
    for axis in inferred:
        sizes[axis] = compute(t, "floordiv", count, given)
        given = compute(t, "mul", sizes[axis], given)
    fits = compute(t, "eq", given, count)
    if isinstance(fits, Const) and not fits.value:
        return None
    t.check(fits)
    return Traced(t.emit("reshape", array.symbol, *map(t.operand, sizes)))


translates(np.reshape)(lambda t, a, shape, /: _reshape(t, a, shape))


@translates(np.ravel)
@method(np.ndarray, "ravel")
def _ravel(t: Tracer, array: Value, /) -> Value | None:
    return _reshape(t, array, Const(-1))


@method(np.ndarray, "transpose")
def _transpose(t: Tracer, array: Value, /, *axes: Value) -> Value | None:
    if not is_array(array):
        return None
    rank = array.type.ndim
    given = axes[0] if len(axes) == 1 else tuple_of(*axes)
    order = (
        list(reversed(range(rank))) if not axes or is_none(given) else known_axes(t, given, rank)
    )
    if order is None or sorted(order) != list(range(rank)):
        return None
    return Traced(t.emit("transpose", array.symbol, axes=tuple(order)))


translates(np.transpose)(lambda t, a, /, axes=NONE: _transpose(t, a, axes))


@translates(np.roll)
def _roll(t: Tracer, /, a: Value, shift: Value, axis: Value = NONE) -> Value | None:
    if not is_array(a) or (is_none(axis) and a.type.ndim > 1):
        return None
    axes = [0] if is_none(axis) else known_axes(t, axis, a.type.ndim)
    amounts = _integers(t, shift)
    if axes is None or amounts is None or len(amounts) not in (1, len(axes)):
        return None
    shifts: list[Value] = [Const(0)] * a.type.ndim
    for rolled, amount in zip(axes, amounts * len(axes), strict=False):
        shifts[rolled] = compute(t, "add", amount, shifts[rolled])
    return Traced(t.emit("roll", a.symbol, *map(t.operand, shifts)))


@translates(np.matmul)
def product(t: Tracer, a: Value, b: Value, /) -> Value | None:
    """A small product calls NumPy's loop directly. A large one gains nothing from that."""
    if not is_array(a) or not is_array(b) or a.type.dtype != b.type.dtype:
        return None
    sizes = [size.constant or 0 for size in (*a.type.shape, *b.type.shape)]
    if a.type.ndim > 2 or b.type.ndim > 2 or not all(0 < n <= MAX_STATIC_SIZE for n in sizes):
        return None
    if a.type.shape[-1] != b.type.shape[0] or not find_loop(np.matmul, [a.type.dtype] * 3):
        return None
    return Traced(t.emit("matmul", a.symbol, b.symbol))


@translates(np.dot)
@method(np.ndarray, "dot")
def _dot(t: Tracer, a: Value, b: Value, /) -> Value | None:
    # On other operands `dot` takes other paths through BLAS than `matmul`, with other rounding.
    for array in (a, b):
        if not is_array(array) or array.type.layout is not DataLayout.C or 1 in array.type.shape:
            return None
    return product(t, a, b)


def _scalar_of(dtype: DType, t: Tracer, value: Value, /) -> Value | None:
    symbol = None if isinstance(value, Const) else elementwise.element(t, value, dtype)
    return symbol and Traced(symbol)


for _code in "?bBhHiIlLfd":
    translates(np.dtype(_code).type)(partial(_scalar_of, np.dtype(_code)))
    method(np.dtype(_code).type, "item")(
        lambda t, value, /: numbers.convert(t, value, type(t.class_of(value)().item()))
    )
