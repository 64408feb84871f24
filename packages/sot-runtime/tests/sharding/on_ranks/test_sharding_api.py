import copy
import pickle

import numpy as np
import pytest
from rank_harness import RANK, SIZE, assert_same, numbers

import sot_runtime as sot
from sot_runtime.dist import Mesh, from_local, gather, reshard, shard

needs_ranks = pytest.mark.skipif(SIZE == 1, reason="one rank cannot differ from another")


def test_a_bare_mesh_is_one_axis_over_all_ranks(line):
    assert (line.shape, line.process_ids) == ((SIZE,), tuple(range(SIZE)))
    assert (line.rank, line.position) == (RANK, (RANK,))
    assert line == Mesh([SIZE], np.arange(SIZE))


def test_each_rank_keeps_a_copy_of_its_block(grid):
    whole = numbers(7, 3, 5)
    x, (row, column) = shard(whole, grid, [1, -1, 0]), grid.position
    block = np.array_split(np.array_split(whole, grid.shape[1])[column], grid.shape[0], 2)[row]
    assert_same(block, x.local)
    assert (x.shape, x.dtype, x.local_shape) == (whole.shape, whole.dtype, block.shape)
    assert not np.shares_memory(x.local, whole) and not np.shares_memory(x.local, gather(x))
    assert_same(whole, x)


def test_from_local_takes_uneven_blocks_without_a_copy(line, sent):
    x = from_local(block := np.full((2 * RANK, 3), RANK), line, [0, -1])
    x += 1
    assert not sent and (block == RANK + 1).all()
    assert_same(np.concatenate([np.full((2 * r, 3), r + 1) for r in range(SIZE)]), x)


def test_resharding(line, grid):
    x = shard(whole := numbers(7, 5), line, [0, -1])
    for mesh, mapping in [(line, (-1, 0)), (grid, (0, 1)), (grid, (1, 0)), (line, (-1, -1))]:
        x = reshard(x, mesh, mapping)
        assert_same(shard(whole, mesh, mapping).local, x.local)


def test_what_a_lone_rank_may_do(line):
    x = shard(numbers(8, 5), line, [0, -1])
    if RANK == 0:
        assert repr(x[1:].T) == f"ShardedArray(float64, shape=(5, 7), [-1, 0] on mesh ({SIZE},))"
        assert not np.shares_memory(copy.deepcopy(x).local, x.local)
        with pytest.raises(TypeError, match="gather it"):
            pickle.dumps(x)
    assert_same(numbers(8, 5), x)


BAD = {
    "needs .* ranks, but the job has": lambda mesh: Mesh([SIZE + 1]),
    "each of the job's": lambda mesh: Mesh([SIZE], range(1, SIZE + 1)),
    "positive sizes": lambda mesh: Mesh([-1, -SIZE]),
    "sequence of ints": lambda mesh: Mesh([1.5]),
    "an entry for each of 2 axes": lambda mesh: shard(np.ones((4, 4)), mesh, [0]),
    "-1 or an axis of the mesh": lambda mesh: shard(np.ones(4), mesh, [1]),
    "twice": lambda mesh: from_local(np.ones((4, 4)), mesh, [0, 0]),
    "must be a sot.dist.Mesh": lambda mesh: shard(np.ones(4), (SIZE,), [0]),
    "dtype object": lambda mesh: shard(np.array([None]), mesh, [0]),
}
DIFFERENT = {
    r"shape \(4,\).* but rank 1 .*shape \(5,\)": lambda m: shard(np.ones(4 + RANK), m, [0]),
    "float64.* but rank 1 .*float32": lambda m: shard(np.ones(4, "df"[RANK > 0]), m, [0]),
    "rank 1 has shard.., which fails": lambda m: shard(np.ones(4), m, [RANK]),
    "rank 1 has a mesh": lambda m: Mesh([SIZE], np.roll(range(SIZE), RANK)),
    "do not fit together along axis 1": lambda m: from_local(np.ones((2, 3 + RANK)), m, [0, -1]),
    "rank 0 has add.* rank 1 has a gather": lambda m: (gather if RANK else np.sum)(ones(m)),
    r"shape \(2, 1\), but": lambda m: sot.jit(lambda x, y: x + y)(ones(m), np.ones((2 + RANK, 1))),
}


def ones(mesh):
    return shard(np.ones(20), mesh, [0])


@pytest.mark.parametrize(
    "message", [*BAD, *(pytest.param(m, marks=needs_ranks) for m in DIFFERENT)]
)
def test_bad_input_raises_on_every_rank(line, message):
    with pytest.raises((TypeError, ValueError), match=message):
        (BAD | DIFFERENT)[message](line)
    assert ones(line).sum() == 20  # and the job can go on
