"""Code that is specialised on how operands lie: steps, planes, stores in place and in blocks."""

import numpy as np
import pytest
from kernel_harness import Group, RefusedError, check, check_writes, random_array

from sot_runtime._lower.kernels import kernel


def stepping(memory, step, shape):
    return memory[(*map(slice, shape[:-1]), slice(None, None, step))][..., : shape[-1]]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u1", "?"])
@pytest.mark.parametrize("step", [2, 3, 4, 5, -1])
def test_steps_leave_the_items_between_alone(dtype, step, rng):
    def update(target, other, source):
        target += source * target
        other[...] = source

    for shape in [(3,), (67,), (9, 65), (7, 3, 70)]:
        memory = random_array(rng, (3, *(size + 1 for size in shape[:-1]), 5 * shape[-1]), dtype)
        check_writes(update, memory, lambda m, shape=shape: [stepping(x, step, shape) for x in m])


@pytest.mark.parametrize("shape", [(5,), (4099,), (30, 21), (9, 4, 11)], ids=str)
@pytest.mark.parametrize("step", [1, 2, -1])
def test_a_store_in_place_warns_of_the_items_that_it_replaced(shape, step, threads):
    def divide(a, b):
        a /= b
        a *= a

    for place in (0, -2, -1):
        memory = np.full((2, *(size + 1 for size in shape[:-1]), 2 * shape[-1] + 1), 1e100)
        a, b = (stepping(x, step, shape) for x in memory)
        b[...] = 1.0
        b.flat[place], a.flat[place] = 0.0, 0.0  # invalid; its result divided again would not be
        check_writes(divide, memory, lambda m: [stepping(x, step, shape) for x in m])


@pytest.mark.parametrize("shape", [(60_001,), (400, 130), (3000, 5), (90, 20, 33)], ids=str)
@pytest.mark.parametrize("reach", [1, 7])
def test_stencils_over_their_own_input(shape, reach, rng, threads):
    def shifted(target, before, after):
        target[...] = before - 2 * after + target

    def rolled(u):
        u += np.roll(u, reach, 0) - np.roll(u, -1, -1) * np.roll(u, -reach, 0)

    def views(m):
        return m[reach:-reach][..., 1:], m[: -2 * reach][..., :-1], m[2 * reach :][..., 1:]

    check_writes(shifted, random_array(rng, shape), views)
    check_writes(shifted, random_array(rng, shape), lambda m: views(m[::-1]))
    check_writes(rolled, random_array(rng, shape), lambda m: [m])


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("step", [1, 2])
def test_a_reduction_beside_stores(axis, step, rng, threads):
    def largest(a, b):
        a += b
        return np.maximum.reduce(a, axis)

    def total(a, b):
        a[...] = a * b
        return np.add.reduce(a.astype(np.int64), axis)

    def views(m):
        return m[1:, ::step], m[:-1, ::step]

    for shape in [(4, 6), (300, 290)]:
        check_writes(largest, random_array(rng, shape), views)
        check_writes(total, random_array(rng, (2, *shape), "i1"), lambda m: list(m[..., ::step]))


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4"])
def test_narrow_integers_are_summed_without_overflow(dtype, rng):
    extreme = True if dtype == "?" else max(np.iinfo(dtype).min, np.iinfo(dtype).max, key=abs)
    for axis in (None, 0, 1):
        for values in (np.full((2, 70_000), extreme, dtype), random_array(rng, (900, 5), dtype)):
            check(lambda a, axis=axis: np.add.reduce(a.astype(np.int64), axis), values)


def test_operands_that_repeat_over_short_rows(rng, threads):
    def distances(points, centres):
        return np.add.reduce((points - centres) * centres, 2)

    for k, d in [(12, 6), (5, 2), (8, 8), (3, 11)]:
        check(distances, random_array(rng, (2000, 1, d)), random_array(rng, (k, d)))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u1"])
def test_a_point_and_a_weight_beside_many_points(dtype, rng):
    def offsets(points, point, weights):
        return (points - point) * weights

    for d in (2, 3, 4):
        points, pairs = random_array(rng, (1001, d), dtype), random_array(rng, (d, 2), dtype)
        check(offsets, points, pairs[::-1, 0], random_array(rng, (1001, 1), dtype))
        check(offsets, points, points[:40, None], random_array(rng, (40, 1001, 1), dtype))


@pytest.mark.parametrize("step", [1, 2, 3, -1])
def test_both_parts_of_a_complex_number_move_together(step, rng):
    def update(target, other, source, column):
        target += np.roll(source, 3, -1) - column
        other[...] = source

    for shape in [(9, 65), (7, 3, 70)]:
        memory = rng.normal(size=(4, *shape[:-1], 6 * shape[-1])).view(complex)

        def views(m, shape=shape):
            return [*(stepping(x, step, shape) for x in m[:3]), m[3, ..., :1]]

        check_writes(update, memory, views)


def test_ever_new_layouts_stop_compiling(rng):
    def function(a, b):
        return a - b

    memory = random_array(rng, 400)
    group = Group(function, memory, memory)
    for first in (1, 2, 3, 4, -1):
        for second in (1, 2, 3, 4, -1):
            check(function, memory[::first][:100], memory[::second][:100], group=group)
    assert len(group.kernel.modules) == 16


@pytest.mark.parametrize("error", [ValueError, RecursionError, KeyboardInterrupt])
def test_a_failure_to_compile_writes_nothing(error, monkeypatch):
    def fail(*args):
        raise error

    def increment(a):
        a += 1

    a = np.zeros(100)
    group = Group(increment, a)
    with monkeypatch.context() as patch:
        patch.setattr(kernel, "write_tile_module", fail)
        with pytest.raises(RefusedError if error is RecursionError else error):
            group(a)
    assert not a.any()
    group(a)
    assert a.all()


@pytest.mark.parametrize("shape", [(70, 257), (300, 700), (3, 90, 391)], ids=str)
def test_transposed_operands(shape, rng, threads):
    def update(a, b, c):
        a += b * c
        return np.exp(a - b)

    def views(memory):
        transposed = memory[0].reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
        return transposed, memory[1], memory[2]

    check_writes(update, rng.random((3, *shape)), views)
    check_writes(update, rng.random((3, *shape)), lambda memory: views(memory)[::-1])
