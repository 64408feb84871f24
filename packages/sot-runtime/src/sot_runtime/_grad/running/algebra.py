"""Call rules for contractions, factorisations and transforms."""

from __future__ import annotations

import operator
import string
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .elementwise import aligned
from .shadows import Array, summed_to
from .table import NotCovered, pulls_back


def _adjoint(a: Any) -> Array:
    return np.conj(np.swapaxes(a, -1, -2))  # type: ignore[no-any-return]


def _require_real(*arrays: Any) -> None:
    if any(map(np.iscomplexobj, arrays)):
        raise NotCovered


# Contractions


@lru_cache(maxsize=256)
def _explicit(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with letters for the axes of an ellipsis."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = given.split(",")
    spans = [rank - len(x) + 3 if "..." in x else 0 for x, rank in zip(inputs, ranks, strict=True)]
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)[: max(spans)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    filled = [x.replace("...", spare[len(spare) - n :]) for x, n in zip(inputs, spans, strict=True)]
    return filled, output.replace("...", spare)


def _einsum_operand(
    g: Any, inputs: list[str], output: str, operands: Sequence[Any], index: int
) -> Array:
    own, shape = inputs[index], np.shape(operands[index])
    others = [
        (x, np.conj(a)) for i, (x, a) in enumerate(zip(inputs, operands, strict=True)) if i != index
    ]
    labels = [output, *(x for x, _ in others)]
    distinct = "".join(dict.fromkeys(own))
    kept = "".join(c for c in distinct if c in "".join(labels))
    is_large = np.size(g) * np.size(operands[index]) > 1 << 16
    total = np.einsum(f"{','.join(labels)}->{kept}", g, *(a for _, a in others), optimize=is_large)
    total = np.expand_dims(total, [i for i, c in enumerate(distinct) if c not in kept])
    result = np.zeros(shape, total.dtype)
    target = np.einsum(f"{own}->{distinct}", result) if own else result  # a view of the diagonals
    target[...] = summed_to(total, target)
    return result


@pulls_back(np.einsum, is_fresh=False)  # with one operand it may give a view
def _einsum(
    g: Any, y: Any, subscripts: Any, *operands: Any, optimize: Any = False, dtype: Any = None
) -> Sequence[Any]:
    if not isinstance(subscripts, str):
        raise NotCovered
    inputs, output = _explicit(subscripts, tuple(map(np.ndim, operands)))
    each = partial(_einsum_operand, g, inputs, output, operands)
    return [None, *(partial(each, index) for index in range(len(operands)))]


@pulls_back(np.tensordot)
def _tensordot(g: Any, y: Any, a: Any, b: Any, axes: Any = 2) -> Sequence[Any]:
    left, right = (
        list(string.ascii_lowercase[: np.ndim(a)]),
        list(string.ascii_uppercase[: np.ndim(b)]),
    )
    ours, theirs = (
        (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    )
    for i, j in zip(ours, theirs, strict=True):
        right[j] = left[i]
    output = "".join(c for c in (*left, *right) if (c in left) != (c in right))
    return _einsum(g, y, f"{''.join(left)},{''.join(right)}->{output}", a, b)[1:]


@pulls_back(np.dot, "dot")
def _dot(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    return _tensordot(g, y, a, b, (-1, -min(np.ndim(b), 2)) if np.ndim(a) and np.ndim(b) else 0)


@pulls_back(np.inner)
def _inner(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    return _tensordot(g, y, a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


@pulls_back(np.outer)
def _outer(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    return (g @ np.ravel(b).conj()).reshape(np.shape(a)), (np.ravel(a).conj() @ g).reshape(
        np.shape(b)
    )


@pulls_back(np.vdot)
def _vdot(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    return np.conj(g) * np.reshape(b, np.shape(a)), g * np.reshape(a, np.shape(b))


@pulls_back(np.vecdot, np.linalg.vecdot)
def _vecdot(g: Any, y: Any, x1: Any, x2: Any) -> Sequence[Any]:
    return np.conj(g)[..., None] * x2, np.asarray(g)[..., None] * x1


@pulls_back(np.matmul, operator.matmul)
def _matmul(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    left, right = np.ndim(a) > 1, np.ndim(b) > 1
    subscripts = f"{'...i' * left}j,{'...' * right}j{'k' * right}->...{'i' * left}{'k' * right}"
    return _einsum(g, y, subscripts, a, b)[1:]


@pulls_back(np.linalg.multi_dot)
def _multi_dot(g: Any, y: Any, arrays: Any) -> Sequence[Any]:
    labels = [string.ascii_letters[i : i + 2] for i in range(len(arrays))]
    labels[0], labels[-1] = labels[0][-np.ndim(arrays[0]) :], labels[-1][: np.ndim(arrays[-1])]
    return [[each() for each in _einsum(g, y, ",".join(labels), *arrays)[1:]]]


@pulls_back(np.cross, np.linalg.cross)
def _cross(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    if np.shape(a)[-1] != 3 or np.shape(b)[-1] != 3:
        raise NotCovered
    return np.cross(np.conj(b), g), np.cross(g, np.conj(a))


@pulls_back(np.trace, "trace")
def _trace(g: Any, y: Any, a: Any, offset: int = 0) -> Sequence[Any]:
    return [np.multiply.outer(np.eye(len(a), len(a[0]), offset), g)]


@pulls_back(np.cov)
def _cov(
    g: Any, y: Any, m: Any, *, rowvar: bool = True, bias: bool = False, ddof: Any = None
) -> Sequence[Any]:
    _require_real(m)
    is_transposed = not rowvar and np.ndim(m) == 2
    rows, g = np.atleast_2d(np.transpose(m) if is_transposed else m), np.atleast_2d(g)
    count = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    result = (g + g.T) @ (rows - rows.mean(1, keepdims=True)) / count
    return [result.T if is_transposed else result]


@pulls_back(np.convolve)
def _convolve(g: Any, y: Any, a: Any, v: Any, mode: str = "full") -> Sequence[Any]:
    shorter, full = min(len(a), len(v)), np.zeros(len(a) + len(v) - 1, g.dtype)
    start = {"full": 0, "same": (shorter - 1) // 2, "valid": shorter - 1}[mode]
    full[start : start + len(g)] = g
    return np.correlate(full, v, "valid"), np.correlate(full, a, "valid")


# Linear algebra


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
    _require_real(a)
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
    _require_real(a, b)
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
    _require_real(a)
    factor, g = (y.mT, g.mT) if upper else (y, g)
    inverse, inner = np.linalg.inv(factor), np.tril(factor.mT @ g)
    inner = inner - inner * np.eye(inner.shape[-1]) / 2
    return [_from_triangle(inverse.mT @ inner @ inverse, "U" if upper else "L")]


@pulls_back(np.linalg.eigh)
def _eigh(g: Any, y: Any, a: Any, UPLO: str = "L") -> Sequence[Any]:
    values, vectors = y
    inner = _over_gaps(values, _adjoint(vectors) @ g[1]) + g[0][..., None] * np.eye(
        values.shape[-1]
    )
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
    _require_real(a)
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
    _require_real(a)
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


# Fourier transforms

_OPPOSITE_NORMS = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _along(name: str, g: Array, length: int, n: int | None, axis: int, norm: Any) -> Array:
    """The adjoint of one transform's input, which had this length."""
    points = n or (g.shape[axis] if name == "irfft" else length)
    opposite: Any = {"ifft": np.fft.fft, "irfft": np.fft.rfft}.get(name, np.fft.ifft)
    back = np.moveaxis(
        opposite(g.real if name == "irfft" else g, points, axis, _OPPOSITE_NORMS[norm]), axis, 0
    )
    if name == "irfft":
        back[1 : (points + 1) // 2] *= 2
    fitted = np.zeros((length, *back.shape[1:]), back.dtype)
    fitted[: len(back)] = back[:length]
    return np.moveaxis(fitted, 0, axis)


def _transform(
    name: str, g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None
) -> Sequence[Any]:
    return [_along(name, g, np.shape(a)[axis], n, axis, norm)]


def _transforms(
    name: str, usual: Any, g: Any, y: Any, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Sequence[Any]:
    axes = list(axes or usual or range(-(np.ndim(a) if s is None else len(s)), 0))
    names = [*[name.replace("r", "")] * (len(axes) - 1), name]
    steps = list(zip(names, [None] * len(axes) if s is None else s, axes, strict=True))
    for each, n, axis in reversed(steps) if name == "irfft" else steps:
        g = _along(each, g, np.shape(a)[axis], n, axis, norm)
    return [g]


for _name in ("fft", "ifft", "rfft", "irfft"):
    pulls_back(getattr(np.fft, _name))(partial(_transform, _name))
    pulls_back(getattr(np.fft, f"{_name}2"))(partial(_transforms, _name, (-2, -1)))
    pulls_back(getattr(np.fft, f"{_name}n"))(partial(_transforms, _name, None))
