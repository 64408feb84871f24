"""Array headers, the buffer pool and the test for overlap."""

import ctypes
import sys

import numpy as np
import pytest
from kernel_harness import POINTER, WORD, box, native, release, words

from sot_runtime._native import _machine

array_new = native("sot_array_new", POINTER, WORD, WORD, POINTER, WORD)
array_view = native("sot_array_view", POINTER, POINTER, POINTER, WORD, POINTER)
wrap = native("sot_array_wrap", POINTER, ctypes.py_object)
disjoint = native("sot_disjoint", WORD, WORD, WORD, POINTER, WORD, WORD, POINTER)


def new(shape, dtype="f8", zeroed=False):
    return array_new(np.dtype(dtype).num, len(shape), words(shape), zeroed)


def data_of(array):
    return WORD.from_address(array + 8).value


def boxed(array):
    result = box(array)
    release(array)
    return result


@pytest.mark.parametrize("shape", [(), (5,), (3, 1, 2), (0, 3), (2, 0, 4), (300, 400)], ids=str)
def test_a_new_array_boxes_as_an_ordinary_one(shape):
    boxed(new(shape, "i2")).fill(7)  # leaves a dirty buffer in the pool
    actual, expected = boxed(new(shape, "i2", zeroed=True)), np.zeros(shape, "i2")
    assert type(actual) is np.ndarray and actual.base is None
    assert (actual.strides, actual.flags) == (expected.strides, expected.flags)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.ctypes.data % 64 == 0


@pytest.mark.parametrize("shape", [(-1,), (0, -1), (2**62,), (2**40, 2**40), (2**55,)], ids=str)
def test_impossible_sizes_give_null(shape):
    assert new(shape) is None


def test_a_boxed_array_can_be_resized():
    array = boxed(new((10,)))
    array[:] = np.arange(10)
    array.resize(5000, refcheck=False)
    np.testing.assert_array_equal(array, np.pad(np.arange(10.0), (0, 4990)))


def test_views_keep_their_owner_and_identity():
    owner = new((4, 6), zeroed=True)
    row = array_view(owner, data_of(owner) + 48, 1, words([6, 8]))
    evens = array_view(row, data_of(row), 1, words([3, 16]))
    release(owner)
    release(row)
    first = box(evens)
    assert boxed(evens) is first
    first[:] = 1
    assert first.base.flags.owndata and not first.flags.owndata
    assert np.flatnonzero(first.base).tolist() == [6, 8, 10]


def test_wrapping_holds_the_object_and_gives_it_back():
    root = np.arange(12.0)
    original = root[2:]
    original.flags.writeable = False
    references = sys.getrefcount(original)
    array = wrap(original)
    view = boxed(array_view(array, data_of(array), 1, words([2, 16])))
    assert view.tolist() == [2, 4] and view.base is root and not view.flags.writeable
    assert boxed(array) is original
    assert sys.getrefcount(original) == references


def test_buffers_are_reused_under_a_cap():
    first = new((100_000,))
    address = data_of(first)
    boxed(first)
    second = new((100_000,))
    assert data_of(second) == address
    release(second)
    for array in [new((_machine.POOL_LIMIT // 5,), "u1") for _ in range(12)]:
        release(array)
        assert 0 < _machine.pooled_bytes() <= _machine.POOL_LIMIT
    release(None)


def surely_disjoint(a, b):
    described = [(x.itemsize, x.ndim, words([x.ctypes.data, *x.shape, *x.strides])) for x in (a, b)]
    return disjoint(*described[0], *described[1])


def test_common_disjoint_views_are_recognised():
    m = np.zeros((10, 12))
    pairs = [(m[:5], m[5:]), (m[:, 0], m[:, 1]), (m[:, :6], m[:, 6:]), (m[::2], m[1::2])]
    pairs += [(m[:, ::2], m[:, 1::2]), (m[::-1, 0], m[1:, 1:]), (m[:0], m), (m, m.copy())]
    for a, b in pairs:
        assert surely_disjoint(a, b) and surely_disjoint(b, a)


def test_overlapping_views_are_never_called_disjoint(rng):
    memory = np.zeros(6 * 7 * 8, np.int64)

    def view():
        whole = memory.view(rng.choice(["i2", "i8"])).reshape(6, 7, -1)
        bounds = [sorted(rng.integers(0, size + 1, 2)) for size in whole.shape]
        part = whole[tuple(slice(low, high + 1, rng.integers(1, 4)) for low, high in bounds)]
        return np.flip(part, rng.integers(3)).transpose(rng.permutation(3))

    pairs = [(view(), view()) for _ in range(1000)]
    sharing = [pair for pair in pairs if np.shares_memory(*pair)]
    assert len(sharing) > 20
    assert not any(surely_disjoint(*pair) for pair in sharing)
