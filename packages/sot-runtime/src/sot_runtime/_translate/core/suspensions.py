"""Iterators and generators between runs of compiled code, and their real counterparts."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CellType
from typing import Any

from sot_runtime._decode import Code
from sot_runtime._native import _frames

OVER_DICTS = ("keys", "values", "items")  # variants of a cursor
RUNNING, FINISHED = -1, -2


@dataclass(frozen=True, slots=True)
class Suspension:
    """Where a generator stands: at the yield `pc`, or else RUNNING or FINISHED."""

    code: Code
    globals: dict[str, Any] = field(compare=False)
    namespace: int  # the identity of `globals`
    pc: int
    must_close: bool = False  # it stands inside a `try` or a `with`

    def __repr__(self) -> str:
        return f"<{self.code.original.co_name} at {self.pc}>"


class Paused:
    """An iterator, a generator or a tuple of such, in parts, so that compiled code can take it up.

    The variant is a cursor's name, "tuple", or a `Suspension`.
    """

    __slots__ = ("parts", "real", "variant")

    def __init__(self, variant: str | Suspension, parts: tuple[Any, ...] = ()) -> None:
        self.variant, self.parts = variant, parts
        self.real: Any = None


def revive(value: Any) -> Any:
    """The real object for a `Paused` one, made once. Anything else is returned as it is."""
    if type(value) is not Paused:
        return value
    if value.real is None:
        variant = value.variant
        if isinstance(variant, Suspension):
            value.real = new_generator(variant)
            fill_generator(value.real, variant, tuple(map(revive, value.parts)))
        else:
            value.real = make_iterator(variant, tuple(map(revive, value.parts)))
    return value.real


def new_generator(at: Suspension) -> Any:
    return _frames.new_generator(at.code.original, at.globals)


def fill_generator(generator: Any, at: Suspension, slots: tuple[Any, ...]) -> None:
    """A running generator is filled when its frame is resumed."""
    if at.pc == FINISHED:
        start = at.code.instructions[0].offset
        _frames.suspend(generator, _blank_slots(at.code), start)
        generator.close()
    elif at.pc != RUNNING:
        *own, handling = slots
        _frames.suspend(generator, own, at.code.instructions[at.pc].offset, handling)


def _blank_slots(code: Code) -> list[Any]:
    slots = code.slots
    cells = {*slots.cells, *range(slots.first_free, len(slots.names))}
    return [CellType() if slot in cells else None for slot in range(len(slots.names))]


def make_iterator(variant: str, parts: tuple[Any, ...]) -> Any:
    if variant == "tuple":
        return parts
    if variant == "range":
        return iter(range(*parts))
    if variant == "enumerate":
        return enumerate(*parts)
    if variant == "zip":
        return zip(*parts, strict=False)
    source, position = parts
    iterator: Iterator[Any]
    if variant in OVER_DICTS:
        iterator = iter(getattr(source, variant)())
        next(itertools.islice(iterator, position, position), None)
    else:
        iterator = iter(source) if variant == "forward" else reversed(source)
        iterator.__setstate__(position)
    return iterator
