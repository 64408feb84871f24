"""How one launch's operands lie in memory, as native/machine/tiling.cpp tells it."""

from __future__ import annotations

from typing import NamedTuple

_STEP_MASK, _REVERSED, _ROLLED, _IN_PLACE, _FETCHED = 7, 5, 6, 8, 16


class Access(NamedTuple):
    step: int = 1  # in items, along a row; 0 repeats one item
    rolled: bool = False
    in_place: bool = False  # a store over a load, or that load if its old items must be saved
    fetched: bool = False  # asked for ahead of time


class Form(NamedTuple):
    depth: int  # 1 for a row, 2 for a plane and 3 for several planes
    accesses: tuple[Access, ...]  # of the loads, the stores and the results


def _access(code: int) -> Access:
    kind = code & _STEP_MASK
    step = {_REVERSED: -1, _ROLLED: 1}.get(kind, kind)
    return Access(step, kind == _ROLLED, bool(code & _IN_PLACE), bool(code & _FETCHED))


def read_form(form: bytes) -> Form:
    return Form(form[0], tuple(map(_access, form[1:])))
