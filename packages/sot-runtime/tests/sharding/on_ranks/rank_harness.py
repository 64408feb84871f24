"""Runs a function plain on whole arrays and compiled on sharded ones, and compares."""

import copy

import numpy as np

import sot_runtime as sot
from sot_runtime._dist import traffic, world

RANK, SIZE = world.RANK, world.SIZE


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def mapped(function, value):
    if type(value) in (list, tuple):
        return type(value)(mapped(function, item) for item in value)
    if type(value) is dict:
        return {key: mapped(function, item) for key, item in value.items()}
    return function(value)


def assert_same(want, got, exact=True):
    got = sot.dist.gather(got)
    assert type(got) is type(want)
    if type(want) is dict:
        assert_same(list(want.items()), list(got.items()), exact)
    elif isinstance(want, list | tuple):
        for pair in zip(want, got, strict=True):
            assert_same(*pair, exact)
    elif exact or np.asarray(want).dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want, strict=True)
    else:
        assert (np.shape(got), np.result_type(got)) == (np.shape(want), np.result_type(want))
        largest = np.max(np.abs(want), initial=1, where=np.isfinite(want))
        error = 1e3 * np.finfo(np.result_type(want)).eps * largest
        np.testing.assert_allclose(got, want, rtol=0, atol=error)


def agree(function, split, *args, exact=True, gathers=False, whole=True):
    """The results, and the arguments afterwards. Unless `gathers`, no array may be gathered."""
    plain, kinds = copy.deepcopy(args), set()
    sharded = mapped(lambda x: split(x) if type(x) is np.ndarray else x, args)
    compiled = sot.jit(function, fullgraph=whole)
    with traffic.listening(lambda where, kind, size, why: kinds.add(kind)):
        result = compiled(*sharded)
    assert_same((function(*plain), plain), (result, sharded), exact)
    counted = sot.stats(compiled)
    assert counted.compiles and not counted.fallbacks and not (whole and counted.side_exits)
    assert gathers or "gather" not in kinds
    return result
