"""Linear algebra and contractions without a call of Python, against NumPy to the bit."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from array_harness import agree, observe, sample

import sot_runtime as sot
from sot_runtime._lower import small_linalg
from sot_runtime._lower.kernels.library import find_linalg_loop

LINALG = (
    "L = np.linalg\n"
    "return L.inv(a), L.det(a), tuple(L.slogdet(a.mT)), L.solve(a, a[..., 1:]), L.cholesky(b), "
    "L.solve(a, c), L.solve(a, a[..., :1])"
)


def definite(a):
    return a @ a.mT + np.eye(a.shape[-1], dtype=a.dtype)


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_stacks_of_small_matrices_keep_lapacks_bits(order):
    a = sample(600, order, order)
    a[200:] *= np.eye(order) + (sample(400, order, order, seed=1) > 5)  # zeros of either sign
    a[400:, :, 0] = np.copysign(1, a[400:, :, 0])  # pivots that tie
    a = a[np.linalg.det(a) != 0]
    agree(LINALG, a, definite(a), sample(order) * (np.arange(order) % 2))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_one_matrix_that_is_singular_or_not_finite(dtype):
    a, c = sample(3, 3, dtype=dtype), sample(3, dtype=dtype)
    compiled = agree(LINALG, a, definite(a), c)
    for odd in (a * 0, np.where(a > 9, np.nan, a), np.where(a > 9, np.inf, a), a * 1e30, a * 1e-30):
        for args in ((odd, definite(a), c), (a, odd, c), (a, definite(a), odd[0].copy())):
            assert observe(compiled, args) == observe(compiled.__wrapped__, args)


def test_a_stand_in_that_rounds_otherwise_is_not_used(monkeypatch):
    inverse = small_linalg.linalg_ufunc("inv")
    monkeypatch.setattr(small_linalg, "linalg_ufunc", lambda _: lambda a: inverse(a) * (1 + 3e-16))
    monkeypatch.setattr(small_linalg, "_stand_in", small_linalg._stand_in.__wrapped__)
    assert small_linalg.fastest_loop("inv", 3, 1) == find_linalg_loop("inv")


@pytest.mark.parametrize(("core", "feature"), [("Haswell", "FMA3"), ("SkylakeX", "AVX512_SKX")])
def test_stand_ins_serve_both_kinds_of_openblas_kernel(core, feature):
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    is_known = blas["name"] == "scipy-openblas" and blas["version"].startswith("0.3.31")
    if not (is_known and np._core._multiarray_umath.__cpu_features__.get(feature)):
        pytest.skip("another library, or another build of it, may round in another way")
    script = (
        "from sot_runtime._lower.small_linalg import _stand_in\n"
        "for name in 'inv solve solve1 det slogdet cholesky_lo'.split():\n"
        "    assert all(_stand_in(name, order, 1) for order in (2, 3, 4)), name"
    )
    environment = os.environ | {"OPENBLAS_CORETYPE": core}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_matrix_powers():
    powers = ", ".join(f"np.linalg.matrix_power(a, {n})" for n in (1, 2, 3, 6, 7))
    agree(powers, sample(3, 3))
    agree(powers, sample(2, 20, 20, dtype="i4"))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,j", [(4, 5), (5,)]),
        ("i,ij,j->", [(3,), (3, 3), (3,)]),
        ("ij,ij->i", [(5000, 9), (5000, 9)]),
        ("ijk,ijk->ij", [(90, 70, 3), (90, 70, 3)]),
        ("...ij,...jk", [(40, 3, 4), (40, 4, 2)]),
        ("nij,nij->n", [(3000, 3, 3), (3000, 3, 3)]),
        ("qa,axy->qxy", [(9, 2), (2, 30, 20)]),
        ("i,j->ij", [(20,), (3,)]),
        ("ij->i", [(50, 11)]),
    ],
)
def test_einsum_over_a_few_terms(subscripts, shapes, dtype):
    arrays = [sample(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    source = f"np.einsum('{subscripts}', {', '.join('abc'[: len(shapes)])})"
    compiled = agree(source, *arrays, native=platform.machine() == "x86_64")  # others fuse terms
    for odd in (-0.0, np.finfo(dtype).max):  # einsum never warns
        args = [np.full_like(arrays[0], odd), *map(abs, arrays[1:])]
        assert observe(compiled, args) == observe(compiled.__wrapped__, args)


@pytest.mark.parametrize(
    "source",
    [
        "np.einsum('ii->i', a), np.einsum('ij->ji', a), np.einsum('ij,jk->ki', a, a)",
        "np.einsum('ij,jk', a.T, a.T), np.einsum('ij,ij->j', a[:1], a)",
        "np.einsum('ij,j->k', a, a[0])",
        "np.einsum('ijk', a)",
        "np.tensordot(a, a[:2], 2)",
    ],
)
def test_other_contractions_are_left_to_numpy(source):
    agree(source, sample(3, 3), native=False)


def test_an_axis_that_shrinks_to_one_element():
    compiled = agree("np.einsum('ij,ij->j', a, a)", sample(7, 40))
    for width in (30, 1, 0, 2):
        assert observe(compiled, [sample(7, width)]) == observe(
            compiled.__wrapped__, [sample(7, width)]
        )
    assert not sot.stats(compiled).fallbacks


@pytest.mark.parametrize("size", [3, 20])
def test_tensordot_and_kron(size):
    source = (
        "T = np.tensordot\n"
        "return T(a, b), T(a, b, ([2], [1])), T(b, a, (0, 1)), T(a, a, ([2, 0], [2, 0])), "
        "T(b[0], a, (0, -1)), T(a.T, b.T, ((0, 1), (0, 1))), np.kron(b, a[0]), np.kron(b[0], b[1])"
    )
    agree(source, sample(2, 4, size), sample(4, size))
