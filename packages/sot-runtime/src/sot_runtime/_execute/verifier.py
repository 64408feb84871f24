"""`verify=True`: each call is first rehearsed plain, and the two outcomes are compared."""

from __future__ import annotations

import inspect
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from sot_guards import GuardTree
from sot_runtime._errors import GraphBreakError, VerificationError
from sot_runtime._native import _frames
from sot_runtime._options import Options

from .differences import first_difference
from .entry import Entry, entry_for
from .rehearsal import checkpoint, copy_arguments, reaches_shards

__sot_hidden__ = True


def arguments_of(code: CodeType, values: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Those that give the parameters these values, which are in the order of the code's slots."""
    slots, named = list(values.values()), code.co_argcount + code.co_kwonlyargcount
    args = slots[: code.co_argcount]
    kwargs = dict(list(values.items())[code.co_argcount : named])
    args += slots[named] if code.co_flags & inspect.CO_VARARGS else ()
    kwargs |= slots[-1] if code.co_flags & inspect.CO_VARKEYWORDS else {}
    return tuple(args), kwargs


def _ending(error: Exception | None) -> str:
    return "returned" if error is None else f"raised {type(error).__name__}({str(error)!r})"


class Verifier(Entry):
    """Its cache stays empty, so that every call is a miss."""

    def __init__(self, function: FunctionType, options: Options) -> None:
        checked = entry_for(function, options)
        self._compiled = _frames.JitFunction(function, checked.cache, checked)
        self._compiled._insists = options.gpu is not None
        self.function, self.options, self.journal = function, options, checked.journal
        self.cache = _frames.Cache(GuardTree())

    def miss(self, slots: list[Any]) -> Any:
        code = self.function.__code__
        given = dict(zip(code.co_varnames, slots, strict=False))
        copies, restore = copy_arguments(given), checkpoint(self.function, slots)
        exact = not self.options.fastmath and self.options.device == "cpu"
        # Where a rank's block of a sum begins depends on what is fused with it.
        compare = partial(self._compare, exact and not reaches_shards(self.function, slots))
        expected, failure = None, None
        try:
            expected = _frames.call_uncompiled(self.function, *arguments_of(code, copies))
        except Exception as error:
            failure = error
        finally:
            restore()
        args, kwargs = arguments_of(code, given)
        try:
            result = self._compiled(*args, **kwargs)
        except GraphBreakError:
            raise
        except Exception as error:
            compare(failure, error, copies, given)
            raise
        finally:
            self.journal.counters.fallbacks += self._compiled._fallbacks
            self._compiled._fallbacks = 0
        compare(failure, None, {"result": expected}, {"result": result})
        compare(None, None, copies, given)
        return result

    def _compare(
        self,
        exact: bool,
        failure: Exception | None,
        error: Exception | None,
        plain: dict[str, Any],
        compiled: dict[str, Any],
    ) -> None:
        found = None
        if _ending(failure) != _ending(error):
            found = f"it {_ending(failure)} when plain and {_ending(error)} when compiled"
        for name in plain:
            found = found or first_difference(name, plain[name], compiled[name], exact=exact)
        if found:
            raise VerificationError(f"{self.journal.start}: {found}")
