"""Guards, exits, reports and the agreement of the ranks."""

import os
import types
import warnings

import numpy as np
import pytest
from rank_harness import RANK, SIZE, agree, assert_same, numbers

import sot_runtime as sot
from sot_infermeta import MetaTensor
from sot_runtime._dist import world
from sot_runtime._native import _machine

needs_ranks = pytest.mark.skipif(SIZE == 1, reason="one rank never communicates")


def smooth(u, weights):
    return (u[:-2] + u[2:] * weights[0]).sum(axis=0)


def test_what_is_guarded(line, grid):
    compiled, weights = sot.jit(smooth, fullgraph=True), np.ones(2)
    reversed_line = sot.dist.Mesh([SIZE], range(SIZE)[::-1])
    local = np.ones((19 + 2 * RANK, 18))
    even = np.ones((19 * SIZE + SIZE * (SIZE - 1), 18))
    inputs = [
        (sot.dist.shard(even, line, [0, -1]), 1),
        (sot.dist.shard(2 * even, line, [0, -1]), 0),
        (sot.dist.shard(even, line, [-1, 0]), 1),
        (sot.dist.shard(even, grid, [0, -1]), 1),
        (sot.dist.shard(even, reversed_line, [0, -1]), SIZE > 1),
        (sot.dist.from_local(local, line, [0, -1]), local.shape[0] * SIZE != len(even)),
        (sot.dist.shard(even[1:], line, [0, -1]), 1),  # most ranks' blocks are as before
        (even, 1),
    ]
    for u, is_new in inputs:
        before = sot.stats(compiled).compiles
        assert_same(smooth(sot.dist.gather(u), weights), compiled(u, weights))
        assert sot.stats(compiled).compiles == before + is_new
    assert not sot.stats(compiled).side_exits


def test_sharding_is_part_of_the_type_and_of_the_report(line):
    compiled, weights = sot.jit(smooth), np.ones(2)
    for mapping in [(0, -1), (-1, 0)]:
        compiled(u := sot.dist.shard(np.ones((20, 18)), line, mapping), weights)
        assert MetaTensor.of(u).sharding.dims_mapping == mapping
    assert "the sharding of u was [0, -1] on mesh" in str(sot.explain(compiled, u, weights))


def test_what_one_rank_compiled_alone_changes_nothing(line):
    compiled, u, weights = sot.jit(smooth), numbers(20, 18), np.ones(2)
    for size in range(3, 6) if RANK == 0 else ():
        compiled(numbers(size, size), np.ones(size))
    assert_same(smooth(u, weights), compiled(sot.dist.shard(u, line, [0, -1]), weights), False)
    assert not sot.stats(compiled).side_exits


@needs_ranks
@pytest.mark.parametrize("trouble", ["cold", "disabled", "full"])
def test_ranks_with_other_code_or_none_still_agree(line, trouble, monkeypatch):
    compiled, u = sot.jit(smooth), numbers(20, 18)
    sharded = sot.dist.shard(u, line, [0, -1])
    compiled(sharded, np.ones(2))
    if RANK == 0 and trouble == "full":
        compiled._driver.cache.closed = True
    elif RANK == 0:
        monkeypatch.setenv("SOT_DISABLE", str(int(trouble == "disabled")))
        compiled = sot.jit(smooth)
    assert_same(smooth(u, np.ones(3)), compiled(sharded, np.ones(3)), exact=False)
    assert RANK == 0 or sot.stats(compiled).side_exits == 1


@needs_ranks
@pytest.mark.parametrize("flag", [RANK, bool(RANK)], ids=["int", "bool"])
def test_a_function_that_prints_on_one_rank(line, capsys, flag):
    def relax(u, quiet):
        for step in range(3):
            u[1:-1] = 0.5 * (u[:-2] + u[2:])
            largest = u.max()
            if not quiet:
                print(step, largest)

    u = numbers(20, 18)
    sharded = sot.dist.shard(u, line, [0, -1])
    relax(u, flag)
    printed = capsys.readouterr().out
    sot.jit(relax)(sharded, flag)
    assert capsys.readouterr().out == printed
    assert_same(u, sharded)
    assert "the ranks differ" in str(sot.explain(relax, sharded, flag))


def test_graph_breaks(split):
    seen = []

    def relax(u):
        for _ in range(3):
            u = u + np.roll(u, 1, 0)
            print(u.max(), end="")
            seen.append(sot.dist.gather(u))
        return u

    agree(relax, split, numbers(20, 18), gathers=True, whole=False)
    assert_same(seen[3:], seen[:3])


def test_sharded_arrays_anywhere_that_a_function_reads(split):
    class Model:
        def __init__(self, u):
            self.u, self.layers = u, [u * k for k in range(40)]

        def step(self):
            self.u = self.u + sum(self.layers) + np.roll(outer.table, 1, 0)

    outer = types.SimpleNamespace(table=numbers(20, 18, seed=1))
    plain, sharded = Model(numbers(20, 18)), Model(split(numbers(20, 18)))
    plain.step()
    outer.table = split(outer.table)
    (step := sot.jit(Model.step))(sharded)
    assert isinstance(sharded.u, sot.dist.ShardedArray) and not sot.stats(step).side_exits
    assert_same(plain.u, sharded.u)


def test_an_error_in_one_ranks_elements_is_caught_on_all(split):
    def careful(u, places):
        caught = []
        try:
            with np.errstate(divide="raise"):
                u = 1 / u
        except FloatingPointError as error:
            caught.append(str(error))
        try:
            u = np.arange(3)[places]
        except IndexError as error:
            caught.append(str(error))
        return u + 1, caught

    u, places = numbers(20, 18), np.zeros(20, int)
    u[19, 17], places[19] = 0, 3
    assert len(agree(careful, split, u, places, gathers=True, whole=False)[1]) == 2
    for function, x in [(lambda p: np.arange(3)[p], places), (lambda p: 2 ** (2 - p), places)]:
        with pytest.raises((IndexError, ValueError), match=r"out of bounds|negative integer"):
            sot.jit(function)(split(x))


def test_the_rank_with_the_element_warns(line):
    u = np.ones((20, 18))
    u[0, 0] = 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = sot.jit(lambda u: (1 / u).sum())(sot.dist.shard(u, line, [0, -1]))
    assert result == np.inf
    assert [each.filename for each in caught] == [__file__] * (RANK == 0)


def reported(u):
    u[1:] += u[:-1]
    total = u.sum()
    return np.linalg.inv(u) * total


@needs_ranks
def test_explain_shows_each_communication(line):
    u = sot.dist.shard(numbers(20, 20), line, [0, -1])
    text, first = str(sot.explain(reported, u)), reported.__code__.co_firstlineno
    sizes = {"halo exchange": 160 * (SIZE - 1), "all-reduce": 8 * SIZE, "gather": 3200 * (SIZE - 1)}
    for number, (kind, size) in enumerate(sizes.items(), first + 1):
        finding = text.partition(f"{__file__}:{number} in reported(): communication [{kind}]")[2]
        assert f"Cost: {size:,} bytes" in finding.partition("\n\n")[0]
    assert_same(numbers(20, 20), u)


@needs_ranks
@pytest.mark.parametrize("wrap", [sot.jit, lambda function: function], ids=["compiled", "plain"])
def test_a_large_gather_is_refused(line, wrap, monkeypatch):
    monkeypatch.setenv("SOT_GATHER_LIMIT", "3199")
    u = sot.dist.shard(numbers(20, 20), line, [0, -1])
    where = f"test_calls.py:{reported.__code__.co_firstlineno + 3} in reported.*3,200 bytes"
    with pytest.raises(sot.dist.GatherLimitError, match=where):
        wrap(reported)(u)
    assert sot.dist.gather(u).shape == (20, 20)


@needs_ranks
def test_the_default_limit_refuses_before_anything_is_sent(line, sent):
    untouched = sot.dist.from_local(np.zeros(1 << 25), line, [0])
    with pytest.raises(sot.dist.GatherLimitError, match="limit is 268,435,456 bytes"):
        sot.jit(np.sort)(untouched)
    assert not sent


def test_verify(split):
    checked = sot.jit(lambda u: (u[1:] - u[:-1], u.sum()), verify=True)
    assert_same(np.diff(numbers(20, 18), axis=0), checked(split(numbers(20, 18)))[0])


def test_the_ranks_share_the_cores(line):
    cores = set().union(*world.from_each(os.sched_getaffinity(0)))
    assert sum(world.from_each(_machine.get_threads())) <= max(len(cores), SIZE)
