"""Gradients through control flow, aliasing and containers."""

import sys
from collections import deque

import numpy as np
import pytest
from finite_differences import agrees, mixed
from processes import output_of

import sot_runtime as sot
from sot_runtime._grad import checkpoints

X, Y = np.random.default_rng(0).uniform(0.2, 0.9, (2, 21))
GRID = np.random.default_rng(1).uniform(0.2, 0.9, (18, 19))
PROGRAMS = []


def program(*args):
    return lambda function: (
        PROGRAMS.append(pytest.param(function, args, id=function.__name__)) or function
    )


@program(0.2, X, 40)
def heat(k, u, steps):
    for _ in range(steps):
        u[1:-1] += k * (u[2:] - 2 * u[1:-1] + u[:-2])
    return mixed(u)


@program(GRID, 0.1)
def swapped_buffers(u, c):
    old, new = u.copy(), np.zeros_like(u)
    for step in range(25):
        inner = u[1:-1, 1:-1]
        new[1:-1, 1:-1] = 2 * inner - old[1:-1, 1:-1] + c * (u[2:, 1:-1] + u[1:-1, :-2] - 2 * inner)
        new[3, 4] += np.sin(c * step)
        old, u, new = u, new, old
    return mixed(u)


@program(GRID, 0.3)
def gauss_seidel(u, w):
    for _ in range(20):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] += w * (u[i - 1, j] * u[i, j + 1] - u[i, j])
    return mixed(u)


@program(2.0)
def until_it_converges(a):
    root = a
    while abs(root * root - a) > 1e-13:
        root = (root + a / root) / 2
    return root


@program(X, Y)
def breaks_and_returns(x, y):
    total = 0
    for i in range(len(x)):
        if x[i] < 0.3:
            continue
        for j in range(i):
            if y[j] > 0.85:
                break
            total += x[i] * y[j] if j % 2 else -x[j]
            if total > 9:
                return total * x[0]
        else:
            total *= y[i]
    return total + 0.0


@program(X, Y)
def branches_on_arrays(x, y):
    for step in range(30):
        if x.sum() > y.sum():
            x = x * y + 0.1
        elif step % 3:
            y[::2] *= x[::2]
        else:
            x, y = np.sqrt(x), np.tanh(y + x)
    return mixed(x + y)


@program(X)
def shrinking_and_growing(x):
    while len(x) > 3:
        x = np.cos(x[1:] * x[:-1]) + x[1:] / 2
    for _ in range(20):
        x = np.concatenate([x, np.sin(x[-2:])])[1:]
    return mixed(x)


@program(X)
def data_dependent_sizes(x):
    total = 0.0
    for level in np.linspace(0.1, 0.8, 20):
        kept = x[x > level]
        total += (kept**2).sum() * kept.mean()
    return total


@program(GRID, X)
def two_names_for_one_row(a, x):
    row = a[0]
    for i in range(20):
        row *= 1 + x[i] * a[1]
        row = a[i % 5] if x[i] > 0.5 else a[1].copy() / 9
        a /= a.max()
    return mixed(a) + row.sum()


@program(X, 0.3)
def history(u, rate):
    states, peaks = [], []
    for _ in range(40):  # too many to unroll
        u = u - rate * u * u
        states.append(u)
        peaks.append(u.max())
    return mixed(np.array(states)) + sum(peaks) + np.array(peaks)[3] * states[4][2] + max(peaks)


@program(X, 0.3)
def history_of_one_array(u, rate):
    states = []
    for _ in range(40):
        u *= 1 - rate * u
        states.append(u)
        states[len(states) // 2][0] += rate
    return mixed(np.stack(states))


@program(X)
def python_containers(x):
    table, queue = {}, deque()
    for i in range(len(x)):
        table[i % 7] = table.get(i % 7, 1.0) * x[i]
        queue.append((x[i] ** 2, i))
        if len(queue) > 3:
            table[0] += queue.popleft()[0]
    return sum(table.values()) + sorted(table.values())[2]


@program({"w": [GRID, GRID.T / 9], "b": (X[:19], 0.4)}, X[:18])
def nested_arguments(params, x):
    hidden = np.tanh(x @ params["w"][0] / 9 + params["b"][0])
    return mixed(hidden @ params["w"][1] * params["b"][1])


@program(X, 0.05)
def written_history(u, rate):
    out = np.zeros((40, len(u)))
    readings = []
    for step in range(40):
        before = u.copy()
        u[1:] = before[1:] - rate * before[1:] * (before[1:] - before[:-1])
        out[step] = u
        readings.append(u[5] * rate)
    return mixed(out) + np.array(readings) @ out[:, 2]


@program(X, 0.1)
def shots_around_steps(speed, dt):
    misfit = 0.0
    for shot in range(18):
        u = np.zeros(len(speed))
        u[shot] = 1.0
        for _ in range(25):
            u += dt * speed * (np.roll(u, 1) - u)
        misfit += (u * u).sum()
    return misfit


@program(GRID[:, :18] / 18, X[:18])
def calls_in_a_loop(a, x):
    for _ in range(20):
        x = np.tanh(np.einsum("ij,j->i", a, x)) + 0.1
        a[0] *= 0.99
        x[0] = np.median(x)
    return mixed(x)


@program(X, [0.1 + i / 900 for i in range(40)])
def list_of_steps(u, steps):
    for dt in steps:
        u = u - dt * np.sin(u)
    return mixed(u)


class Spring:
    def __init__(self, stiffness):
        self.stiffness, self.x, self.v = stiffness, 1.0, 0.0

    def states(self, count):
        for _ in range(count):
            self.v -= 0.05 * self.stiffness * self.x
            self.x += 0.05 * self.v
            yield self.x


@program(1.3)
def objects_and_generators(k):
    return sum(x * x for x in Spring(k).states(50))


@program(X)
def discarded_infinities(x):
    total = np.where(x > 0.5, np.log(x - 0.5), 0.0).sum()
    for a in x:
        for b in x:
            distance = np.sqrt((a - b) ** 2)
            if distance > 0:
                total += distance
    return total


@pytest.mark.parametrize(("function", "args"), PROGRAMS)
def test_programs(function, args):
    agrees(function, *args, step=1e-6)


@pytest.mark.parametrize(("function", "args"), PROGRAMS)
def test_programs_with_a_checkpoint_every_few_trips(function, args, monkeypatch):
    monkeypatch.setattr(checkpoints, "SHORTEST_STRETCH", 200)
    anew = type(function)(function.__code__.replace(), function.__globals__)
    agrees(anew, *args, step=1e-6)


def noisy(drift, spread, u, rng, steps):
    for _ in range(steps):
        u = u + drift * u * rng.normal(drift, spread, len(u)) + rng.uniform(drift, spread)
        u *= 1 - rng.exponential(spread) / 9
    return mixed(u)


@pytest.mark.parametrize("steps", [5, 3000])
def test_draws_are_made_once_and_held_fixed(steps):
    args = 0.01, 0.2, X, np.random.default_rng(3), steps
    agrees(noisy, *args, argnums=(0, 1, 2), step=1e-6)
    ours, theirs = np.random.default_rng(3), np.random.default_rng(3)
    sot.grad(noisy)(0.01, 0.2, X, ours, steps)
    noisy(0.01, 0.2, X, theirs, steps)
    assert ours.random() == theirs.random()


LONG_LOOP = """
    import pathlib, re, numpy as np, sot_runtime as sot

    def heat(k, u, steps):
        for _ in range(steps):
            u[1:-1] += k * (u[2:] - 2 * u[1:-1] + u[:-2])
        return (u * u).sum()

    def peak():
        status = pathlib.Path("/proc/self/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", status)[1])

    u = np.sin(np.linspace(0, 90, 8000))
    sot.grad(heat)(0.2, u.copy(), 100)
    pathlib.Path("/proc/self/clear_refs").write_text("5")
    before, slope = peak(), sot.grad(heat)(0.2, u.copy(), 10_000)
    print((peak() - before) / (10_000 * u.nbytes))
    print(slope * 2e-5 / (heat(0.2 + 1e-5, u.copy(), 10_000) - heat(0.2 - 1e-5, u, 10_000)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_a_long_loop_keeps_far_less_than_every_step():
    share, ratio = map(float, output_of(LONG_LOOP).split())
    assert share < 0.1 and ratio == pytest.approx(1, abs=1e-6)


def test_writes_to_arguments_happen_once():
    ours, theirs = X.copy(), X.copy()
    sot.grad(heat, (0, 1))(0.2, ours, 5000)
    heat(0.2, theirs, 5000)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "function", [heat, branches_on_arrays, until_it_converges, shots_around_steps]
)
def test_second_derivatives(function):
    args = next(each.values[1] for each in PROGRAMS if each.values[0] is function)
    agrees(lambda *given: mixed(sot.grad(function)(*given)), *args, step=1e-5)


def test_a_second_derivative_through_objects_is_refused():
    with pytest.raises(
        sot.GraphBreakError, match=r"test_programs.py:\d+ .* gradient of a gradient"
    ):
        sot.grad(lambda rate: sot.grad(history, 1)(X, rate))(0.3)
