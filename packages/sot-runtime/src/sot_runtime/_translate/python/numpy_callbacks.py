"""Rules for NumPy's iterators, and for its functions that call the user's code."""

from __future__ import annotations

import numpy as np

from ..arrays import elementwise
from ..arrays.array_arguments import (
    array_of,
    declining,
    dtype_of,
    given,
    integer,
    known_axis,
    listed,
    only_if,
    require,
    sizes_of,
)
from ..arrays.array_building import ONE, ZERO, allocate, broadcast_sizes, is_ordered, write
from ..core.numbers import count_of, size_of
from ..core.registry import Result, translates
from ..core.tracer import Tracer
from ..core.values import (
    NONE,
    Composite,
    Const,
    Opaque,
    Ref,
    Traced,
    Value,
    is_array,
    is_none,
    is_python,
    is_tuple,
    tuple_of,
)
from . import attributes, numpy_polyfills, polyfills
from .calls import polyfill

_MAX_NESTED_LOOPS = 3  # as many as `polyfills.product` has


def _ranges(t: Tracer, sizes: list[Value]) -> list[Value]:
    only_if(0 < len(sizes) <= _MAX_NESTED_LOOPS)
    for size in sizes:
        require(t, size, "ge", 0)
    return [Composite(range, (ZERO, size, ONE)) for size in sizes]


@translates(np.ndindex)
@declining
def _ndindex(t: Tracer, /, *shape: Value) -> Result:
    sizes = shape[0].parts if len(shape) == 1 and is_tuple(shape[0]) else shape
    ranges = _ranges(t, [integer(t, size) for size in sizes])
    return polyfill(t, polyfills.product, tuple_of(), *ranges)


@translates(np.ndenumerate)
@declining
def _ndenumerate(t: Tracer, /, arr: Value) -> Result:
    ranges = _ranges(t, sizes_of(t, array_of(arr)))
    return polyfill(t, numpy_polyfills.enumerate_elements, arr, *ranges)


def _field(t: Tracer, owner: Value, name: str) -> Value:
    found = attributes.look_up(t, owner, name)
    return t.read(given(found if isinstance(found, Value) else None))


def _output_dtype(t: Tracer, otypes: Value) -> Value:
    if is_none(otypes):
        return NONE
    if isinstance(otypes, Const):
        only_if(isinstance(otypes.value, str) and len(otypes.value) == 1)
        return Const(dtype_of(otypes, None))
    items = given(listed(t, otypes))
    only_if(len(items) == 1)
    return Const(dtype_of(items[0], None))


@translates(np.vectorize.__call__)
@declining
def _vectorized(t: Tracer, callee: Value, /, *args: Value) -> Result:
    only_if(t.holds(callee, np.vectorize) and is_none(_field(t, callee, "signature")))
    function, cache, excluded = (_field(t, callee, n) for n in ("pyfunc", "cache", "excluded"))
    only_if(isinstance(function, Ref) and isinstance(cache, Const) and cache.value is False)
    only_if(isinstance(excluded, Opaque) and excluded.symbol in t.inputs.sources)
    assert isinstance(excluded, Opaque)
    only_if(t.inputs.require_length(excluded.symbol) == 0)
    dtype = _output_dtype(t, _field(t, callee, "otypes"))

    operands = list(map(t.untag, args))
    arrays = [each for each in operands if is_array(each)]
    types = [given(elementwise.type_of(each)) for each in operands]
    only_if(arrays and all(map(is_ordered, arrays)))
    only_if(all(type_.ndim or is_python(type_) for type_ in types))
    sizes = broadcast_sizes(t, arrays)
    copies: list[Traced] = [
        write(t, allocate(t, sizes, type_.dtype), each)
        for each, type_ in zip(operands, types, strict=True)
    ]
    require(t, count_of(t, copies[0], range(len(sizes))), "gt", 0)
    return polyfill(t, numpy_polyfills.vectorized, function, dtype, *copies)


@translates(np.apply_along_axis)
@declining
def _along_axis(t: Tracer, /, func1d: Value, axis: Value, arr: Value, *args: Value) -> Result:
    only_if(array_of(arr).type.ndim == 2)
    along = known_axis(t, axis, 2)
    require(t, size_of(t, array_of(arr), 1 - along), "gt", 0)
    return polyfill(t, numpy_polyfills.along_axis, func1d, Const(along), arr, *args)
