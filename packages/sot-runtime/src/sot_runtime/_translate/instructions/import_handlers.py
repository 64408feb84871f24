"""Handlers for `import` inside a function. Only a module that is already loaded is compiled."""

from __future__ import annotations

import builtins
import sys
from importlib.util import resolve_name
from types import ModuleType

from sot_runtime._decode import Instruction, Opcode

from ..core.exits import PendingCall
from ..core.stops import Break, Raises, Unsupported
from ..core.tracer import Tracer
from ..core.values import NONE, NULL, Const, Value
from .dispatch import Step, break_graph, handles
from .variable_handlers import builtin, entry_of

_DEFAULT_IMPORT = builtins.__import__


def _loaded(t: Tracer, name: str) -> ModuleType | None:
    found = t.read(entry_of(t, sys.modules, name))
    if not isinstance(found, Const) or type(found.value) is not ModuleType:
        return None
    # Importing waits for a module whose body another thread is still running.
    is_loading = getattr(vars(found.value).get("__spec__"), "_initializing", False)
    return None if is_loading else found.value


def _absolute(t: Tracer, name: str, level: int) -> str | None:
    if level == 0:
        return name
    package = t.specialise(entry_of(t, t.state.frame.globals, "__package__"))
    if package is None or type(package.value) is not str:
        return None
    try:
        return resolve_name("." * level + name, package.value)
    except ImportError:
        return None


def _without_loading(t: Tracer, name: str, level: Value, wanted: Value) -> ModuleType | None:
    """What `__import__` gives, if it has nothing to load."""
    depth, names = t.specialise(level), t.specialise(wanted)
    if depth is None or names is None or (full := _absolute(t, name, depth.value)) is None:
        return None
    if (module := _loaded(t, full)) is None:
        return None
    if not names.value:
        return _loaded(t, full.partition(".")[0])
    missing = any(entry_of(t, vars(module), each) is NULL for each in names.value)
    return None if missing else module


@handles(Opcode.IMPORT)
def _import(t: Tracer, instruction: Instruction) -> Step | None:
    level, wanted = t.state.pop(2)
    if (importer := t.read(builtin(t, "__import__"))) is NULL:
        raise Raises
    is_default = isinstance(importer, Const) and importer.value is _DEFAULT_IMPORT
    if is_default and (module := _without_loading(t, instruction.arg, level, wanted)):
        t.state.push(Const(module))
        return None
    args = Const(instruction.arg), t.inputs.fixed(t.state.frame.globals), NONE, wanted, level
    stop = Break("import", f"importing {instruction.arg or 'from the package'} may run other code")
    return break_graph(t, stop, PendingCall(importer, args), False)


@handles(Opcode.IMPORT_FROM)
def _import_from(t: Tracer, instruction: Instruction) -> None:
    module, name = t.read(t.state.frame.stack[-1]), instruction.arg
    found: Value = NULL
    if isinstance(module, Const) and type(module.value) is ModuleType:
        found = NULL if hasattr(ModuleType, name) else entry_of(t, vars(module.value), name)
    if found is NULL:
        raise Unsupported("import", f"{name} is not a plain attribute of a module")
    t.state.push(found)
