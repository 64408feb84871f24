"""Reading the arguments of NumPy's structural functions, and declining the calls beyond a rule."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..core import numbers
from ..core.held import is_held
from ..core.in_graph import sequence_items
from ..core.tracer import Tracer
from ..core.values import Const, DType, Traced, Value, is_array, is_native, is_none, scalar_type
from .elementwise import dtype_named

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Declined(Exception):
    """The call is left to NumPy. So far only arrays that the rule made have been written."""


def declining(rule: Callable[_P, _T]) -> Callable[_P, _T | None]:
    @functools.wraps(rule)
    def attempt(*args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        try:
            return rule(*args, **kwargs)
        except Declined:
            return None

    return attempt


def given(value: _T | None) -> _T:
    if value is None:
        raise Declined
    return value


def only_if(condition: object) -> None:
    if not condition:
        raise Declined


def flag(value: Value) -> bool | None:
    """The value of a bool that is known."""
    return value.value if isinstance(value, Const) and type(value.value) is bool else None


def assume(t: Tracer, condition: Value) -> None:
    """Go on only where a Python bool holds. A call for which it never does is declined."""
    only_if(flag(condition) is not False)
    t.check(condition)


def require(t: Tracer, a: Value, relation: str, b: Value | int) -> None:
    """Go on only where two ints compare so. A call that is seen not to is declined."""
    hints = [
        t.graph.hint(numbers.expression(Const(each) if isinstance(each, int) else each))
        for each in (a, b)
    ]
    only_if(None in hints or getattr(operator, relation)(*hints))
    assume(t, numbers.compute(t, relation, a, b))


def array_of(value: Value) -> Traced:
    if not is_array(value):
        raise Declined
    return value


def sizes_of(t: Tracer, array: Traced) -> list[Value]:
    return [numbers.size_of(t, array, axis) for axis in range(array.type.ndim)]


def element_count(t: Tracer, array: Traced) -> Value:
    return numbers.count_of(t, array, range(array.type.ndim))


def listed(t: Tracer, value: Value) -> list[Value] | None:
    items = sequence_items(t, value)
    return None if items is None else list(map(t.read, items))


def integer(t: Tracer, value: Value) -> Value:
    return given(numbers.as_index(t, value))


def integers(t: Tracer, value: Value) -> list[Value]:
    """One integer, or a sequence of at least one."""
    return [integer(t, part) for part in listed(t, value) or [value]]


def roomy(t: Tracer, value: Value) -> Value:
    """Integers that NumPy computes with in their own type, where short or unsigned ones wrap."""
    for type_ in filter(None, map(scalar_type, listed(t, value) or [value])):
        only_if(type_.dtype.kind == "i" and type_.dtype.itemsize >= 4)
    return value


def known_integer(t: Tracer, value: Value) -> int:
    number: int = given(t.specialise(integer(t, value))).value
    return number


def known_axis(t: Tracer, value: Value, rank: int) -> int:
    axis = known_integer(t, value)
    only_if(-rank <= axis < rank)
    return axis % rank


@declining
def known_axes(t: Tracer, value: Value, rank: int) -> list[int]:
    return [known_axis(t, part, rank) for part in integers(t, value)]


def distinct_axes(t: Tracer, value: Value, rank: int) -> list[int]:
    axes = given(known_axes(t, value, rank))
    only_if(len(set(axes)) == len(axes))
    return axes


def option(value: Value, *choices: _T) -> _T:
    """Which of these constants `value` is."""
    for choice in choices:
        if isinstance(value, Const) and type(value.value) is type(choice) and value.value == choice:
            return choice
    raise Declined


def dtype_of(value: Value, default: Any, wide: bool = False) -> DType:
    named = Const(np.dtype(default)) if is_none(value) else value
    return given(dtype_named(named, is_held if wide else is_native))
