"""The Python around a differentiated call, which the translator inlines.

The translator has its own rule for each of the other functions. So `watch` and `pull` only run once
compiled code has been left, and then say why there is no gradient.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import sot_guards
from sot_guards import set_grad_enabled

from ._errors import GraphBreakError
from ._layer import Layer

__sot_hidden__ = __sot_differentiates__ = True

MAX_LEAVES = 4096
latest_exit = threading.local()  # `why` tells where and how this thread last left such code


def differentiate(
    function: Callable[..., Any],
    positions: tuple[int, ...],
    has_aux: bool,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[Any, tuple[Any, ...]]:
    request, watched, twins = watch(positions, args)
    was_enabled = switch(True)
    try:
        result = function(*watched, **kwargs)
        return result, pull(request, result, has_aux, twins)
    finally:
        switch(was_enabled)
        finish(request)


def _count_leaves(value: Any, name: str, depth: int = 0) -> int:
    if value is None or isinstance(value, Layer):
        return 0
    if type(value) in (list, dict) or isinstance(value, tuple):
        if depth > 32:
            raise ValueError(f"{name} is nested too deeply, or holds itself")
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return sum(_count_leaves(each, f"{name}[{key!r}]", depth + 1) for key, each in items)
    is_array = type(value) is np.ndarray
    if not (value.dtype.kind == "f" if is_array else isinstance(value, float | np.floating)):
        kind = f"an array of {value.dtype}" if is_array else f"of type {type(value).__name__}"
        raise TypeError(f"grad needs real floating-point values, but {name} is {kind}")
    return 1


def watch(positions: tuple[int, ...], args: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...], Any]:
    if beyond := [each for each in positions if not -len(args) <= each < len(args)]:
        raise TypeError(
            f"argnums has {beyond[0]}, but the call has {len(args)} positional arguments"
        )
    if len({each % len(args) for each in positions}) < len(positions):
        raise ValueError(f"argnums names an argument twice: {positions}")
    if sum(_count_leaves(args[i], f"argument {i}") for i in positions) > MAX_LEAVES:
        raise ValueError(f"grad takes at most {MAX_LEAVES} separate values; put them in an array")
    raise TypeError(
        "grad needs Python floats, or aligned arrays of float32 or float64 with at most "
        "8 axes, in tuples, lists and dicts with at most 64 plain keys"
    )


def pull(request: Any, result: Any, has_aux: bool, twins: Any) -> tuple[Any, ...]:
    line = request.line
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"{line} must return a pair with has_aux, not {type(result).__name__}")
    value = result[0] if has_aux else result
    is_array = isinstance(value, np.ndarray)
    if is_array and value.ndim:
        raise TypeError(
            f"{line} must return a scalar for grad, not an array of shape {value.shape}"
        )
    if not isinstance(value[()] if is_array else value, float | np.float32):
        kind = value.dtype if is_array else type(value).__name__
        raise TypeError(f"{line} must return a float32 or float64 scalar for grad, not {kind}")
    raise GraphBreakError(getattr(latest_exit, "why", f"{line} could not be differentiated"))


def finish(request: Any) -> None:
    """Only compiled code has something to undo."""


def call_compiled(run: Callable[..., Any], *operands: Any) -> Any:
    """Compiled code inlines `differentiate` in its place."""
    return run(*operands)


def call_custom(custom: Any, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    return function(*args)


def is_grad_enabled() -> bool:
    """False inside `no_grad`. Each thread has its own mode."""
    return sot_guards.is_grad_enabled()


def switch(enabled: bool) -> bool:
    """Set the thread's gradient mode, and give what it was."""
    return set_grad_enabled(enabled)


def pause() -> bool:
    """Switch gradients off. What is computed until `resume` is a constant."""
    return set_grad_enabled(False)


def resume(was_enabled: bool) -> None:
    set_grad_enabled(was_enabled)
