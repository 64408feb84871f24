"""Rules for the functions that make ranges and diagonal matrices."""

from __future__ import annotations

import sys

import numpy as np

from ..core.numbers import choose, compute, convert, size_of
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import (
    FALSE,
    FLOAT,
    INT,
    NONE,
    TRUE,
    Const,
    Value,
    is_none,
    python_class,
    scalar_type,
    tuple_of,
)
from . import arithmetic, elementwise
from .array_arguments import (
    assume,
    declining,
    dtype_of,
    given,
    integer,
    only_if,
    option,
    require,
    roomy,
)
from .array_building import ONE, ZERO, allocate, as_array, converted, emitted, write
from .formulas import formula
from .reshaping import diagonal, diagonal_of

_FIFTY = Const(50)
_LONGEST = 2**52  # NumPy works a length out in floating point, which is exact up to here
_LEAST_NORMAL = Const(sys.float_info.min)
_SAFE_MAGNITUDE = Const(1e300)  # below this, nothing in a range can overflow


def _number(t: Tracer, value: Value) -> Value:
    """A Python int or float, or the NumPy scalar that computes like one, as the Python number."""
    type_ = given(scalar_type(value))
    only_if(type_.dtype in (INT.dtype, FLOAT.dtype))
    return convert(t, value, python_class(type_))


def _integer_length(t: Tracer, span: Value, step: Value) -> Value:
    if isinstance(step, Const) and step.value == 1:
        return span
    require(t, compute(t, "abs", span), "le", _LONGEST)
    return compute(t, "neg", compute(t, "floordiv", compute(t, "neg", span), step))


def _float_length(t: Tracer, span: Value, step: Value) -> Value:
    quotient, zero = compute(t, "truediv", span, step), Const(0.0)
    assume(t, compute(t, "eq", compute(t, "eq", quotient, zero), compute(t, "eq", span, zero)))
    assume(t, compute(t, "lt", compute(t, "abs", quotient), Const(float(_LONGEST))))
    whole = convert(t, quotient, int)
    rounds_up = compute(t, "lt", convert(t, whole, float), quotient)
    return compute(t, "add", whole, choose(t, rounds_up, ONE, ZERO))


@translates(np.arange)
@declining
def arange(
    t: Tracer, first: Value, stop: Value = NONE, /, step: Value = ONE, dtype: Value = NONE
) -> Value:
    bounds = (ZERO, first, step) if is_none(stop) else (first, stop, step)
    start, end, stride = numbers = [_number(t, each) for each in bounds]
    natural = np.result_type(*(given(scalar_type(each)).dtype for each in numbers))
    target = dtype_of(dtype, natural)
    only_if(target.kind == "f" or (target.kind in "iu" and natural.kind == "i"))
    span = given(arithmetic.operate(t, "sub", end, start))
    if natural.kind == "i":
        length = _integer_length(t, span, stride)
    else:
        length = _float_length(t, convert(t, span, float), convert(t, stride, float))
    second = given(arithmetic.operate(t, "add", start, stride))
    elements = [converted(t, each, target) for each in (start, second)]
    return emitted(t, "progression", *elements, compute(t, "max", length, 0))


@translates(np.linspace)
@formula
def linspace(
    t: Tracer,
    /,
    start: Value,
    stop: Value,
    num: Value = _FIFTY,
    endpoint: Value = TRUE,
    retstep: Value = FALSE,
    dtype: Value = NONE,
) -> Value:
    target, gives_step = dtype_of(dtype, float), option(retstep, True, False)
    only_if(target.kind == "f")
    first, last = (convert(t, _number(t, each), float) for each in (start, stop))
    count, closed = integer(t, num), option(endpoint, True, False)
    gaps = compute(t, "sub", count, int(closed))
    require(t, gaps, "gt", 0)
    step = compute(t, "truediv", compute(t, "sub", last, first), convert(t, gaps, float))
    assume(t, compute(t, "ge", compute(t, "abs", step), _LEAST_NORMAL))
    for each in (first, last):
        assume(t, compute(t, "lt", compute(t, "abs", each), _SAFE_MAGNITUDE))
    ramp = emitted(t, "progression", *(Const(np.float64(n)) for n in (0, 1)), count)
    offsets = given(elementwise.apply(t, np.multiply, ramp, step))
    result = given(elementwise.apply(t, np.add, offsets, first))
    if closed:
        emitted(t, "store", result, converted(t, last, FLOAT.dtype), gaps)
    result = converted(t, result, target)
    return tuple_of(result, converted(t, step, FLOAT.dtype)) if gives_step else result


@translates(np.eye)
@declining
def _eye(
    t: Tracer, rows: Value, columns: Value = NONE, /, k: Value = ZERO, dtype: Value = NONE
) -> Value:
    sizes = [
        t.inputs.settled_int(integer(t, n)) for n in (rows, rows if is_none(columns) else columns)
    ]
    result = allocate(t, sizes, dtype_of(dtype, float), "zeros")
    write(t, diagonal_of(t, result, integer(t, k)), ONE)
    return result


translates(np.identity)(lambda t, /, n, dtype=NONE: _eye(t, n, dtype=dtype))


@translates(np.diag)
@declining
def _diag(t: Tracer, /, v: Value, k: Value = ZERO) -> Value | None:
    array, offset = as_array(t, v), integer(t, roomy(t, k))
    if array.type.ndim > 1:
        return diagonal(t, array, offset) if array.type.ndim == 2 else None
    order = compute(t, "add", size_of(t, array, 0), compute(t, "abs", offset))
    result = allocate(t, [order, order], array.type.dtype, "zeros")
    write(t, diagonal_of(t, result, offset), array)
    return result
