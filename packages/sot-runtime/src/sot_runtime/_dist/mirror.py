"""Lets code that knows nothing of sharding read and write sharded arrays, on whole copies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from . import traffic
from .array import ShardedArray
from .moving import gathered, index_of
from .world import RANK, Array

__sot_hidden__ = True


def sharded_in(value: Any) -> Iterator[ShardedArray]:
    if type(value) is ShardedArray:
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from sharded_in(item)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Containers in which nothing changes are kept."""
    if not isinstance(value, list | tuple | dict):
        return function(value)
    old = list(value.values() if isinstance(value, dict) else value)
    new = [_mapped(function, item) for item in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return value
    if isinstance(value, dict):
        return dict(zip(value, new, strict=True))
    return getattr(value, "_make", type(value))(new)


class Mirror:
    """Every rank's copy of some arrays, which have the strides and overlaps of the originals."""

    def __init__(self, arrays: Iterable[ShardedArray], why: str) -> None:
        self._arrays = {id(array): array for array in arrays}
        self._copies: dict[int, Array] = {}
        self._buffers: list[tuple[ShardedArray, int, Array]] = []  # an owner's bytes, from a start
        self._filled: list[tuple[ShardedArray, Array]] = []
        families: dict[int, list[ShardedArray]] = {}
        for array in self._arrays.values():
            families.setdefault(id(array._memory), []).append(array)
        for family in families.values():
            self._copy(family, why)

    def _copy(self, family: list[ShardedArray], why: str) -> None:
        owner, parts = family[0]._owner, [array for array in family if array.size]
        if any(array._is_scattered or array is owner for array in parts):
            parts = [owner]
        start = min((array._window.bounds[0] for array in parts), default=0)
        stop = max((array._window.bounds[1] for array in parts), default=0)
        contents = [gathered(array, why) for array in parts]
        if len(family) == 1 and stop - start > traffic.gather_limit() and parts[0] is not owner:
            compact = self._copies[id(parts[0])] = contents[0].copy()  # a column, without its gaps
            compact.flags.writeable = parts[0]._writeable
            self._filled.append((parts[0], compact))
            return
        buffer = np.empty(stop - start, np.uint8)
        self._buffers.append((owner, start, buffer))

        def within(array: ShardedArray) -> Array:
            if not array.size:
                return np.empty(array.shape, array.dtype)
            offset = array._window.offset - start
            return np.ndarray(array.shape, array.dtype, buffer, offset, array.strides)

        for array, elements in zip(parts, contents, strict=True):
            self._filled.append((array, within(array)))
            self._filled[-1][1][...] = elements
        for array in family:
            self._copies[id(array)] = within(array)
            self._copies[id(array)].flags.writeable = array._writeable

    def copy_of(self, value: Any) -> Any:
        return self._copies.get(id(value), value)

    def whole(self, value: Any) -> Any:
        """The value, with a copy in place of each of the arrays."""
        return _mapped(self.copy_of, value)

    def write_back(self) -> None:
        """Each rank keeps its own block of what the copies now hold."""
        for array, elements in self._filled:
            if array._writeable and array._block is not None:
                everything = tuple([(0, size) for size in array.shape])
                array._block[...] = elements[index_of(array.sharding.box(RANK), everything)]

    def original_of(self, value: Any) -> Any:
        if type(value) is not np.ndarray:
            return value
        for key, elements in self._copies.items():
            if value is elements:
                return self._arrays[key]
        for owner, start, buffer in self._buffers if value.size else ():
            low, high = byte_bounds(buffer)
            if low <= (address := value.__array_interface__["data"][0]) < high:
                view = owner._view(start + address - low, value.shape, value.strides, value.dtype)
                view._writeable = value.flags.writeable
                return view
        return value

    def sharded(self, value: Any) -> Any:
        """The value, with a view of the original in place of each view of a copy."""
        return _mapped(self.original_of, value)


def call_on_whole(function: Callable[..., Any], args: Any, kwargs: Any, why: str) -> Any:
    mirror = Mirror(sharded_in([args, kwargs]), why)
    try:
        return mirror.sharded(function(*mirror.whole(args), **mirror.whole(kwargs)))
    finally:
        mirror.write_back()
