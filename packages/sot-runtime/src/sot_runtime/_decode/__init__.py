"""Bytecode to a version-neutral instruction set. No other Python code knows the version."""

import inspect
import sys
import types
from collections import deque
from dataclasses import dataclass
from types import CodeType
from weakref import WeakValueDictionary

from . import cpython311, cpython312, cpython313, cpython314, cpython315, flow
from .flow import Loop
from .instructions import Instruction, Opcode, Slots
from .reader import Dialect, decode_instructions, decode_slots

__all__ = [
    "Code",
    "Instruction",
    "Loop",
    "Opcode",
    "Slots",
    "decode",
    "decode_as",
    "is_lazy_import",
    "suspends",
    "takes_iterable",
]

_DIALECTS = {11: cpython311, 12: cpython312, 13: cpython313, 14: cpython314, 15: cpython315}
# On any other version `_frames.SUPPORTED` is false, and nothing is decoded.
_DIALECT: Dialect = _DIALECTS.get(sys.version_info.minor, cpython315).DIALECT

_STAND_INS: dict[int, tuple[CodeType, CodeType]] = {}
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_READ_ALL_LOCALS = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint", "_getframe"})


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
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

    def body_of(self, header: int) -> list[int]:
        loop = self.loops[header]
        return [index for index, rank in self.rank.items() if loop.first <= rank < loop.last]

    def loops_around(self, index: int) -> list[int]:
        """The headers of the loops that hold an instruction, outermost first."""
        rank = self.rank.get(index, -1)
        around = [header for header, loop in self.loops.items() if loop.first <= rank < loop.last]
        return sorted(around, key=self.rank.__getitem__)


def suspends(code: CodeType) -> bool:
    """Whether calling this code makes a generator or a coroutine."""
    return bool(code.co_flags & _SUSPENDS)


def takes_iterable(code: CodeType) -> bool:
    """Whether the caller must apply iter() to the argument, as the skipped prologue would."""
    return _DIALECT.takes_iterable(code)


def is_lazy_import(value: object) -> bool:
    """Whether this stands in a namespace for a `lazy import`, until its first use."""
    return type(value) is getattr(types, "LazyImportType", None)


def decode_as(stand_in: CodeType, original: CodeType) -> None:
    """Note that `stand_in` only passes its call on to code that does what `original` does."""
    _STAND_INS[id(stand_in)] = stand_in, original


def decode(code: CodeType) -> Code:
    _, code = _STAND_INS.get(id(code), (code, code))
    if (decoded := _decoded.get(id(code))) is None:
        decoded = _decoded[id(code)] = _decode(code)
        _recent.append(decoded)
    return decoded


# By identity, since equal code objects can come from different files. A function that is dropped
# soon takes its entry with it.
_decoded: WeakValueDictionary[int, Code] = WeakValueDictionary()
_recent: deque[Code] = deque(maxlen=64)


def _decode(code: CodeType) -> Code:
    instructions, slots = decode_instructions(code, _DIALECT), decode_slots(code)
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
