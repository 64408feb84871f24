"""Handlers for the stack, and for local, cell and global variables."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Sequence
from dataclasses import replace
from types import CellType, ModuleType

from sot_runtime._decode import Instruction, Opcode, is_lazy_import

from ..core.exits import Then
from ..core.stops import Raises, Unsupported
from ..core.tracer import Tracer
from ..core.values import NULL, Const, Maybe, Record, Ref, Traced, Unread, Value, constant
from ..python import containers
from .dispatch import HANDLERS, Step, handles, invoke

# The stack and local variables


@handles(Opcode.NOP)
def _nop(t: Tracer, instruction: Instruction) -> None:
    pass


@handles(Opcode.LEAVE)
def _leave(t: Tracer, instruction: Instruction) -> None:
    raise Raises  # like an exception, it is CPython's to run, and no code is compiled to go on


@handles(Opcode.POP)
def _pop(t: Tracer, instruction: Instruction) -> None:
    t.state.pop(1)


@handles(Opcode.COPY)
def _copy(t: Tracer, instruction: Instruction) -> None:
    t.state.push(t.state.frame.stack[-instruction.arg])


@handles(Opcode.SWAP)
def _swap(t: Tracer, instruction: Instruction) -> None:
    deepest, *between, top = t.state.pop(instruction.arg)
    t.state.push(top, *between, deepest)


@handles(Opcode.PUSH_NULL)
def _push_null(t: Tracer, instruction: Instruction) -> None:
    t.state.push(NULL)


@handles(Opcode.LOAD_CONST)
def _load_const(t: Tracer, instruction: Instruction) -> None:
    t.state.push(constant(instruction.arg))


def _bound_local(t: Tracer, slot: int) -> Value:
    value = t.state.frame.locals[slot]
    if value is NULL:
        raise Raises
    if isinstance(value, Maybe):
        t.check(Traced(value.bound))
        t.state.set_local(slot, value.value)
        return value.value
    return value


def _overwrite(t: Tracer, slot: int, value: Value) -> Value:
    old = t.state.frame.locals[slot]
    t.state.set_local(slot, value)
    return old


def _release(t: Tracer, dropped: Sequence[Value]) -> Step | None:
    """Finish an instruction that has let go of these values."""
    if not any(isinstance(old, Unread) and old.symbol in t.inputs.finalised for old in dropped):
        return None
    # The run holds its inputs until it ends, and the finaliser may change what has been read.
    t.state.go_to(t.state.frame.pc + 1)
    t.leave(Then.CONTINUE)
    return Step.ENDED


@handles(Opcode.LOAD_LOCAL)
def _load_local(t: Tracer, instruction: Instruction) -> None:
    t.state.push(_bound_local(t, instruction.arg))


@handles(Opcode.STORE_LOCAL)
def _store_local(t: Tracer, instruction: Instruction) -> Step | None:
    return _release(t, [_overwrite(t, instruction.arg, *t.state.pop(1))])


@handles(Opcode.DELETE_LOCAL)
def _delete_local(t: Tracer, instruction: Instruction) -> Step | None:
    _bound_local(t, instruction.arg)
    return _release(t, [_overwrite(t, instruction.arg, NULL)])


@handles(Opcode.SAVE_LOCAL)
def _save_local(t: Tracer, instruction: Instruction) -> None:
    slot, makes_cell = instruction.arg
    frame = t.state.frame
    old = frame.locals[slot]
    if not frame.code.live[frame.pc] >> slot & 1 and not isinstance(old, Unread):
        old = NULL  # nothing will read it, so it need not be carried round the loop
    elif isinstance(old, Maybe):
        old = old.value if t.decide(Traced(old.bound)) else NULL
    t.state.push(old)
    empty = t.allocate(Record(CellType, {"cell_contents": NULL})) if makes_cell else NULL
    t.state.set_local(slot, empty)


@handles(Opcode.SEQUENCE)
def _sequence(t: Tracer, instruction: Instruction) -> Step | int | None:
    """CPython cannot resume between the steps, so stores let go of their values at the end."""
    dropped, outcome = [], None
    for opcode, arg in instruction.steps:
        if opcode is Opcode.STORE_LOCAL:
            dropped.append(_overwrite(t, arg, *t.state.pop(1)))
        else:
            outcome = HANDLERS[opcode](t, replace(instruction, opcode=opcode, arg=arg))
    return _release(t, dropped) if dropped else outcome


# Cells and globals


def _cell(t: Tracer, slot: int) -> Ref:
    cell = t.read(t.state.frame.locals[slot])
    assert isinstance(cell, Ref)
    return cell


@handles(Opcode.LOAD_CELL)
def _load_cell(t: Tracer, instruction: Instruction) -> None:
    value = containers.get_entry(t, _cell(t, instruction.arg), "cell_contents")
    if value is NULL:
        raise Raises
    t.state.push(value)


@handles(Opcode.STORE_CELL)
def _store_cell(t: Tracer, instruction: Instruction) -> None:
    containers.set_entry(t, _cell(t, instruction.arg), "cell_contents", *t.state.pop(1))


@handles(Opcode.DELETE_CELL)
def _delete_cell(t: Tracer, instruction: Instruction) -> None:
    cell = _cell(t, instruction.arg)
    if containers.get_entry(t, cell, "cell_contents") is NULL:
        raise Raises
    if t.record(cell).symbol is not None:
        t.call_quietly(delattr, *t.box_all([cell, Const("cell_contents")]))
    t.update(cell, entries={"cell_contents": NULL})


def _namespace(t: Tracer, table: object) -> Ref:
    if type(table) is not dict:
        raise Unsupported("namespace", "the globals or the builtins are not a plain dict")
    return containers.external(t, t.inputs.fixed(table))


def entry_of(t: Tracer, table: object, name: str) -> Value:
    """What a module's namespace holds under `name`, or NULL."""
    value = containers.get_entry(t, _namespace(t, table), name)
    if isinstance(value, Unread) and is_lazy_import(t.inputs.example(value.symbol)):
        t.inputs.require_class(value.symbol)  # the next call finds the module in its place
        raise Unsupported("import", f"{name} is a lazy import that has not been used yet")
    return value


def builtin(t: Tracer, name: str) -> Value:
    table = t.state.frame.globals.get("__builtins__", builtins)
    return entry_of(t, vars(table) if isinstance(table, ModuleType) else table, name)


@handles(Opcode.LOAD_GLOBAL)
def _load_global(t: Tracer, instruction: Instruction) -> None:
    name, after_null = instruction.arg
    if (value := entry_of(t, t.state.frame.globals, name)) is NULL:
        value = builtin(t, name)
    if value is NULL:
        raise Raises
    t.state.push(*[NULL] * after_null, value, *[NULL] * instruction.null_after)


@handles(Opcode.DELETE_GLOBAL)
def _delete_global(t: Tracer, instruction: Instruction) -> Step:
    if entry_of(t, t.state.frame.globals, instruction.arg) is NULL:
        raise Raises
    table = t.inputs.fixed(t.state.frame.globals)
    return invoke(t, Const(operator.delitem), [table, Const(instruction.arg)], discards=True)


@handles(Opcode.STORE_GLOBAL)
def _store_global(t: Tracer, instruction: Instruction) -> None:
    table = _namespace(t, t.state.frame.globals)
    containers.set_entry(t, table, instruction.arg, *t.state.pop(1))
