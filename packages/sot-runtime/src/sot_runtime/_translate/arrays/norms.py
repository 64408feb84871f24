"""Rules for the norms of vectors and matrices, step for step as NumPy computes them."""

from __future__ import annotations

import math

import numpy as np

from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import FALSE, NONE, Const, Traced, Value, constant, is_none, is_tuple
from . import arithmetic
from .arranging import is_fortran, reversed_axes
from .array_arguments import distinct_axes, given, only_if, option
from .array_building import (
    ONE,
    ZERO,
    allocate,
    as_array,
    converted,
    flat,
    in_c_order,
    is_ordered,
    write,
)
from .formulas import formula, ufunc
from .products import product
from .reducing import Over, along_axes
from .reductions import reduce

_TWO, _FROBENIUS, _LAST_TWO = Const(2), Const("fro"), constant((-2, -1))
_EXTREMES = {math.inf: np.maximum, -math.inf: np.minimum}
# Before NumPy 2.3, the largest of no magnitudes was an error.
_LEAST = {"initial": ZERO} if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else {}


def _length(t: Tracer, array: Traced) -> Traced:
    """The norm of the whole array, which NumPy takes from a dot product in memory order."""
    if is_fortran(t, array):
        array = reversed_axes(t, array)
    only_if(is_ordered(array))
    vector = flat(t, in_c_order(t, array))
    return ufunc(t, np.sqrt, given(product(t, vector, vector)))


def _extreme(t: Tracer, function: np.ufunc, magnitudes: Traced, over: Over) -> Traced:
    return reduce(t, function, magnitudes, over, **(_LEAST if function is np.maximum else {}))


def _of_vectors(t: Tracer, array: Traced, over: Over, order: float) -> Value:
    dtype = array.type.dtype
    if order == 0:
        return reduce(t, np.add, converted(t, ufunc(t, np.not_equal, array, ZERO), dtype), over)
    magnitudes = ufunc(t, np.absolute, array)
    if order in _EXTREMES:
        return _extreme(t, _EXTREMES[order], magnitudes, over)
    if order == 1:
        return reduce(t, np.add, magnitudes, over)
    powers = given(arithmetic.operate(t, "pow", magnitudes, Const(order)))
    assert isinstance(powers, Traced)
    root = Const(np.reciprocal(order, dtype=dtype))
    return given(arithmetic.operate(t, "pow", reduce(t, np.add, powers, over), root))


def _of_matrices(t: Tracer, array: Traced, axes: list[int], order: float) -> Traced:
    """The extreme among the sums of the columns, or of the rows."""
    only_if(abs(order) in (1, math.inf))
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    sums = reduce(t, np.add, ufunc(t, np.absolute, array), Over((summed,)))
    function = np.maximum if order > 0 else np.minimum
    return _extreme(t, function, sums, Over((compared - (compared > summed),)))


@translates(np.linalg.norm)
@formula
def _norm(
    t: Tracer, /, x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = FALSE
) -> Value:
    order, keeps, array = (
        given(t.specialise_while_few(ord)).value,
        option(keepdims, True, False),
        as_array(t, x),
    )
    only_if(type(order) in (int, float, str, type(None)))
    only_if(is_tuple(axis) or isinstance(axis, Const | Traced))
    if array.type.dtype.kind != "f":
        array = converted(t, array, np.dtype(float))
    rank = array.type.ndim
    axes = list(range(rank)) if is_none(axis) else distinct_axes(t, axis, rank)
    is_euclidean = order is None or (order, len(axes)) in ((2, 1), ("fro", 2), ("f", 2))
    if is_euclidean and is_none(axis):
        length = _length(t, array)
        return write(t, allocate(t, [ONE] * rank, array.type.dtype), length) if keeps else length
    only_if(len(axes) == 1 or (len(axes) == 2 and not keeps))
    only_if(is_euclidean or not isinstance(order, str))
    if len(axes) == 2 and not is_euclidean:
        return _of_matrices(t, array, axes, order)

    def compute(terms: Traced, over: Over) -> Value:
        if not is_euclidean:
            return _of_vectors(t, terms, over, order)
        return ufunc(t, np.sqrt, reduce(t, np.add, ufunc(t, np.multiply, terms, terms), over))

    return along_axes(t, compute, array, axis, keepdims)


@translates(np.linalg.vector_norm)
@formula
def _vector_norm(
    t: Tracer, x: Value, /, *, axis: Value = NONE, keepdims: Value = FALSE, ord: Value = _TWO
) -> Value | None:
    array = as_array(t, x)
    only_if(not is_tuple(axis) and not (is_none(axis) and option(keepdims, True, False)))
    if is_none(axis):
        array, axis = flat(t, in_c_order(t, array)), ZERO
    return _norm(t, array, ord, axis, keepdims)


@translates(np.linalg.matrix_norm)
def _matrix_norm(t: Tracer, x: Value, /, *, ord: Value = _FROBENIUS) -> Value | None:
    return _norm(t, x, ord, _LAST_TWO)
