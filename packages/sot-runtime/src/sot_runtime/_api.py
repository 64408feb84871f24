"""`jit`, `stats` and `explain`. Importing them loads neither NumPy nor the compiler."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from sot_runtime._decode import suspends
from sot_runtime._native import _frames
from sot_runtime._options import Options

if TYPE_CHECKING:
    from sot_runtime._explain import Report

__sot_hidden__ = True

F = TypeVar("F", bound=Callable[..., Any])

_SWITCH = {"": False, "0": False, "false": False, "1": True, "true": True}
_MAX_THREADS = 256


@dataclass(frozen=True, slots=True)
class Stats:
    """What has happened to a compiled function so far."""

    calls: int
    compiles: int
    breaks: int
    side_exits: int
    fallbacks: int


def apply_environment() -> bool:
    """Set the log and the number of threads, and return whether compiling is switched off."""
    if topics := os.environ.get("SOT_LOG"):
        from sot_runtime._execute import log

        log.configure(topics)
    threads = os.environ.get("SOT_NUM_THREADS", "").strip()
    if threads:
        if not (threads.isascii() and threads.isdigit() and 1 <= int(threads) <= _MAX_THREADS):
            raise ValueError(
                f"SOT_NUM_THREADS must be a whole number from 1 to {_MAX_THREADS}, not {threads!r}"
            )
        from sot_runtime._native import _machine

        _machine.set_threads(int(threads))
    disable = os.environ.get("SOT_DISABLE", "")
    if disable.strip().lower() not in _SWITCH:
        raise ValueError(f"SOT_DISABLE must be 0, 1, true or false, not {disable!r}")
    return _SWITCH[disable.strip().lower()]


@functools.cache
def _warn_unsupported() -> None:
    version = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
    warnings.warn(f"sot does not support {version}: functions run uncompiled", stacklevel=4)


def _as_function(target: Callable[..., Any]) -> FunctionType:
    if isinstance(target, FunctionType):
        return target

    def forward(*args: Any, **kwargs: Any) -> Any:
        return target(*args, **kwargs)

    forward.__qualname__ = getattr(target, "__qualname__", type(target).__qualname__)
    return cast("FunctionType", forward)


def _wrap(target: Any, options: Options) -> Any:
    from sot_runtime._execute.entry import LOAD_ERRORS, entry_for, load_compiler

    if isinstance(target, staticmethod | classmethod):
        return type(target)(_wrap(target.__func__, options))
    if isinstance(target, MethodType):
        return MethodType(_wrap(target.__func__, options), target.__self__)
    if isinstance(target, _frames.JitFunction):
        target = target._function
    if not callable(target):
        raise TypeError(f"jit needs a function, not {type(target).__name__}; options go by keyword")
    disabled = apply_environment()
    if not _frames.SUPPORTED:
        _warn_unsupported()
    function = _as_function(target)
    if options.verify:
        from sot_runtime._execute.verifier import Verifier
    entry = (Verifier if options.verify else entry_for)(function, options)
    compiled = _frames.JitFunction(function, entry.cache, entry)
    if function is not target:
        functools.update_wrapper(compiled, target, updated=())
    compiled._insists = options.gpu is not None
    is_left_alone = suspends(function.__code__) and not (options.fullgraph or compiled._insists)
    compiled._plain = disabled or not _frames.SUPPORTED or is_left_alone
    if not compiled._plain:  # a program expects to wait as it starts, more than in a call
        with suppress(*LOAD_ERRORS):  # the first call tries again, and reports it
            load_compiler()
    return compiled


@overload
def jit(
    function: F,
    /,
    *,
    fullgraph: bool = False,
    device: str = "cpu",
    fastmath: bool = False,
    verify: bool = False,
) -> F: ...
@overload
def jit(
    *, fullgraph: bool = False, device: str = "cpu", fastmath: bool = False, verify: bool = False
) -> Callable[[F], F]: ...
def jit(
    function: Any = ...,
    /,
    *,
    fullgraph: bool = False,
    device: str = "cpu",
    fastmath: bool = False,
    verify: bool = False,
) -> Any:
    """Compile `function` when it is called, keeping its results and its behaviour.

    Use it as `@jit` or `@jit(fullgraph=True)`. With `fullgraph`, code that cannot be compiled
    raises `GraphBreakError` instead of running in CPython. With `fastmath`, floating-point results
    may differ from NumPy's in their last bits. With `verify`, each call is checked against the
    plain function.
    """
    options = Options(fullgraph, device, fastmath, verify)
    if function is ...:
        return functools.partial(_wrap, options=options)
    return _wrap(function, options)


def _is_gradient(function: object) -> bool:
    module = sys.modules.get("sot_runtime._gradients")
    return module is not None and isinstance(function, module.Gradient)


def stats(function: Callable[..., Any]) -> Stats:
    """The counters of a function, or a method, that `jit` or `grad` returned."""
    compiled = function.__func__ if isinstance(function, MethodType) else function
    if _is_gradient(compiled):
        from sot_runtime._execute.gradient_entry import entry_of

        entry = entry_of(compiled.__wrapped__)  # type: ignore[attr-defined]
        return Stats(
            entry.calls, entry.journal.counters.compiles, 0, entry.journal.counters.side_exits, 0
        )
    if not isinstance(compiled, _frames.JitFunction):
        raise TypeError(f"stats needs a function that grad or jit returned, not {function!r}")
    counted = compiled._driver.journal.counters
    fallbacks = counted.fallbacks + compiled._fallbacks
    return Stats(compiled._calls, counted.compiles, counted.breaks, counted.side_exits, fallbacks)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Report, by source line, what compiles in this call and what keeps it slow.

    `function` may be plain or one that `jit` returned, whose past recompiles are then included.
    It is called three times, on copies of the arguments. Print the report, show it in a notebook,
    or write it as a page with its `save(path)`.
    """
    from sot_runtime._explain import explain_call

    if not callable(function):
        raise TypeError(f"explain needs a function, not {type(function).__name__}")
    if isinstance(function, MethodType):
        args, function = (function.__self__, *args), function.__func__
    options, earlier = Options(), None
    if isinstance(function, _frames.JitFunction):
        options, earlier = function._driver.options, function._driver.journal
        function = function._function
    compiled = _wrap(function, replace(options, fullgraph=False, verify=False))
    return explain_call(compiled, args, kwargs, earlier)
