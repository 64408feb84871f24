"""The rule for `np.pad`. It fills the borders axis by axis, in NumPy's order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.numbers import compute, expression, size_of
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import Const, Traced, Value, is_native, scalar_type
from . import elementwise
from .arranging import new_in_order
from .array_arguments import given, integer, listed, only_if, option, require, sizes_of
from .array_building import ONE, ZERO, as_array, converted, cut, write
from .formulas import formula, ufunc
from .reducing import Over
from .reductions import reduce
from .statistics import mean_over

_CONSTANT, _EVEN, _BACKWARDS = Const("constant"), Const("even"), Const(-1)
_STATISTICS = ("maximum", "minimum", "mean")
_KEYWORDS = {  # the one that each mode takes
    **dict.fromkeys(("edge", "wrap", "empty", *_STATISTICS)),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    "constant": "constant_values",
}


def _pairs(t: Tracer, value: Value, rank: int) -> list[list[Value]]:
    """For each axis, the numbers for its two ends."""
    items = listed(t, value) or [value]
    rows = [items] if all(map(scalar_type, items)) else [given(listed(t, x)) for x in items]
    only_if(len(rows) in (1, rank) and {len(row) for row in rows} in ({1}, {2}))
    only_if(all(scalar_type(each) for row in rows for each in row))
    return [[row[0], row[-1]] for row in rows] * (rank // len(rows))


def _width(t: Tracer, value: Value) -> Value:
    only_if(given(scalar_type(value)).dtype.kind == "i")
    require(t, integer(t, value), "ge", 0)
    return integer(t, value)


def _constants(t: Tracer, values: Value, array: Traced) -> list[list[Value]]:
    """NumPy first makes one array of the values, so they are not weak."""
    pairs = _pairs(t, values, array.type.ndim)
    common = np.result_type(*(given(scalar_type(each)).dtype for pair in pairs for each in pair))

    def element(value: Value) -> Value:
        if not is_native(dtype := array.type.dtype):
            if common.kind == "i":
                value = elementwise.by_way_of_array(t, value, np.finfo(dtype).dtype)
            return Traced(given(elementwise.cell(t, value, dtype)))
        return Traced(given(elementwise.element(t, converted(t, value, common), dtype)))

    return [list(map(element, pair)) for pair in pairs]


def _statistic(t: Tracer, mode: str, inside: Traced, axis: int) -> Traced:
    over = Over((axis,), keepdims=True)
    if mode != "mean":
        return reduce(t, getattr(np, mode), inside, over)
    mean = mean_over(t, inside, over)
    return ufunc(t, np.rint, mean) if inside.type.dtype.kind in "iu" else mean


def _borders(
    t: Tracer, mode: str, is_odd: bool, inside: Traced, axis: int, widths: Sequence[Value]
) -> Sequence[Value]:
    """What goes before and after `inside` along an axis."""
    size, skipped = size_of(t, inside, axis), int(mode == "reflect")
    require(t, size, "gt", int(is_odd))
    if mode in _STATISTICS:
        return [_statistic(t, mode, inside, axis)] * 2
    last = compute(t, "sub", size, 1)
    edges = [cut(t, inside, axis, start, ONE) for start in (ZERO, last)]
    if mode == "edge":
        return edges
    for width in widths:  # a wider border would have to repeat itself
        require(t, width, "le", compute(t, "sub", size, skipped))
    if mode == "wrap":
        starts, step = [compute(t, "sub", size, widths[0]), ZERO], ONE
    else:
        starts = [compute(t, "sub", widths[0], 1 - skipped), compute(t, "sub", last, skipped)]
        step = _BACKWARDS
    copies = [cut(t, inside, axis, at, n, step) for at, n in zip(starts, widths, strict=True)]
    if not is_odd:
        return copies
    doubled = [ufunc(t, np.multiply, Const(2), edge) for edge in edges]
    return [ufunc(t, np.subtract, *pair) for pair in zip(doubled, copies, strict=True)]


@translates(np.pad)
@formula
def _pad(
    t: Tracer, /, array: Value, pad_width: Value, mode: Value = _CONSTANT, **options: Value
) -> Value:
    source, kind = as_array(t, array), option(mode, *_KEYWORDS)
    only_if(options.keys() <= {_KEYWORDS[kind]})
    is_odd = option(options.get("reflect_type", _EVEN), "even", "odd") == "odd"
    only_if(is_native(source.type.dtype) or not (is_odd or kind in _STATISTICS))
    constants = _constants(t, options.get("constant_values", ZERO), source)
    sizes = sizes_of(t, source)
    widths = [[_width(t, each) for each in pair] for pair in _pairs(t, pad_width, len(sizes))]
    ends = [compute(t, "add", size, pair[0]) for size, pair in zip(sizes, widths, strict=True)]
    padded = [compute(t, "add", end, pair[1]) for end, pair in zip(ends, widths, strict=True)]
    # Each of these is padded along one more axis than the last. The first takes the array itself.
    frames = [new_in_order(t, padded, source.type.dtype, "A", source)]
    for axis in reversed(range(len(sizes))):
        frames.insert(0, cut(t, frames[0], axis, widths[axis][0], sizes[axis]))
    write(t, frames[0], source)
    for axis, pair in enumerate(widths if kind != "empty" else ()):
        fills: Sequence[Value] = constants[axis]
        if kind != "constant":
            fills = _borders(t, kind, is_odd, frames[axis], axis, pair)
        for start, width, fill in zip((ZERO, ends[axis]), pair, fills, strict=True):
            if expression(width) != 0:
                write(t, cut(t, frames[axis + 1], axis, start, width), fill)
    return frames[-1]
