"""Which trips of a loop can run at the same time. Nothing here writes code.

An answer holds once the body's `conditions`, `apart` and `distinct` are checked. It adds to them.
It covers memory only: `carried.py` tells what the loop's parameters pass from trip to trip.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sot_sir import ApiStatement, Symbol
from sot_symbolic import DimExpr

from .body import Body, Cell, Form, indices_of


@dataclass(frozen=True, slots=True)
class Slab:
    """The part of an array at one index of one axis. No other trip reads or writes it."""

    array: Symbol
    axis: int
    index: Form


@dataclass(frozen=True, slots=True)
class Gap:
    """Two indices never meet harmfully, unless `distance` is from `low` to `high`."""

    distance: DimExpr
    low: int
    high: int


@dataclass(frozen=True, slots=True)
class Approach:
    """One index gains `step` a trip on another that is `distance` ahead, unless it is behind."""

    distance: DimExpr
    step: int


Hazard = tuple[Gap | Approach, ...]  # two accesses are safe for as long as any of these says so


def _accesses(body: Body) -> list[ApiStatement]:
    return [statement for statement in body if statement.op.name in ("load", "store")]


def _isolate_written(body: Body, used: Iterable[Symbol]) -> None:
    """Each array that the loop writes must lie apart from all its others."""
    arrays = list(dict.fromkeys(used))
    for array in body.stored:
        body.keep_apart(array, [other for other in arrays if other != array], likely=False)
        body.keep_distinct(array)


def common_slabs(
    body: Body, uses: Sequence[tuple[Symbol, Iterable[tuple[int, Symbol]]]]
) -> list[Slab] | None:
    """`uses` has each use of an array, and the axes of which it takes only one index."""
    _isolate_written(body, (array for array, _ in uses))
    candidates: dict[Symbol, list[Slab]] = {}
    for array, picks in uses:
        if array in body.stored:
            forms = ((axis, body.form(index)) for axis, index in picks)
            slabs = [Slab(array, axis, form) for axis, form in forms if form and form.slope != 0]
            candidates[array] = [slab for slab in candidates.get(array, slabs) if slab in slabs]
    return [slabs[0] for slabs in candidates.values()] if all(candidates.values()) else None


def private_slabs(body: Body) -> list[Slab] | None:
    """A slab of each written array, if all the trips can run in any order."""
    return common_slabs(body, [(s.inputs[0], enumerate(indices_of(s))) for s in _accesses(body)])


def lockstep_hazards(body: Body, width: int) -> list[Hazard] | None:
    """What to check so that `width` trips in a row can do all their loads before any store.

    A trip must see its own store to the very same cell by other means. None if it cannot be done.
    """
    is_written: dict[Cell, bool] = {}
    _isolate_written(body, (access.inputs[0] for access in _accesses(body)))
    for access in (each for each in _accesses(body) if each.inputs[0] in body.stored):
        if (cell := body.cell(access)) is None:
            return None
        is_written[cell] = is_written.get(cell, False) or access.op.name == "store"
    hazards = []
    for cell in filter(is_written.get, is_written):
        if all(index.slope == 0 for index in cell.indices):
            return None
        for other, writes in is_written.items():
            if other.array == cell.array and other != cell:
                pairs = zip(cell.indices, other.indices, strict=True)
                ways = [_separation(ours, theirs, width, writes) for ours, theirs in pairs]
                if not any(ways):
                    return None
                if True not in ways:
                    hazards.append(tuple(way for way in ways if not isinstance(way, bool)))
    return hazards


def _separation(written: Form, other: Form, width: int, writes: bool) -> Gap | Approach | bool:
    """Whether one axis keeps a store and another access from harming each other."""
    ours, theirs, distance = (
        written.slope.constant,
        other.slope.constant,
        other.start - written.start,
    )
    if ours is None or theirs is None or (ours and theirs and ours != theirs):
        return False
    if ours != theirs:
        return Approach(distance if ours > theirs else -distance, abs(ours - theirs))
    # What a later trip writes may be read, since the load comes first anyway.
    reach = abs(ours) * (width - 1)
    gap = Gap(-distance if ours < 0 else distance, -reach, reach if writes else 0)
    if (known := gap.distance.constant) is None:
        return gap
    return not gap.low <= known <= gap.high or bool(ours and known % ours)
