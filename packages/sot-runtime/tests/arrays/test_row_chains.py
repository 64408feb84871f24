"""Successive groups that run together, a block of rows at a time."""

import random
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from array_harness import agree, function_of, observe, sample

import sot_runtime as sot
from sot_runtime._lower import host
from sot_runtime._native import _machine

ROWS, COLUMNS = 2311, 67  # enough for several blocks on each of three threads

CHAINS = {
    "softmax": "e = np.exp(a - a.max(1, keepdims=True))\nreturn e / e.sum(1, keepdims=True)",
    "layer norm": "(a - a.mean(1)[:, None]) / np.sqrt(a.var(1, keepdims=True) + 1e-5) * b[0]",
    "in place": "e = a * a\ne -= e.min(1, keepdims=True)\ne /= e.sum(1)[:, None]\nreturn e",
    "later rows": "t = a * b\nu = t[2:] - t[:-2]\nreturn u[1:, 1:] * u[:-1, :-1]",
    "kept with later rows": "t = a * b\ns = np.sin(t[1:] + t[:-1])\nreturn t, s, s[1:] - s[:-1]",
    "kept totals": "s = (a * b).sum(1)\nreturn s, s[3:] - s[:-3]",
    "padded": "p = np.pad(a * 2, 1)\nreturn p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:]",
    "stacked": "s = np.stack([a + b, a * b], axis=-1)\nreturn (s * s).sum(-1), s.max(1)",
    "one axis": "t = a.ravel() * 3\nreturn np.diff(t, 2) * t[1:-1]",
    "rolled": "t = a - b\nu = np.roll(t, 2, 1) + np.roll(a, 5, 0)\nreturn np.roll(u, 1, 0) + t",
    "rows out of line": "t = a + b\nreturn t[::-1] * t, t[::2] + 1, t - t[7], t.T * 2",
    "across rows": "t = a * b\nu = t[1:] - t[:-1]\nreturn u * 2 - u[:, ::-1].max(0), t.sum()",
    "stored elsewhere": "t = a * a\nb[1:] = t[1:] - t[:-1]",
    "stored over its source": "t = a * a\na[1:-1] = t[2:] - t[:-2]",
    "gathered": "i = (a * 3).astype(int)\nt = b.ravel()\nreturn t[i] * a - t[i + 1]",
    "gathered from a grid": (
        "i, j = a.astype(int), (b / 9).astype(int)\nreturn (a > 0)[i, j], b[i, j] * 2"
    ),
    "gathered and stored": "i = (a * 3).astype(int)\nb[:] = b[:, 0][i] + 1",
    "a view escapes": "t = a * b\nv = t[:, 1:]\nreturn v, v * t[:, :-1]",
}


@pytest.fixture(params=[1, 3], ids=lambda count: f"{count}threads")
def threads(request):
    before = _machine.get_threads()
    _machine.set_threads(request.param)
    yield
    _machine.set_threads(before)


def grids(rows=ROWS, columns=COLUMNS, dtype="f8"):
    return [sample(rows, columns, dtype=dtype, seed=seed) for seed in (0, 1)]


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_gives_numpys_result(name, threads):
    with mock.patch.object(host, "lower_step", wraps=host.lower_step) as lower_step:
        compiled = agree(CHAINS[name], *grids())
    assert lower_step.call_count >= 2
    for args in grids(400, 40), grids(ROWS + 500, 33):
        assert observe(compiled, args) == observe(function_of(CHAINS[name]), args)


def test_steps_warn_once_each_and_in_order(threads):
    a, b = grids()
    a[-1, 3], b[5, 5] = 0, 1e300
    source = "t = 1 / a\nu = t[1:] * b[:-1] * b[:-1]\nreturn np.log(u[:, 1:]) + t[1:, 1:]"
    assert len(observe(agree(source, a, b), (a, b))[2]) == 3


def test_a_step_that_refuses_takes_back_the_warnings_and_stores_of_all(threads):
    a, b = grids()
    a[0, 0], a[-1, :2] = 0, 1e-308
    source = "t = 1 / a\ns = t.sum(1, keepdims=True)\nb[:] = t - s"
    assert sot.stats(agree(source, a, b, native=False)).side_exits == 1
    with np.errstate(all="raise"):
        agree(source, a, b, native=False)


def test_an_index_out_of_range_raises_before_any_store(threads):
    a, b = grids()
    a[-1, -1] = 1e6
    compiled = agree(CHAINS["gathered and stored"], a, b, native=False)
    assert observe(compiled, (a, b))[0].cls is IndexError


def test_temporaries_take_no_memory_of_their_own():
    script = """
import resource, numpy as np, sot_runtime as sot
@sot.jit(fullgraph=True)
def spread(x, y):
    d = x[:, None] - y
    return np.abs(d - d.max(1, keepdims=True)).sum(1)
spread(np.ones(500), np.ones(500))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert spread(np.ones(10_000), np.arange(2000.0))[-1] == 1999 * 1000
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert int(run.stdout) < 40_000  # KiB, against 160 MB for `d`


def random_chain(rng):
    """Each array is `lost` rows shorter than the arguments."""
    arrays, lines = [("a", 0), ("b", 0)], []
    for number in range(rng.randint(3, 7)):
        (x, x_lost), (y, y_lost) = rng.choice(arrays[-2:]), rng.choice(arrays)
        lost = max(x_lost, y_lost) + rng.choice([0, 0, 1, 3])

        def cut(name, spare):
            top = rng.randint(0, spare)
            return f"{name}[{top}:{top - spare or None}]" if spare else name

        x, y, name = cut(x, lost - x_lost), cut(y, lost - y_lost), f"t{number}"
        forms = [
            f"{x} - {y}",
            f"np.tanh({x}) * {y}[:, ::-1]",
            f"{x} + {y}.{rng.choice(['sum', 'max', 'mean'])}(1, keepdims=True)",
            f"np.pad({x}, ((1, 1), (0, 0)))[{rng.choice(['2:', ':-2'])}] + {y}",
            f"np.roll({x}, 3, {rng.choice([0, 1, 1])}) - {y}",
            f"np.stack([{x}, {y}], 1).sum(1)",
            f"{x} * 0.5\n{name}[{rng.choice([':', '1:', ':, 2:', ':-2'])}] += 1\n{name} -= {y}",
        ]
        lines.append(f"{name} = {rng.choice(forms)}")
        arrays.append((name, lost))
    if rng.random() < 0.3:
        lines.append(f"{rng.choice('abc')}[{lost}:] = {name}")
    kept = [name for name, _ in arrays[2:-1] if rng.random() < 0.2]
    return "\n".join([*lines, f"return {', '.join([name, *kept])}"])


@pytest.mark.parametrize("seed", range(6))
def test_random_chains(seed, threads):
    rng = random.Random(seed)
    columns = rng.choice([3, 20, 150])
    a, b = grids(160_000 // columns, columns, rng.choice(["f4", "f8"]))
    agree(random_chain(rng), a, b, np.zeros_like(a))
