"""What the forward code notes of a call inside the graph, and pulling back through it."""

from __future__ import annotations

import inspect
import operator
from collections import deque
from collections.abc import Callable, ItemsView, Iterator, Sequence, ValuesView
from dataclasses import dataclass
from typing import Any

import numpy as np

from sot_runtime._errors import GraphBreakError

from .elementwise import rule_of_ufunc
from .moving import UPDATERS, as_function
from .shadows import NUMBERS, Shadows, is_inexact, owner_of
from .table import CALL_RULES, Callee, CallRule, NotCovered

__sot_hidden__ = True

_CONTAINERS = (list, tuple, dict, set, frozenset, deque, ValuesView, ItemsView)
_NUMERIC = (np.ndarray, np.generic, np.ufunc, np.random.Generator, np.random.RandomState, *NUMBERS)
_ON_ITEMS = (operator.getitem, operator.setitem, iter, next)
_HOLD_NO_FLOATS = (int, str, type, slice, range, np.dtype, type(None))
_IN_PLACE: dict[Callee, Callee] = {
    getattr(operator, f"i{name}"): getattr(operator, name)
    for name in ("add", "floordiv", "matmul", "mod", "mul", "pow", "sub", "truediv")
}


def find_rule(callee: Callee, count: int, keywords: Sequence[str]) -> CallRule | None:
    """The rule for a call with so many positional arguments, if it handles all of them."""
    rule = CALL_RULES.get(callee)
    if rule is None and isinstance(callee, np.ufunc) and callee.signature is None:
        rule = rule_of_ufunc(callee)
    try:
        if rule is not None:
            rule.signature.bind(*range(count + 2), **dict.fromkeys(keywords))
    except TypeError:
        return None
    return rule


@dataclass(frozen=True, slots=True)
class Site:
    """What is known of a call before it runs. The tuples have an item for each operand."""

    callee: Callee
    keywords: tuple[str, ...]
    wanted: tuple[bool, ...]
    written: tuple[bool, ...]
    copies: bool  # whether an operand may be overwritten before the backward code gets to it
    is_paused: bool
    line: str

    def refusal(self, why: str = "") -> GraphBreakError:
        name = self.callee if isinstance(self.callee, str) else self.callee.__name__
        usual = f"there is no derivative rule for this use of {name}(); sot.custom_vjp adds one"
        return GraphBreakError(f"{self.line}: {why or usual}")


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Sequences anew, as lists and tuples, with what the function gives for all else in them."""
    if not isinstance(value, list | tuple | deque | ValuesView):
        return function(value)
    items = [mapped(function, item) for item in value]
    return getattr(value, "_make", tuple)(items) if isinstance(value, tuple) else items


def _contents(value: Any) -> Iterator[Any]:
    if isinstance(value, _CONTAINERS):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _contents(item)
    else:
        yield value


def leaves(value: Any) -> list[Any]:
    return list(filter(is_inexact, _contents(value)))


def copied(value: Any) -> Any:
    return value.copy("K") if isinstance(value, np.ndarray) else value


def _itself(value: Any) -> Any:
    return value


def _identity(value: Any) -> int:
    return id(owner_of(value) if isinstance(value, np.ndarray) else value)


def _hides_floats(value: Any) -> bool:
    """Whether floats could come out of it that nothing would follow, as from an iterator."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "OV"
    return not isinstance(value, _HOLD_NO_FLOATS + NUMBERS)


class Note:
    """Made before the call, finished after it, and pulled by the backward code."""

    def __init__(self, site: Site, *operands: Any) -> None:
        self._site = site
        # A container's own operations only hand on what it holds.
        is_own = isinstance(site.callee, str) or site.callee in _ON_ITEMS
        self._is_idle = is_own and not isinstance(operands[0], _NUMERIC)
        if not self._is_idle:
            self._operands = mapped(_itself, operands)
            self._values = mapped(copied, operands) if site.copies else self._operands
            written = (
                x for x, is_written in zip(operands, site.written, strict=True) if is_written
            )
            outs = (x for each in written for x in (each if type(each) is tuple else [each]))
            self._targets = [each for each in outs if isinstance(each, np.ndarray)]

    def finish(self, result: Any) -> None:
        site = self._site
        if self._is_idle or self._targets:
            return
        given = leaves(self._operands)
        has_array = any(isinstance(each, np.ndarray) for each in given)
        is_silent_write = result is None and isinstance(next(iter(self._operands), 0), np.ndarray)
        if is_silent_write or (has_array and any(map(_hides_floats, _contents(result)))):
            raise site.refusal()
        owners, objects = set(map(_identity, given)), set(map(id, given))
        shared = [each for each in leaves(result) if _identity(each) in owners]
        if site.is_paused and any(id(each) not in objects for each in shared):
            raise site.refusal("under no_grad this gives a view; copy its operand first")
        self._made = [each for each in leaves(result) if _identity(each) not in owners]
        self._is_idle, self._is_mixed = not self._made or site.is_paused, bool(shared)
        self._result, self._y = mapped(_itself, result), mapped(copied, result)

    def pull(self, shadows: Shadows) -> None:
        if self._is_idle or not any(map(shadows.has, self._targets or self._made)):
            return
        if len(self._targets) > 1 or (not self._targets and self._is_mixed):
            g, is_covered = list(map(shadows.take, self._targets or self._made)), False
        else:
            result = self._targets[0] if self._targets else self._result
            g = mapped(lambda each: shadows.take(each) if is_inexact(each) else None, result)
            try:
                with np.errstate(all="ignore"):
                    is_covered = self._apply_rule(shadows, g)
            except (NotCovered, NotImplementedError):
                is_covered = False
        if not is_covered and any(map(np.any, leaves(g))):
            raise self._site.refusal()

    def _apply_rule(self, shadows: Shadows, g: Any) -> bool:
        site, callee = self._site, _IN_PLACE.get(self._site.callee, self._site.callee)
        is_update = callee in UPDATERS
        is_out = [each and not is_update and site.callee not in _IN_PLACE for each in site.written]
        if not (is_update or any(site.wanted)):
            return True
        count = len(site.wanted) - len(site.keywords)
        places = [i for i in range(count) if not is_out[i]]
        named = {name: i for i, name in enumerate(site.keywords, count) if not is_out[i]}
        if (rule := find_rule(callee, len(places), list(named))) is None:
            return False
        args = [self._values[i] for i in places]
        options = {name: self._values[i] for name, i in named.items()}
        if self._targets:
            y = None if is_update else as_function(callee)(*args, **options)
        else:
            y = self._y
        contributions = rule.function(g, y, *args, **options)

        for index, place in enumerate(_in_order(rule.signature.bind(-1, -1, *places, **named))[2:]):
            if place is None or not (site.wanted[place] or site.written[place]):
                continue
            if index < len(contributions):
                found = contributions[index]
                shadows.add(self._operands[place], found() if callable(found) else found)
            elif leaves(self._operands[place]):
                return False
        return True


def _in_order(bound: inspect.BoundArguments) -> list[int | None]:
    """Which operand each of a rule's parameters got, with None for a default."""
    order: list[int | None] = []
    for name, parameter in bound.signature.parameters.items():
        given = bound.arguments.get(name)
        if parameter.kind is parameter.VAR_POSITIONAL:
            order += given or ()
        elif parameter.kind is parameter.VAR_KEYWORD:
            order += (given or {}).values()
        else:
            order.append(given)
    return order
