import numpy as np
import pytest
from array_harness import DTYPES, agree, function_of, observe, sample

import sot_runtime as sot

V, M, T = sample(40), sample(20, 30), sample(3, 4, 5)
AT = np.array([2, -1, 0, 2, 1])
GRID = np.array([[0, 2], [-1, 2], [1, 0]])
LONG = np.random.default_rng(0).integers(-40, 40, 200_000)
SORTED, ODD = np.sort(V), np.array([np.nan, -np.inf, np.inf, 0.0, -0.0, 1e3, *V[:9]])

NATIVE = [
    ("a[b], a[c], a[[1, 0]], a[b[::-1]], a[b[:0]]", V[::-1], AT, GRID.astype("i2")),
    ("a[b]", V, LONG),
    ("a[b], a[:, b], a[b, b], a[b, 1], a[1:, c], a[b[:, None], b]", M, AT, GRID),
    ("a[b], a[:, b]", M.T, AT),
    ("a[b, :, b], a[:, b, b], a[1, :, b], a[..., b], a[None, b, None], a[:, 1, c]", T, AT, GRID),
    ("a[b, ..., b, 0], a[:, b, ..., b], a[:, b, None, b]", T, AT),
    ("a[a > 0], a[a[:, 0] > 0], a[:, a[0] > 0], a[a > 1e9], a.T[a.T > 0]", M),
    ("a[a[..., 0] > 0], a[1, a[0] > 0], a[[True, False, True], 1:]", T),
    ("np.take(a, b), a.take(c, axis=1), a.take(b, 0), a.take(1, 1), a.take(-1)", M, AT, GRID),
    ("np.nonzero(a > 0), a[0].nonzero(), np.flatnonzero(a.T > 9), np.argwhere(a > 0)", T),
    ("np.flatnonzero(a), np.argwhere(a[:0])", LONG),
    ("a[b] = c", V, AT, sample(5)),
    ("a[b] = 3\na[c] += 1.5", V, AT, GRID),
    ("a[b] = [1, 2]\na[b + 5] = c", V, GRID, sample(3, 2, dtype="i4")),
    ("a[:, b] = c\na[b, b] = 0\na[b + 3] = c[0, 0]", M, AT, sample(20, 1)),
    ("a[b, :, b] = c\na[:, d] = c[0, 0]", T, AT, sample(5, 4), GRID),
    ("a[[0, 1]] = a[[1, 0]]", M),
    ("m = a > 0\na[m] = b[m] * 2\na[~m] -= 1", M, M + 1),
    ("a[a > 0] = 0\na[a[:, 0] < 0] = 1", M.T),
    ("return np.add.at(a, b, c)", V, LONG, sample(200_000)),
    ("np.subtract.at(a, (b, b), 1); np.multiply.at(a, b, c); return", M, AT, sample(30)),
    ("np.maximum.at(a, b, c); np.minimum.at(a, b + 1, c); return", V.astype("i8"), AT, AT * 9),
    ("np.bincount(a), np.bincount(a, b), np.bincount(a, minlength=c)", abs(AT), sample(5), 9),
    ("np.bincount(a, a, 3), np.bincount(a[:0], minlength=2)", abs(LONG).astype("u1")),
    ("np.searchsorted(a, b), a.searchsorted(b, side='right'), a.searchsorted(3)", SORTED, ODD),
    ("np.searchsorted(a, b), np.searchsorted(a[:0], 1.5)", np.sort(ODD), M.T),
    ("np.searchsorted(a, b, 'right'), np.searchsorted(a, 0.5)", np.sort(AT), GRID.astype("i1")),
    ("np.interp(a, b, c), np.interp(2, b, c), np.interp(a, b, c, -1, right=2)", M, SORTED, V),
    (
        "np.interp(a, b, c), np.interp(a, [0], [2]), np.interp(a, [0, 1], c[1:3])",
        ODD,
        SORTED[:15],
        ODD,
    ),
    ("np.interp(a, b, b * b)", M, V),
]

LEFT_TO_NUMPY = [
    ("a[b]", V, np.array([0, 40])),
    ("a[b]", V, np.append(LONG, -41)),
    ("a[b]", V, V),
    ("a[b]", V, V[1:] > 0),
    ("a[b, b]", V, AT),
    ("a[b, b[1:]]", M, AT),
    ("a[b], a[:, c]", T.T, AT, GRID.T),
    ("a[True, b], a[[]]", V, AT),
    ("a[0] = 5\na[b] = 1\na[1] = 6", V, np.array([2, 3, 40])),
    ("a[b] = c", V, AT, sample(4)),
    ("a[b] = 300", V.astype("u1"), AT),
    ("a[b] = a[:5]", V, AT),
    ("a[a > 0] = b", M, M),
    ("a[b[::-1], b[::-1]] = c[::-1]", M, AT, sample(5)),
    ("a[b] = 1", np.broadcast_to(V, 40), AT),
    ("return np.add.at(a, b, 1)", V, np.array([0, 40])),
    ("return np.add.at(a, b, 0.1)", V.astype("f4"), AT),
    ("return np.add.at(a, b, 1e308)", V, AT),
    ("return np.add.at(a, b, 1e308)", V, LONG),
    ("np.bincount(a)", AT),
    ("np.bincount(a, b)", abs(AT), V),
    ("np.bincount(a[:0], a[:0])", AT),
    ("np.searchsorted(a, 1)", M),
    ("np.interp(1, a[:0], a[:0])", V),
    ("np.interp(1, a, a[1:])", V),
]


@pytest.mark.parametrize("case", NATIVE, ids=lambda case: case[0])
def test_a_rule_gives_what_numpy_gives(case):
    agree(*case)


@pytest.mark.parametrize("case", LEFT_TO_NUMPY, ids=lambda case: case[0])
def test_what_is_beyond_a_rule_is_left_to_numpy(case):
    agree(*case, native=False)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_read_and_written(dtype):
    update = "" if dtype == "?" else "np.add.at(a, b, c)\n"
    source = f"x = a[b], a[b, b], a[0].nonzero()\n{update}a[b + 3] = c\nreturn x"
    agree(source, sample(8, 6, dtype=dtype), AT, sample(6, dtype=dtype))


def test_a_size_that_is_data_neither_exits_nor_recompiles():
    source = "x = a[a > b]\nreturn x * a[a > b], len(x), np.concatenate([x, a])"
    compiled = agree(source, V, 0.0)
    for limit in (1e9, SORTED[-2].item(), -1e9):
        assert observe(compiled, (V, limit)) == observe(function_of(source), (V, limit))
    assert (sot.stats(compiled).compiles, sot.stats(compiled).side_exits) == (1, 0)
