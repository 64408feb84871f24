"""Code that calls reduce_walk.cpp and layouts.cpp, whose work depends on strides."""

from __future__ import annotations

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._lower.kernels import ALWAYS_BATCHES, find_loop
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, Symbol

from .function import HostFunction, lowers
from .native_calls import (
    addresses,
    integers,
    require_done,
    result_space,
    result_value,
)


def _mask(h: HostFunction, mask: Symbol, rank: int) -> str:
    axes = zip(type_of(mask).shape, h.arrays[mask].strides, strict=True)
    strides = ["0" if size == 1 else stride for size, stride in axes]
    return h.words([f"ptr {h.arrays[mask].data}", *integers(*(["0"] * rank + strides)[-rank:])])


def _first_value(h: HostFunction, stmt: ApiStatement, initial: Symbol | None) -> str:
    if initial is not None:
        return h.words([h.stored(initial)])
    identity = getattr(np, stmt.attr("ufunc")).identity
    if identity is None:
        return "null"
    bytes_ = np.array(identity).astype(stmt.attr("dtype")).tobytes()
    return h.words(integers(*np.frombuffer(bytes_.ljust(16, b"\0"), np.int64)))


def _request(h: HostFunction, stmt: ApiStatement) -> str:
    """A `ReduceRequest`."""
    (x, *options), name, dtype = stmt.inputs, stmt.attr("ufunc"), stmt.attr("dtype")
    source, masks = type_of(x), list(filter(is_array, options))
    loop = find_loop(getattr(np, name), [dtype] * 3)
    initial = next((each for each in options if not is_array(each)), None)
    return h.words(
        [
            *addresses(loop),
            *integers(source.ndim, sum(1 << axis for axis in stmt.attr("axes"))),
            f"ptr {h.words(h.describe(x))}",
            *integers(ord(source.dtype.kind), source.dtype.itemsize),
            *integers(ord(dtype.kind), dtype.itemsize),
            f"ptr {_mask(h, masks[0], source.ndim) if masks else 'null'}",
            f"ptr {_first_value(h, stmt, initial)}",
            *integers(int(name == "add"), int(ALWAYS_BATCHES), h.policy.watched),
        ]
    )


@lowers("reduce_strided")
def _reduce_strided(h: HostFunction, stmt: ApiStatement) -> str | None:
    (result,), axes, keepdims = stmt.outputs, stmt.attr("axes"), stmt.attr("keepdims")
    request, sizes = f"ptr {_request(h, stmt)}", h.arrays[stmt.inputs[0]].shape
    present = [axis for axis in range(len(sizes)) if keepdims or axis not in axes]
    if type_of(result).layout is DataLayout.C:
        out = result_space(h, stmt, ["1" if axis in axes else sizes[axis] for axis in present])
    else:
        what = integers(type_of(result).dtype.num, int(keepdims))
        handle = h.call("ptr", "sot_reduction_result", request, *what)
        h.own(result, h.non_null(handle, stmt.snapshot))
        out = h.arrays[result].data
    strides = [
        0 if axis in axes else h.arrays[result].strides[present.index(axis)]
        for axis in range(len(sizes))
    ]
    where = f"ptr {out}", f"ptr {h.words(integers(*strides))}"
    require_done(h, h.call("i64", "sot_reduce_walk", request, *where), stmt)
    return result_value(h, stmt, out)


@lowers("arranged")
def _arranged(h: HostFunction, stmt: ApiStatement) -> None:
    (result,), models = stmt.outputs, list(filter(is_array, stmt.inputs))
    sizes = [h.values[each] for each in stmt.inputs if not is_array(each)]
    handle = h.call(
        "ptr",
        "sot_array_arranged",
        *integers(type_of(result).dtype.num, len(sizes)),
        f"ptr {h.words(integers(*sizes))}",
        f"ptr {h.words([word for model in models for word in h.describe(model)])}",
        f"i64 {len(models)}",
    )
    h.own(result, h.non_null(handle, stmt.snapshot))


@lowers("repeat")
def _repeat(h: HostFunction, stmt: ApiStatement) -> None:
    x, counts = (f"ptr {h.words(h.describe(each))}" for each in stmt.inputs)
    type_ = type_of(stmt.inputs[0])
    arguments = *integers(type_.dtype.num, type_.ndim), x, f"i64 {stmt.attr('axis')}", counts
    h.own(stmt.outputs[0], h.non_null(h.call("ptr", "sot_repeat", *arguments), stmt.snapshot))


@lowers("reinterpret")
def _reinterpret(h: HostFunction, stmt: ApiStatement) -> None:
    (x,), (result,) = stmt.inputs, stmt.outputs
    field = integers(type_of(result).dtype.num, stmt.attr("offset"))
    h.own(result, h.call("ptr", "sot_array_field", f"ptr {h.pointer(x)}", *field))
