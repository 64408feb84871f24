"""Running a script or a module as `python` would."""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any

from sot_runtime._where import without_hidden

_run_module: Callable[..., Any] = vars(runpy)["_run_module_as_main"]  # what `python -m` calls


def _new_main(first_on_path: str) -> dict[str, Any]:
    if not sys.flags.safe_path:
        sys.path[0] = first_on_path
    main = ModuleType("__main__")
    sys.modules["__main__"] = main
    vars(main).update(__builtins__=builtins, __annotations__={})
    return vars(main)


def _show_only_the_programs_frames(error: BaseException, start: TracebackType | None) -> None:
    """CPython itself reports the error, so that it ends the process as it always does."""
    hook, traceback = sys.excepthook, without_hidden(start)

    def report(cls: type[BaseException], value: BaseException, given: Any) -> None:
        sys.excepthook = hook
        if value is error:
            given = value.__traceback__ = traceback
        hook(cls, value, given)

    sys.excepthook = report


def run_program(target: str, arguments: list[str], source: bytes | None, is_module: bool) -> None:
    """`source` is a script's. Without it, `target` is a module, a directory or a zip file."""
    sys.argv = ["-m" if is_module else target, *arguments]
    path = os.path.join(os.getcwd(), target)
    try:
        if source is None:
            _new_main(os.getcwd() if is_module else path)
            _run_module(target if is_module else "__main__", alter_argv=is_module)
        else:
            namespace = _new_main(os.path.dirname(os.path.realpath(path)))
            loader = SourceFileLoader("__main__", path)
            namespace.update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(source, path, "exec", dont_inherit=True), namespace)
    except SystemExit:
        raise
    except BaseException as error:
        assert error.__traceback__ is not None
        _show_only_the_programs_frames(error, error.__traceback__.tb_next)
        raise


def read_script(path: str) -> bytes | None:
    """None for a directory or a zip file. Raises `OSError`."""
    if os.path.exists(path) and pkgutil.get_importer(path) is not None:
        return None
    with open(path, "rb") as file:
        return file.read()
