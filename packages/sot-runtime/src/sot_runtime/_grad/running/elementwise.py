"""Call rules for arithmetic, conversions and reductions on what compiled code holds as objects."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sot_runtime._native import _machine

from ..partials import chained, partials_of
from .table import CallRule, NotCovered, flat, pulls_back

_FLAT_UFUNCS = (np.ceil, np.floor, np.floor_divide, np.rint, np.spacing, np.trunc)
OPERATORS = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.floordiv: np.floor_divide,
    abs: np.absolute,
    pow: np.power,
    math.hypot: np.hypot,
    "conj": np.conjugate,
    "conjugate": np.conjugate,
    **{
        getattr(module, name): getattr(np, name)
        for module in (math, cmath)
        for name in ("cos", "cosh", "exp", "log", "log10", "sin", "sinh", "sqrt", "tan", "tanh")
    },
}


def _by_partials(
    ufunc: np.ufunc, g: Any, y: Any, /, *operands: Any, dtype: Any = None
) -> Sequence[Any]:
    partials = partials_of(ufunc)
    if ufunc in _FLAT_UFUNCS:
        return flat(g, y, *operands)
    if partials is None or len(operands) != ufunc.nin:
        raise NotCovered
    g, values = np.conj(g) if ufunc is np.conjugate else g, list(map(np.asarray, (y, *operands)))
    return [each and (lambda each=each: chained(g, each(*values))) for each in partials]


@cache
def rule_of_ufunc(ufunc: np.ufunc) -> CallRule:
    return CallRule(partial(_by_partials, ufunc), is_fresh=True)


for _operator, _ufunc in OPERATORS.items():  # on lists, some of these hand the items on
    pulls_back(_operator, is_fresh=False)(partial(_by_partials, _ufunc))

pulls_back(
    *(np.zeros_like, np.ones_like, np.empty_like, np.round, np.around, np.fix, np.digitize),
    *(np.argmax, np.argmin, np.argsort, np.argpartition, np.searchsorted, np.nonzero, np.isclose),
    *(np.allclose, np.array_equal, np.count_nonzero, np.shape, np.size, np.ndim, np.any, np.all),
    *(np.linalg.matrix_rank, round, len, bool, int, str, repr, format),
    *("argmax", "argmin", "argsort", "nonzero", "any", "all"),
)(flat)


@pulls_back(
    np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, is_fresh=False
)
@pulls_back(np.copy, np.float64, np.float32, np.complex128, float, np.real_if_close, is_fresh=False)
@pulls_back("astype", "copy", "tolist", list, tuple, _machine.array_of_numbers, is_fresh=False)
def _same(g: Any, y: Any, x: Any, /, *options: Any, **named: Any) -> Sequence[Any]:
    return [np.reshape(g, np.shape(x)), *flat(g, y, *options, **named)]


@pulls_back(complex, is_fresh=False)
def _complex(g: Any, y: Any, real: Any, imag: Any = None) -> Sequence[Any]:
    return g, g * -1j


@pulls_back(np.real, is_fresh=False)
def _real(g: Any, y: Any, val: Any) -> Sequence[Any]:
    return [g]


@pulls_back(np.imag, is_fresh=False)
def _imag(g: Any, y: Any, val: Any) -> Sequence[Any]:
    return [g * 1j]


@pulls_back(getattr, is_fresh=False)
def _attribute(g: Any, y: Any, owner: Any, name: str) -> Sequence[Any]:
    if name not in ("real", "imag", "T") or not isinstance(
        owner, np.ndarray | np.generic | complex
    ):
        raise NotCovered
    return g * 1j if name == "imag" else g, None


@pulls_back(np.angle, cmath.phase)
def _angle(g: Any, y: Any, z: Any) -> Sequence[Any]:
    return [g * 1j / np.conj(z)]


@pulls_back(np.full, np.full_like)
def _full(g: Any, y: Any, model: Any, fill_value: Any, dtype: Any = None) -> Sequence[Any]:
    return None, g


@pulls_back(np.clip, "clip")
def _clip(g: Any, y: Any, a: Any, a_min: Any = None, a_max: Any = None) -> Sequence[Any]:
    is_inside = y == a
    is_high = False if a_max is None else (y == a_max) & ~is_inside
    return g * is_inside, g * ~(is_inside | is_high), g * is_high


@pulls_back(np.nan_to_num)
def _nan_to_num(
    g: Any, y: Any, x: Any, *, nan: Any = 0, posinf: Any = None, neginf: Any = None
) -> Sequence[Any]:
    return [np.where(np.isfinite(x), g, 0)]


@pulls_back(np.sinc)
def _sinc(g: Any, y: Any, x: Any) -> Sequence[Any]:
    return [g * np.where(x == 0, 0, (np.cos(np.pi * x) - y) / x)]


@pulls_back(np.linspace)
def _linspace(
    g: Any, y: Any, start: Any, stop: Any, num: int = 50, endpoint: bool = True
) -> Sequence[Any]:
    later = np.tensordot(np.linspace(0, 1, num, endpoint), g, 1)
    return g.sum(0) - later, later


@pulls_back(np.polyval)
def _polyval(g: Any, y: Any, p: Any, x: Any) -> Sequence[Any]:
    by_coefficient = np.ravel(g) @ np.vander(np.ravel(x), len(p)).conj()
    return by_coefficient, lambda: g * np.conj(np.polyval(np.polyder(np.asarray(p)), x))


# Reductions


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
    share = aligned(g, a, axis, False) / np.sum(weights, axis, keepdims=True)
    return share * weights, None, share * (a - aligned(y, a, axis, False))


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
