"""Call rules for arithmetic, conversions and reductions on what compiled code holds as objects."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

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
    *("argmax", "argmin", "argsort", "nonzero", "round", "any", "all"),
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
    return [g * np.conj(np.where(x == 0, 0, (np.cos(np.pi * x) - y) / x))]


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


@pulls_back(np.logspace)
def _logspace(
    g: Any, y: Any, start: Any, stop: Any, num: int = 50, endpoint: bool = True
) -> Sequence[Any]:
    return _linspace(g * np.conj(y) * math.log(10), y, start, stop, num, endpoint)


@pulls_back(np.geomspace)
def _geomspace(
    g: Any, y: Any, start: Any, stop: Any, num: int = 50, endpoint: bool = True
) -> Sequence[Any]:
    by_start, by_stop = _linspace(g * np.conj(y), y, start, stop, num, endpoint)
    return by_start / np.conj(start), by_stop / np.conj(stop)


@pulls_back(np.vander)
def _vander(g: Any, y: Any, x: Any, N: Any = None, increasing: bool = False) -> Sequence[Any]:
    g, y = (g, y) if increasing else (g[:, ::-1], y[:, ::-1])
    return [(g[:, 1:] * y[:, :-1].conj()) @ np.arange(1, y.shape[1])]


@pulls_back(np.unwrap)
def _unwrap(g: Any, y: Any, p: Any, *, axis: int = -1) -> Sequence[Any]:
    return [g]
