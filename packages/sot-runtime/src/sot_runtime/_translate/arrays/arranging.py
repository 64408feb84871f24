"""New arrays in the layout that NumPy would give them, and results that go into `out`."""

from __future__ import annotations

from collections.abc import Sequence

from sot_infermeta import DataLayout

from ..core.numbers import expression
from ..core.tracer import Tracer
from ..core.values import DType, Traced, Value, is_array, is_none
from .array_arguments import array_of, given, only_if, option, require, sizes_of
from .array_building import allocate, emitted, is_ordered, long_axes, transpose, write


def in_fortran_order(t: Tracer, sizes: Sequence[Value], dtype: DType) -> Traced:
    if sum(expression(size) != 1 for size in sizes) <= 1:
        return allocate(t, sizes, dtype)
    return emitted(t, "arranged", *sizes, dtype=dtype)


def is_fortran(t: Tracer, array: Traced) -> bool:
    """Whether it is surely in Fortran order and not also in C order."""
    long = [t.graph.at_most(2, size) for size in array.type.shape if size != 1]
    return array.type.layout is DataLayout.F and len(long) > 1 and all(long)


def is_only_fortran(t: Tracer, array: Traced) -> bool:
    """As `is_fortran`, but it declines unless the other answer is sure too."""
    only_if(is_ordered(array) or is_fortran(t, array))
    return is_fortran(t, array)


def modelled_on(
    t: Tracer, models: Sequence[Traced], sizes: Sequence[Value], dtype: DType
) -> Traced:
    """An empty array whose axes lie as the models' do, and in C order where those disagree."""
    count = sum(expression(size) != 1 for size in sizes)
    spanning = [model for model in models if long_axes(model) == count]
    # An axis that turns out to have size 1 has no say.
    deciding = [m for m in spanning if all(n == 1 or t.graph.at_most(2, n) for n in m.type.shape)]
    if count <= 1 or all(map(is_ordered, models)) or any(map(is_ordered, deciding)):
        return allocate(t, sizes, dtype)
    if spanning and all(is_fortran(t, model) or long_axes(model) <= 1 for model in models):
        return in_fortran_order(t, sizes, dtype)
    return emitted(t, "arranged", *sizes, *models, dtype=dtype)


def laid_out_like(t: Tracer, array: Traced, model: Traced) -> Traced:
    """A copy of `array` in the layout of `model`, which has the same shape."""
    return write(t, modelled_on(t, [model], sizes_of(t, model), array.type.dtype), array)


def new_in_order(
    t: Tracer, sizes: Sequence[Value], dtype: DType, order: str, model: Traced | None = None
) -> Traced:
    """An empty array for NumPy's `order` argument. "K" and "A" take after the model."""
    if order == "A":
        order = "F" if is_only_fortran(t, given(model)) else "C"
    if order == "K":
        return modelled_on(t, [given(model)], sizes, dtype)
    return allocate(t, sizes, dtype) if order == "C" else in_fortran_order(t, sizes, dtype)


def order_of(value: Value, default: str) -> str:
    return default if is_none(value) else option(value, "C", "F", "K", "A")


def reversed_axes(t: Tracer, array: Traced) -> Traced:
    return transpose(t, array, range(array.type.ndim)[::-1])


def stored(t: Tracer, result: Value, out: Value) -> Value:
    """What a call gives for its `out` argument, which must be None or of the result's type."""
    if is_none(out):
        return result
    target = array_of(out)
    only_if(is_array(result) and result.type.dtype == target.type.dtype)
    only_if(array_of(result).type.ndim == target.type.ndim)
    for own, size in zip(sizes_of(t, array_of(result)), sizes_of(t, target), strict=True):
        require(t, own, "eq", size)
    return write(t, target, result)
