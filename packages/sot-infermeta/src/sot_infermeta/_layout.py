"""Claims about the order of an array's elements in memory."""

import enum
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray


class DataLayout(enum.Enum):
    """A claim that is true of every value of a type: C implies ORDERED implies ANY."""

    C = "C"
    F = "F"
    ORDERED = "ordered"
    ANY = "any"

    @staticmethod
    def of(array: NDArray[Any]) -> "DataLayout":
        """The strongest claim that is true of `array`."""
        return next(layout for layout in DataLayout if layout.holds_for(array))

    def holds_for(self, array: NDArray[Any]) -> bool:
        if self is DataLayout.C:
            return array.flags.c_contiguous
        if self is DataLayout.F:
            return array.flags.f_contiguous
        return self is DataLayout.ANY or array.flags.c_contiguous or _is_ordered(array)

    def implies(self, other: "DataLayout") -> bool:
        return (
            self is other
            or other is DataLayout.ANY
            or (self is DataLayout.C and other is DataLayout.ORDERED)
        )


def _is_ordered(array: NDArray[Any]) -> bool:
    steps = [abs(step) for size, step in zip(array.shape, array.strides, strict=True) if size > 1]
    return all(outer >= inner > 0 for outer, inner in pairwise(steps))
