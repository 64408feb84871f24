"""NumPy's iterators, and its functions that call the user's code, compile with that code."""

import numpy as np
import pytest
from array_harness import agree, observe, sample

import sot_runtime as sot

M = sample(20, 3)


@pytest.mark.parametrize(
    "source",
    [
        "for i, j in np.ndindex(a.shape):\n a[i, j] += a[i - 1, j]\nreturn a",
        "s = 0\nfor at in np.ndindex(b, 2, 3):\n s += at[0] * a[at[1:]]\nreturn s",
        "for (i, j), x in np.ndenumerate(a.T):\n a[j - 1, i] = x * i\nreturn a",
        "np.apply_along_axis(lambda row, k: row.max() - k, -1, a, b)",
        "np.apply_along_axis(lambda column: column[1:] / column.sum(), 0, a)",
    ],
)
def test_loops_over_elements_and_rows_are_native(source):
    agree(source, M, 5)


@pytest.mark.parametrize(
    "source",
    [
        "a.flat[::4] *= 0.5\na.T.flat[b] = a.flat[[1, 2]].sum()\nreturn a.flat[b], np.sum(a.flat)",
        "s = 0\nfor x in a.T.flat:\n s = s / 2 + x\nreturn s, len(a.flat), list(a.flat)",
    ],
)
def test_flat_is_no_graph_break(source):
    agree(source, M, 5, native=False)


def compare(function, *args, whole=True):
    compiled = sot.jit(function, fullgraph=whole)
    assert observe(compiled, args) == observe(function, args)
    assert sot.stats(compiled).compiles and not sot.stats(compiled).fallbacks


@pytest.mark.parametrize("otypes", [None, "f", [int]])
@pytest.mark.parametrize("first", [-1.0, 1.0])
def test_a_vectorized_function_is_inlined(otypes, first):
    ramp = np.vectorize(lambda x, k, p: 0 if x < 0 else k * x**p, otypes=otypes)
    data = M.copy()
    data[0, 0] = first  # without `otypes`, the first result decides the dtype
    compare(lambda a, k: ramp(a, k, 2), data, np.arange(3))


def test_a_vectorized_function_sees_what_it_would_see():
    def run(a):
        seen.clear()
        noting(a)
        return [np.array(each == "float") for each in seen]

    seen = []
    noting = np.vectorize(lambda x: seen.append(type(x).__name__) or 1.0)
    compare(run, sample(3), whole=False)


@pytest.mark.parametrize(
    "function",
    [
        np.vectorize(lambda x: (x, x > 0)),
        np.vectorize(lambda x: "big" if x > 9 else "small"),
        np.vectorize(lambda x: 1 / (x - x) if type(x) is float else x),
        np.vectorize(lambda x: x + 1, cache=True),
        lambda a: np.apply_along_axis(np.ma.masked_less, 1, a, 0),
        lambda a: np.apply_along_axis(lambda row: row[row > 0], 1, a),
        lambda a: list(np.ndindex(-1)),
    ],
)
def test_other_results_and_errors_are_numpys(function):
    compare(lambda a: function(a), M, whole=False)


def test_a_generators_method_survives_a_result_that_must_be_seen_first():
    def draw(rng, a):
        return rng.choice(np.delete(np.arange(len(a)), rng.poisson(2)), 3, replace=False)

    compare(draw, np.random.default_rng(0), M)
