"""Loops: what stays on the device, CUDA graphs, and scalar loops."""

import math

import numpy as np
import pytest
from gpu_harness import LAST_BITS, compare, work_on_cpu

import sot_runtime as sot

rng = np.random.default_rng(9)


def diffuse(u, source, steps):
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] = 0.25 * around + source


def leapfrog(u, steps):
    previous = u * 0.5
    for _ in range(steps):
        previous, u = u, np.roll(u, 1) + np.roll(u, -1) - previous
    return previous, u


def test_a_long_stencil_copies_each_array_at_most_once_each_way(gpu):
    u, source = rng.random((40, 50)), rng.random((38, 48))
    compare(diffuse, u, source, 100)
    assert sorted(gpu.uploads) == [source.nbytes, u.nbytes]
    assert gpu.downloads == [u.nbytes]


@pytest.mark.parametrize("steps", [0, 1, 7, 100, 101, 3001])
def test_trips_that_repeat_become_a_graph(gpu, steps):
    compare(leapfrog, rng.integers(0, 9, 40), steps)
    assert gpu.launches < 70
    assert gpu.graph_launches or steps < 100


def test_a_graph_stops_where_the_path_changes(gpu):
    def logged(u, v, steps):
        totals = []
        for step in range(steps):
            u, v = v, u
            u += np.roll(u, 3) ^ v
            if step % 60 == 59:
                totals.append(u.sum())
        return totals, step

    compare(logged, rng.integers(0, 99, 64), rng.integers(0, 99, 64), 150)
    assert gpu.graph_launches and len(gpu.uploads) == 2


def test_launches_that_depend_on_the_counter_are_not_replayed(gpu):
    def varying(u, rows):
        for step in range(len(rows)):
            u += step // 30
        for step in range(len(rows)):
            rows[step // 30] += u

    compare(varying, np.zeros(40), np.zeros((70, 40)))
    assert (gpu.launches, gpu.graph_launches) == (140, 0)


def escape_times(out, xs, ys, limit):
    for i in range(len(ys)):
        for j in range(len(xs)):
            x, y, count = 0.0, 0.0, 0
            while x * x + y * y <= 4 and count < limit:
                x, y = x * x - y * y + xs[j], 2 * x * y + ys[i]
                count += 1
            out[i][j] = count % 7 - count // 3


def test_a_nest_of_independent_loops_is_one_launch(gpu):
    xs, ys = np.linspace(-2, 1, 300), np.linspace(-1, 1, 20)
    compare(escape_times, np.zeros((20, 300), np.int32), xs, ys, 30)
    assert gpu.launches == 1


def test_independent_loops_inside_a_dependent_one(gpu):
    def smooth(a, b, steps):
        for _ in range(steps):
            for i in range(len(a) - 2, 0, -1):
                b[i] = max(a[i - 1], a[i + 1]) / 2 + math.exp(-abs(a[i])) + i**2 % 3
            a, b = b, a

    compare(smooth, rng.random(2000), np.zeros(2000), 20, last_bits=LAST_BITS)
    assert (gpu.launches, len(gpu.uploads)) == (20, 2)


def running_total(a, b):
    for i in range(1, len(a)):
        a[i] = a[i - 1] + b[i]


def shifted_copy(a, b):
    for i in range(len(a) - 1):
        a[i + 1] = b[i] + 1


def wrapping(a, b):
    for i in range(-len(a), len(a)):
        a[i] = a[i] * 2 + i


def until_large(a, b):
    for i in range(len(a)):
        if b[i] > 0.99:
            break
        a[i] = 0


@pytest.mark.parametrize("loop", [running_total, shifted_copy, wrapping, until_large])
def test_trips_that_depend_on_each_other_run_in_order_on_the_cpu(gpu, loop):
    def on_one_array(a):
        a *= 1.0
        loop(a, a[:])
        return a + 1

    compiled = compare(on_one_array, rng.random(3000), cpu=True)
    (why,) = work_on_cpu(compiled)
    assert "trips depend on each other" in why and not sot.stats(compiled).side_exits


def test_a_failing_trip_leaves_the_later_ones_undone(gpu):
    def roots(a):
        for i in range(len(a)):
            a[i] = math.sqrt(a[i])

    a = np.full(2000, 4.0)
    a[700] = -1
    with pytest.raises(ValueError, match=r"math domain error|nonnegative"):
        sot.jit(roots, device="cuda")(a)
    assert gpu.launches == 1
    assert (a[:700] == 2).all() and (a[701:] == 4).all()
