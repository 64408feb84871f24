"""The rule for matrix products, over a space of the batch, the rows, the columns and the terms."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from sot_infermeta import Sharding

from . import local
from .array import is_sharded
from .combining import Reduction
from .moving import block_for, plan
from .placing import Axes, Use, broadcasting, merge, offers_of, project

__sot_hidden__ = True

_PANEL = 16 << 20  # bytes; a larger operand that every rank needs is taken a block at a time
_WHY = "a product needs rows and columns that lie on other ranks"


def _cost(space: Sharding, uses: list[Use]) -> int:
    """The elements that travel: those of the operands, and then the partial sums."""
    routes = (plan(x.sharding, project(space, axes, x.shape)) for x, axes in uses if is_sharded(x))
    terms = len(space.spans[-1])
    sums = math.prod(space.shape[:-1]) * terms * (terms > 1)
    return sum(route.moved for route in routes) + sums


def _space(shape: tuple[int, ...], uses: list[Use]) -> Sharding:
    """Either the result's axes have the first claim on the mesh, or each operand in turn has."""
    offers, terms = offers_of(uses), len(shape) - 1
    kept = tuple(
        [(each, tuple([None if k == terms else k for k in axes])) for each, axes in offers]
    )
    candidates = (merge(shape, each) for each in ((*kept, *offers), offers, offers[::-1]))
    return min(candidates, key=lambda space: _cost(space, uses))


def _panels(space: Sharding, uses: list[Use]) -> list[Sharding]:
    """The space, in the runs of terms that are multiplied at a time."""
    terms = len(space.shape) - 1
    for x, axes in uses:
        if is_sharded(x) and x.nbytes > _PANEL and space.dims_mapping[terms] == -1:
            runs = sorted(span for span in x.sharding.spans[axes.index(terms)] if span[0] < span[1])
            if len(runs) > 1:
                return [replace(space, spans=(*space.spans[:-1], (run,))) for run in runs]
    return [space]


def matmul(a: Any, b: Any, as_dot: bool = False) -> Any:
    if not (a.size and b.size):
        return NotImplemented
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    shape = (*batch, *rows, *columns, a.shape[-1])
    terms = len(shape) - 1
    left: Axes = (*broadcasting(a.shape[:-2], batch), *[len(batch)] * len(rows), terms)
    right: Axes = (*broadcasting(b.shape[:-2], batch), terms, *[terms - 1] * len(columns))
    uses = [(a, left), (b, right)]
    space = _space(shape, uses)
    joining, multiply = Reduction(space, [terms], False), np.dot if as_dot else np.matmul
    total: Any = None

    def add_product(x: Any, y: Any) -> Any:
        if not joining.has_terms:
            return None
        return multiply(x, y) if total is None else np.add(total, multiply(x, y))

    for panel in _panels(space, uses):
        blocks = (block_for(panel, x, axes, _WHY) for x, axes in uses)
        total = local.arithmetic(functools.partial(add_product, *blocks))
    return joining.combine(total, "add", a.dtype, "a product sums along an axis that is split")
