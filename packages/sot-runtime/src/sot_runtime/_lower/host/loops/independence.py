"""Which trips of a loop can run at the same time. Nothing here writes code.

An answer holds once the body's `conditions`, `apart` and `distinct` are checked. It adds to them.
It covers memory only: `carried.py` tells what the loop's parameters pass from trip to trip.
"""

from __future__ import annotations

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
    """Of the arrays that the loop writes. All its other arrays must lie elsewhere."""
    accesses = [statement for statement in body if statement.op.name in ("load", "store")]
    arrays = list(dict.fromkeys(access.inputs[0] for access in accesses))
    for array in body.stored:
        body.keep_apart(array, [other for other in arrays if other != array], likely=False)
        body.keep_distinct(array)
    return [access for access in accesses if access.inputs[0] in body.stored]


def private_slabs(body: Body) -> list[Slab] | None:
    """A slab of each written array, if all the trips can run in any order."""
    candidates: dict[Symbol, list[Slab]] = {}
    for access in _accesses(body):
        array, forms = access.inputs[0], map(body.form, indices_of(access))
        slabs = [Slab(array, axis, f) for axis, f in enumerate(forms) if f and f.slope != 0]
        candidates[array] = [slab for slab in candidates.get(array, slabs) if slab in slabs]
    return [slabs[0] for slabs in candidates.values()] if all(candidates.values()) else None


def lockstep_hazards(body: Body, width: int) -> list[Hazard] | None:
    """What to check so that `width` trips in a row can do all their loads before any store.

    A trip must see its own store to the very same cell by other means. None if it cannot be done.
    """
    is_written: dict[Cell, bool] = {}
    for access in _accesses(body):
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
