"""Compiled functions in Dask and xarray, on threads and on a cluster of real processes."""

import os
import pickle

import numpy as np
import pytest

import sot_runtime as sot

pytestmark = [pytest.mark.slow, pytest.mark.dask]

GRID = np.random.default_rng(0).normal(size=(120, 90))
LIKE = np.empty((0, 0))  # or Dask calls the function on an empty array, to learn this

# A script's functions are sent whole with every task, unlike those of a module.
SCRIPT = """
import os, numpy as np, sot_runtime as sot
SCALE = 2.0

@sot.jit(fullgraph=True)
def squash(x):
    return np.tanh(x) * SCALE

@sot.jit(fullgraph=True)
def blur(u):
    return u + np.roll(u, 1, 0) + np.roll(u, -1, 1)

def counted(x):
    squash(x)
    counts = sot.stats(squash)
    return np.array([[os.getpid(), id(squash), counts.compiles, counts.calls]])
"""


@pytest.fixture
def main():
    namespace = {"__name__": "__main__"}
    exec(SCRIPT, namespace)
    return namespace


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client

    settings = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=2, processes=True, **settings) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    return "threads" if request.param == "threads" else request.getfixturevalue("cluster")


@pytest.fixture
def chunked():
    import dask.array

    return dask.array.from_array(GRID, chunks=(20, 30))


def test_map_blocks(main, chunked, scheduler):
    result = chunked.map_blocks(main["squash"]).compute(scheduler=scheduler)
    assert np.array_equal(result, np.tanh(GRID) * 2)


def test_map_overlap(main, chunked, scheduler):
    result = chunked.map_overlap(main["blur"], depth=1, boundary="periodic")
    assert np.array_equal(result.compute(scheduler=scheduler), main["blur"].__wrapped__(GRID))


def test_apply_ufunc(main, chunked, scheduler):
    import xarray

    field = xarray.DataArray(chunked, dims=("y", "x"))
    result = xarray.apply_ufunc(main["squash"], field, dask="parallelized", output_dtypes=[float])
    assert np.array_equal(result.compute(scheduler=scheduler), np.tanh(GRID) * 2)


def test_a_worker_compiles_once(main, chunked, scheduler):
    counts = chunked.map_blocks(np.copy).map_blocks(main["counted"], chunks=(1, 4), meta=LIKE)
    rows = np.concatenate([counts.compute(scheduler=scheduler).reshape(-1, 4) for _ in range(2)])
    processes, functions, compiles, calls = rows.T
    assert (os.getpid() in processes) == (scheduler == "threads")
    assert len(set(zip(processes, functions, strict=True))) == len(set(processes))
    assert set(compiles) == {1} and calls.max() >= len(rows) // 2


def test_a_global_that_changes_reaches_the_workers(main, chunked, scheduler):
    for main["SCALE"] in (2.0, 3.0):
        result = chunked.map_blocks(main["squash"], meta=LIKE).compute(scheduler=scheduler)
        assert np.array_equal(result, np.tanh(GRID) * main["SCALE"])


def test_a_copy_that_has_changed_its_state_is_not_reused():
    import cloudpickle

    def counter(seen=[]):  # noqa: B006
        seen.append(1)
        return len(seen)

    sent = cloudpickle.dumps(sot.jit(counter))
    assert pickle.loads(sent) is pickle.loads(sent)
    assert [pickle.loads(sent)() for _ in range(3)] == [1, 1, 1]
