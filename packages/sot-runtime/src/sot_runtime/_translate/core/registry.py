"""Tables of the functions and methods that the translator has its own rule for.

A rule takes the tracer and then the call's arguments as values. Its signature says which
arguments it handles. It returns None, or is not called at all, when the call is beyond it.
"""

from __future__ import annotations

import bisect
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from .held import closed
from .state import Frame
from .tracer import Tracer
from .values import Value

# A frame is a Python function to be inlined, whose result will be the call's.
Result: TypeAlias = Value | Frame
_Function = TypeVar("_Function", bound=Callable[..., Result | None])


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Result | None]
    lazy: bool  # its arguments come unread, as it may only pass them on
    fallback: bool  # it gets only the calls that the function's other rules decline

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __call__(
        self, t: Tracer, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Result | None:
        try:
            self._signature.bind(t, *args, **kwargs)
        except TypeError:
            return None
        if not self.lazy:
            args, kwargs = list(map(t.read, args)), {k: t.read(v) for k, v in kwargs.items()}
        result = self.function(t, *args, **kwargs)
        return closed(t, result) if isinstance(result, Value) else result


class Rules(list[Rule]):
    """All the rules for one function. The first that does not decline decides."""

    def add(self, rule: Rule) -> None:
        bisect.insort(self, rule, key=lambda each: each.fallback)

    def __call__(
        self, t: Tracer, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Result | None:
        results = (rule(t, args, kwargs) for rule in self)
        return next((result for result in results if result is not None), None)

    def usual(self) -> Rules:
        """Those that a fallback can try again, once it has made the arguments more ordinary."""
        return Rules(rule for rule in self if not rule.fallback)


FUNCTIONS: dict[int, Rules] = {}  # by the identity of the real function
METHODS: dict[tuple[Any, str], Rules] = {}  # by class and name


def _registering(
    table: dict[Any, Rules], keys: Sequence[Hashable], lazy: bool, fallback: bool
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for key in dict.fromkeys(keys):
            table.setdefault(key, Rules()).add(Rule(function, lazy, fallback))
        return function

    return register


def translates(
    *functions: object, lazy: bool = False, fallback: bool = False
) -> Callable[[_Function], _Function]:
    return _registering(FUNCTIONS, list(map(id, functions)), lazy, fallback)


def method(
    cls: type, *names: str, lazy: bool = False, fallback: bool = False
) -> Callable[[_Function], _Function]:
    return _registering(METHODS, [(cls, name) for name in names], lazy, fallback)
