"""The table of derivative rules for calls of real functions.

A rule takes the result's adjoint, the result, and then the call's arguments. Its signature says
which of those it handles. It gives a contribution for each argument in turn, as a value, as a
function that computes one, or as None for zero. A contribution may be broadcast.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

Callee: TypeAlias = Callable[..., Any] | str  # a string names a method
_Function = TypeVar("_Function", bound=Callable[..., Sequence[Any]])


class NotCovered(Exception):
    """A rule raises this for arguments that it does not handle."""


@dataclass(frozen=True)
class CallRule:
    function: Callable[..., Sequence[Any]]
    is_fresh: bool  # the result never shares memory or objects with an argument

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


CALL_RULES: dict[Callee, CallRule] = {}


def pulls_back(*callees: Callee, is_fresh: bool = True) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        CALL_RULES.update(dict.fromkeys(callees, CallRule(function, is_fresh)))
        return function

    return register


def require_real(*arrays: Any) -> None:
    if any(map(np.iscomplexobj, arrays)):
        raise NotCovered


def flat(g: Any, y: Any, *args: Any, **named: Any) -> Sequence[None]:
    """The rule of a function whose derivative is zero."""
    return [None] * (len(args) + len(named))
