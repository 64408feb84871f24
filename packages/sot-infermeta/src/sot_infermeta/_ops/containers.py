"""Operations on Python's own containers, whose numbers need not be made objects first."""

import bisect
import heapq
import operator
from collections.abc import Callable
from typing import Any

from .._context import Out
from .._meta_tensor import BOOL, INT, OBJECT, MetaTensor, ValueKind
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import ANYWHERE, require_objects, wrong_operand


def _done(function: Callable[..., object]) -> Callable[..., int]:
    def call(*operands: object) -> int:
        function(*operands)
        return 0

    return call


def _slice(sequence: Any, start: int, stop: int) -> Any:
    return sequence[start:stop]


# What each does, how many operands it takes, and its result. A key comes last.
_ACCESSES: dict[str, tuple[Callable[..., Any], int, MetaTensor]] = {
    "length": (len, 1, INT),
    "set_length": (len, 1, INT),
    "tuple_item": (operator.getitem, 2, OBJECT),
    "list_item": (operator.getitem, 2, OBJECT),
    "list_set": (_done(operator.setitem), 3, INT),
    "list_append": (_done(list.append), 2, INT),
    "list_pop": (list.pop, 2, OBJECT),
    "list_slice": (_slice, 3, OBJECT),
    "heap_push": (_done(heapq.heappush), 2, INT),
    "heap_pop": (heapq.heappop, 1, OBJECT),
    "bisect_left": (bisect.bisect_left, 2, INT),
    "bisect_right": (bisect.bisect_right, 2, INT),
    "deque_item": (operator.getitem, 2, OBJECT),
    "next_or": (next, 2, OBJECT),
    "text_item": (operator.getitem, 2, OBJECT),
    "text_slice": (_slice, 3, OBJECT),
    "text_code": (ord, 1, INT),
    "text_order": (lambda a, b: (a > b) + (a >= b), 2, INT),
    "text_has": (operator.contains, 2, BOOL),
    "dict_item": (operator.getitem, 2, OBJECT),
    "dict_get": (lambda table, default, key: table.get(key, default), 3, OBJECT),
    "dict_has": (operator.contains, 2, BOOL),
    "dict_set": (_done(lambda table, value, key: operator.setitem(table, key, value)), 3, INT),
    "set_has": (operator.contains, 2, BOOL),
    "set_add": (_done(set.add), 2, INT),
}


@declare("access", OpCategory.OTHER, Effect.OPAQUE)
def access(operands: list[MetaTensor], name: str, packed: int = 0, *, out: Out[MetaTensor]) -> None:
    if name not in _ACCESSES:
        raise ValueError(f"no access is named {name!r}")
    _, count, result = _ACCESSES[name]
    if len(operands) != (needed := count + max(packed - 1, 0)):
        raise TypeError(f"{name} takes {needed} operands, not {len(operands)}")
    require_objects(operands[:1], "a container")
    for operand in operands:
        if operand.kind is ValueKind.ARRAY:
            raise wrong_operand(f"an operand of {name}", "a scalar or an OBJECT", operand)
    out.set(result)


@access.kernel(ANYWHERE)
def _access(operands: list[Value], name: str, packed: int, out: Out[Any]) -> None:
    arguments = [*operands[:-packed], tuple(operands[-packed:])] if packed else operands
    out.set(_ACCESSES[name][0](*arguments))


@declare("has_class", OpCategory.SCALAR)
def has_class(obj: MetaTensor, cls: MetaTensor, out: Out[MetaTensor]) -> None:
    require_objects([obj, cls], "an object or a class")
    out.set(BOOL)


@has_class.kernel(ANYWHERE)
def _has_class(obj: Value, cls: Value, out: Out[bool]) -> None:
    out.set(type(obj) is cls)
