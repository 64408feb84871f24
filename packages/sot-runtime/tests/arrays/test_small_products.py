"""Products in registers, and `np.dot`'s own ways through BLAS, against NumPy to the bit."""

import itertools

import numpy as np
import pytest
from array_harness import agree, observe, sample

import sot_runtime as sot
from sot_runtime._lower import product_orders
from sot_runtime._lower.product_orders import Product, find_order

FORMS = "a @ b, b.T @ a.T, a @ a.T, a.T @ a, a @ b[:, 0], a[0] @ b, a[1] @ a[0], a[:, 1:] @ b[1:]"


def special(values, *shape, dtype, seed):
    return np.random.default_rng(seed).choice(np.array(values, dtype), shape)


@pytest.mark.parametrize(
    ("m", "n", "p", "dtype"),
    [(2, 2, 2, "f8"), (3, 5, 4, "f8"), (5, 9, 3, "f8"), (4, 4, 4, "f4"), (3, 9, 5, "f4")],
)
def test_small_products_round_like_blas(m, n, p, dtype):
    compiled = agree(FORMS, sample(m, n, dtype=dtype), sample(n, p, dtype=dtype, seed=1))
    tiny = np.finfo(dtype).tiny
    for seed, values in itertools.product(
        range(10), ([0.0, -0.0, tiny, -tiny], [-0.0, tiny], [1.0, 2.5, 3.0, np.nan])
    ):
        a = special(values, m, n, dtype=dtype, seed=seed)
        b = -special(values, n, p, dtype=dtype, seed=seed + 50)
        assert observe(compiled, (a, b)) == observe(compiled.__wrapped__, (a, b))


def test_arguments_that_mirror_each_other_take_the_symmetric_routine():
    compiled = agree("a @ b.T", sample(7, 8), sample(7, 8, seed=1))
    a = sample(7, 8)
    assert compiled(a, a).tobytes() == (a @ a.T).tobytes()


@pytest.mark.parametrize(
    "case",
    [
        ("a @ b, a @ b[0], a[0, 0] @ b, a[:0] @ b[:0]", sample(40, 3, 3), sample(40, 3, 2)),
        ("a @ b", sample(2, 1, 2, 3), np.where(sample(20, 3, 3) > 40, np.nan, 0.1)),
        ("a @ a.T, a[::-1] @ a[0], np.dot(a[0], a[1])", sample(3, 4, dtype="i2")),
        ("a @ b, np.dot(a, b), np.inner(a, b)", sample(3, 3), [1.5, 2, 3]),
    ],
    ids=lambda case: case[0],
)
def test_batches_integers_and_lists(case):
    agree(*case)


@pytest.mark.parametrize("size", [4, 45])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_dot_takes_any_strides(size, dtype):
    source = """u, v = a[:, 0], a[1, ::-1]
return [
 np.dot(u, v), np.dot(u, u), np.vdot(u, v), np.vdot(a, a), np.inner(a, a), np.inner(v, a),
 np.dot(a[1:, 1:], v[1:]), np.dot(u[1:], a[1:, ::2]), np.dot(a[:, 1:], a[:, 1:].T),
 np.dot(a[::-1], a.T), np.dot(a[:, :1], a[:1]), np.dot(a[:, :1], v[:1]), np.dot(a[:1], a),
]"""
    agree(source, sample(size, size, dtype=dtype))


def test_dot_of_slices_of_every_length():
    source = """out = []
for k in range(len(a)):
 out.append((np.dot(a[k, :k] * 0, -a[:k, k]), np.dot(a[k:, :k], a[:k, k]), a[k, :k] @ a[:k, k]))
return out"""
    compiled = agree(source, abs(sample(40, 40)), native=False)
    assert not sot.stats(compiled).side_exits


@pytest.mark.parametrize("size", [3, 30])
@pytest.mark.parametrize("call", ["a @ a", "a[0] @ a[1]", "np.dot(a, a[0])", "a[None] @ a"])
def test_an_overflow_warns(size, call):
    agree(call, sample(size, size) * 1e200, native=False)


def test_a_watched_underflow_is_reported():
    agree("with np.errstate(under='raise'):\n return a @ a", sample(3, 3) * 1e-200, native=False)


def test_an_order_is_refused_unless_it_reproduces_the_library(monkeypatch):
    product = Product(np.dtype("f8"), (3, 4, 3), (4, 1), (3, 1))
    matmul = np.matmul
    monkeypatch.setattr(
        product_orders.np, "matmul", lambda a, b: matmul(a.astype("g"), b).astype(a.dtype)
    )
    assert find_order.__wrapped__(product) is None
