"""Sending the calls of a function to compiled code, whoever already holds the function."""

from __future__ import annotations

import dis
import functools
import inspect
import time
from types import CodeType, FunctionType
from typing import Any

from sot_runtime._decode import decode_as
from sot_runtime._execute.entry import copy_of
from sot_runtime._native import _frames
from sot_runtime._where import Where

from .unasked import UnaskedDriver

__sot_hidden__ = True

# A function that leaves compiled code this many times in so few seconds is faster in CPython.
_EXITS, _SECONDS = 500, 0.025
_CALLEE = "_sot_callee"


def _source_of_forwarder(code: CodeType) -> str:
    names, named = code.co_varnames, code.co_argcount + code.co_kwonlyargcount
    positional, keywords = list(names[: code.co_argcount]), names[code.co_argcount : named]
    starred = [f"*{names[named]}"] if code.co_flags & inspect.CO_VARARGS else []
    rest = [f"**{names[named + len(starred)]}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    arguments = [*positional, *starred, *(f"{name}={name}" for name in keywords), *rest]
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    parameters = [*positional, *(starred or ["*"] * bool(keywords)), *keywords, *rest]
    cells = "".join(f"{name}, " for name in code.co_freevars)
    return f"""\
def outer({cells}):
    def forward({", ".join(parameters)}):
        if False: ({cells})
        {_CALLEE} = "{_CALLEE}"
        return {_CALLEE}({", ".join(arguments)})
"""


def _only_code_in(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))


def _forwarder(code: CodeType, callee: object) -> CodeType:
    """Code with the same parameters and cells, which calls `callee` from an unseen frame.

    Until a frame has run its RESUME, CPython leaves it out of stacks and tracebacks.
    """
    source = _source_of_forwarder(code)
    forward = _only_code_in(_only_code_in(compile(source, code.co_filename, "exec")))
    instructions = list(dis.get_instructions(forward))
    at = [each.opname for each in instructions].index("RESUME")
    resume, body, end = (instructions[index].offset for index in (at, at + 1, -1))
    raw = forward.co_code
    return forward.replace(
        co_code=raw[:resume] + raw[body:end] + raw[resume:body] + raw[end:],
        co_consts=tuple(callee if each == _CALLEE else each for each in forward.co_consts),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=code.co_firstlineno,
    )


class Diversion:
    """Swaps a function's code, and swaps it back if compiling does not pay."""

    def __init__(self, function: FunctionType) -> None:
        self._diverted, code = function, function.__code__
        self._driver = UnaskedDriver(f"{function.__qualname__}()", Where.start_of(code), self._undo)
        self.function, self.options = copy_of(function), self._driver.options
        self.miss = functools.partial(self._driver.miss, self.function)
        self._exits, self._since = 0, time.perf_counter()
        self._code = _forwarder(code, _frames.JitFunction(self.function, self._driver.cache, self))
        decode_as(self._code, code)
        function.__code__ = self._code

    def _undo(self) -> None:
        if self._diverted.__code__ is self._code:
            self._diverted.__code__ = self.function.__code__

    def leave(self, outcome: Any) -> Any:
        self._exits += 1
        if self._exits % _EXITS == 0:
            before, self._since = self._since, time.perf_counter()
            if self._since - before < _SECONDS:
                why = "its calls leave compiled code too soon to gain by it"
                self._driver.journal.fell_back(why, "remove the breaks, or the errors, in it")
        return self._driver.leave(outcome)
