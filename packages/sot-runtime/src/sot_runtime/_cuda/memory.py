"""Which side holds each array's data, and the copies between them.

Every array is a real `ndarray`, so views, layouts and identity are NumPy's own. A region mirrors a
range of host memory on the device, byte for byte. The host's pages of an array that is made and
dropped on the device are never touched.
"""

from __future__ import annotations

import ctypes
import itertools
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .driver import Block
from .queue import Queue

Array: TypeAlias = NDArray[Any]

TO_GPU, FROM_GPU = "to the GPU", "from the GPU"
_DATA_FIELD = object.__basicsize__  # of an ndarray, which is far quicker to read than `ctypes.data`
_word_at = ctypes.c_size_t.from_address
_SMALL_PART = 4  # the host fetches a part alone if its region is this many times larger


def address_of(array: Array) -> int:
    return _word_at(id(array) + _DATA_FIELD).value


def reach(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The first byte and the end of an array that is not empty, from its first element."""
    low, high = 0, itemsize
    for size, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return low, high


def extent(array: Array) -> tuple[int, int]:
    low, high = reach(array.shape, array.strides, array.itemsize)
    return address_of(array) + low, address_of(array) + high


def is_dense(array: Array) -> bool:
    """Whether the elements fill their extent, each byte once."""
    expected = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def owner_of(array: Array) -> Array:
    """The array whose death frees the memory, or else `array`."""
    link: Any = array
    while link is not None and not (isinstance(link, np.ndarray) and link.flags.owndata):
        link = getattr(link, "base", None)
    return array if link is None else link


class _Window(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def over(self, memory: Array, start: int) -> Array:
        dtype = np.dtype((np.void, self.itemsize))
        return np.ndarray(self.shape, dtype, memory, self.address - start, self.strides)


@dataclass(slots=True, eq=False)
class Region:
    start: int
    end: int
    number: int  # in the order of making
    on_host: bool = True
    on_device: bool = False
    zeroed: bool = False  # the host has only zeros, which need not be sent
    block: Block | None = None
    borrowed: bool = False  # the block is another library's array
    # If the program has not seen every byte: the arrays that it may write. Only those are written
    # back, because another thread may be at work between them.
    windows: set[_Window] | None = None
    held: list[object] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.end - self.start


class Memory:
    def __init__(self, queue: Queue, report: Callable[[str, int, str], None]) -> None:
        self._queue, self._report = queue, report
        self._regions: list[Region] = []  # disjoint, and in the order of their addresses
        self._starts: list[int] = []
        self._dead: list[Region] = []
        self._numbers = itertools.count()

    # Regions

    def regions(self) -> list[Region]:
        self._reap()
        return self._regions

    def next_number(self) -> int:
        return next(self._numbers)

    def _reap(self) -> None:
        while self._dead:
            self._remove(self._dead.pop())

    def _remove(self, region: Region) -> None:
        index = bisect_right(self._starts, region.start) - 1
        if index >= 0 and self._regions[index] is region:
            del self._regions[index], self._starts[index]
        if region.block is not None and not region.borrowed:
            self._queue.give_back(region.block)
        region.block = None
        region.held.clear()

    def _insert(self, start: int, end: int, owner: Array) -> Region:
        region, dead = Region(start, end, self.next_number()), self._dead
        # Memory that no array owns may outlive every array, so its region lasts to the end.
        owns = owner.flags.owndata
        region.held.append(weakref.ref(owner, lambda _: dead.append(region)) if owns else owner)
        index = bisect_right(self._starts, start)
        self._regions.insert(index, region)
        self._starts.insert(index, start)
        return region

    def _overlapping(self, start: int, end: int) -> list[Region]:
        self._reap()
        first, last = max(bisect_right(self._starts, start) - 1, 0), bisect_right(self._starts, end)
        return [each for each in self._regions[first:last] if each.start < end and start < each.end]

    def admit(self, array: Array) -> None:
        """Take note of an array from the host, before any view of it is used."""
        if not array.size or array.dtype.hasobject:
            return
        start, end = extent(array)
        found = self._overlapping(start, end)
        windows = {_Window(address_of(array), array.shape, array.strides, array.itemsize)}
        windows = windows if array.flags.writeable else set()
        if len(found) == 1 and found[0].start <= start and end <= found[0].end:
            if found[0].windows is not None and not windows <= found[0].windows:
                self._to_host(found[0], "it overlaps another array")
                found[0].windows |= windows
                found[0].on_device = False
            return
        held = [each for region in found for each in region.held if isinstance(each, np.ndarray)]
        for region in found:
            self._to_host(region, "it overlaps another array")
            whole = _Window(region.start, (region.size,), (1,), 1)
            windows |= {whole} if region.windows is None else region.windows
            self._remove(region)
        low, high = min([start, *(r.start for r in found)]), max([end, *(r.end for r in found)])
        region = self._insert(low, high, owner_of(array))
        region.held += held
        if (low, high) != (start, end) or not is_dense(array):
            region.windows = windows

    def region_of(self, array: Array) -> Region:
        """The array must have elements, and be an admitted one or a view of one."""
        if self._dead:
            self._reap()
        address = address_of(array)
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address >= self._regions[index].end:
            self.admit(array)
            return self.region_of(array)
        return self._regions[index]

    def adopt(self, array: Array, *, zeroed: bool = False) -> Array:
        """Take on a new dense array that holds zeros, or nothing yet."""
        if array.size and not array.dtype.hasobject:
            self._reap()
            start = address_of(array)
            region = self._insert(start, start + array.nbytes, owner_of(array))
            region.on_device, region.zeroed = not zeroed, zeroed
        return array

    def fresh(self, shape: Sequence[int], dtype: Any, order: Sequence[int] | None = None) -> Array:
        """A new array. `order` lists its axes from the outermost in memory."""
        if order is None:
            return self.adopt(np.empty(shape, dtype))
        strides, step = [0] * len(shape), np.dtype(dtype).itemsize
        for axis in reversed(order):
            strides[axis], step = step, step * shape[axis]
        return self.adopt(np.ndarray(shape, dtype, strides=strides))

    def zeros(self, shape: Sequence[int], dtype: Any) -> Array:
        return self.adopt(np.zeros(shape, dtype), zeroed=True)

    def stand_in(self, block: Block) -> Array:
        """Host bytes that stand for another library's device memory."""
        shadow = self.fresh([block.size], np.uint8)
        region = self.region_of(shadow)
        region.block, region.borrowed, region.on_host = block, True, False
        return shadow

    # The device's side

    def _block(self, region: Region) -> Block:
        if region.block is None:
            region.block = self._queue.take(region.size)
        return region.block

    def _upload(self, region: Region, start: int, end: int, why: str) -> None:
        self._queue.interruptions += 1
        target = self._block(region).address + start - region.start
        self._queue.driver.upload(target, start, end - start)
        self._report(TO_GPU, end - start, why)

    def to_device(self, region: Region, why: str = "a kernel needs it") -> Block:
        block = self._block(region)
        if not region.on_device:
            if region.zeroed:
                self._queue.issue(self._queue.driver.zero, block.address, region.size)
            else:
                self._upload(region, region.start, region.end, why)
            region.on_device = True
        return block

    def readable(self, array: Array) -> int:
        """The device address of an array that a kernel is to read."""
        region = self.region_of(array)
        return self.to_device(region).address + address_of(array) - region.start

    def covers(self, array: Array, region: Region) -> bool:
        return array.nbytes == region.size and region.windows is None and is_dense(array)

    def writable(self, array: Array) -> int:
        """The device address of an array whose every element a kernel is to write.

        The caller says `written` once the kernel is under way.
        """
        region = self.region_of(array)
        is_replaced = region.on_device or self.covers(array, region)
        block = self._block(region) if is_replaced else self.to_device(region)
        return block.address + address_of(array) - region.start

    def written(self, array: Array) -> None:
        region = self.region_of(array)
        region.on_device, region.on_host, region.zeroed = True, False, False

    # The host's side

    def _download(self, region: Region, start: int, end: int, target: int, why: str) -> None:
        self._queue.interruptions += 1
        source = self._block(region).address + start - region.start
        self._queue.driver.download(target, source, end - start)
        self._report(FROM_GPU, end - start, why)

    def _to_host(self, region: Region, why: str) -> None:
        if region.on_host:
            return
        if region.windows is None:
            self._download(region, region.start, region.end, region.start, why)
        else:
            copy = np.empty(region.size, np.uint8)
            self._download(region, region.start, region.end, address_of(copy), why)
            original = np.ctypeslib.as_array(
                (ctypes.c_uint8 * region.size).from_address(region.start)
            )
            for window in region.windows:
                window.over(original, region.start)[...] = window.over(copy, region.start)
        region.on_host = True

    @contextmanager
    def on_host(self, read: Iterable[Array], written: Iterable[Array], why: str) -> Iterator[None]:
        """Let the host work on some arrays. Those that it writes must be among those it reads."""
        self._queue.interruptions += 1
        for array in read:
            start, end = extent(array)
            for region in self._overlapping(start, end) if array.size else ():
                if region.on_host:
                    continue
                if region.windows is None and (end - start) * _SMALL_PART <= region.size:
                    low, high = max(start, region.start), min(end, region.end)
                    self._download(region, low, high, low, why)
                else:
                    self._to_host(region, why)
        try:
            yield
        finally:
            for array in written:
                start, end = extent(array)
                for region in self._overlapping(start, end) if array.size else ():
                    region.zeroed = False
                    if region.on_host:
                        region.on_device = False
                    else:
                        self._upload(region, max(start, region.start), min(end, region.end), why)

    def give_all_to_host(self, why: str) -> None:
        """Leave the host free to read and write any array."""
        self._queue.interruptions += 1
        for region in list(self.regions()):
            if region.block is not None or region.zeroed or region.on_device:
                self._to_host(region, why)
                region.on_device = region.zeroed = False

    def forget_host_arrays(self) -> None:
        """Free the device's copies of what the host holds."""
        for region in list(self.regions()):
            if not region.borrowed and not region.on_device:
                self._remove(region)

    def disown(self, region: Region) -> None:
        """The region's block goes to another library, which will free it."""
        region.borrowed = True

    def close(self) -> None:
        for region in list(self._regions):
            self._remove(region)
        self._queue.release()
