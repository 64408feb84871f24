"""Rules for the reductions and accumulations of one ufunc, and for `argmax` and `argmin`."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..core import numbers
from ..core.registry import METHODS, method, translates
from ..core.tracer import Tracer
from ..core.values import FALSE, NONE, Const, DType, Traced, Value, is_array, is_native, is_none
from . import elementwise, reducing
from .elementwise import dtype_named
from .formulas import formula, function_and_method
from .reducing import Over, in_memory_order

_BOOL, _INTP = np.dtype(bool), np.dtype(np.intp)
_ZERO = Const(0)


def accumulator(ufunc: np.ufunc, array: Traced, dtype: Value = NONE) -> DType | None:
    """The dtype in which NumPy reduces."""
    asked = None if is_none(dtype) else dtype_named(dtype)
    if asked is None and not is_none(dtype):
        return None
    try:
        found: DType = ufunc.reduce(np.ones(1, array.type.dtype), dtype=asked, keepdims=True).dtype
    except TypeError:
        return None
    return found if is_native(found) else None


def reduce(
    t: Tracer, ufunc: np.ufunc, array: Traced, over: Over, dtype: Value = NONE
) -> Traced | None:
    found = accumulator(ufunc, array, dtype)
    return None if found is None else reducing.reduce(t, ufunc, array, found, over)


def without_nans(t: Tracer, array: Traced, filler: float) -> Traced | None:
    if array.type.dtype.kind != "f":
        return array
    missing = elementwise.apply(t, np.isnan, array)
    return None if missing is None else elementwise.where(t, missing, Const(filler), array)


@formula
def _total(
    ufunc: np.ufunc,
    skips_nans: bool,
    t: Tracer,
    a: Value,
    /,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = FALSE,
) -> Value | None:
    def compute(array: Traced, over: Over) -> Value | None:
        terms = without_nans(t, array, ufunc.identity) if skips_nans else array
        return terms and reduce(t, ufunc, terms, over, dtype)

    return in_memory_order(t, a, axis, keepdims, compute)


def _extreme(
    ufunc: np.ufunc, t: Tracer, a: Value, /, axis: Value = NONE, *, keepdims: Value = FALSE
) -> Value | None:
    return _total(ufunc, False, t, a, axis, keepdims=keepdims)


def require_all(t: Tracer, flags: Value | None, expected: bool = True) -> bool:
    """Take a side exit unless every flag is as expected. False if that cannot be arranged."""
    if flags is not None and is_array(flags):
        ufunc = np.logical_and if expected else np.logical_or
        flags = reduce(t, ufunc, flags, Over(tuple(range(flags.type.ndim)), False))
    if flags is not None:
        holds = numbers.convert(t, flags, bool)
        t.check(holds if expected else numbers.compute(t, "not", holds))
    return flags is not None


@formula
def _extreme_number(
    ufunc: np.ufunc, t: Tracer, a: Value, /, axis: Value = NONE, *, keepdims: Value = FALSE
) -> Value | None:
    def compute(array: Traced, over: Over) -> Value | None:
        result = reduce(t, ufunc, array, over)
        if result is None or result.type.dtype.kind != "f":
            return result
        # NumPy warns of a slice that is all NaN.
        return result if require_all(t, elementwise.apply(t, np.isnan, result), False) else None

    return in_memory_order(t, a, axis, keepdims, compute)


_each: np.ufunc
for _name, _each in {"sum": np.add, "prod": np.multiply}.items():
    function_and_method(_name, partial(_total, _each, False))
    translates(getattr(np, f"nan{_name}"))(partial(_total, _each, True))
function_and_method("any", partial(_extreme, np.logical_or))
function_and_method("all", partial(_extreme, np.logical_and))
for _name, _each in {"max": np.maximum, "min": np.minimum}.items():
    function_and_method(_name, partial(_extreme, _each))
    translates(getattr(np, f"a{_name}"))(partial(_extreme, _each))
    translates(getattr(np, f"nan{_name}"))(partial(_extreme_number, getattr(np, f"f{_name}")))


def _reorderable(ufunc: Value) -> np.ufunc | None:
    return ufunc.value if isinstance(ufunc, Const) and ufunc.value in reducing.REORDERABLE else None


@method(np.ufunc, "reduce")
def _ufunc_reduce(
    t: Tracer,
    ufunc: Value,
    array: Value,
    /,
    axis: Value = _ZERO,
    dtype: Value = NONE,
    *,
    keepdims: Value = FALSE,
) -> Value | None:
    known = _reorderable(ufunc)
    return known and _total(known, False, t, array, axis, dtype, keepdims=keepdims)


@translates(np.count_nonzero)
def _count_nonzero(
    t: Tracer, a: Value, /, axis: Value = NONE, *, keepdims: Value = FALSE
) -> Value | None:
    def compute(array: Traced, over: Over) -> Value | None:
        flags = elementwise.cast(t, array, _BOOL)
        return None if flags is None else reducing.reduce(t, np.add, Traced(flags), _INTP, over)

    total = in_memory_order(t, a, axis, keepdims, compute)
    is_python = is_none(axis) and not hasattr(np.count_nonzero(()), "dtype")  # before NumPy 2.3
    if total is not None and is_python and not is_array(total):
        return numbers.convert(t, total, int)
    return total


@translates(np.trace)
@method(np.ndarray, "trace")
def _trace(t: Tracer, a: Value, /, offset: Value = _ZERO) -> Value | None:
    if not is_array(a) or a.type.ndim != 2:
        return None
    diagonal = METHODS[np.ndarray, "diagonal"](t, [a, offset], {})
    return reduce(t, np.add, diagonal, Over((0,), False)) if isinstance(diagonal, Traced) else None


# Running totals


def _along(t: Tracer, array: Value, axis: Value) -> tuple[Traced, int] | None:
    """An array and one of its axes, where None means the one axis of the flattened array."""
    if not is_array(array):
        return None
    if is_none(axis):
        flat = reducing.flattened(t, array)
        return None if flat is None else (flat, 0)
    known = reducing.one_axis(t, array, axis)
    return None if known is None else (array, known)


def _running(
    ufunc: np.ufunc,
    skips_nans: bool,
    t: Tracer,
    a: Value,
    /,
    axis: Value = NONE,
    dtype: Value = NONE,
) -> Value | None:
    if (found := _along(t, a, axis)) is None:
        return None
    terms = without_nans(t, found[0], ufunc.identity) if skips_nans else found[0]
    if terms is None or (wide := accumulator(ufunc, terms, dtype)) is None:
        return None
    return reducing.accumulate(t, ufunc, terms, wide, found[1])


for _name, _each in {"cumsum": np.add, "cumprod": np.multiply}.items():
    function_and_method(_name, partial(_running, _each, False))
    translates(getattr(np, f"nan{_name}"))(partial(_running, _each, True))


@method(np.ufunc, "accumulate")
def _ufunc_accumulate(
    t: Tracer, ufunc: Value, array: Value, /, axis: Value = _ZERO, dtype: Value = NONE
) -> Value | None:
    known = None if is_none(axis) else _reorderable(ufunc)
    return known and _running(known, False, t, array, axis, dtype)


# Positions


def _position(
    largest: bool, t: Tracer, a: Value, /, axis: Value = NONE, *, keepdims: Value = FALSE
) -> Value | None:
    a = reducing.as_array(t, a)
    keeps, found = reducing.flag(keepdims), _along(t, a, axis)
    if found is None or keeps is None or (keeps and found[0] is not a):
        return None
    array, along = found
    source = reducing.contiguous(t, array, array.type.dtype)
    if source is None or array.type.shape[along] == 0:
        return None
    return Traced(t.emit("arg_reduce", source.symbol, largest=largest, axis=along, keepdims=keeps))


@formula
def _position_of_number(
    largest: bool, t: Tracer, a: Value, /, axis: Value = NONE, *, keepdims: Value = FALSE
) -> Value | None:
    if not is_array(a) or not reducing.is_ordered(a):
        return None
    if a.type.dtype.kind == "f":  # NumPy raises if a slice is all NaN
        missing = elementwise.apply(t, np.isnan, a)
        if not require_all(t, missing and _extreme(np.logical_and, t, missing, axis), False):
            return None
    filled = without_nans(t, a, -np.inf if largest else np.inf)
    return filled and _position(largest, t, filled, axis, keepdims=keepdims)


for _name in ("argmax", "argmin"):
    function_and_method(_name, partial(_position, _name == "argmax"))
    translates(getattr(np, f"nan{_name}"))(partial(_position_of_number, _name == "argmax"))
