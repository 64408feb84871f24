"""Tables of the functions and methods that the translator has its own rule for.

A rule takes the tracer and then the call's arguments as values. Its signature says which
arguments it handles. It returns None, or is not called at all, when the call is beyond it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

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
        return self.function(t, *args, **kwargs)


FUNCTIONS: dict[int, Rule] = {}  # by the identity of the real function
METHODS: dict[tuple[Any, str], Rule] = {}  # by class and name


def translates(*functions: object, lazy: bool = False) -> Callable[[_Function], _Function]:
    def register(rule: _Function) -> _Function:
        FUNCTIONS.update((id(function), Rule(rule, lazy)) for function in functions)
        return rule

    return register


def method(cls: type, *names: str, lazy: bool = False) -> Callable[[_Function], _Function]:
    def register(rule: _Function) -> _Function:
        METHODS.update(((cls, name), Rule(rule, lazy)) for name in names)
        return rule

    return register
