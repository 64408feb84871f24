"""Groups over short slices inside loops, against NumPy to the bit."""

import numpy as np
import pytest
from array_harness import agree, observe, sample

import sot_runtime as sot
from sot_runtime._lower import short
from sot_runtime._lower.kernels import kernel


@pytest.fixture
def written(monkeypatch):
    """The kinds of kernel that get code meanwhile, in order."""
    kinds = []

    def spy(module, name, kind):
        write = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: kinds.append(kind) or write(*args))

    spy(short, "write_short_module", "short")
    spy(kernel, "write_tile_module", "tile")
    return kinds


def for_each_length(*lines):
    """A loop in which `n` grows, and which keeps what the last line gives."""
    *statements, last = lines
    body = "".join(f"\n {line}" for line in (*statements, f"seen.append(({last}))"))
    return f"seen = []\nfor n in range(2, len(a) - 2):{body}\nreturn seen"


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize(
    "lines",
    [
        ("a[n, :n] -= b[0, n] * a[0, :n]", "a[1 : n + 1, n] += a[:n, n]", "b[n, n:0:-1] > 0"),
        ("(a[n, :n] * b[n, 2 : n + 2]).sum(), a[:n, 1].max(), (b[n, :n] > 30).any()",),
        ("w = a[:n, 1:20] + b[:n, :1]", "w.sum(axis=0), w.min(axis=1, keepdims=True), w.sum()"),
        ("x = a[:n, :17]", "np.roll(x, 2 - n, 0) - np.roll(x, 1, 1), np.roll(b[:n, 0], -1)"),
    ],
    ids=["stores", "totals", "rows", "rolls"],
)
def test_short_groups_need_no_launch(lines, dtype, written):
    arrays = sample(40, 40, dtype=dtype), sample(40, 40, dtype=dtype, seed=1)
    compiled = agree(for_each_length(*lines), *arrays, native=False)
    assert not sot.stats(compiled).side_exits
    assert set(written) == {"short"}


def test_numpys_loops_run_between_the_stages(written):
    lines = (
        "x = np.tanh(a[:n] / 9) * np.exp(b[: 2 * n : 2] / 9)",
        "np.sin(x), abs(x) ** 2.5",
    )
    agree(for_each_length(*lines), sample(30), sample(60), native=False)
    assert set(written) == {"short"}


def test_lanes_beyond_a_row_raise_no_flag(written):
    ones = np.ones(30)
    agree(for_each_length("np.log(a[:n]) / b[:n]"), ones, ones, native=False)
    assert written == ["short"]


@pytest.mark.parametrize("mode", ["warn", "raise"])
def test_a_float_error_comes_before_any_store(mode):
    divisors = np.where(np.arange(30) == 11, 0.0, 2.0)
    with np.errstate(all=mode):
        agree(for_each_length("a[:n] /= b[:n]", "a[:n].sum()"), sample(30), divisors, native=False)


def test_infinities_are_no_errors(written):
    distances = np.where(sample(30) > 0, np.inf, 1.0)
    source = for_each_length("a[:n] = np.minimum(a[:n], a[n] + b[:n])", "n")
    agree(source, distances, distances[::-1].copy(), native=False)
    assert written == ["short"]


def test_other_layouts_and_long_slices_keep_numpys_results():
    source = for_each_length("a[:n] * b[:n], np.exp(b[:n] / 50)")
    compiled = agree(source, sample(20, 300)[:, :20], sample(20, 300)[:, :20], native=False)
    for pick in (np.s_[:, :280], np.s_[::-1, :30], np.s_[:, 40:0:-2], np.s_[:, ::9]):
        for order in "CF":
            arrays = [sample(20, 300, seed=seed).copy(order)[pick] for seed in (1, 2)]
            assert observe(compiled, arrays) == observe(compiled.__wrapped__, arrays)


def test_a_group_outside_loops_waits_until_it_is_hot(written):
    compiled, x = sot.jit(lambda x: x * 2 + 1), sample(50)
    compiled(x)
    assert written == ["tile"]
    for _ in range(300):
        assert np.array_equal(compiled(x), x * 2 + 1)
    assert written == ["tile", "short"]
