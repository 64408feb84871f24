"""What every stage after translation asks of typed IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from sot_infermeta import MetaTensor, ValueKind
from sot_sir import ApiStatement, Statement, Symbol

T = TypeVar("T")


def type_of(symbol: Symbol) -> MetaTensor:
    if symbol.type is None:
        raise TypeError(f"{symbol.name} has no type, so it cannot be lowered")
    return symbol.type


def is_array(symbol: Symbol) -> bool:
    return type_of(symbol).kind is ValueKind.ARRAY


def is_object(symbol: Symbol) -> bool:
    return type_of(symbol).kind is ValueKind.OBJECT


def op_name(statement: Statement | None) -> str:
    return statement.op.name if isinstance(statement, ApiStatement) else ""


def closure(start: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    """The nodes of a graph that can be reached from these, with themselves."""
    found, work = set(), list(start)
    while work:
        if (node := work.pop()) not in found:
            found.add(node)
            work += following(node)
    return found
