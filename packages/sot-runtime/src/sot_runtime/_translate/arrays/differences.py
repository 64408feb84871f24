"""Rules for differences between neighbours, and the derivatives and integrals made of them."""

from __future__ import annotations

import numpy as np

from ..core.numbers import size_of
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import (
    FLOAT,
    NONE,
    NULL,
    Const,
    Traced,
    Value,
    constant,
    is_none,
    scalar_type,
    tuple_of,
)
from . import slicing
from .arranging import modelled_on
from .array_arguments import (
    array_of,
    distinct_axes,
    given,
    known_axis,
    known_integer,
    only_if,
    option,
    require,
    sizes_of,
)
from .array_building import ONE, as_array, at_least_vector, converted, expand, flat
from .formulas import formula, operated, ufunc
from .joining import joined
from .reducing import along_axes
from .reductions import reduce
from .reshaping import broadcast

_LAST, _UNIT, _TWO = Const(-1), Const(1.0), Const(2.0)
_MAX_DIFFERENCES = 8
_LATER, _EARLIER = slice(1, None), slice(None, -1)
# For each end of an axis, the positions and weights of a one-sided derivative of second order.
_SECOND_ORDER = {0: {0: -1.5, 1: 2.0, 2: -0.5}, -1: {-3: 0.5, -2: -2.0, -1: 1.5}}


def _index(axis: int, part: int | slice) -> Value:
    return constant((*[slice(None)] * axis, part))


def _part(t: Tracer, array: Traced, axis: int, part: int | slice) -> Value:
    return given(slicing.get_item(t, array, _index(axis, part)))


def _differences(t: Tracer, array: Traced, axis: int) -> Traced:
    step = np.not_equal if array.type.dtype.kind == "b" else np.subtract
    return ufunc(t, step, _part(t, array, axis, _LATER), _part(t, array, axis, _EARLIER))


def _layer(t: Tracer, value: Value, array: Traced, axis: int) -> Traced:
    """What is joined to an array along an axis. A number stands for one whole layer."""
    if scalar_type(value) is None:
        return as_array(t, value)
    sizes = [ONE if each == axis else size for each, size in enumerate(sizes_of(t, array))]
    return broadcast(t, at_least_vector(t, value), sizes)


@translates(np.diff)
@formula
def _diff(
    t: Tracer,
    /,
    a: Value,
    n: Value = ONE,
    axis: Value = _LAST,
    prepend: Value = NULL,
    append: Value = NULL,
) -> Value:
    array, times = as_array(t, a), known_integer(t, n)
    along = known_axis(t, axis, array.type.ndim)
    only_if(0 < times <= _MAX_DIFFERENCES)
    parts = [_layer(t, part, array, along) for part in (prepend, array, append) if part is not NULL]
    array = joined(t, parts, along) if len(parts) > 1 else array
    for _ in range(times):
        array = _differences(t, array, along)
    return array


@translates(np.ediff1d)
@formula
def _ediff1d(t: Tracer, /, ary: Value) -> Value:
    array = as_array(t, ary)
    only_if(array.type.dtype.kind != "b")
    return _differences(t, flat(t, array), 0)


def _derivative(t: Tracer, f: Traced, axis: int, spacing: Value, order: int) -> Traced:
    require(t, size_of(t, f, axis), "gt", order)
    result = modelled_on(t, [f], sizes_of(t, f), f.type.dtype)

    def put(part: int | slice, value: Value) -> None:
        only_if(slicing.set_item(t, result, _index(axis, part), value))

    def slope(later: int | slice, earlier: int | slice, run: Value) -> Value:
        rise = operated(t, "sub", _part(t, f, axis, later), _part(t, f, axis, earlier))
        return operated(t, "truediv", rise, run)

    put(slice(1, -1), slope(slice(2, None), slice(None, -2), operated(t, "mul", _TWO, spacing)))
    if order == 1:
        put(0, slope(1, 0, spacing))
        put(-1, slope(-1, -2, spacing))
        return result
    for end, weights in _SECOND_ORDER.items():
        first, second, third = (
            operated(
                t, "mul", operated(t, "truediv", Const(weight), spacing), _part(t, f, axis, at)
            )
            for at, weight in weights.items()
        )
        put(end, operated(t, "add", operated(t, "add", first, second), third))
    return result


@translates(np.gradient)
@formula
def _gradient(
    t: Tracer, f: Value, /, *spacings: Value, axis: Value = NONE, edge_order: Value = ONE
) -> Value:
    array, order = as_array(t, f), option(edge_order, 1, 2)
    rank = array.type.ndim
    axes = range(rank) if is_none(axis) else distinct_axes(t, axis, rank)
    only_if(array.type.dtype.kind != "b" and len(spacings) in (0, 1, len(axes)))
    only_if(all(isinstance(each, Traced) or each.value for each in map(_number, spacings)))
    if array.type.dtype.kind in "iu":
        array = converted(t, array, FLOAT.dtype)
    steps = zip(axes, (spacings or (_UNIT,)) * len(axes), strict=False)
    found = [_derivative(t, array, along, step, order) for along, step in steps]
    return found[0] if len(found) == 1 else tuple_of(*found)


def _number(value: Value) -> Traced | Const:
    given(scalar_type(value))
    assert isinstance(value, Traced | Const)
    return value


@translates(np.trapezoid)
@formula
def _trapezoid(
    t: Tracer, /, y: Value, x: Value = NONE, dx: Value = _UNIT, axis: Value = _LAST
) -> Value:
    heights = as_array(t, y)
    rank = heights.type.ndim
    along, widths = known_axis(t, axis, rank), dx
    if not is_none(x) and (points := as_array(t, x)).type.ndim == 1:
        widths = expand(t, _differences(t, points, 0), set(range(rank)) - {along})
    elif not is_none(x):
        widths = _differences(t, points, known_axis(t, axis, points.type.ndim))
    sums = operated(t, "add", _part(t, heights, along, _LATER), _part(t, heights, along, _EARLIER))
    areas = array_of(operated(t, "truediv", operated(t, "mul", widths, sums), _TWO))
    return along_axes(t, lambda terms, over: reduce(t, np.add, terms, over), areas, axis)
