"""One nest of loops as code of its own, for a frame that CPython lends while it is in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from types import CodeType

from . import Code, decode
from .instructions import Instruction, Opcode

_AS_LOCAL = {
    Opcode.LOAD_GLOBAL: Opcode.LOAD_LOCAL,
    Opcode.STORE_GLOBAL: Opcode.STORE_LOCAL,
    Opcode.DELETE_GLOBAL: Opcode.DELETE_LOCAL,
}
# With these, a module can reach its variables without naming them.
_REFLECTIVE = frozenset({"globals", "locals", "vars", "modules", "__main__", "__globals__"})


def global_name(instruction: Instruction) -> str | None:
    if instruction.opcode not in _AS_LOCAL:
        return None
    name: str = instruction.arg[0] if instruction.opcode is Opcode.LOAD_GLOBAL else instruction.arg
    return name


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _nested(inner)


def private_globals(module: Code, header: int) -> tuple[str, ...]:
    """The variables that a module's loop assigns, and that none of its functions can see."""
    body = (module.instructions[index] for index in module.body_of(header))
    names = {each.arg for each in body if each.opcode is Opcode.STORE_GLOBAL}
    functions = list(_nested(module.original))
    if any(_REFLECTIVE.intersection(code.co_names) for code in (module.original, *functions)):
        return ()
    for code in functions:
        if names.intersection(code.co_names):
            names -= set(map(global_name, decode(code).instructions))
    return tuple(sorted(names))


def region(code: Code, header: int, as_locals: tuple[str, ...] = ()) -> Code:
    """`code` with LEAVE for all that is outside a loop. The globals `as_locals` get new slots."""
    inside, first = frozenset(code.body_of(header)), len(code.slots.names)
    slots = {name: first + index for index, name in enumerate(as_locals)}

    def convert(index: int, instruction: Instruction) -> Instruction:
        if index not in inside:
            return replace(instruction, opcode=Opcode.LEAVE, handler=None)
        if instruction.handler and instruction.handler.target not in inside:
            instruction = replace(instruction, handler=None)
        if (name := global_name(instruction)) not in slots:
            return instruction
        return replace(instruction, opcode=_AS_LOCAL[instruction.opcode], arg=slots[name or ""])

    instructions = tuple(map(convert, range(len(code.instructions)), code.instructions))
    loops = {}
    for each in inside.intersection(code.loops):
        body = (instructions[index] for index in code.body_of(each))
        stored = {store.arg for store in body if store.opcode is Opcode.STORE_LOCAL}
        loops[each] = replace(code.loops[each], assigned=code.loops[each].assigned | stored)
    always = sum(1 << slot for slot in slots.values())
    return replace(
        code,
        instructions=instructions,
        slots=replace(code.slots, names=code.slots.names + as_locals),
        loops=loops,
        live=tuple(mask | always for mask in code.live),
        cold=code.cold & inside,
    )
