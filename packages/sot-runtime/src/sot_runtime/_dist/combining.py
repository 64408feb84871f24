"""Joins the ranks' partial results of a reduction."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from sot_infermeta import Sharding

from . import traffic, world
from .array import ShardedArray, block_shape
from .placing import project
from .world import RANK, Array

__sot_hidden__ = True

# The reductions whose terms may be taken in any order.
REORDERABLE = frozenset(
    """add multiply maximum minimum fmax fmin logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor""".split()  # noqa: SIM905
)
_SUMMED_BY_MPI = "iIlLqQfdFD"  # Open MPI's sums of 8 and 16 bits saturate, where NumPy's wrap


def finished(sharding: Sharding, block: Array) -> Any:
    """A result that every rank has all of is an ordinary array, or a scalar."""
    return ShardedArray._of(sharding, block) if sharding.mesh_axes else np.asarray(block)[()]


def has_terms(space: Sharding, axes: Collection[int], rank: int = RANK) -> bool:
    box = space.box(rank)
    return space.is_held_by(rank) and all(box[axis][0] < box[axis][1] for axis in axes)


class Reduction:
    """Over some axes of a space, none of them empty. Ranks that differ along those form a team."""

    def __init__(self, space: Sharding, axes: Collection[int], keepdims: bool) -> None:
        self._space, self._axes = space, axes
        kept = [k for k in range(len(space.shape)) if keepdims or k not in axes]
        shape = tuple([1 if k in axes else space.shape[k] for k in kept])
        self.result = project(space, tuple([None if k in axes else k for k in kept]), shape, False)
        self.team = world.team(space.mesh, space.mesh_axes - self.result.mesh_axes)
        self.has_terms = has_terms(space, axes)

    def _partial(self, own: Any, dtype: np.dtype[Any]) -> Array:
        if own is None:
            return np.zeros(block_shape(self.result), dtype)
        return np.asarray(own, dtype, order="C")

    def _note(self, kind: str, dtype: np.dtype[Any], copies: int, why: str) -> None:
        if len(self.team.members) > 1:
            mesh = self.result.mesh
            repeats = world.SIZE // math.prod(mesh.shape[k] for k in self.result.mesh_axes)
            traffic.note(
                kind, math.prod(self.result.shape) * dtype.itemsize * repeats * copies, why
            )

    def partials(self, own: Any, dtype: np.dtype[Any], why: str) -> tuple[list[int], Array]:
        """The members of the team that have terms, and their results along a first axis."""
        members = self.team.members
        self._note("all-gather", dtype, len(members) - 1, why)
        having = [has_terms(self._space, self._axes, rank) for rank in members]
        everyones = self.team.all_gather(self._partial(own, dtype))
        return [rank for rank, has in zip(members, having, strict=True) if has], everyones[having]

    def combine(self, own: Any, ufunc: str, dtype: np.dtype[Any], why: str) -> Any:
        """`own` is this rank's result, or None if it has no terms."""
        if ufunc == "add" and dtype.char in _SUMMED_BY_MPI:
            self._note("all-reduce", dtype, 1, why)
            self.team.all_reduce(total := self._partial(own, dtype), "SUM")
        else:  # MPI differs from NumPy on these types, and on NaN
            partials = self.partials(own, dtype, why)[1]
            total = (
                partials[0] if len(partials) == 1 else getattr(np, ufunc).reduce(partials, 0, dtype)
            )
        return finished(self.result, total)


def summed(own: Array, space: Sharding, why: str, operation: str = "SUM") -> Array:
    """The total, in place, of what the ranks found in their parts of a space."""
    team = world.team(space.mesh, space.mesh_axes)
    if len(team.members) > 1:
        traffic.note("all-reduce", own.nbytes * world.SIZE, why)
        team.all_reduce(own, operation)
    return own
