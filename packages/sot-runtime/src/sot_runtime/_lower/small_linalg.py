"""Stand-ins for NumPy's linalg loops on the smallest matrices, if they give LAPACK's bits."""

from __future__ import annotations

from functools import cache

import numpy as np

from sot_runtime._lower.kernels.library import find_linalg_loop, linalg_ufunc
from sot_runtime._lower.kernels.sum_trees import Array, noise
from sot_runtime._lower.llvm import has_fma
from sot_runtime._native import _machine

_ORDERS, _COLUMNS = range(2, 5), range(1, 17)
_TRIALS = 64  # of each kind


def _trials(seed: int, *shape: int) -> Array:
    """Ordinary numbers, then mostly zeros of either sign, and then few values, which tie."""
    ordinary, sparse, kept, coarse = (noise(seed + i, _TRIALS, *shape) for i in range(4))
    return np.concatenate([ordinary, sparse * (kept > 0.5), np.round(1.4 * coarse)])


def _operands(name: str, order: int, columns: int) -> list[Array]:
    a = _trials(0, order, order)
    diagonal, weights = np.arange(order), noise(4, len(a), order)
    if name == "cholesky_lo":
        a[:, diagonal, diagonal] = order + 1 + weights
        a[:_TRIALS] = a[:_TRIALS] @ a[:_TRIALS].mT + 10 * order**2  # whose sums cancel
    else:
        a[_TRIALS : 2 * _TRIALS, diagonal, diagonal] = weights[:_TRIALS]
    shape = (order, columns) if name == "solve" else (order,)
    return [a, _trials(5, *shape)] if name.startswith("solve") else [a]


@cache
def _stand_in(name: str, order: int, columns: int) -> _machine.SmallLinalg | None:
    operands, library = _operands(name, order, columns), find_linalg_loop(name)
    assert library is not None
    with np.errstate(all="ignore"):
        results = linalg_ufunc(name)(*operands)
    expected = results if isinstance(results, tuple) else (results,)
    for fuses in (True, False):
        candidate = _machine.SmallLinalg(name, order, fuses, library)
        found = [np.empty_like(each) for each in expected]
        candidate.run(*operands, *found)
        if all(a.tobytes() == b.tobytes() for a, b in zip(found, expected, strict=True)):
            return candidate
    return None


def fastest_loop(name: str, order: int | None, columns: int | None) -> tuple[int, int]:
    """A size is None if it is not known. `columns` is that of a right-hand side, or else 1."""
    is_small = order in _ORDERS and columns in _COLUMNS and has_fma()
    stand_in = _stand_in(name, order, columns) if is_small else None
    loop = stand_in.loop if stand_in else find_linalg_loop(name)
    assert loop is not None
    return loop
