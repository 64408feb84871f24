"""The ranks of the job. Every function here that communicates must be called by all of them."""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from sot_infermeta import ProcessMesh
from sot_runtime._native import _machine

__sot_hidden__ = True

T = TypeVar("T")
Array: TypeAlias = np.ndarray[Any, Any]

_SET_BY_LAUNCHERS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMI_RANK", "PMIX_RANK")
_LARGEST_MESSAGE = 1 << 30  # bytes; before version 4, MPI counts in 32 bits
_DATA, _FAREWELL = 0, 1  # tags
_SPINS_PER_LOOK = 1024


def _load_mpi() -> Any:
    """None for a lone process on a machine that has no MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no library
        if any(name in os.environ for name in _SET_BY_LAUNCHERS):
            needs = "sot.dist needs mpi4py and an MPI library to run under mpiexec"
            raise ImportError(f"{needs}: install sot-runtime with its `mpi` extra") from error
        return None
    launched = os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE") or "1"
    if MPI.COMM_WORLD.size == 1 and launched != "1":  # each would take its block for the whole
        raise ImportError(
            f"{launched} ranks were launched, but MPI sees this one alone. Use the mpiexec of the "
            f"library that mpi4py has loaded, which is {MPI.get_vendor()[0]}"
        )
    return MPI


_STARTS_MPI = "mpi4py.MPI" not in sys.modules
MPI = _load_mpi()
RANK: int = MPI.COMM_WORLD.rank if MPI else 0
SIZE: int = MPI.COMM_WORLD.size if MPI else 1


class _Progress:
    """How many communications this rank has begun, and at how many the rank before it ended."""

    begun = 0
    ended_before: int | None = None
    is_crowded = False  # whether there are more ranks than cores


def _abort_after(
    show: Callable[..., object], cls: type, error: BaseException, trace: TracebackType | None
) -> None:
    show(cls, error, trace)
    print(f"sot.dist: rank {RANK} failed, which ends the job", file=sys.stderr, flush=True)
    sys.stdout.flush()
    MPI.COMM_WORLD.Abort(1)


if SIZE > 1:
    sys.excepthook = functools.partial(_abort_after, sys.excepthook)


def _share_cores(ranks: Any) -> None:
    """Ranks that may run on the same cores each take their part of them, for BLAS too."""
    host = ranks.Split_type(MPI.COMM_TYPE_SHARED)
    ours = os.sched_getaffinity(0)
    sharers = sum(not ours.isdisjoint(theirs) for theirs in host.allgather(ours))
    host.Free()
    _Progress.is_crowded = sharers > len(ours)
    if not os.environ.get("SOT_NUM_THREADS", "").strip():
        _machine.set_threads(max(1, _machine.get_threads() // sharers))
    with suppress(ImportError):
        from threadpoolctl import ThreadpoolController

        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            library.set_num_threads(max(1, min(library.num_threads, len(ours) // sharers)))


def _hear_farewell() -> None:
    _Progress.ended_before = _everyone().recv(source=(RANK - 1) % SIZE, tag=_FAREWELL)


def _say_farewell() -> None:
    """An exit raises nothing, so the next rank is told, in case it would wait for this one."""
    if not MPI.Is_finalized():
        sent = _everyone().isend(_Progress.begun, (RANK + 1) % SIZE, _FAREWELL)
        if _Progress.ended_before is None:
            _hear_farewell()
        sent.wait()


@functools.cache
def _everyone() -> Any:
    """A communicator of our own, which the program's messages cannot disturb."""
    ranks = MPI.COMM_WORLD.Dup()
    _share_cores(ranks)
    atexit.register(_say_farewell)
    return ranks


# Starting MPI takes every rank, so all are here. One that exits from now on will be missed.
if SIZE > 1 and _STARTS_MPI:
    _everyone()


def _wait(requests: list[Any]) -> None:
    """Some libraries' own waits spin, which starves the other ranks of a crowded host."""
    _Progress.begun += 1
    spins = 0
    while not MPI.Request.Testall(requests):
        if _Progress.is_crowded:
            os.sched_yield()
        if (spins := spins + 1) % _SPINS_PER_LOOK:
            continue
        if _everyone().Iprobe((RANK - 1) % SIZE, _FAREWELL):
            _hear_farewell()
        if _Progress.ended_before is not None and _Progress.ended_before < _Progress.begun:
            raise RuntimeError(f"rank {(RANK - 1) % SIZE} has exited, and rank {RANK} waits for it")


def _meet() -> None:
    """Before a call that blocks, see that every rank is still there."""
    _wait([_everyone().Ibarrier()])


def _in_parts(array: Array) -> list[Array]:
    flat, count = array.reshape(-1), _LARGEST_MESSAGE // array.itemsize
    return [flat[start : start + count] for start in range(0, flat.size, count)]


def exchange(sends: Sequence[tuple[int, Array]], receives: Sequence[tuple[int, Array]]) -> None:
    """Send to ranks and receive from ranks, all at once. The arrays are in C order."""
    if SIZE > 1:
        ranks = _everyone()
        _wait(
            [
                start(part.view(np.uint8), peer, _DATA)
                for start, messages in ((ranks.Irecv, receives), (ranks.Isend, sends))
                for peer, array in messages
                for part in _in_parts(array)
            ]
        )


class Team:
    """The ranks whose coordinates differ from ours only along some axes of a mesh."""

    def __init__(self, members: Sequence[int]) -> None:
        self.members = sorted(members)

    @functools.cached_property
    def _ranks(self) -> Any:
        if len(self.members) == SIZE:
            return _everyone()
        _meet()
        return _everyone().Split(self.members[0], RANK)

    def all_gather(self, own: Array) -> Array:
        """Each member's array, along a new first axis."""
        if len(self.members) == 1:
            return own[np.newaxis]
        everyones = np.empty((len(self.members), *own.shape), own.dtype)
        sent, received = (each.ravel().view(np.uint8) for each in (own, everyones))
        _wait([self._ranks.Iallgather(sent, received)])
        return everyones

    def all_reduce(self, own: Array, operation: str) -> None:
        """In place, by the MPI operation of that name. The array is in C order."""
        if len(self.members) > 1:
            start, op = self._ranks.Iallreduce, getattr(MPI, operation)
            _wait([start(MPI.IN_PLACE, part, op) for part in _in_parts(own)])


ALL = Team(range(SIZE))


@functools.cache
def team(mesh: ProcessMesh, axes: frozenset[int]) -> Team:
    ours, fixed = mesh.positions[RANK], set(range(len(mesh.shape))) - axes
    return Team([r for r, at in mesh.positions.items() if all(at[k] == ours[k] for k in fixed)])


def from_each(value: T) -> list[T]:
    """Every rank's object, by rank."""
    if SIZE == 1:
        return [value]
    _meet()
    return list(_everyone().allgather(value))


def together(work: Callable[[], T]) -> T:
    """Do this rank's part of some work. If that raises on any rank, it raises on all."""
    result: Any = None
    failure, failed = None, np.zeros(1, np.int64)
    try:
        result = work()
    except Exception as error:
        failure, failed[0] = error, 1
    ALL.all_reduce(failed, "MAX")
    if failed[0]:
        first = next(each for each in from_each(failure) if each is not None)
        raise failure or first
    return result  # type: ignore[no-any-return]


def digest(text: str) -> int:
    """The same in every process, unlike `hash`."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest())


def _compare(step: str, can_yield: bool) -> tuple[bool, bool]:
    """Whether all ranks name the same step, and whether any could take another instead."""
    key = digest(step)
    votes = np.array([key, -key, can_yield])
    ALL.all_reduce(votes, "MAX")
    return bool(votes[0] == -votes[1]), bool(votes[2])


def all_propose(step: str) -> bool:
    """Whether every rank is about to take this step. If not, this rank must take another."""
    return SIZE == 1 or _compare(step, True)[0]


def agree(step: str) -> None:
    """Wait until every rank is about to take this step, which has no alternative."""
    is_agreed, may_change = SIZE == 1, True
    while may_change and not is_agreed:
        is_agreed, may_change = _compare(step, False)
    if not is_agreed:
        steps = from_each(step)
        other = next(rank for rank, each in enumerate(steps) if each != steps[0])
        raise ValueError(
            f"the ranks disagree: rank 0 has {steps[0]}, but rank {other} has {steps[other]}"
        )
