"""The shape of a sum that one of NumPy's routines forms, and the means to find it by probing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
SWAMPING = 2.0**100  # adding a count to this changes nothing, even in float64


class Sum(NamedTuple):
    """A term is its index. If `fused`, `right` is a term that is added without being rounded."""

    left: Tree
    right: Tree
    fused: bool = False


Tree: TypeAlias = int | Sum


def grown_tree(terms: Sequence[int], spans: dict[tuple[int, int], int]) -> Tree | None:
    """`spans` has, for each pair of terms, the number of terms in the least sum that holds both."""
    first, *others = terms
    if not others:
        return first
    apart = [term for term in others if spans[first, term] == len(terms)]
    near = [term for term in terms if term not in apart]
    if not apart:
        return None
    left, right = grown_tree(near, spans), grown_tree(apart, spans)
    return None if left is None or right is None else Sum(left, right)


def noise(seed: int, *shape: int) -> Array:
    """Patternless numbers from -1 to 1, which spare the slow import of `numpy.random`."""
    angles = np.arange(1.0, math.prod(shape) + 1) ** 2 + seed
    values: Array = np.sin(angles * (1 + seed / 7)).reshape(shape)
    return values
