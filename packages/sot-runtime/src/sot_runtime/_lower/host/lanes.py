"""Small arrays as vectors in the host function's registers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sot_runtime._lower.kernels import llvm_type
from sot_runtime._lower.kernels.ops import DType
from sot_runtime._lower.llvm import vector_bits
from sot_runtime._queries import is_array, type_of
from sot_sir import Snapshot, Symbol

from .function import ArrayValue, HostFunction
from .scalars import evaluate, load_lanes, store_lanes

_MIN_ROW = 4  # a shorter row is loaded an element at a time


class LaneValue(NamedTuple):
    """A vector, or a scalar if `width` is 1."""

    value: str
    dtype: DType
    width: int

    @property
    def type(self) -> str:
        return vector_type(llvm_type(self.dtype), self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.value}"


def vector_type(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


def padded_width(width: int) -> int:
    """Between blocks LLVM keeps a vector of several registers as scalars, unless its width is a
    power of two. So such a vector gets more lanes."""
    return width if 64 * width <= vector_bits() else 1 << (width - 1).bit_length()


def padded(places: Iterable[int]) -> list[int]:
    """Extra lanes repeat the last, and so show no error of their own."""
    indices = list(places)
    return indices + indices[-1:] * (padded_width(len(indices)) - len(indices))


def type_suffix(dtype: DType, width: int) -> str:
    """How an intrinsic's name spells the type of these lanes in memory."""
    return f"{f'v{width}' * (width > 1)}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def apply(h: HostFunction, op: str, *operands: LaneValue, dtype: DType | None = None) -> LaneValue:
    """The result has the last operand's dtype unless another is given."""
    dtype, width = operands[-1].dtype if dtype is None else dtype, operands[0].width
    dtypes, values = [each.dtype for each in operands], [each.value for each in operands]
    return LaneValue(evaluate(h, op, dtypes, dtype, values, width), dtype, width)


def all_set(h: HostFunction, flags: LaneValue) -> str:
    if flags.width == 1:
        return flags.value
    bits = h.out.value(f"bitcast {flags} to i{flags.width}")
    return h.out.value(f"icmp eq i{flags.width} {bits}, -1")


def all_finite(h: HostFunction, lanes: LaneValue) -> str:
    return all_set(h, apply(h, "isfinite", lanes, dtype=np.dtype(bool)))


def _shuffle(h: HostFunction, a: str, b: str, indices: Sequence[int]) -> str:
    order = ", ".join(f"i32 {index}" for index in indices)
    return h.out.value(f"shufflevector {a}, {b}, <{len(indices)} x i32> <{order}>")


def splat(h: HostFunction, scalar: str, dtype: DType, width: int) -> LaneValue:
    if width == 1:
        return LaneValue(scalar, dtype, 1)
    element = llvm_type(dtype)
    if not scalar.startswith("%"):
        return LaneValue(f"splat ({element} {scalar})", dtype, width)
    type_ = vector_type(element, width)
    first = h.out.value(f"insertelement {type_} poison, {element} {scalar}, i32 0")
    return LaneValue(_shuffle(h, f"{type_} {first}", f"{type_} poison", [0] * width), dtype, width)


def pick(h: HostFunction, lanes: LaneValue, places: Iterable[int]) -> LaneValue:
    indices = list(places)
    if indices == list(range(lanes.width)):
        return lanes
    if lanes.width == 1:
        return splat(h, lanes.value, lanes.dtype, len(indices))
    if len(indices) == 1:
        return LaneValue(h.out.value(f"extractelement {lanes}, i32 {indices[0]}"), lanes.dtype, 1)
    value = _shuffle(h, str(lanes), f"{lanes.type} poison", indices)
    return LaneValue(value, lanes.dtype, len(indices))


def unpack(h: HostFunction, lanes: LaneValue) -> list[LaneValue]:
    return [pick(h, lanes, [index]) for index in range(lanes.width)]


def join(h: HostFunction, parts: Sequence[LaneValue]) -> LaneValue:
    if len(parts) == 1:
        return parts[0]
    dtype, width = parts[0].dtype, sum(part.width for part in parts)
    if width == len(parts):
        whole = LaneValue("poison", dtype, width)
        for index, part in enumerate(parts):
            whole = LaneValue(
                h.out.value(f"insertelement {whole}, {part}, i32 {index}"), dtype, width
            )
        return whole
    a, b = join(h, parts[: len(parts) // 2]), join(h, parts[len(parts) // 2 :])
    wider = max(a.width, b.width)
    a_padded, b_padded = (
        pick(h, x, [min(index, x.width - 1) for index in range(wider)]) for x in (a, b)
    )
    order = [*range(a.width), *range(wider, wider + b.width)]
    return LaneValue(_shuffle(h, str(a_padded), str(b_padded), order), dtype, width)


def address(h: HostFunction, array: ArrayValue, indices: Iterable[object]) -> str:
    pointer = array.data
    for index, stride in zip(map(str, indices), array.strides, strict=False):
        pointer = h.offset(pointer, "0" if index == "0" else h.multiply(index, stride))
    return pointer


def static_shape(symbol: Symbol) -> tuple[int, ...]:
    """A size that is not known counts as 0."""
    return tuple(size.constant or 0 for size in type_of(symbol).shape)


def static_steps(array: ArrayValue, dtype: DType) -> list[int] | None:
    """The strides in elements if they are known, with 0 for an axis of size 1."""
    strides = [s if n != "1" else "0" for n, s in zip(array.shape, array.strides, strict=True)]
    if any(stride.startswith("%") or int(stride) % dtype.itemsize for stride in strides):
        return None
    return [int(stride) // dtype.itemsize for stride in strides]


def _dense_places(array: ArrayValue, dtype: DType) -> NDArray[Any] | None:
    """Each element's distance from the first, if they lie side by side in some order."""
    steps, shape = static_steps(array, dtype), tuple(map(int, array.shape))
    if steps is None:
        return None
    places = np.moveaxis(np.indices(shape), 0, -1) @ steps
    return places if sorted(places.flat) == list(range(places.size)) else None


def _runs(array: ArrayValue, dtype: DType) -> tuple[int, list[tuple[int, ...]]]:
    """A number of neighbours that are moved together, and the index of the first of each run."""
    *outer, last = map(int, array.shape)
    if last >= _MIN_ROW and array.strides[-1] == str(dtype.itemsize):
        return last, list(np.ndindex(*outer))
    return 1, list(np.ndindex(*outer, last))


def _load_dense(h: HostFunction, array: ArrayValue, dtype: DType, count: int) -> LaneValue:
    width = padded_width(count)
    if width == count or array.handle == "null":  # an array on the stack has room to spare
        return LaneValue(load_lanes(h, array.data, dtype, width), dtype, width)
    whole, start = LaneValue("poison", dtype, width), 0
    while start < count:
        length = 1 << (count - start).bit_length() - 1
        data = h.offset(array.data, start * dtype.itemsize)
        part = LaneValue(load_lanes(h, data, dtype, length), dtype, length)
        spread = pick(h, part, [lane % length for lane in range(width)])
        order = [lane + width * (lane >= start) for lane in range(width)]
        whole = whole._replace(value=_shuffle(h, str(whole), str(spread), order))
        start += length
    return whole


def load_array(h: HostFunction, array: ArrayValue, dtype: DType) -> tuple[LaneValue, NDArray[Any]]:
    """All of an array of known shape, and an array of that shape with each element's lane."""
    if (places := _dense_places(array, dtype)) is not None:
        return _load_dense(h, array, dtype, places.size), places
    width, starts = _runs(array, dtype)
    runs = [
        LaneValue(load_lanes(h, address(h, array, i), dtype, width), dtype, width) for i in starts
    ]
    whole = join(h, runs)
    return whole, np.arange(whole.width).reshape(tuple(map(int, array.shape)))


def store_array(h: HostFunction, array: ArrayValue, lanes: LaneValue) -> None:
    """Write lanes that are in C order, and may be padded."""
    if (places := _dense_places(array, lanes.dtype)) is not None:
        ordered = pick(h, lanes, np.argsort(places.ravel()))
        store_lanes(h, array.data, ordered.value, lanes.dtype, ordered.width)
        return
    width, starts = _runs(array, lanes.dtype)
    for number, index in enumerate(starts):
        run = pick(h, lanes, range(number * width, (number + 1) * width))
        store_lanes(h, address(h, array, index), run.value, lanes.dtype, width)


def define(h: HostFunction, symbol: Symbol, lanes: LaneValue, snapshot: Snapshot | None) -> None:
    """Make a scalar, or a fresh array in C order."""
    if not is_array(symbol):
        h.values[symbol] = lanes.value
        return
    shape = static_shape(symbol)
    h.allocate(symbol, list(map(str, shape)), snapshot)
    places = range(math.prod(shape))
    items = pick(h, lanes, padded(places) if symbol in h.on_stack else places)
    store_lanes(h, h.arrays[symbol].data, items.value, items.dtype, items.width)
