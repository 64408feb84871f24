"""Handlers for the instructions of `match`."""

from __future__ import annotations

from sot_runtime._decode import Instruction, Opcode

from ..core.stops import Raises, Unsupported
from ..core.tracer import Tracer
from ..core.values import NONE, NULL, Const, Cursor, Ref, Value, is_tuple, tuple_of
from ..python import containers
from ..python.attributes import look_up
from ..python.calls import has_own_class
from .dispatch import Step, handles, invoke

# Bits of `type.__flags__`.
_FLAGS = {"sequence": 1 << 5, "mapping": 1 << 6}
_MATCHES_ITSELF = 1 << 22


def _unseen(what: str) -> Unsupported:
    return Unsupported("pattern", f"matching {what} runs code that cannot be seen")


@handles(Opcode.MATCH_KIND)
def _match_kind(t: Tracer, instruction: Instruction) -> None:
    flags = t.class_of(t.state.frame.stack[-1]).__flags__
    t.state.push(Const(bool(flags & _FLAGS[instruction.arg])))


@handles(Opcode.PUSH_LENGTH)
def _push_length(t: Tracer, instruction: Instruction) -> Step:
    return invoke(t, Const(len), [t.state.frame.stack[-1]])


def _parts(t: Tracer, value: Value) -> tuple[Value, ...]:
    value = t.read(value)
    if not is_tuple(value):
        raise Raises
    return value.parts


@handles(Opcode.MATCH_KEYS)
def _match_keys(t: Tracer, instruction: Instruction) -> None:
    subject, wanted = map(t.read, t.state.frame.stack[-2:])
    if not isinstance(subject, Ref) or not t.holds(subject, dict):
        raise _unseen(f"the keys of a {t.class_of(subject).__name__}")
    keys = [containers.key_of(t, key) for key in _parts(t, wanted)]
    if len(set(keys)) < len(keys):
        raise Raises
    found = [containers.get_entry(t, subject, key) for key in keys]
    t.state.push(NONE if NULL in found else tuple_of(*found))


@handles(Opcode.MATCH_CLASS)
def _match_class(t: Tracer, instruction: Instruction) -> None:
    subject, wanted, keywords = map(t.read, t.state.pop(3))
    subject = t.untag(subject)
    if not isinstance(wanted, Const) or type(wanted.value) is not type or t.holds(subject, Cursor):
        raise _unseen("this class")
    if not issubclass(t.class_of(subject), wanted.value):
        if not has_own_class(t, t.class_of(subject)):
            raise _unseen("a proxy")
        t.state.push(NONE)
        return
    found: list[Value] = []
    positional = t.inputs.class_attribute(wanted.value, "__match_args__")
    names = () if positional is NULL else _parts(t, positional)[: instruction.arg]
    if instruction.arg == 1 and positional is NULL and wanted.value.__flags__ & _MATCHES_ITSELF:
        found.append(subject)
    elif len(names) < instruction.arg:
        raise Raises
    attributes = [containers.key_of(t, name) for name in (*names, *_parts(t, keywords))]
    if len(set(attributes)) < len(attributes):
        raise Raises
    for name in attributes:
        if not isinstance(value := look_up(t, subject, name), Value):
            raise _unseen(f"the attribute {name}")
        found.append(value)
    t.state.push(NONE if NULL in found else tuple_of(*found))
