"""How a compiled function travels to another process, where it compiles again."""

from __future__ import annotations

import dataclasses
import functools
import sys
from types import FunctionType
from typing import Any

from sot_runtime._api import jit
from sot_runtime._execute.entry import PORTABLE
from sot_runtime._native import _frames
from sot_runtime._options import Options


def _look_up(module: str, qualname: str) -> object:
    found: object = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found


def reduce(compiled: _frames.JitFunction) -> str | tuple[Any, ...]:
    """By name, if the other process is sure to know that name. Otherwise as what it wraps."""
    entry = compiled._driver
    if _look_up(compiled.__module__, compiled.__qualname__) is not compiled:
        return _rebuild, (compiled.__wrapped__, entry.options)
    if compiled.__module__ == "__main__" and compiled.__wrapped__ is entry.function:
        # joblib's workers never run the main script, and cloudpickle sends its functions whole.
        return _rebuild, (entry.portable, entry.options)
    return compiled.__qualname__


@functools.lru_cache(maxsize=32)  # a pool's worker gets the same function with every task
def _jit_once(function: FunctionType, options: Options) -> Any:
    return jit(function, **dataclasses.asdict(options))


def _rebuild(target: Any, options: Options) -> Any:
    if not isinstance(target, FunctionType):
        return jit(target, **dataclasses.asdict(options))
    named = _look_up(target.__module__, target.__qualname__.removesuffix(PORTABLE))
    if isinstance(named, _frames.JitFunction) and named._driver.portable is target:
        return named
    return _jit_once(target, options)
