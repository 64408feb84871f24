"""`grad` and its relatives. Compiled code inlines these, so they keep to simple Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, TypeVar, cast

from ._differentiated import call_compiled, call_custom, is_grad_enabled, pause, resume
from ._execute.gradient_entry import run

__all__ = ["custom_vjp", "grad", "is_grad_enabled", "no_grad", "value_and_grad"]
__sot_hidden__ = True

F = TypeVar("F", bound=Callable[..., Any])


class Gradient:
    """What `grad` and `value_and_grad` return."""

    def __init__(
        self,
        function: Callable[..., Any],
        argnums: int | Sequence[int],
        has_aux: bool,
        with_value: bool,
    ) -> None:
        if not callable(function):
            raise TypeError(f"grad needs a function, not {type(function).__name__}")
        self._is_single = not isinstance(argnums, (tuple, list))
        positions: Any = (argnums,) if self._is_single else tuple(argnums)  # type: ignore[arg-type]
        for position in positions:
            if not isinstance(position, int) or isinstance(position, bool):
                raise TypeError(f"argnums must be an int or a tuple of ints, not {argnums!r}")
        self.__wrapped__, self._positions = function, positions
        self._has_aux, self._with_value = bool(has_aux), with_value

    @property
    def __name__(self) -> str:
        return getattr(self.__wrapped__, "__name__", type(self.__wrapped__).__name__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result, gradients = call_compiled(
            run, self.__wrapped__, self._positions, self._has_aux, args, kwargs
        )
        gradient = gradients[0] if self._is_single else gradients
        if self._with_value:
            return result, gradient
        return (gradient, result[1]) if self._has_aux else gradient

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<{'value_and_' * self._with_value}grad of {self.__wrapped__!r}>"


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A compiled function that gives the gradient of `function`, which returns a real scalar.

    The gradient is taken with respect to the positional arguments that `argnums` names, and has
    their structure. With `has_aux`, `function` returns `(scalar, aux)` and this `(gradient, aux)`.
    """
    return Gradient(function, argnums, has_aux, False)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but gives `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`."""
    return Gradient(function, argnums, has_aux, True)


class no_grad:
    """A context, or a decorator, whose values are constants to a `grad` around it."""

    __module__ = "sot_runtime"

    def __init__(self) -> None:
        self._earlier: tuple[bool, ...] = ()

    def __enter__(self) -> None:
        self._earlier = (*self._earlier, pause())

    def __exit__(self, *exception: object) -> None:
        resume(self._earlier[-1])
        self._earlier = self._earlier[:-1]

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def without_gradients(*args: Any, **kwargs: Any) -> Any:
            with no_grad():
                return function(*args, **kwargs)

        return cast("F", without_gradients)


class custom_vjp:
    """Decorates a function whose derivative is given by hand, through `defvjp`."""

    __module__ = "sot_runtime"

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"custom_vjp needs a function, not {type(function).__name__}")
        self.__wrapped__ = function
        self._forward: Callable[..., Any] | None = None
        self._backward: Callable[..., Any] | None = None

    @property
    def __name__(self) -> str:
        return getattr(self.__wrapped__, "__name__", type(self.__wrapped__).__name__)

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(result, residuals)`. `bwd(residuals, g)` returns a tuple with the
        gradient for each argument, or None for zero, given the gradient `g` for the result."""
        if not (callable(fwd) and callable(bwd)):
            raise TypeError("defvjp needs two functions: the forward rule and the backward rule")
        self._forward, self._backward = fwd, bwd

    def __call__(self, /, *args: Any) -> Any:
        return call_custom(self, self.__wrapped__, args)
