"""Call rules for functions that only move elements about.

Such a function is called again on arrays of serial numbers, which shows where each element went.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from sot_runtime._native import _machine

from .shadows import Array
from .table import Callee, NotCovered, pulls_back, require_real

_COPYING_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def as_function(callee: Callee) -> Callable[..., Any]:
    if isinstance(callee, str):
        return lambda owner, *args, **named: getattr(owner, callee)(*args, **named)
    return callee


class _Serials:
    """Numbers the elements of nested lists of arrays from 1, and gives adjoints in their form."""

    def __init__(self) -> None:
        self.count = 1

    def number(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.number(item) for item in value]
        first, self.count = self.count, self.count + np.size(value)
        serials = np.empty_like(value, float)
        serials[...] = np.arange(first, self.count).reshape(np.shape(value))
        return serials

    def totals(self, serials: Any, g: Any) -> Array:
        places, g = np.ravel(serials).astype(np.intp), np.ravel(g)
        totals: Array = np.bincount(places, g.real, self.count)
        return (
            totals + 1j * np.bincount(places, g.imag, self.count) if g.dtype.kind == "c" else totals
        )


def _looked_up(totals: Array, serials: Any) -> Any:
    if isinstance(serials, list):
        return [_looked_up(totals, each) for each in serials]
    return totals[serials.astype(np.intp)]


def _moved(
    callee: Callee, data: Collection[int], g: Any, y: Any, /, *args: Any, **named: Any
) -> Sequence[Any]:
    if max(data) >= len(args):
        raise NotCovered
    named.pop("dtype", None)
    serials = _Serials()
    given = [serials.number(each) if i in data else each for i, each in enumerate(args)]
    totals = serials.totals(as_function(callee)(*given, **named), g)
    return [_looked_up(totals, each) if i in data else None for i, each in enumerate(given)]


def _written(
    callee: Callee, source: int, g: Any, y: Any, /, *args: Any, **named: Any
) -> Sequence[Any]:
    """The adjoint is that of the first argument after the call, in which it is written."""
    if source >= len(args):
        raise NotCovered
    serials = _Serials()
    given = [serials.number(each) if i in (0, source) else each for i, each in enumerate(args)]
    as_function(callee)(after := given[0].copy(), *given[1:], **named)
    totals = serials.totals(after, g)
    return [_looked_up(totals, each) if i in (0, source) else None for i, each in enumerate(given)]


_FROM_THE_FIRST = """block broadcast_to column_stack concatenate delete diag diagflat diagonal
    dstack flip fliplr flipud hstack moveaxis ravel repeat reshape resize roll rot90 squeeze stack
    swapaxes take take_along_axis tile transpose tril triu vstack"""
_METHODS = "compress diagonal flatten item ravel repeat reshape squeeze swapaxes take transpose"
_MOVERS: dict[Callee, tuple[int, ...]] = {
    **dict.fromkeys((getattr(np, name) for name in _FROM_THE_FIRST.split()), (0,)),
    **dict.fromkeys((*_METHODS.split(), operator.getitem, np.fft.fftshift, np.fft.ifftshift), (0,)),
    np.append: (0, 1),
    np.insert: (0, 2),
    np.where: (1, 2),
    np.compress: (1,),
    np.extract: (1,),
    np.choose: (1,),
}
for _callee, _data in _MOVERS.items():
    pulls_back(_callee, is_fresh=False)(partial(_moved, _callee, _data))

_WRITERS: dict[Callee, int] = {
    operator.setitem: 2,
    np.copyto: 1,
    np.fill_diagonal: 1,
    np.put: 2,
    np.putmask: 2,
    np.place: 2,
    np.put_along_axis: 2,
    "fill": 1,
    "put": 2,
}
for _callee, _source in _WRITERS.items():
    pulls_back(_callee, is_fresh=False)(partial(_written, _callee, _source))


# Their rules take the adjoint of what they write, and give it as it was before.
UPDATERS = frozenset({*_WRITERS, "at", setattr})


@pulls_back(setattr, is_fresh=False)
def _set_part(g: Any, y: Any, array: Any, name: str, value: Any) -> Sequence[Any]:
    if name not in ("real", "imag"):
        raise NotCovered
    return (g - g.real, None, g.real) if name == "real" else (g.real, None, g.imag)


@pulls_back(np.select)
def _select(g: Any, y: Any, condlist: Any, choicelist: Any, default: Any = 0) -> Sequence[Any]:
    return _moved(np.select, (1, 2), g, y, condlist, choicelist, default)


@pulls_back(np.pad)
def _pad(
    g: Any, y: Any, array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0
) -> Sequence[Any]:
    if mode not in _COPYING_MODES:
        raise NotCovered
    return _moved(np.pad, (0,), g, y, array, pad_width, mode)


@pulls_back(np.sort)
def _sort(g: Any, y: Any, a: Any, axis: Any = -1, kind: Any = None) -> Sequence[Any]:
    rows, along = (np.ravel(a), 0) if axis is None else (a, axis)
    ranks = np.argsort(np.argsort(rows, along), along)
    return [np.take_along_axis(g, ranks, along).reshape(np.shape(a))]


@pulls_back(np.partition, np.unique, sorted, max, min, is_fresh=False)
def _by_value(
    g: Any, y: Any, items: Any, kth: Any = None, /, *, reverse: bool = False
) -> Sequence[Any]:
    """Each result is one of a vector's elements. Those that are equal share its adjoint."""
    if np.ndim(items) != 1 or np.asarray(kth).dtype.kind in "fb":
        raise NotCovered
    require_real(items)
    values, places, counts = np.unique(items, return_inverse=True, return_counts=True)
    totals = np.bincount(np.searchsorted(values, np.ravel(y)), np.ravel(g), len(values))
    return [(totals / counts)[places]]


@pulls_back(_machine.joined_arrays)
def _joined(
    g: Any, y: Any, items: Any, dtype: int, rank: int, axis: int, stacks: bool
) -> Sequence[Any]:
    if stacks:
        return [list(np.moveaxis(g, axis, 0))]
    return [np.split(g, np.cumsum([item.shape[axis] for item in items[:-1]], dtype=int), axis)]


@pulls_back(np.meshgrid, is_fresh=False)
def _meshgrid(
    g: Any, y: Any, *xi: Any, indexing: str = "xy", sparse: bool = False
) -> Sequence[Any]:
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    rows = (np.moveaxis(each, axis, 0) for each, axis in zip(g, axes, strict=True))
    return [
        each.reshape(len(each), -1).sum(1).reshape(np.shape(x))
        for each, x in zip(rows, xi, strict=True)
    ]


@pulls_back("at", is_fresh=False)
def _at(g: Any, y: Any, ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> Sequence[Any]:
    if ufunc not in (np.add, np.subtract):
        raise NotCovered
    return None, g, None, g[indices] if ufunc is np.add else -g[indices]
