"""Arrays that are split among the ranks of an MPI job, which compiled functions take as they are.

Every rank runs the same script, and calls each function here at the same point. Importing this
module starts MPI. Without `mpiexec` the script is a job of one rank.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sot_infermeta import ProcessMesh, Sharding
from sot_runtime._dist import eager, moving, world
from sot_runtime._dist.array import ShardedArray, describe
from sot_runtime._errors import GatherLimitError

__all__ = ["GatherLimitError", "Mesh", "ShardedArray", "from_local", "gather", "reshard", "shard"]

_T = TypeVar("_T")


def _on_every_rank(action: str, check: Callable[[], tuple[_T, str]]) -> _T:
    """`check` gives a result and its description. If any rank's fails or differs, all raise."""
    try:
        result, description = check()
    except Exception as error:
        world.agree(f"{action}, which fails: {error}")
        raise
    world.agree(f"{action} {description}")
    return result


def _ints(name: str, given: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"{name} must be a sequence of ints, not {given!r}") from None


class Mesh(ProcessMesh):
    """All the ranks on a grid of this shape, in C order. By default, in order along one axis."""

    def __init__(
        self, shape: Sequence[int] | None = None, process_ids: Iterable[int] | None = None
    ) -> None:
        def check() -> tuple[ProcessMesh, str]:
            sizes = (world.SIZE,) if shape is None else _ints("a mesh's shape", shape)
            everyone = range(world.SIZE)
            ids = _ints("process_ids", everyone if process_ids is None else process_ids)
            if min(sizes, default=0) > 0 and math.prod(sizes) != world.SIZE:
                needs = f"a mesh of shape {sizes} needs {math.prod(sizes)} ranks"
                raise ValueError(f"{needs}, but the job has {world.SIZE}")
            if sorted(ids) != list(everyone):
                each = f"each of the job's {world.SIZE} ranks once"
                raise ValueError(f"a mesh's process_ids must name {each}, not {list(ids)}")
            return ProcessMesh(sizes, ids), f"of shape {sizes} over the ranks {list(ids)}"

        grid = _on_every_rank("a mesh", check)
        super().__init__(grid.shape, grid.process_ids)

    @property
    def rank(self) -> int:
        return world.RANK

    @property
    def position(self) -> tuple[int, ...]:
        """This rank's coordinates."""
        return self.positions[world.RANK]


def _evenly(mesh: Mesh, array: Any, dims_mapping: Sequence[int]) -> Sharding:
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a sot.dist.Mesh, not {type(mesh).__name__}")
    if array.dtype.hasobject or not array.itemsize:
        raise TypeError(f"an array of dtype {array.dtype} cannot be sharded")
    return Sharding.even(mesh, array.shape, _ints("dims_mapping", dims_mapping))


def _split(action: str, array: Any, mesh: Mesh, dims_mapping: Sequence[int]) -> ShardedArray:
    def check() -> tuple[tuple[Any, Sharding], str]:
        source = array if isinstance(array, ShardedArray) else np.asarray(array)
        wanted = _evenly(mesh, source, dims_mapping)
        return (source, wanted), f"of {describe(source)} as {wanted} {list(mesh.process_ids)}"

    source, wanted = _on_every_rank(action, check)
    return moving.resharded(
        moving.in_boxes(source), wanted, "the program asks for it", limited=False
    )


def shard(array: ArrayLike, mesh: Mesh, dims_mapping: Sequence[int]) -> ShardedArray:
    """Each rank keeps a copy of its block of an array that all of them have.

    Entry `i` of `dims_mapping` is the axis of the mesh that splits axis `i` of the array, or -1 for
    none. The blocks are those of `np.array_split`.
    """
    return _split("shard()", array, mesh, dims_mapping)


def reshard(array: ShardedArray, mesh: Mesh, dims_mapping: Sequence[int]) -> ShardedArray:
    """A copy that is split evenly in this way. Each rank receives only what it lacks."""
    return _split("reshard()", array, mesh, dims_mapping)


def _joining(alike: Sharding, shapes: Sequence[Sequence[int]]) -> Sharding:
    """The sharding in which each rank's block has its shape."""
    mesh, spans = alike.mesh, []
    for axis, along in enumerate(alike.dims_mapping):
        first: dict[int, int] = {}  # a rank at each coordinate
        for rank, position in mesh.positions.items():
            other = first.setdefault(0 if along == -1 else position[along], rank)
            if shapes[rank][axis] != shapes[other][axis]:
                raise ValueError(
                    f"the blocks do not fit together along axis {axis}: rank {other} has the "
                    f"shape {shapes[other]}, and rank {rank} has {shapes[rank]}"
                )
        sizes = (shapes[first[coordinate]][axis] for coordinate in sorted(first))
        spans.append(tuple(pairwise(accumulate(sizes, initial=0))))
    return replace(alike, shape=tuple(each[-1][1] for each in spans), spans=tuple(spans))


def from_local(local: ArrayLike, mesh: Mesh, dims_mapping: Sequence[int]) -> ShardedArray:
    """The array whose blocks the ranks give, which may differ in size along the split axes.

    It shares the memory of a block that is a writeable array in C order, and copies any other.
    """

    def check() -> tuple[tuple[NDArray[Any], Sharding], str]:
        if isinstance(local, ShardedArray):
            raise TypeError("from_local needs this rank's block, not a sharded array")
        block = np.require(local, requirements=["C", "A", "W", "E"])
        alike = _evenly(mesh, block, dims_mapping)
        return (block, alike), f"of {block.dtype} blocks as {alike} {list(mesh.process_ids)}"

    block, alike = _on_every_rank("from_local()", check)
    return ShardedArray._of(_joining(alike, world.from_each(block.shape)), block)


def gather(array: Any) -> Any:
    """The whole of a sharded array as a new ndarray, on every rank. Anything else is given back."""
    return eager.as_ndarray(array, limited=False) if isinstance(array, ShardedArray) else array
