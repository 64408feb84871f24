"""Calls of other libraries, which may want an array's memory, from compiled code."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from sot_runtime._native import _frames
from sot_runtime._where import is_library

from .array import is_sharded
from .eager import on_whole

__sot_hidden__ = True

_TRUSTED = frozenset({*sys.stdlib_module_names, "sot_runtime"})


def _is_foreign(callee: Any) -> bool:
    """Python's own callables pass arrays around, and NumPy's dispatchers ask them what to do."""
    if isinstance(callee, type | np.ufunc | _frames.JitFunction | type(np.sum)):
        return False
    function = getattr(callee, "__func__", callee)
    if isinstance(function, FunctionType):
        module = function.__module__ if is_library(function.__code__.co_filename) else "builtins"
    elif isinstance(function, BuiltinFunctionType):
        module = function.__module__ or type(function.__self__).__module__
    elif hasattr(function, "__objclass__"):
        module = function.__objclass__.__module__
    else:
        return not isinstance(type(function).__call__, FunctionType)
    return str(module).partition(".")[0] not in _TRUSTED


def adapted(callee: Any, args: Sequence[Any]) -> Any:
    """The callee, or else one that gives it whole copies and keeps what it writes to them."""
    if not (any(map(is_sharded, args)) and _is_foreign(callee)):
        return callee
    name = f"{getattr(callee, '__name__', type(callee).__name__)}()"
    return lambda *given, **named: on_whole(name, callee, given, named)
