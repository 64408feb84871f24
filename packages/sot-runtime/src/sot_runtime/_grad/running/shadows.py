"""Adjoints that only the run can place: those of objects, and of arrays that have several names."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

Array: TypeAlias = np.ndarray[Any, Any]
NUMBERS = (float, complex, np.inexact)


def is_inexact(value: object) -> bool:
    return isinstance(value, NUMBERS) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "fc"
    )


def owner_of(array: Array) -> Array:
    link: Any = array
    while (link := getattr(link, "base", None)) is not None:
        array = link if isinstance(link, np.ndarray) else array
    return array


def _repeats_elements(array: Array) -> bool:
    if array.flags.forc:
        return False
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def _flattened(array: Array) -> tuple[Array, Array]:
    """A vector over the array's memory, and each element's place in it."""
    offsets = sum(map(np.multiply, np.indices(array.shape, sparse=True), array.strides))
    places = np.asarray(offsets) // array.itemsize
    lowest = array[tuple(slice(None, None, -1 if step < 0 else 1) for step in array.strides)]
    span = np.ptp(places) + 1
    return np.lib.stride_tricks.as_strided(lowest, [span], [array.itemsize]), places - places.min()


def summed_to(g: Any, like: Any) -> Any:
    """Undo broadcasting, and promotion to complex."""
    g, shape = np.asarray(g), np.shape(like)
    g = g if np.iscomplexobj(like) else g.real
    if g.shape == shape:
        return g
    g = g.sum(tuple(range(g.ndim - len(shape))))
    aligned = enumerate(shape[len(shape) - g.ndim :])
    return g.sum(tuple(axis for axis, size in aligned if size == 1), keepdims=True)


class Shadows:
    """An array's adjoint lies in a shadow of its owner's memory, so views share as they should.
    A number's is found by its identity. Each entry keeps its key alive."""

    def __init__(self) -> None:
        self._memory: dict[int, tuple[Array, int, Array]] = {}
        self._numbers: dict[int, tuple[Any, Any]] = {}

    def _view(self, array: Array) -> Array:
        owner = owner_of(array)
        if id(owner) not in self._memory:
            low, high = byte_bounds(owner)
            self._memory[id(owner)] = owner, low, np.zeros(high - low, np.uint8)
        _, low, shadow = self._memory[id(owner)]
        if not array.size:
            return np.zeros(array.shape, array.dtype)
        offset = array.__array_interface__["data"][0] - low
        return np.ndarray(array.shape, array.dtype, shadow, offset, array.strides)

    def of(self, array: Array) -> Array:
        if _repeats_elements(array) and array.size:
            raise NotImplementedError(
                "a gradient cannot pass through a broadcast view that is kept while its array is "
                "written; copy the view"
            )
        return self._view(array)

    def has(self, value: Any) -> bool:
        """False if its adjoint is sure to be zero."""
        if isinstance(value, np.ndarray):
            return id(owner_of(value)) in self._memory
        return id(value) in self._numbers

    def add(self, value: Any, g: Any, unit: complex = 1) -> None:
        """`g` may have the shape that `value` was broadcast to. It is times `unit`."""
        if g is None:
            return
        if isinstance(value, list | tuple):
            is_nested = isinstance(g, list | tuple)
            for item, part in zip(value, g if is_nested else summed_to(g, value), strict=True):
                self.add(item, part)
        elif not is_inexact(value):
            return
        elif not isinstance(value, np.ndarray):
            g = g if isinstance(g, float) else summed_to(g, value)[()]
            self._numbers[id(value)] = value, self._numbers.get(id(value), (0, 0))[1] + g * unit
        elif _repeats_elements(view := self._view(value)):
            np.add.at(*_flattened(view), summed_to(g, value))
        else:
            view += summed_to(g, value)

    def take(self, value: Any) -> Any:
        """The adjoint, which is zero from then on. A real number's is a NumPy scalar."""
        if not isinstance(value, np.ndarray):
            g = self._numbers.pop(id(value), (0, 0))[1]
            return np.asarray(value).dtype.type(g)
        if not self.has(value):
            return np.zeros(value.shape, value.dtype)
        view = self._view(value)
        g = view.copy()
        if _repeats_elements(view):  # only one of an element's places gets its adjoint
            first = np.unique(_flattened(view)[1], return_index=True)[1]
            g[...] = 0
            g.flat[first] = view.flat[first]
        view[...] = 0
        return g

    def hand_back(self, result: Array, source: Array) -> None:
        """For a reshape that the strides made either a view or a copy."""
        if owner_of(result) is not owner_of(source):
            self.add(source, self.take(result).reshape(source.shape))
