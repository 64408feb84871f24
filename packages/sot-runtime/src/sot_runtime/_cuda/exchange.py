"""Other libraries' device arrays, into a call and out of it, without a copy.

For the length of the call, an `ndarray` whose data is on the device stands in for each one.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .driver import Block, Strided
from .launch import dense_copy
from .memory import Array, Region, address_of, owner_of, reach
from .session import Session

_DLPACK_DEVICES = (2, 13)  # CUDA's own memory, and its managed memory
_MAX_DEPTH, _MAX_ITEMS = 4, 1024  # of the containers among the arguments that are looked through
_LEAVES = (int, float, str, type(None), np.generic, type, FunctionType, ModuleType)


def _is_on_device(value: Any) -> bool:
    if hasattr(type(value), "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_DEVICES
    attributes = getattr(value, "__dict__", ())
    name = "__cuda_array_interface__"
    return hasattr(type(value), name) or name in attributes


def _replace(value: Any, convert: Callable[[Any], Any], limit: int, depth: int = 0) -> Any:
    """Convert the arrays in a value. Lists, dicts and instances are changed in place."""
    if isinstance(value, _LEAVES):
        return value
    if isinstance(value, np.ndarray) or _is_on_device(value):
        return convert(value)
    held: Any = value if isinstance(value, tuple | list | dict) else getattr(value, "__dict__", ())
    if depth > _MAX_DEPTH or len(held) > limit:
        return value
    items = list(held.items() if isinstance(held, dict) else enumerate(held))
    changed = {
        key: new
        for key, old in items
        if (new := _replace(old, convert, limit, depth + 1)) is not old
    }
    if changed and isinstance(held, tuple):
        parts = [changed.get(key, old) for key, old in items]
        return getattr(value, "_make", tuple)(parts)
    for key, new in changed.items():
        held[key] = new
    return value


def _bounds(array: Strided) -> tuple[int, int]:
    low, high = reach(array.shape, array.strides, array.dtype.itemsize)
    return array.address + low, array.address + high


def _importer(example: Any) -> Callable[[object], object]:
    """The `from_dlpack` of the example's library. Without one, results just offer DLPack."""
    if hasattr(example, "__array_namespace__"):
        library = example.__array_namespace__()
    else:
        library = sys.modules.get(type(example).__module__.partition(".")[0])
    return getattr(library, "from_dlpack", lambda offered: offered)


class Exchange:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._visitors: dict[int, Any] = {}  # the device arrays, by their identity
        self._host_owners: dict[int, Array] = {}
        self._outside: dict[int, tuple[Array, object]] = {}  # what each ndarray stands for
        self._borrowed: list[tuple[Region, bool]] = []  # each, and whether it may be written
        self._arguments: list[Any] = []

    def _note(self, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            self._host_owners[id(owner_of(array))] = owner_of(array)
        else:
            self._visitors[id(array)] = array
        return array

    def _stand_ins(self) -> dict[int, Array]:
        """Arrays that share device memory get stand-ins that share host memory."""
        memory, driver = self._session.memory, self._session.gpu.driver
        given = {key: driver.borrow(array) for key, array in self._visitors.items()}
        stand_ins = {key: np.empty(x.shape, x.dtype) for key, x in given.items() if 0 in x.shape}
        clusters: list[list[int]] = []
        end = 0
        for key in sorted(given.keys() - stand_ins.keys(), key=lambda key: _bounds(given[key])):
            if _bounds(given[key])[0] >= end:
                clusters.append([])
            clusters[-1].append(key)
            end = max(end, _bounds(given[key])[1])
        for keys in clusters:
            members = [given[key] for key in keys]
            start, end = _bounds(members[0])[0], max(_bounds(each)[1] for each in members)
            shadow = memory.stand_in(Block(start, end - start, members))
            self._borrowed.append((memory.region_of(shadow), any(x.writeable for x in members)))
            for key, x in zip(keys, members, strict=True):
                stand_ins[key] = np.ndarray(x.shape, x.dtype, shadow, x.address - start, x.strides)
                stand_ins[key].flags.writeable = x.writeable
        return stand_ins

    def take_in(self, slots: list[Any]) -> list[Any]:
        """The arguments, with stand-ins."""
        for value in slots:
            _replace(value, self._note, _MAX_ITEMS)
        if not self._visitors:
            return slots
        with self._session.gpu.lock:
            stand_ins = self._stand_ins()
        self._outside = {id(array): (array, self._visitors[k]) for k, array in stand_ins.items()}
        self._arguments = list(slots)
        return [_replace(each, lambda x: stand_ins.get(id(x), x), _MAX_ITEMS) for each in slots]

    def _give_out(self, array: Any) -> object:
        if id(array) in self._outside:
            return self._outside[id(array)][1]
        is_numeric = type(array) is np.ndarray and array.dtype.kind in "biufc"
        if not is_numeric or not array.dtype.isnative or id(owner_of(array)) in self._host_owners:
            return array
        memory, source = self._session.memory, array
        memory.admit(array)
        if not array.size:
            source = memory.fresh([1], array.dtype)
        elif any(stride < 0 or stride % array.itemsize for stride in array.strides):
            source = dense_copy(array)  # which not every library could describe
        region = memory.region_of(source)
        block = memory.to_device(region, "the other results are on the GPU")
        memory.disown(region)
        address = block.address + address_of(source) - region.start
        strides = source.strides if array.size else (array.itemsize,) * array.ndim
        lent = Strided(address, array.shape, strides, array.dtype, True, block.owner)
        self._session.gpu.driver.synchronize()
        result = _importer(next(iter(self._visitors.values())))(self._session.gpu.driver.lend(lent))
        self._outside[id(array)] = array, result
        return result

    def give_back(self, results: list[Any]) -> None:
        """Put the results on the side that the arguments came from, and finish all the writes."""
        session = self._session
        with session.gpu.lock:
            session.gpu.driver.activate()
            for region, is_writeable in self._borrowed:
                region.on_device |= not is_writeable
                session.memory.to_device(region, "the CPU may have written it")
            if self._visitors:
                results[:] = [_replace(each, self._give_out, sys.maxsize) for each in results]
                _replace(self._arguments, self._give_out, 2 * _MAX_ITEMS, depth=-1)
                session.gpu.driver.synchronize()
            self._outside.clear()
            session.memory.give_all_to_host("the call is over")
