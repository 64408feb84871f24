"""Rules for running totals, and for the positions of extremes. Each goes along one axis."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import FALSE, NONE, Const, Traced, Value, is_none
from .arranging import is_fortran, laid_out_like, reversed_axes, stored
from .array_arguments import array_of, known_axis, only_if, option, sizes_of
from .array_building import (
    ONE,
    ZERO,
    allocate,
    as_array,
    at_least_vector,
    converted,
    emitted,
    flat,
    in_c_order,
    is_ordered,
    transpose,
    write,
)
from .formulas import formula, function_and_method, ufunc
from .joining import joined
from .reducing import Over, has_loop
from .reductions import accumulator, foldable, reduce, require_all, without_nans


def along(t: Tracer, a: Value, axis: Value) -> tuple[Traced, int]:
    """An array and one of its axes, where None means the one axis of the flattened array."""
    if is_none(axis):
        return flat(t, at_least_vector(t, a)), 0
    array = as_array(t, a)
    return array, known_axis(t, axis, array.type.ndim)


def accumulate(
    t: Tracer, function: np.ufunc, array: Traced, axis: int, dtype: Value = NONE
) -> Traced:
    wide, backwards = accumulator(function, array, dtype), range(array.type.ndim)[::-1]
    only_if(has_loop(function, array, wide))
    if is_fortran(t, array):
        mirrored = accumulate(t, function, reversed_axes(t, array), backwards[axis], dtype)
        return laid_out_like(t, reversed_axes(t, mirrored), array)
    terms = in_c_order(t, converted(t, array, wide))
    totals = emitted(t, "accumulate", terms, ufunc=function.__name__, axis=axis)
    # The result lies as that of any ufunc would.
    return totals if is_ordered(array) else laid_out_like(t, totals, ufunc(t, np.isnan, array))


@formula
def _running(
    function: np.ufunc,
    skips_nans: bool,
    t: Tracer,
    /,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    out: Value = NONE,
) -> Value:
    array, line = along(t, a, axis)
    terms = without_nans(t, array, function.identity) if skips_nans else array
    return stored(t, accumulate(t, function, terms, line, dtype), out)


@formula
def _cumulative(
    function: np.ufunc,
    t: Tracer,
    x: Value,
    /,
    *,
    axis: Value = NONE,
    dtype: Value = NONE,
    include_initial: Value = FALSE,
) -> Value:
    only_if(not is_none(axis) or at_least_vector(t, x).type.ndim == 1)
    array, line = along(t, x, axis)
    totals = accumulate(t, function, array, line, dtype)
    if not option(include_initial, True, False):
        return totals
    only_if(is_ordered(totals))
    sizes = [ONE if each == line else size for each, size in enumerate(sizes_of(t, totals))]
    start = write(t, allocate(t, sizes, totals.type.dtype), Const(function.identity))
    return joined(t, [start, totals], line)


_each: np.ufunc
for _name, _each in {"sum": np.add, "prod": np.multiply}.items():
    function_and_method(f"cum{_name}", partial(_running, _each, False))
    translates(getattr(np, f"nancum{_name}"))(partial(_running, _each, True))
    if hasattr(np, f"cumulative_{_name}"):  # since NumPy 2.1
        translates(getattr(np, f"cumulative_{_name}"))(partial(_cumulative, _each))


@method(np.ufunc, "accumulate")
def _ufunc_accumulate(
    t: Tracer,
    function: Value,
    /,
    array: Value,
    axis: Value = ZERO,
    dtype: Value = NONE,
    out: Value = NONE,
) -> Value | None:
    known = None if is_none(axis) else foldable(function)
    return known and _running(known, False, t, array, axis, dtype, out)


@formula
def _position(
    largest: bool,
    skips_nans: bool,
    t: Tracer,
    /,
    a: Value,
    axis: Value = NONE,
    out: Value = NONE,
    *,
    keepdims: Value = FALSE,
) -> Value:
    (array, line), keeps = along(t, a, axis), option(keepdims, True, False)
    only_if(array.type.shape[line] != 0)
    if skips_nans and array.type.dtype.kind == "f":  # NumPy raises if a slice is all NaN
        missing = ufunc(t, np.isnan, array)
        require_all(t, reduce(t, np.logical_and, missing, Over((line,))), False)
        array = without_nans(t, array, -np.inf if largest else np.inf)
    if is_fortran(t, array) and array.type.ndim == 2 and not keeps:
        array, line = transpose(t, array, (1, 0)), 1 - line
    attrs = {"largest": largest, "axis": line, "keepdims": keeps and not is_none(axis)}
    found = emitted(t, "arg_reduce", in_c_order(t, array), **attrs)
    if keeps and is_none(axis):
        found = write(t, allocate(t, [ONE] * array_of(a).type.ndim, found.type.dtype), found)
    return stored(t, found, out)


for _name in ("argmax", "argmin"):
    function_and_method(_name, partial(_position, _name == "argmax", False))
    translates(getattr(np, f"nan{_name}"))(partial(_position, _name == "argmax", True))
