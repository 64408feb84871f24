import numpy as np
import pytest
from rank_harness import SIZE, agree, numbers

import sot_runtime as sot


def jacobi(u, sweeps):
    new = u.copy()
    for _ in range(sweeps):
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, new = new, u
    return u, np.abs(u - new).max()


def in_place(u, sweeps):
    for _ in range(sweeps):
        u[1:-1, 1:-1] += 0.1 * (u[:-2, :-2] + u[2:, 2:] + u[:-2, 2:] - 3 * u[1:-1, 1:-1])
        u[0], u[:, -1] = u[-2], u[:, 1]


def periodic(u, sweeps):
    for step in range(sweeps):
        u += 0.1 * (np.roll(u, 1, 0) + np.roll(u, (-step, 2), (0, 1)) - np.roll(u, 23, 0))
    return u


def wide(u, sweeps):
    for _ in range(sweeps):
        u = np.pad(u[8:] - u[:-8], ((4, 4), (0, 0)), mode="edge")
    return u, np.gradient(u)


def red_black(u, sweeps):
    for _ in range(sweeps):
        for i in (1, 2):
            u[i:-1:2, ::-1] = 0.5 * (u[i - 1 : -2 : 2] + u[i + 1 :: 2])


def staggered(u, sweeps):
    flux, total = np.zeros((u.shape[0] + 1, u.shape[1])), np.zeros_like(u)
    for _ in range(sweeps):
        flux[1:-1] = np.diff(u, axis=0)
        u += 0.2 * (flux[1:] - flux[:-1])
        total += u
    return flux, total


@pytest.mark.parametrize("function", [jacobi, in_place, periodic, wide, red_black, staggered])
def test_stencils_give_the_same_bits(function, split):
    agree(function, split, numbers(23, 19), 3)


@pytest.mark.parametrize("function", [jacobi, in_place, periodic])
def test_ranks_that_hold_nothing(function, line):
    agree(function, lambda u: sot.dist.shard(u, line, [0, -1]), numbers(3, 18), 2)


def test_two_targets_that_are_split_differently(line):
    def both(u, v):
        w = u + 1
        u[...] = w * v
        v[...] = w

    u, v = numbers(20, 18), numbers(20, 18, seed=1)
    shards = sot.dist.shard(u, line, [0, -1]), sot.dist.shard(v, line, [-1, 0])
    both(u, v), sot.jit(both, fullgraph=True)(*shards)
    assert np.array_equal(sot.dist.gather(shards[0]), u)
    assert np.array_equal(sot.dist.gather(shards[1]), v)


def test_the_result_is_split_as_the_input(grid):
    u = sot.dist.shard(numbers(23, 19), grid, [0, 1])
    result, _ = sot.jit(jacobi)(u, 3)
    assert (result.mesh, result.dims_mapping, result.local_shape) == (grid, (0, 1), u.local_shape)


def near(u):
    u[1:-1] = u[:-2] + u[2:]


def far(u):
    u += np.roll(u, 3, 0) + np.roll(u, -3, 0)


@pytest.mark.parametrize("rows", [40, 400])
@pytest.mark.parametrize(("step", "halos"), [(near, 2 * (SIZE - 1)), (far, 2 * 3 * SIZE)])
def test_the_bytes_sent_are_those_of_the_halo(line, sent, rows, step, halos):
    @sot.jit(fullgraph=True)
    def smooth(u, sweeps):
        for _ in range(sweeps):
            step(u)

    smooth(sot.dist.shard(numbers(rows, 30), line, [0, -1]), 5)
    assert [note[:2] for note in sent] == [("halo exchange", halos * 30 * 8)] * 5 * (SIZE > 1)


def test_elementwise_work_sends_nothing(split, sent):
    x, y = split(numbers(21, 17)), split(numbers(21, 17, seed=1))
    sot.jit(lambda x, y, row: np.exp(x) * y + row, fullgraph=True)(x, y, numbers(17))
    assert not sent


def peak_bytes():
    with open("/proc/self/status") as status:
        return 1024 * next(int(row.split()[1]) for row in status if row.startswith("VmHWM"))


@pytest.mark.parametrize("mapping", [(0, -1), (-1, 0)])
def test_memory_is_in_proportion_to_the_block(line, mapping):
    compiled, shape = sot.jit(jacobi, fullgraph=True), (2000, 2000)
    compiled(sot.dist.shard(numbers(23, 19), line, mapping), 2)
    u = sot.dist.from_local(np.ones(shape), line, mapping)
    with open("/proc/self/clear_refs", "w") as control:
        control.write("5")
    before = peak_bytes()
    compiled(u, 4)
    assert u.size == SIZE * u.local.size
    assert peak_bytes() - before < 1.5 * u.local.nbytes  # for `new`
