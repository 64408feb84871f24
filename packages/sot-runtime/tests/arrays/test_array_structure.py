from functools import partial

import numpy as np
import pytest
from array_harness import DTYPES, agree, function_of, observe, sample

from sot_runtime._native import _machine

V, W, M, N, T = sample(5), sample(40), sample(3, 4), sample(20, 30), sample(2, 3, 4)
EMPTY = sample(0)

NATIVE = [
    ("np.concatenate([a, b, [1, 2]])", V, W[::-2]),
    ("np.concatenate((a, b), axis=-1)", N, sample(20, 1, dtype="i4")),
    ("np.concatenate((a, b), None)", M.T, EMPTY),
    ("np.concatenate((a, b))", N, sample(30, 20).T),
    ("np.stack([a, a * 2], axis=-1), np.stack((b, b)), np.stack([b[0], 2])", N, V),
    ("np.vstack([a, a[0]]), np.hstack([a, a]), np.hstack([1, b, 2.5])", M, V.astype("f4")),
    ("np.column_stack([a, b]), np.append(a, 1), np.append(b, b, axis=0)", W, sample(40, 2)),
    ("np.dstack([a, a]), np.dstack((b, b * 2))", M, W),
    ("np.r_[0, a, 2.5, [1, 2]], np.r_[a, 1]", V.astype("f4")),
    ("np.split(a, 4), np.split(b, [1, -1], axis=1), np.array_split(a, 3)", W, M),
    ("np.pad(a, 1), np.pad(b, (0, 2), constant_values=2.5)", N, V.astype("i2")),
    ("np.pad(a, ((1, 2), (3, 0)), 'edge'), np.pad(a, 2, mode='wrap')", M),
    ("np.pad(a, b, 'reflect'), np.pad(a, (b + 1, 0), 'symmetric')", W, 39),
    ("np.pad(a, b, 'reflect'), np.pad(a, b, 'wrap')", M, 0),
    ("np.tile(a, 2), np.tile(a, (2, 1, 3)), np.tile(b, c), np.tile(b, 0)", M, W, 3),
    ("np.repeat(a, 2), a.repeat(b, axis=1), np.repeat(2.5, b)", M.T, 3),
    ("np.flip(a), np.flip(a, (0, 2)), np.flipud(a), np.fliplr(a)", T),
    ("a.flatten(), a.T.flatten(), a.T.ravel(), a[:, ::2].ravel(), a[:, :].ravel()", N),
    ("a.ravel(), np.ascontiguousarray(a), np.ascontiguousarray(a[::-1])", W[::-1]),
    ("np.ascontiguousarray(a), np.ascontiguousarray(a.T), np.ascontiguousarray(a[:, 1:])", M),
    (
        "a.reshape(-1), a.reshape(3, 2, 2), a.reshape(2, -1), a.T.reshape(2, 2, 3)",
        sample(3, 8)[:, ::2],
    ),
    (
        "a.reshape(-1), a.reshape(3, 1, 2, 2), a.reshape(2, 6), a.reshape(1, 12)",
        sample(3, 8)[:, :4],
    ),
    ("a.squeeze(), np.squeeze(a, 0), b.squeeze()", sample(1, 20, 1), M),
    ("np.expand_dims(a, (0, -1)), np.atleast_2d(a[0, 0]), np.atleast_1d(a[0, 0, 0])", T),
    ("a.swapaxes(0, -1), np.moveaxis(a, 0, -1), np.moveaxis(a, [0, 1], [2, 0])", T),
    ("np.broadcast_to(a, (b, 5)), np.broadcast_to(a, (b, 5)) + 1, np.broadcast_to(2, 3)", V, 20),
    ("a.diagonal(), np.diagonal(a, b), np.diagonal(a, 9), np.diagonal(c, 1, 2, 0)", M, -1, T),
    ("np.diag(a), np.diag(a, -2), np.diag(b)", V, N),
    ("windows(a, c), windows(b, (2, 3)), windows(b, 2, axis=0) * 2", W, M, 4),
    ("np.meshgrid(a, b), np.meshgrid(a, b, [1, 2], indexing='ij')", V, W.astype("i4")),
    ("np.roll(a, 3), np.roll(a.T, b)", N, -47),
    ("np.eye(3), np.eye(a, 4, k=-1, dtype=int), np.identity(a), np.eye(2, k=b)", 20, 5),
    ("np.arange(a), np.arange(3, a, b), np.arange(a, 0, -b), np.arange(a, 3), np.arange(1)", 40, 7),
    ("np.arange(a, dtype=np.float32), np.arange(a, dtype='u1')", 300),
    (
        "np.arange(a, b, c), np.arange(b), np.arange(-0.0, 1, 0.3), np.arange(b, a, c)",
        0.1,
        7.3,
        0.1,
    ),
    (
        "np.linspace(a, b, c), np.linspace(0, 1), np.linspace(a, 3, 4, endpoint=False)",
        0.1,
        -7.3,
        33,
    ),
    ("np.array([a, a * 2]), np.array([[1, b], [2.5, 0]])", W, 3),
]

# NumPy raises or warns here, or takes a path that has no rule.
LEFT_TO_NUMPY = [
    ("np.concatenate([a, b])", M, N),
    ("np.concatenate([a, b])", M, V),
    ("np.concatenate([a, a], 2)", M),
    ("np.tile(a, 1), np.pad(a, 1, 'median')", M.T),
    ("np.concatenate([a[2:], a[:2]], out=a)", V),
    ("np.concatenate([a, a], dtype=int)", V),
    ("np.repeat(a, b)", V, np.array([1, 2, -1, 0, 0])),
    ("np.repeat(a, b)", V, np.array([1, 2])),
    ("np.unravel_index(a, (2, 3))", 6),
    ("np.copyto(a, b)", V.astype("i4"), 1.5),
    ("np.copyto(a, b)", V.astype("u1"), 300),
    ("np.fill_diagonal(a, a[::-1, 0]), np.putmask(a, a > 0, a[0])", sample(3, 3)),
    ("np.where(a > 0, 300, np.uint8(a)), np.array(np.int64(300) + a, 'u1')", 1),
    ("x = np.asarray(a)\ny = x\nx += 1\nreturn x, y, x is y, x * 2**62, x / 0", 3),
    ("np.concatenate([])",),
    ("np.stack([a, a[:1]])", W),
    ("np.vstack([a[a > 0], a[a > 10]])", W),
    ("np.r_[a, 300]", V.astype("u1")),
    ("np.split(a, 3)", W),
    ("np.pad(a, -1)", V),
    ("np.pad(a, 7, 'reflect'), np.pad(a, 7, 'wrap')", V),
    ("np.pad(a, 1, 'edge')", EMPTY),
    ("np.pad(a, 1, 'edge', constant_values=1)", V),
    ("np.pad(a, 1, constant_values=b)", V.astype("u1"), -1),
    ("np.repeat(a, b)", V, -1),
    ("a.reshape(b, 2)", W[::2], -1),
    ("a.reshape(3, -1)", W),
    ("a.squeeze(0)", M),
    ("np.flip(a, (0, 0))", M),
    ("np.broadcast_to(a, (2, 4))", V),
    ("x = np.broadcast_to(a * 2, (2, 5))\nx[0] = 1", V),
    ("x = (a * 2).diagonal()\nx[0] = 1", M),
    ("windows(a, 6)", V),
    ("np.eye(a)", -1),
    ("np.arange(0, 5, a)", 0),
    ("np.arange(a)", np.nan),
    ("np.arange(0, a, 1e300)", 1e-300),
    ("np.linspace(a, a, 3), np.linspace(0, 1, 1), np.linspace(0, np.inf, 3)", 2.0),
]


@pytest.mark.parametrize("case", NATIVE, ids=lambda case: case[0])
def test_a_rule_gives_what_numpy_gives(case):
    agree(*case)


@pytest.mark.parametrize("case", LEFT_TO_NUMPY, ids=lambda case: case[0])
def test_what_is_beyond_a_rule_is_left_to_numpy(case):
    agree(*case, native=False)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_item_size_is_joined_and_copied(dtype):
    source = "np.concatenate([a, b]), a[::2].ravel(), np.pad(a, 1)"
    agree(source, sample(6, dtype=dtype), sample(3, dtype="i1"))


def test_a_reshaped_view_is_written_through_and_a_copy_is_not():
    agree("a[:, ::2].reshape(-1)[1] = 7\na[:, :3].reshape(-1)[0] = 8\nreturn a * 2", M)


@pytest.mark.parametrize(
    ("item", "joins", "native"),
    [
        ("a[i] * 2", "np.array(x), np.asarray(x, float)", True),
        ("i", "np.array(x), np.mean(x), np.diff(x)", True),
        ("a * i", "np.array(x), np.stack(x, -1), np.concatenate(x), np.vstack(x)", True),
        ("b[:, i:]", "np.hstack(x), np.column_stack(x), np.concatenate(x, 1)", True),
        ("b[:, i:]", "np.stack(x)", False),
        ("a[i] if i else np.float32(1)", "np.array(x)", False),
        ("b.T * i", "np.stack(x)", False),
    ],
)
def test_a_list_that_a_loop_fills_is_joined(item, joins, native, monkeypatch):
    made = []

    def spy(routine, *args):
        made.append(routine(*args))
        return made[-1]

    for name in ("array_of_numbers", "joined_arrays"):
        monkeypatch.setattr(_machine, name, partial(spy, getattr(_machine, name)))
    source = f"x = []\nfor i in range(c):\n x.append({item})\nreturn {joins}"
    compiled = agree(source, W, N, 25, native=False)
    assert sum(each is not None for each in made) == native * joins.count("np.")
    for count in (0, 1):
        assert observe(compiled, (W, N, count)) == observe(function_of(source), (W, N, count))
