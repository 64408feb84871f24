"""`with np.errstate(...)` inside the graph.

The real manager is made, entered and left by calls, so NumPy and every exit see the real state.
A marker after each call tells generated code what its float flags mean from there on.
"""

from __future__ import annotations

from types import MethodType
from typing import NamedTuple

import numpy as np

from sot_runtime._decode import Opcode, suspends
from sot_runtime._lower.kernels.float_flags import FLAGS, UNDER

from ..core.exits import Then
from ..core.registry import translates
from ..core.tracer import Tracer
from ..core.values import NONE, Composite, Const, Record, Ref, Value, is_none
from .elementwise import declared_ufuncs

_MODES = (None, "ignore", "warn", "raise", "call", "print", "log")


class _Manager(NamedTuple):
    """Paths merge only if their managers agree in all of this."""

    ignored: int
    watched: int
    interrupts: bool
    stage: str = "new"


def _described(t: Tracer, manager: Value, stage: str) -> _Manager | None:
    if not isinstance(manager, Ref) or not t.holds(manager, np.errstate):
        return None
    known = t.record(manager).static
    return known if isinstance(known, _Manager) and known.stage == stage else None


def _forget_flagging_results(t: Tracer) -> None:
    """An operation that was silent under one state may warn under the next."""
    names = {"cast", "ufunc", *(ufunc.__name__ for ufunc in declared_ufuncs())}
    facts = t.state.facts.items()
    t.state.facts = {k: v for k, v in facts if not (isinstance(k, tuple) and k[0] in names)}


@translates(np.errstate)
def _make(t: Tracer, /, **settings: Value) -> Value | None:
    modes: dict[str, str | None] = {}
    for name, value in settings.items():
        known = t.specialise(value)
        if name not in (*FLAGS, "all") or known is None:
            return None
        if not isinstance(known.value, str | None) or known.value not in _MODES:
            return None
        modes[name] = known.value
    by_flag = {bit: modes.get(name) or modes.get("all") for name, bit in FLAGS.items()}
    ignored = sum(bit for bit, mode in by_flag.items() if mode == "ignore")
    watched = sum(bit for bit, mode in by_flag.items() if mode not in (None, "ignore"))
    # The guard on the state at entry covers the warning filters only if some flag warns then.
    filters_pass = bool(t.policy.watched) and not t.policy.interrupts
    harmless = _MODES[:3] if filters_pass else _MODES[:2]
    interrupts = any(mode not in harmless for mode in by_flag.values())
    symbol = t.call(Const(np.errstate), [], settings)
    manager = _Manager(ignored, watched, interrupts)
    return t.allocate(Record(np.errstate, static=manager, symbol=symbol))


@translates(np.errstate.__enter__)
def _enter(t: Tracer, manager: Value, /) -> Value | None:
    known = _described(t, manager, "new")
    # Only a `with` statement outside a generator is sure to leave managers in the reverse order.
    frame = t.state.frame
    if frame.instruction.opcode is not Opcode.ENTER_CONTEXT or suspends(frame.code.original):
        return None
    if known is None:
        return None
    assert isinstance(manager, Ref)
    t.call(Const(np.errstate.__enter__), [manager], {})
    t.update(manager, static=known._replace(stage="entered"))
    t.emit(
        "enter_error_state",
        ignored=known.ignored,
        watched=known.watched,
        interrupts=known.interrupts,
    )
    _forget_flagging_results(t)
    return NONE


def _block_is_open(t: Tracer, manager: Value) -> bool:
    return any(
        isinstance(value, Composite) and value.cls is MethodType and value.parts[1] == manager
        for frame in t.state.frames
        for value in frame.stack
    )


@translates(np.errstate.__exit__)
def _exit(t: Tracer, manager: Value, /, *exception: Value) -> Value | None:
    is_plain_exit = len(exception) == 3 and all(map(is_none, exception))
    if not isinstance(manager, Ref) or not t.holds(manager, np.errstate) or not is_plain_exit:
        return None
    if t.state.frame.instruction.opcode is not Opcode.CALL or _block_is_open(t, manager):
        return None
    known = _described(t, manager, "entered")
    t.call(Const(np.errstate.__exit__), [manager, *exception], {})
    if known is None:
        _start_afresh(t)
    else:
        t.update(manager, static=known._replace(stage="left"))
        t.emit("exit_error_state")
        _forget_flagging_results(t)
    return NONE


def _start_afresh(t: Tracer) -> None:
    """The block began before this code did, so only new guards can tell the state outside it."""
    frame = t.state.frame
    t.state.push(NONE)
    t.state.go_to(frame.pc + 1)
    t.leave(Then.CONTINUE)
    t.state.frame, t.state.block = frame, t.graph.builder.new_block()  # no run comes this way


def may_report_underflow(t: Tracer) -> bool:
    """Whether the state on entry, or any manager made since, could make an underflow matter."""
    managers = [r.static for r in t.state.heap.values() if isinstance(r.static, _Manager)]
    masks = [t.policy.watched, *(manager.watched for manager in managers)]
    return any(mask & UNDER for mask in masks)
