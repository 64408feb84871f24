"""Basic indexing of arrays: views, and reads and writes of one element."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.numbers import as_index, choose, compute, size_of
from ..core.stops import Raises
from ..core.tracer import Tracer
from ..core.values import MAX_RANK, Composite, Const, Traced, Value, constant, is_none, is_tuple
from . import elementwise

WHOLE = constant(slice(None))
_MAX_STEP = 2**32  # a longer one could overflow a length or a stride


def _position(t: Tracer, index: Value, size: Value) -> Value:
    if isinstance(index, Const) and isinstance(size, Const):
        if not -size.value <= index.value < size.value:
            raise Raises
        return Const(index.value % size.value)
    return Traced(t.emit("index", t.operand(index), t.operand(size)))


def _bound(t: Tracer, bound: Value, size: Value, low: int | None, high: Value | None) -> Value:
    """A slice's bound, counted from the start, and clamped only on the side that is given.

    Past the other side the slice is empty anyway, and leaving it open keeps lengths simple enough
    for `a[1:]` and `a[:-1]` to be proved equal.
    """

    def from_start() -> Value:
        return bound if high is None else compute(t, "min", bound, high)

    def from_end() -> Value:
        counted = compute(t, "add", size, bound)
        return counted if low is None else compute(t, "max", counted, low)

    negative = compute(t, "lt", bound, 0)
    if isinstance(negative, Const):
        return from_end() if negative.value else from_start()
    return choose(t, negative, from_end(), from_start())


def _slice(t: Tracer, array: Traced, axis: int, start: Value, stop: Value, step: int) -> Traced:
    size = size_of(t, array, axis)
    if step > 0:
        first = Const(0) if is_none(start) else _bound(t, start, size, 0, None)
        span = compute(
            t, "sub", size if is_none(stop) else _bound(t, stop, size, None, size), first
        )
    else:
        last = compute(t, "sub", size, 1)
        first = last if is_none(start) else _bound(t, start, size, None, last)
        span = compute(t, "sub", first, -1 if is_none(stop) else _bound(t, stop, size, -1, None))
    rounded_up = compute(t, "add", compute(t, "max", span, 0), abs(step) - 1)
    length = compute(t, "floordiv", rounded_up, abs(step))
    if isinstance(length, Const) and length.value == 0:
        first = Const(0)
    operands = map(t.operand, (array, first, length, Const(step)))
    return Traced(t.emit("slice", *operands, axis=axis))


def _slice_parts(t: Tracer, index: Composite) -> tuple[Value, Value, int] | None:
    start, stop, step = map(t.read, index.parts)
    bounds = [bound if is_none(bound) else as_index(t, bound) for bound in (start, stop)]
    stride = Const(1) if is_none(step) else as_index(t, step)
    known = None if stride is None else t.specialise_while_few(stride)
    if (
        bounds[0] is None
        or bounds[1] is None
        or known is None
        or not 0 < abs(known.value) < _MAX_STEP
    ):
        return None
    # Known offsets let the lengths of a stencil's slices be proved equal, so that they fuse.
    return t.inputs.settled_int(bounds[0]), t.inputs.settled_int(bounds[1]), known.value


def is_ellipsis(part: Value) -> bool:
    return isinstance(part, Const) and part.value is ...


class _Index:
    """An index sorted by what it does. Axes are counted after the steps listed before."""

    def __init__(self) -> None:
        self.selects: list[tuple[int, Value]] = []
        self.slices: list[tuple[int, tuple[Value, Value, int]]] = []
        self.expands: list[int] = []
        self.is_element = False


def _parse(t: Tracer, array: Traced, index: Value) -> _Index | None:
    index = t.read(index)
    parts = [t.read(part) for part in index.parts] if is_tuple(index) else [index]
    ellipses = sum(map(is_ellipsis, parts))
    skipped = array.type.ndim - (len(parts) - ellipses - sum(map(is_none, parts)))
    if ellipses > 1 or skipped < 0:
        return None
    parsed, kept = _Index(), 0
    for part in parts:
        if is_ellipsis(part):
            kept += skipped
        elif is_none(part):
            parsed.expands.append(kept + len(parsed.expands))
        elif isinstance(part, Composite) and part.cls is slice:
            if (bounds := _slice_parts(t, part)) is None:
                return None
            if not (is_none(bounds[0]) and is_none(bounds[1]) and bounds[2] == 1):
                parsed.slices.append((kept, bounds))
            kept += 1
        elif (position := as_index(t, part)) is not None:
            parsed.selects.append((kept, position))
        else:
            return None
    left = array.type.ndim - len(parsed.selects)
    parsed.is_element = left == 0 and not ellipses and not parsed.expands
    return parsed if parsed.is_element or 0 < left <= MAX_RANK - len(parsed.expands) else None


def _view(t: Tracer, array: Traced, index: _Index) -> Traced:
    for axis, position in index.selects:
        checked = _position(t, position, size_of(t, array, axis))
        array = Traced(t.emit("select", array.symbol, t.operand(checked), axis=axis))
    for axis, bounds in reversed(index.slices):  # last axis first keeps the best layout claim
        array = _slice(t, array, axis, *bounds)
    for axis in index.expands:
        array = Traced(t.emit("expand", array.symbol, axis=axis))
    return array


def _positions(t: Tracer, array: Traced, index: _Index) -> Sequence[Value]:
    return [
        _position(t, position, size_of(t, array, axis))
        for axis, (_, position) in enumerate(index.selects)
    ]


def is_element(t: Tracer, array: Traced, index: Value) -> bool:
    parsed = _parse(t, array, index)
    return parsed is not None and parsed.is_element


def get_item(t: Tracer, array: Traced, index: Value) -> Value | None:
    if (parsed := _parse(t, array, index)) is None:
        return None
    if parsed.is_element:
        return Traced(t.emit("load", array.symbol, *map(t.operand, _positions(t, array, parsed))))
    view = _view(t, array, parsed)
    return Traced(t.emit("alias", array.symbol)) if view is array else view


def set_item(t: Tracer, array: Traced, index: Value, value: Value) -> bool:
    """`array[index] = value` for a number or an array. False if nothing was done."""
    if (parsed := _parse(t, array, index)) is None:
        return False
    if not parsed.is_element:
        return elementwise.assign(t, _view(t, array, parsed), value)
    if (converted := elementwise.element(t, value, array.type.dtype)) is None:
        return False
    positions = _positions(t, array, parsed)
    elementwise.require_writeable(t, array)
    t.emit("store", array.symbol, converted, *map(t.operand, positions))
    return True
