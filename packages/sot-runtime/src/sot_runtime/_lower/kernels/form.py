"""How one launch's operands lie in memory, as native/machine/tiling.cpp tells it."""

from __future__ import annotations

from typing import NamedTuple

_STEP_MASK, _REVERSED, _ROLLED, _IN_PLACE, _FETCHED, _STREAMED = 7, 5, 6, 8, 16, 32
_SUMS_LEAVES = 4


class Access(NamedTuple):
    step: int = 1  # in items, along a row; 0 repeats one item
    rolled: bool = False
    in_place: bool = False  # a store over a load, or that load if its old items must be saved
    fetched: bool = False  # asked for ahead of time
    streamed: bool = False  # written past the caches


class TileForm(NamedTuple):
    depth: int  # 1 for a row, 2 for a plane and 3 for several planes
    accesses: tuple[Access, ...]  # of the loads, the stores and the results
    sums_leaves: bool  # as `Box::leaf_ends` in native/machine/plan.h tells it to


def _access(code: int) -> Access:
    kind = code & _STEP_MASK
    step = {_REVERSED: -1, _ROLLED: 1}.get(kind, kind)
    flags = (bool(code & flag) for flag in (_IN_PLACE, _FETCHED, _STREAMED))
    return Access(step, kind == _ROLLED, *flags)


def read_form(form: bytes) -> TileForm:
    depth, accesses = form[0] & ~_SUMS_LEAVES, tuple(map(_access, form[1:]))
    return TileForm(depth, accesses, bool(form[0] & _SUMS_LEAVES))
