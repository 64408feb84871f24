"""Call rules for `np.linalg`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .reductions import aligned
from .shadows import Array
from .table import NotCovered, pulls_back, require_real


def _adjoint(a: Any) -> Array:
    return np.conj(np.swapaxes(a, -1, -2))  # type: ignore[no-any-return]


@pulls_back(np.linalg.solve)
def _solve(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    if np.ndim(b) == 1:
        by_a, by_b = _solve(g[..., None], y[..., None], a, np.asarray(b)[:, None])
        return by_a, by_b[..., 0]
    moved = np.linalg.solve(_adjoint(a), g)
    return -moved @ _adjoint(y), moved


@pulls_back(np.linalg.inv)
def _inv(g: Any, y: Any, a: Any) -> Sequence[Any]:
    return [-_adjoint(y) @ g @ _adjoint(y)]


@pulls_back(np.linalg.det)
def _det(g: Any, y: Any, a: Any) -> Sequence[Any]:
    return [np.asarray(g * np.conj(y))[..., None, None] * _adjoint(np.linalg.inv(a))]


@pulls_back(np.linalg.slogdet)
def _slogdet(g: Any, y: Any, a: Any) -> Sequence[Any]:
    require_real(a)
    return _det(g[1], 1, a)


@pulls_back(np.linalg.matrix_power, is_fresh=False)
def _matrix_power(g: Any, y: Any, a: Any, n: int) -> Sequence[Any]:
    base = _adjoint(np.linalg.inv(a) if n < 0 else a)
    powers = [np.linalg.matrix_power(base, k) for k in range(abs(n))]
    total = sum((p @ g @ q for p, q in zip(powers, powers[::-1], strict=True)), 0 * g)
    return [-base @ total @ base if n < 0 else total]


@pulls_back(np.linalg.pinv)
def _pinv(g: Any, y: Any, a: Any, rcond: Any = None) -> Sequence[Any]:
    """For a rank that stays as it is."""
    rows, columns = np.shape(a)[-2:]
    moved, inverse = _adjoint(g), _adjoint(y)
    beside = (np.eye(rows) - a @ y) @ moved @ y @ inverse
    within = inverse @ y @ moved @ (np.eye(columns) - y @ a)
    return [beside + within - inverse @ g @ inverse]


@pulls_back(np.linalg.lstsq)
def _lstsq(g: Any, y: Any, a: Any, b: Any, rcond: Any = None) -> Sequence[Any]:
    require_real(a, b)
    inverse = np.linalg.pinv(
        a, max(np.shape(a)) * np.finfo(y[0].dtype).eps if rcond is None else max(rcond, 0)
    )
    right, solution, by_solution = (np.reshape(x, (len(x), -1)) for x in (b, y[0], g[0]))
    by_residual = 2 * (right - a @ solution) * (g[1] if np.size(g[1]) else 0)
    by_a = _pinv(by_solution @ right.T, inverse, a)[0] - by_residual @ solution.T
    if np.any(g[3]):
        by_a = by_a + _singular_values(g[3], y[3], a)[0]
    return by_a, (inverse.T @ by_solution + by_residual).reshape(np.shape(b))


def _from_triangle(symmetric: Array, triangle: str) -> Array:
    """Only one triangle of the matrix is read."""
    both = symmetric + _adjoint(symmetric)
    kept = np.tril(both) if triangle.upper() == "L" else np.triu(both)
    return kept - both * np.eye(both.shape[-1]) / 2  # type: ignore[no-any-return]


def _over_gaps(values: Array, matrix: Array) -> Array:
    """Element (i, j) divided by values[j] - values[i], unless it is zero or on the diagonal."""
    gaps = values[..., None, :] - values[..., None]
    return np.where((matrix == 0) | np.eye(gaps.shape[-1], dtype=bool), 0, matrix / gaps)


@pulls_back(np.linalg.cholesky)
def _cholesky(g: Any, y: Any, a: Any, *, upper: bool = False) -> Sequence[Any]:
    require_real(a)
    factor, g = (y.mT, g.mT) if upper else (y, g)
    inverse, inner = np.linalg.inv(factor), np.tril(factor.mT @ g)
    inner = inner - inner * np.eye(inner.shape[-1]) / 2
    return [_from_triangle(inverse.mT @ inner @ inverse, "U" if upper else "L")]


@pulls_back(np.linalg.eigh)
def _eigh(g: Any, y: Any, a: Any, UPLO: str = "L") -> Sequence[Any]:
    values, vectors = y
    moved = _adjoint(vectors) @ g[1]
    by_phase, noise = np.diagonal(moved, 0, -2, -1).imag, np.sqrt(np.finfo(values.dtype).eps)
    if np.any(abs(by_phase) > noise * abs(moved).max(initial=0)):  # the phases are arbitrary
        raise NotCovered
    inner = _over_gaps(values, moved) + g[0][..., None] * np.eye(values.shape[-1])
    return [_from_triangle(vectors @ inner @ _adjoint(vectors), UPLO)]


@pulls_back(np.linalg.eigvalsh)
def _eigvalsh(g: Any, y: Any, a: Any, UPLO: str = "L") -> Sequence[Any]:
    return _eigh((g, np.zeros_like(a)), np.linalg.eigh(a, UPLO), a, UPLO)  # type: ignore[call-overload]


@pulls_back(np.linalg.eigvals)
def _eigvals(g: Any, y: Any, a: Any) -> Sequence[Any]:
    values, vectors = np.linalg.eig(a)
    if not np.allclose(values, y):
        raise NotCovered
    return [_adjoint(np.linalg.inv(vectors)) @ (g[..., None] * _adjoint(vectors))]


@pulls_back(np.linalg.eig)
def _eig(g: Any, y: Any, a: Any) -> Sequence[Any]:
    if g[1].any():  # the vectors' phases are arbitrary
        raise NotCovered
    return _eigvals(g[0], y[0], a)


@pulls_back(np.polyfit)
def _polyfit(g: Any, fit: Any, x: Any, y: Any, deg: int) -> Sequence[Any]:
    powers = np.vander(x, deg + 1)
    by_powers, by_y = _lstsq((g, (), None, 0), (fit, (), None, None), powers, y)
    return (by_powers[:, :-1] * powers[:, 1:]) @ np.arange(deg, 0, -1), by_y


@pulls_back(np.linalg.svdvals)
def _singular_values(g: Any, y: Any, a: Any) -> Sequence[Any]:
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return [u * g[..., None, :] @ vh]


@pulls_back(np.linalg.svd)
def _svd(
    g: Any, y: Any, a: Any, full_matrices: bool = True, compute_uv: bool = True
) -> Sequence[Any]:
    if not compute_uv:
        return _singular_values(g, y, a)
    require_real(a)
    s, count = y[1], y[1].shape[-1]
    if g[0][..., count:].any() or g[2][..., count:, :].any():  # those vectors are arbitrary
        raise NotCovered
    (u, gu), (v, gv) = (
        [x[..., :count] for x in pair] for pair in ((y[0], g[0]), (y[2].mT, g[2].mT))
    )
    left, right, row = u.mT @ gu, v.mT @ gv, s[..., None, :]
    inner = _over_gaps(s * s, left - left.mT) * row + row.mT * _over_gaps(s * s, right - right.mT)
    beside_u, beside_v = (np.where(x == 0, 0, x / row) for x in (gu - u @ left, gv - v @ right))
    return [(u @ (inner + g[1][..., None] * np.eye(count)) + beside_u) @ v.mT + u @ beside_v.mT]


@pulls_back(np.linalg.qr)
def _qr(g: Any, y: Any, a: Any, mode: str = "reduced") -> Sequence[Any]:
    require_real(a)
    if mode != "reduced" or np.shape(a)[-2] < np.shape(a)[-1]:
        raise NotCovered
    q, r = y
    inner = r @ g[1].mT - g[0].mT @ q
    mirrored = np.tril(inner) + np.tril(inner, -1).mT
    return [np.linalg.solve(r, (g[0] + q @ mirrored).mT).mT]


@pulls_back(np.linalg.norm)
def _norm(
    g: Any, y: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Sequence[Any]:
    x = np.asarray(x)
    g, y = aligned(g, x, axis, keepdims), aligned(y, x, axis, keepdims)
    if ord in (None, "fro"):
        return [g * x / y]
    if np.size(axis) == 2 or (axis is None and x.ndim == 2):
        if x.ndim != 2 or ord not in ("nuc", 2, -2):
            raise NotCovered
        count = min(x.shape)
        chosen = np.ones(count) if ord == "nuc" else np.eye(count)[0 if ord == 2 else -1]
        return [g * _singular_values(chosen, y, x)[0]]
    if np.isinf(ord):
        ties = abs(x) == y
        return [g * np.sign(x) * ties / ties.sum(axis, keepdims=True)]
    return [g * np.sign(x) * (abs(x) / y) ** (ord - 1) if ord else None]
