"""Where the elements of an array lie, when it is spread over a mesh of processes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ._layout import DataLayout

Span: TypeAlias = tuple[int, int]  # a start and a stop


@dataclass(frozen=True)
class ProcessMesh:
    """Processes on a grid, listed in C order."""

    shape: tuple[int, ...]
    process_ids: tuple[int, ...]

    def __post_init__(self) -> None:
        if not self.shape or min(self.shape) < 1:
            raise ValueError(f"a mesh needs one or more positive sizes, not {self.shape}")
        needed, given = math.prod(self.shape), self.process_ids
        if len(given) != needed or len(set(given)) != needed:
            raise ValueError(
                f"a mesh of shape {self.shape} needs {needed} distinct process ids, "
                f"not {list(given)}"
            )

    @cached_property
    def positions(self) -> dict[int, tuple[int, ...]]:
        """Each process's coordinates."""
        return dict(zip(self.process_ids, itertools.product(*map(range, self.shape)), strict=True))

    def process_at(self, position: Sequence[int]) -> int:
        index = 0
        for size, coordinate in zip(self.shape, position, strict=True):
            index = index * size + coordinate
        return self.process_ids[index]


@dataclass(frozen=True)
class Sharding:
    """Array axis `i` is split along mesh axis `dims_mapping[i]`, or not at all if that is -1.

    `spans[i]` gives the indices that each coordinate of that mesh axis holds, or all of them. The
    array repeats along the other mesh axes, except for those in `pins`: of these, only the given
    coordinate holds anything. One row of an array that is split by rows is pinned.
    """

    mesh: ProcessMesh
    shape: tuple[int, ...]
    dims_mapping: tuple[int, ...]
    spans: tuple[tuple[Span, ...], ...]
    pins: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def even(mesh: ProcessMesh, shape: Sequence[int], dims_mapping: Sequence[int]) -> Sharding:
        """Splits as `np.array_split` makes them: the first blocks take what is left over."""
        shown, used = list(dims_mapping), [along for along in dims_mapping if along != -1]
        if len(dims_mapping) != len(shape):
            raise ValueError(f"dims_mapping {shown} needs an entry for each of {len(shape)} axes")
        if not all(0 <= along < len(mesh.shape) for along in used):
            raise ValueError(
                f"each entry of dims_mapping {shown} must be -1 or an axis of the mesh, "
                f"whose shape is {mesh.shape}"
            )
        if len(set(used)) < len(used):
            raise ValueError(f"dims_mapping {shown} uses an axis of the mesh twice")
        spans = []
        for size, along in zip(shape, dims_mapping, strict=True):
            count = 1 if along == -1 else mesh.shape[along]
            edges = (at * (size // count) + min(at, size % count) for at in range(count + 1))
            spans.append(tuple(itertools.pairwise(edges)))
        return Sharding(mesh, tuple(shape), tuple(dims_mapping), tuple(spans))

    @cached_property
    def mesh_axes(self) -> frozenset[int]:
        """Those along which the array does not repeat."""
        return frozenset([*self.dims_mapping, *(along for along, _ in self.pins)]) - {-1}

    def is_held_by(self, process: int) -> bool:
        position = self.mesh.positions[process]
        return all(position[along] == coordinate for along, coordinate in self.pins)

    def box(self, process: int) -> tuple[Span, ...]:
        """The indices along each axis that a process holds, if the pins let it hold any."""
        position = self.mesh.positions[process]
        pairs = zip(self.spans, self.dims_mapping, strict=True)
        return tuple([spans[0 if along == -1 else position[along]] for spans, along in pairs])

    @cached_property
    def _hash(self) -> int:
        return hash((self.mesh, self.shape, self.dims_mapping, self.spans, self.pins))

    def __hash__(self) -> int:
        """The same in every process."""
        return self._hash

    def __str__(self) -> str:
        return f"{list(self.dims_mapping)} on mesh {self.mesh.shape}"


class DistTensor:
    """An array of which this process holds one block. `steps` are the whole's strides, in items."""

    __slots__ = ("dtype", "sharding", "steps")

    dtype: np.dtype[Any]
    sharding: Sharding
    steps: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sharding.shape

    def has_layout(self, layout: DataLayout) -> bool:
        return layout.holds_for(as_strided(np.empty(1, np.uint8), self.shape, self.steps))

    @property
    def layout(self) -> DataLayout:
        return next(filter(self.has_layout, DataLayout))
