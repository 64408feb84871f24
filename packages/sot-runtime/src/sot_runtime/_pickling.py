"""How a compiled function travels to another process, where it compiles again."""

from __future__ import annotations

import dataclasses
import functools
import pickle
import sys
import threading
from types import FunctionType
from typing import Any

from sot_runtime._api import jit
from sot_runtime._execute.entry import PORTABLE
from sot_runtime._native import _frames
from sot_runtime._options import Options

_rebuilding = threading.RLock()


def _look_up(module: str, qualname: str) -> object:
    found: object = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found


def reduce(compiled: _frames.JitFunction) -> str | tuple[Any, ...]:
    """By name, if the other process is sure to know that name. Otherwise as what it wraps."""
    entry = compiled._driver
    if _look_up(compiled.__module__, compiled.__qualname__) is not compiled:
        return _rebuild, (compiled.__wrapped__, entry.options, entry.token)
    if compiled.__module__ == "__main__" and compiled.__wrapped__ is entry.function:
        # joblib's workers never run the main script, and cloudpickle sends its functions whole.
        return _rebuild, (entry.portable, entry.options, entry.token)
    return compiled.__qualname__


@functools.lru_cache(maxsize=32)
def _latest(token: bytes) -> list[Any]:
    """Holds the last function that was made under this token, once there is one."""
    return []


def _is_alike(old: Any, new: Any) -> bool:
    """A function that is sent whole arrives as a new object, with its globals of the moment."""
    cloudpickle = sys.modules.get("cloudpickle")  # it has been imported if it made the object
    try:
        return old is new or bool(cloudpickle and cloudpickle.dumps(old) == cloudpickle.dumps(new))
    except (pickle.PicklingError, TypeError):  # the old one has come to hold a file or the like
        return False


def _rebuild(target: Any, options: Options, token: bytes = b"") -> Any:
    """A worker gets the same function with every task, and must not compile it for each."""
    if isinstance(target, FunctionType):
        named = _look_up(target.__module__, target.__qualname__.removesuffix(PORTABLE))
        if isinstance(named, _frames.JitFunction) and named._driver.portable is target:
            return named
    with _rebuilding:
        latest = _latest(token) if token else []
        if not (latest and _is_alike(latest[0].__wrapped__, target)):
            latest[:] = [jit(target, **dataclasses.asdict(options))]
            if token:
                latest[0]._driver.token = token
        return latest[0]
