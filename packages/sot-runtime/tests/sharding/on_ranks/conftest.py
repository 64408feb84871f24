"""Every rank of a job runs these tests, in the same order."""

import sys

import pytest

import sot_runtime as sot
from sot_runtime._dist import traffic, world


def pytest_runtest_logreport(report):
    """The other ranks may be waiting for this one."""
    if report.failed and world.SIZE > 1:
        print(f"\nrank {world.RANK}: {report.nodeid}\n{report.longreprtext}", file=sys.__stderr__)
        sys.__stderr__.flush()
        world.MPI.COMM_WORLD.Abort(1)


@pytest.fixture
def line():
    return sot.dist.Mesh()


@pytest.fixture
def grid():
    """Two axes, with the ranks out of order."""
    shape = (2, world.SIZE // 2) if world.SIZE % 2 == 0 else (1, world.SIZE)
    return sot.dist.Mesh(shape, range(world.SIZE)[::-1])


@pytest.fixture(params=["rows", "columns", "tiles"])
def split(request, line, grid):
    """Shards an array by its first axis, by its last, or by its first two."""

    def shard(array):
        rest = [-1] * array.ndim
        if request.param == "tiles":
            return sot.dist.shard(array, grid, [1, 0, *rest][: array.ndim])
        return sot.dist.shard(array, line, [0, *rest[1:]][:: 1 if request.param == "rows" else -1])

    return shard


@pytest.fixture
def sent():
    """The kind, the bytes and the line of each communication."""
    notes = []
    with traffic.listening(lambda where, kind, size, why: notes.append((kind, size, where.line))):
        yield notes
