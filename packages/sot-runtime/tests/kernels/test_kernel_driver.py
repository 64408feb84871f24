"""Sizes, layouts, rolls, overlapping writes and stages."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from kernel_harness import DTYPES, RECENT_KERNELS, Group, check, check_writes, random_array

SIZES = [0, 1, 2, 7, 8, 9, 15, 16, 17, 63, 64, 65, 150, 255, 256, 257, 511, 513]
SIZES += [size + step for size in (1024, 1344, 2048, 2688, 8192) for step in (-1, 0, 1, 9)]


def mixed(a, b):
    return a * b + a, a > b


def staged(a, b):
    t = np.tanh(a * b)
    return np.sin(t) + np.cos(t + b) * a, t


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sizes_around_vectors_and_tiles(dtype, rng):
    group = Group(mixed, np.zeros(3, dtype), np.zeros(3, dtype))
    for size in SIZES:
        check(mixed, *(random_array(rng, size, dtype) for _ in range(2)), group=group)


def test_sizes_with_numpy_loops(rng, threads):
    group = Group(staged, np.zeros(3), np.zeros(3))
    for size in [*SIZES, 100_003]:
        check(staged, rng.random(size), rng.random(2 * size)[::2], group=group)


def random_view(rng, shape, dtype=np.float64, broadcast=True):
    """An array of this shape, transposed, strided, reversed and broadcast at random."""
    order = rng.permutation(len(shape)) if rng.random() < 0.6 else np.arange(len(shape))
    steps = rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    sizes = [1 if broadcast and rng.random() < 0.2 else size for size in shape]
    padded = [sizes[axis] * abs(steps[axis]) + rng.choice([0, 0, 3]) for axis in order]
    whole = random_array(rng, padded, dtype).transpose(np.argsort(order))
    view = whole[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, sizes))]
    return np.broadcast_to(view, shape)


SHAPES = [(5, 3), (3, 700), (700, 3), (40, 33), (1, 90), (4, 1, 70), (6, 7, 8), (3, 5, 140)]
SHAPES += [(2, 3, 2, 3, 2, 3, 2, 3), (2, 5000), (300, 210), (30_000, 2)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_layouts_and_the_order_of_results(shape, rng, threads):
    def function(a, b, c):
        return (a * b + c, c - 1, np.floor_divide(a, b) * 2)

    for dtype in ("f8", "f4", "i2", "u1"):
        group = Group(function, *[np.ones(shape, dtype)] * 3)
        for _ in range(3):
            check(function, *(random_view(rng, shape, dtype) for _ in range(3)), group=group)


def test_empty_arrays_and_single_elements():
    check(mixed, np.zeros((3, 0)), np.zeros((3, 0)))
    check(mixed, np.full((1, 1), 2.0), np.full((1, 1), 3.0))

    def fill(x):
        x[...] = 4.0

    check_writes(fill, np.zeros(3), lambda memory: [memory[1, ...]])


@pytest.mark.parametrize("shape", [(1,), (9,), (5000,), (7, 5), (200, 200), (4, 6, 50)], ids=str)
def test_rolls(shape, rng, threads):
    axes = tuple(range(len(shape)))
    for _ in range(8):
        choices = [0, 0, 1, -1, 3, shape[-1], -1001, 2**40]
        first, second = (rng.choice(choices, len(shape)).tolist() for _ in range(2))

        def function(x, first=first, second=second):
            return np.roll(x, first, axes) - 2 * np.roll(x, second, axes) + x

        check(function, random_array(rng, shape))
        check(function, random_view(rng, shape, np.float32, broadcast=False))


def test_stencil_in_place_with_rolls(rng, threads):
    def step(u, v):
        du = np.roll(u, 1, 0) + np.roll(u, -1, 1) - u * v
        dv = np.roll(v, -1, 0) + np.roll(v, 1, 1) + u * v
        u += 0.1 * du
        v += 0.1 * dv
        return u + v

    check_writes(step, rng.random((2, 200, 200)), list)


OVERLAPS = {
    "identical": lambda m: (m, m),
    "halves": lambda m: (m[: len(m) // 2], m[len(m) // 2 :]),
    "down": lambda m: (m[1:], m[:-1]),
    "up": lambda m: (m[:-1], m[1:]),
    "right": lambda m: (m[:, 1:], m[:, :-1]),
    "reversed": lambda m: (m[::-1, ::-1], m),
    "transposed": lambda m: (m.T, m),
    "interleaved": lambda m: (m[:, ::2], m[:, 1::2]),
    "columns": lambda m: (m[:, 0], m[:, 1]),
    "row_and_column": lambda m: (m[:, 1], m[0]),
    "own_row": lambda m: (m, m[1]),
    "interior": lambda m: (m[1:-1, 1:-1], m[1:-1, 1:-1]),
}


@pytest.mark.parametrize("views", OVERLAPS.values(), ids=OVERLAPS)
@pytest.mark.parametrize("size", [4, 38, 300])
def test_overlapping_writes(views, size, rng, threads):
    def update(target, source):
        target += source * target

    def copy(target, source):
        target[...] = source

    for function, dtype in itertools.product((update, copy), ("f8", "i1")):
        check_writes(function, random_array(rng, (size, size), dtype), views)


def test_store_over_a_load_of_another_dtype(rng):
    def widen(target, source):
        target[...] = source + 1

    check_writes(widen, np.arange(9000), lambda memory: (memory, memory.view("i4")[:9000]))


def test_values_are_forwarded_through_writes(rng):
    def function(a, b, c):
        old = a * 1
        a[...] = b
        y = a * old
        y += c
        c[...] = 0.5
        a *= y
        return y, old, np.power(abs(b), c)

    check_writes(function, random_array(rng, (3, 1000)), list)


def test_one_value_fills_several_outputs(rng):
    def function(a, b):
        b[...] = np.tanh(a)
        return np.tanh(a), np.tanh(a), a + 1, a + 1, +a

    check_writes(function, random_array(rng, (2, 1000)), list)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    unary = [np.tanh, np.exp, np.log, np.sqrt, np.negative, np.floor, lambda x: x.astype("f4")]
    binary = [np.add, np.multiply, np.divide, np.maximum, np.arctan2, np.subtract]
    binary += [lambda a, b: np.where(a < b, a, -a), lambda a, b: a * (b > 0)]

    def function(*values):
        rng, values = np.random.default_rng(seed), list(values)
        for _ in range(40):
            operation = rng.choice(unary + binary)
            picks = rng.integers(0, len(values), 1 if operation in unary else 2)
            values.append(operation(*(values[pick] for pick in picks)))
        return tuple(values[pick] for pick in rng.choice(range(3, 43), 4, replace=False))

    rng = np.random.default_rng(seed)
    size = rng.choice([3, 150, 3000, 20_000])
    check(function, *(random_array(rng, size) for _ in range(3)))


def test_identical_kernels_share_code_while_one_lives():
    def function(a):
        return a * a * a - a * 7

    first, second = Group(function, np.ones(5, "i2")), Group(function, np.ones((9, 9), "i2"))
    first(np.ones(5, "i2")), second(np.ones((9, 9), "i2"))
    assert first.kernel.modules == second.kernel.modules
    module = weakref.ref(*first.kernel.modules)
    RECENT_KERNELS.clear()
    del first
    gc.collect()
    check(function, np.arange(81, dtype="i2").reshape(9, 9), group=second)
    del second
    gc.collect()
    assert module() is None
