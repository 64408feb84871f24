"""Bytecode to a version-neutral instruction set. No other Python code knows the version."""

import inspect
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

from . import flow
from .cpython311 import decode_instructions, decode_slots
from .flow import Loop
from .instructions import Instruction, Opcode, Slots

__all__ = ["Code", "Instruction", "Loop", "Opcode", "Slots", "decode", "suspends"]

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_READ_ALL_LOCALS = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint", "_getframe"})


@dataclass(frozen=True, slots=True, eq=False)
class Code:
    """A code object, decoded and analysed. Instructions are named by their index."""

    original: CodeType
    instructions: tuple[Instruction, ...]
    slots: Slots
    rank: dict[int, int]
    loops: dict[int, Loop]
    joins: frozenset[int]
    live: tuple[int, ...]
    cold: frozenset[int]
    understood: bool  # whether every instruction on the ordinary paths is in our set


def suspends(code: CodeType) -> bool:
    """Whether calling this code makes a generator or a coroutine."""
    return bool(code.co_flags & _SUSPENDS)


def decode(code: CodeType) -> Code:
    # Equal code objects can come from different files, so the identity is part of the key.
    return _decode(code, id(code))


@lru_cache(maxsize=4096)
def _decode(code: CodeType, _identity: int) -> Code:
    instructions, slots = decode_instructions(code), decode_slots(code)
    successors = flow.successors_of(instructions)
    rank, loops, joins = flow.order_and_loops(instructions, successors)
    cold = flow.bound_to_raise(instructions, successors)

    always = [*slots.cells, *range(slots.first_free, len(slots.names))]
    if "__class__" in code.co_freevars and code.co_argcount:
        always.append(0)  # super() finds the instance in the frame
    if _READ_ALL_LOCALS.intersection(code.co_names):
        always += range(len(slots.names))
    pinned = sum(1 << slot for slot in set(always))
    live = tuple(mask | pinned for mask in flow.live_slots(instructions, successors))

    ordinary = set(flow.reverse_post_order(successors)) - cold
    understood = all(instructions[index].opcode is not Opcode.UNKNOWN for index in ordinary)
    return Code(code, instructions, slots, rank, loops, joins, live, cold, understood)
