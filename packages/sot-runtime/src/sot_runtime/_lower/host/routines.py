"""Code that calls the native routines for gathers, searches and changes of layout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot_infermeta import DataLayout
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, Symbol

from .function import HostFunction, lowers
from .native_calls import (
    count,
    elements,
    integers,
    loop_steps,
    operand,
    require_c_order,
    require_done,
    result_space,
    result_value,
    scalar_space,
)
from .small_routines import lower_small_gather

# In the order of the native `Update`.
_UPDATES = ("assign", "add", "subtract", "multiply", "maximum", "minimum")
# Which elements a search probes decides its answer when the table is not sorted.
_SEARCHES_IN_STEP = np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0"


def _picks(h: HostFunction, x: Symbol, indices: Sequence[Symbol]) -> list[str]:
    """The arguments that gathers and scatters begin with."""
    words = []
    for index in indices:
        array = h.arrays[index]
        if len(array.shape) > 1:
            require_c_order(index)
        words += [f"ptr {array.data}", f"i64 {array.strides[0] if len(array.shape) == 1 else 8}"]
    return [
        *integers(type_of(x).dtype.itemsize, type_of(x).ndim),
        operand(h, x),
        *integers(len(indices), count(h, h.arrays[indices[0]].shape)),
        f"ptr {h.words(words)}",
    ]


@lowers("gather")
def _gather(h: HostFunction, stmt: ApiStatement) -> None:
    if lower_small_gather(h, stmt):
        return
    x, *indices = stmt.inputs
    out = result_space(h, stmt, [*h.arrays[indices[0]].shape, *h.arrays[x].shape[len(indices) :]])
    require_done(h, h.call("i64", "sot_gather", *_picks(h, x, indices), f"ptr {out}"), stmt)


@lowers("take")
def _take(h: HostFunction, stmt: ApiStatement) -> None:
    (x, index), axis = stmt.inputs, stmt.attr("axis")
    (data, shape), positions = elements(h, x), h.arrays[index]
    before, after = shape[:axis], shape[axis + 1 :]
    out = result_space(h, stmt, [*before, *positions.shape, *after])
    arguments = [f"i64 {type_of(x).dtype.itemsize}", f"ptr {data}"]
    arguments += integers(count(h, before), shape[axis], count(h, after))
    require_done(h, h.call("i64", "sot_take", *arguments, operand(h, index), f"ptr {out}"), stmt)


def _source(h: HostFunction, values: Symbol, rank: int) -> str:
    """The address and strides of what is written, which may be broadcast."""
    if is_array(values):
        data, strides = h.arrays[values].data, loop_steps(h, h.arrays[values])
    else:
        data, strides = scalar_space(h, values), ["0"] * rank
    return f"ptr {h.words([f'ptr {data}', *integers(*strides)])}"


@lowers("scatter")
def _scatter(h: HostFunction, stmt: ApiStatement) -> None:
    x, values, *indices = stmt.inputs
    source = _source(h, values, type_of(x).ndim - len(indices) + 1)
    how = _UPDATES.index(stmt.attr("update")), ord(type_of(x).dtype.kind), h.policy.watched
    status = h.call("i64", "sot_scatter", *_picks(h, x, indices), source, *integers(*how))
    require_done(h, status, stmt)


@lowers("count_true")
def _count_true(h: HostFunction, stmt: ApiStatement) -> str:
    data, shape = elements(h, stmt.inputs[0])
    return h.call("i64", "sot_count_true", f"ptr {data}", f"i64 {count(h, shape)}")


def _selection(h: HostFunction, x: Symbol, mask: Symbol, selected: Symbol) -> list[str]:
    """The arguments that the routines for masks begin with. The mask's axes count as one."""
    array, (data, spanned) = h.arrays[x], elements(h, mask)
    if len(spanned) > 1:
        require_c_order(x)
    shape = [count(h, spanned), *array.shape[len(spanned) :]]
    strides = list(array.strides[len(spanned) - 1 :])
    if type_of(x).layout is DataLayout.C:  # where an axis of size 1 may have any stride
        strides[0] = count(h, [*shape[1:], str(type_of(x).dtype.itemsize)])
    return [
        *integers(type_of(x).dtype.itemsize, len(shape)),
        f"ptr {h.words([f'ptr {array.data}', *integers(*shape, *strides)])}",
        f"ptr {data}",
        f"i64 {h.values[selected]}",
    ]


@lowers("compress")
def _compress(h: HostFunction, stmt: ApiStatement) -> None:
    x, mask, selected = stmt.inputs
    out = result_space(h, stmt, [h.values[selected], *h.arrays[x].shape[type_of(mask).ndim :]])
    arguments = *_selection(h, x, mask, selected), f"ptr {out}"
    require_done(h, h.call("i64", "sot_compress", *arguments), stmt)


@lowers("place")
def _place(h: HostFunction, stmt: ApiStatement) -> None:
    x, values, mask, selected = stmt.inputs
    source = _source(h, values, type_of(x).ndim - type_of(mask).ndim + 1)
    require_done(h, h.call("i64", "sot_place", *_selection(h, x, mask, selected), source), stmt)


def _own_result(h: HostFunction, stmt: ApiStatement, name: str, *arguments: str) -> None:
    h.own(stmt.outputs[0], h.non_null(h.call("ptr", name, *arguments), stmt.snapshot))


@lowers("regroup", "contiguous")
def _view_or_copy(h: HostFunction, stmt: ApiStatement) -> None:
    x, *sizes = stmt.inputs
    arguments = [f"ptr {h.pointer(x)}", f"i64 {type_of(x).dtype.itemsize}"]
    if sizes:
        shape = h.words(integers(*(h.values[size] for size in sizes)))
        arguments += [f"i64 {len(sizes)}", f"ptr {shape}"]
    _own_result(h, stmt, f"sot_{stmt.op.name}", *arguments)


@lowers("nonzero")
def _nonzero(h: HostFunction, stmt: ApiStatement) -> None:
    (mask,) = stmt.inputs
    require_c_order(mask)
    _own_result(h, stmt, "sot_nonzero", f"i64 {type_of(mask).ndim}", operand(h, mask))


@lowers("bincount")
def _bincount(h: HostFunction, stmt: ApiStatement) -> None:
    x, length, *weights = stmt.inputs
    terms = operand(h, weights[0]) if weights else "ptr null"
    _own_result(h, stmt, "sot_bincount", operand(h, x), terms, f"i64 {h.values[length]}")


@lowers("searchsorted")
def _searchsorted(h: HostFunction, stmt: ApiStatement) -> str | None:
    table, keys = stmt.inputs
    dtype, (data, shape) = type_of(table).dtype, elements(h, keys)
    out = result_space(h, stmt, shape)
    arguments = [*integers(dtype.itemsize, ord(dtype.kind)), operand(h, table)]
    arguments += integers(int(stmt.attr("right")), int(_SEARCHES_IN_STEP), count(h, shape))
    h.call("void", "sot_searchsorted", *arguments, f"ptr {data}", f"ptr {out}")
    return result_value(h, stmt, out)


@lowers("interp")
def _interp(h: HostFunction, stmt: ApiStatement) -> str | None:
    keys, xs, ys, left, right = stmt.inputs
    data, shape = elements(h, keys)
    out = result_space(h, stmt, shape)
    table = operand(h, xs), operand(h, ys), h.stored(left), h.stored(right)
    h.call("void", "sot_interp", *table, f"i64 {count(h, shape)}", f"ptr {data}", f"ptr {out}")
    return result_value(h, stmt, out)


@lowers("progression")
def _progression(h: HostFunction, stmt: ApiStatement) -> None:
    first, second, length = stmt.inputs
    dtype, out = type_of(first).dtype, result_space(h, stmt, [h.values[length]])
    start = f"ptr {h.words([h.stored(first), h.stored(second)])}"
    arguments = *integers(dtype.num, dtype.itemsize), start, f"i64 {h.values[length]}"
    h.call("void", "sot_progression", *arguments, f"ptr {out}")
