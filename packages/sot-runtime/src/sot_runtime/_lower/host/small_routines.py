"""Searches, running totals and gathers over a few elements of known shape, in registers.

Each function tells whether it has written the statement's code.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from sot_runtime._lower.kernels import NATIVE_DTYPES
from sot_runtime._lower.kernels.ops import DType
from sot_runtime._lower.kernels.ops.lanes import BOOL, INT
from sot_runtime._queries import type_of
from sot_sir import ApiStatement

from .function import MAX_SMALL_ELEMENTS, HostFunction
from .lane_nodes import watch
from .lanes import (
    LaneValue,
    address,
    all_set,
    apply,
    define,
    join,
    load_array,
    pick,
    splat,
    static_shape,
    unpack,
)
from .scalars import load_lanes
from .small_groups import load_spread, slices_along

_MAX_STEPS = 16


def _fits(shape: tuple[int, ...], dtype: DType) -> bool:
    return 0 < math.prod(shape) <= MAX_SMALL_ELEMENTS and dtype in NATIVE_DTYPES


def lower_small_arg_reduce(h: HostFunction, stmt: ApiStatement) -> bool:
    """`argmax` or `argmin` of a small array. The first NaN wins, or else the first extreme."""
    (source,), (result,) = stmt.inputs, stmt.outputs
    shape, dtype = static_shape(source), type_of(source).dtype
    if not _fits(shape, dtype) or shape[stmt.attr("axis")] > _MAX_STEPS:
        return False
    best, *others = slices_along(
        h, load_spread(h, source, shape), shape, [stmt.attr("axis") % len(shape)]
    )
    position = splat(h, "0", INT, best.width)
    no_better = "less_equal" if stmt.attr("largest") else "greater_equal"
    for index, term in enumerate(others, start=1):
        stays = apply(h, no_better, term, best, dtype=BOOL)
        stays = apply(h, "logical_or", stays, apply(h, "isnan", best, dtype=BOOL))
        best = apply(h, "where", stays, best, term)
        position = apply(h, "where", stays, position, splat(h, str(index), INT, best.width))
    define(h, result, position, stmt.snapshot)
    return True


def lower_small_accumulate(h: HostFunction, stmt: ApiStatement) -> bool:
    (source,), (result,), name = stmt.inputs, stmt.outputs, stmt.attr("ufunc")
    shape, dtype = static_shape(source), type_of(source).dtype
    axis = stmt.attr("axis") % len(shape)
    if not _fits(shape, dtype) or shape[axis] > _MAX_STEPS or name not in ("add", "multiply"):
        return False
    h.watch_snapshot = stmt.snapshot
    terms = slices_along(h, load_spread(h, source, shape), shape, [axis])
    totals = list(
        itertools.accumulate(terms, lambda a, b: watch(h, name, apply(h, name, a, b), (a, b)))
    )
    h.settle_floats()
    places = np.arange(math.prod(shape)).reshape(shape[axis], math.prod(shape[:axis]), -1)
    define(h, result, pick(h, join(h, totals), places.swapaxes(0, 1).ravel()), stmt.snapshot)
    return True


def lower_small_gather(h: HostFunction, stmt: ApiStatement) -> bool:
    """Index arrays of one shape pick along the first axes."""
    (source, *indices), (result,) = stmt.inputs, stmt.outputs
    array, dtype, picks = h.arrays[source], type_of(source).dtype, static_shape(indices[0])
    rest = static_shape(source)[len(indices) :]
    if not _fits(picks + rest, dtype) or math.prod(picks) > _MAX_STEPS:
        return False
    if static_shape(result) != picks + rest:
        return False
    positions = []
    for symbol, length in zip(indices, array.shape, strict=False):
        index = pick(h, load_spread(h, symbol, picks), range(math.prod(picks)))
        zero, size = (splat(h, number, INT, index.width) for number in ("0", length))
        is_negative = apply(h, "less", index, zero, dtype=BOOL)
        index = apply(h, "where", is_negative, apply(h, "add", index, size), index)
        unsigned = (each._replace(dtype=np.dtype(np.uintp)) for each in (index, size))
        h.require(all_set(h, apply(h, "less", *unsigned, dtype=BOOL)), stmt.snapshot)
        positions.append([each.value for each in unpack(h, index)])
    parts = []
    for position in zip(*positions, strict=True):
        data = address(h, array, position)
        if not rest:
            parts.append(LaneValue(load_lanes(h, data, dtype, 1), dtype, 1))
            continue
        row = replace(
            array, data=data, shape=tuple(map(str, rest)), strides=array.strides[len(indices) :]
        )
        lanes, places = load_array(h, row, dtype)
        parts.append(pick(h, lanes, places.ravel()))
    define(h, result, join(h, parts), stmt.snapshot)
    return True
