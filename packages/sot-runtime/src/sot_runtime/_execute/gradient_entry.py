"""What stands behind a gradient that is called from CPython."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from types import CodeType, FunctionType, MethodType
from typing import Any

from sot_runtime._differentiated import differentiate
from sot_runtime._errors import GraphBreakError
from sot_runtime._native import _frames
from sot_runtime._options import Options
from sot_runtime._where import Where, without_hidden

from .entry import entry_for
from .gradient_exits import NeedsRehearsal, Surprised

__sot_hidden__ = True

_MAX_REHEARSALS = 256
_DEFAULTS = Options()


class GradientEntry:
    """Serves every gradient of one code object, as `grad(f)` is often made anew for each call."""

    def __init__(self, code: CodeType, options: Options) -> None:
        assert isinstance(differentiate, FunctionType)
        # There is no plain form to run once a limit on versions is reached.
        self.calls, self._entry = 0, entry_for(differentiate, options, max_versions=sys.maxsize)
        self.journal = self._entry.journal
        self.journal.name = f"the gradient of {code.co_qualname}()"
        self._start = Where.start_of(code)

    def call(self, operands: tuple[Any, ...]) -> Any:
        self.calls += 1
        try:
            result = self._entry.miss(list(operands))
        except NeedsRehearsal:
            result = NeedsRehearsal
        if result is NeedsRehearsal:
            result = self._rehearse(operands)
        if result is _frames.RUN_PLAIN:
            why = next(reversed(self.journal.fallbacks), f"{self.journal.name} did not compile")
            raise GraphBreakError(f"{self._start}: {why}")
        return result

    def _rehearse(self, operands: tuple[Any, ...]) -> Any:
        """Run until every call's result has its type, and undo each run that falls short."""
        from .rehearsal import checkpoint

        restore = checkpoint(functools.partial(operands[0], *operands[1:]), ())
        for _ in range(_MAX_REHEARSALS):
            try:
                return self._entry.miss(list(operands))
            except NeedsRehearsal:
                continue
            except Surprised:
                restore()
        raise GraphBreakError(f"{self._start}: the types of its calls' results keep changing")


def _innermost(function: Any) -> tuple[CodeType, Options]:
    """The code behind a callable, and the options of the outermost `jit` on the way there."""
    if type(function) is FunctionType:
        return function.__code__, _DEFAULTS
    if isinstance(function, _frames.JitFunction):
        options = replace(function._driver.options, fullgraph=False, verify=False)
        return _innermost(function.__wrapped__)[0], options
    if isinstance(function, MethodType | functools.partial):
        return _innermost(function.__func__ if isinstance(function, MethodType) else function.func)
    if (wrapped := getattr(function, "__wrapped__", None)) is not None:
        return _innermost(wrapped)
    method = getattr(type(function), "forward", type(function).__call__)
    return getattr(method, "__code__", differentiate.__code__), _DEFAULTS


@functools.lru_cache(maxsize=256)
def _shared(identity: int, code: CodeType, options: Options) -> GradientEntry:
    return GradientEntry(code, options)


def entry_of(function: Callable[..., Any]) -> GradientEntry:
    code, options = _innermost(function)
    return _shared(id(code), code, options)  # equal code objects are still told apart


def run(*operands: Any) -> Any:
    """`differentiate(*operands)`, as compiled code of its own."""
    try:
        return entry_of(operands[0]).call(operands)
    except BaseException as error:
        error.__traceback__ = without_hidden(error.__traceback__)
        raise
