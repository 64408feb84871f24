"""Call rules for reductions, scans and statistics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .table import NotCovered, pulls_back, require_real


def aligned(g: Any, x: Any, axis: Any, keepdims: bool) -> Any:
    """A reduction's result, or its adjoint, in the shape of what was reduced."""
    g = g if keepdims or axis is None else np.expand_dims(g, normalize_axis_tuple(axis, np.ndim(x)))
    return np.broadcast_to(g, np.shape(x))


@pulls_back(sum, math.fsum, is_fresh=False)
def _builtin_sum(g: Any, y: Any, items: Any, start: Any = 0) -> Sequence[Any]:
    if not isinstance(items, list | tuple | np.ndarray):
        raise NotCovered
    return [g] * len(items), g


@pulls_back(np.sum, "sum")
def _sum(
    g: Any,
    y: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Sequence[Any]:
    return [aligned(g, a, axis, keepdims) * where]


@pulls_back(np.nansum)
def _nansum(g: Any, y: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Sequence[Any]:
    return _sum(g, y, a, axis, keepdims=keepdims, where=~np.isnan(a))


@pulls_back(np.mean, "mean")
def _mean(
    g: Any,
    y: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Sequence[Any]:
    counted = np.broadcast_to(where, np.shape(a))
    return [
        aligned(g, a, axis, keepdims) * counted / np.maximum(counted.sum(axis, keepdims=True), 1)
    ]


@pulls_back(np.nanmean)
def _nanmean(g: Any, y: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Sequence[Any]:
    return _mean(g, y, a, axis, keepdims=keepdims, where=~np.isnan(a))


@pulls_back(np.average)
def _average(g: Any, y: Any, a: Any, axis: Any = None, weights: Any = None) -> Sequence[Any]:
    if weights is None:
        return _mean(g, y, a, axis)
    if np.shape(weights) != np.shape(a):
        raise NotCovered
    share = aligned(g, a, axis, False) / np.conj(np.sum(weights, axis, keepdims=True))
    return share * np.conj(weights), None, share * np.conj(a - aligned(y, a, axis, False))


@pulls_back(np.var, "var")
def _var(
    g: Any, y: Any, a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Sequence[Any]:
    count = np.size(a) // np.size(y) - ddof
    return [aligned(g, a, axis, keepdims) * 2 * (a - np.mean(a, axis, keepdims=True)) / count]


@pulls_back(np.std, "std")
def _std(
    g: Any, y: Any, a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Sequence[Any]:
    return _var(g / (2 * y), y, a, axis, ddof=ddof, keepdims=keepdims)


@pulls_back(np.max, np.min, np.amax, np.amin, np.nanmax, np.nanmin, "max", "min")
def _extreme(g: Any, y: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Sequence[Any]:
    ties = aligned(y, a, axis, keepdims) == a
    return [aligned(g, a, axis, keepdims) * ties / ties.sum(axis, keepdims=True)]


@pulls_back(np.prod, "prod", math.prod, is_fresh=False)
def _prod(g: Any, y: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Sequence[Any]:
    if axis is None and np.size(y) != 1:
        raise NotCovered
    is_zero = np.equal(a, 0)
    nonzero = np.where(is_zero, 1, a)
    others = (
        nonzero.prod(axis, keepdims=True) / nonzero * (is_zero.sum(axis, keepdims=True) == is_zero)
    )
    return [aligned(g, a, axis, keepdims) * others.conj()]


@pulls_back(np.quantile)
def _quantile(
    g: Any, y: Any, a: Any, q: Any, axis: Any = None, *, keepdims: bool = False
) -> Sequence[Any]:
    if np.ndim(q) or isinstance(axis, tuple):
        raise NotCovered
    rows, along = (np.ravel(a), 0) if axis is None else (a, axis)
    ranks = np.argsort(np.argsort(rows, along), along).reshape(np.shape(a))
    place = q * (np.shape(rows)[along] - 1)
    return [aligned(g, a, axis, keepdims) * np.maximum(1 - abs(ranks - place), 0)]


@pulls_back(np.percentile)
def _percentile(
    g: Any, y: Any, a: Any, q: Any, axis: Any = None, *, keepdims: bool = False
) -> Sequence[Any]:
    return _quantile(g, y, a, np.divide(q, 100), axis, keepdims=keepdims)


@pulls_back(np.median)
def _median(g: Any, y: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Sequence[Any]:
    return _quantile(g, y, a, 0.5, axis, keepdims=keepdims)


@pulls_back(np.cumsum, "cumsum")
def _cumsum(g: Any, y: Any, a: Any, axis: Any = None) -> Sequence[Any]:
    return [np.flip(np.flip(g, axis).cumsum(axis), axis).reshape(np.shape(a))]


@pulls_back(np.diff)
def _diff(g: Any, y: Any, a: Any, n: int = 1, axis: int = -1) -> Sequence[Any]:
    for _ in range(n):
        g = -np.diff(g, axis=axis, prepend=0, append=0)
    return [g]


@pulls_back(np.cov)
def _cov(
    g: Any,
    result: Any,
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
) -> Sequence[Any]:
    given = [np.asarray(each) for each in (m, y) if each is not None]
    require_real(*given)
    parts, g = [np.atleast_2d(each if rowvar else each.T) for each in given], np.atleast_2d(g)
    rows = np.concatenate(parts)
    count = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    found = np.split((g + g.T) @ (rows - rows.mean(1, keepdims=True)) / count, [len(parts[0])])
    return [
        (each if rowvar else each.T).reshape(x.shape) for each, x in zip(found, given, strict=False)
    ]


@pulls_back(np.corrcoef)
def _corrcoef(g: Any, result: Any, x: Any, y: Any = None, rowvar: bool = True) -> Sequence[Any]:
    variances = np.diag(np.atleast_2d(np.cov(x, y, rowvar)))
    g, scaled = np.atleast_2d(g), np.atleast_2d(g * result)
    by_variance = (scaled.sum(0) + scaled.sum(1)) / (2 * variances)
    by_covariance = g / np.sqrt(np.outer(variances, variances)) - np.diag(by_variance)
    return _cov(by_covariance, None, x, y, rowvar)
