"""The small instruction set that every CPython version decodes to."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple


class Opcode(Enum):
    """What an instruction does. A comment gives its argument, where it has one."""

    NOP = auto()
    SEQUENCE = auto()  # (opcode, argument) steps, of which only the last can call or jump
    POP = auto()
    COPY = auto()  # depth
    SWAP = auto()  # depth
    PUSH_NULL = auto()
    LOAD_CONST = auto()  # the value
    LOAD_LOCAL = auto()  # slot
    STORE_LOCAL = auto()  # slot
    DELETE_LOCAL = auto()  # slot
    SAVE_LOCAL = auto()  # (slot, whether it gets a new cell); pushes it for a comprehension
    LOAD_CELL = auto()  # slot
    STORE_CELL = auto()  # slot
    DELETE_CELL = auto()  # slot
    LOAD_GLOBAL = auto()  # (name, whether a NULL goes first)
    STORE_GLOBAL = auto()  # name
    DELETE_GLOBAL = auto()  # name
    IMPORT = auto()  # name
    IMPORT_FROM = auto()  # name
    LOAD_SUPER_ATTRIBUTE = auto()  # (name, whether a NULL goes first)
    LOAD_ATTRIBUTE = auto()  # (name, whether a NULL goes first)
    STORE_ATTRIBUTE = auto()  # name
    DELETE_ATTRIBUTE = auto()  # name
    STORE_ITEM = auto()
    DELETE_ITEM = auto()
    OPERATE = auto()  # (function, operand count)
    CONTAINS = auto()  # whether it is negated
    BUILD_SLICE = auto()  # from a start and a stop
    BUILD_TUPLE = auto()  # length
    BUILD_LIST = auto()  # length
    BUILD_SET = auto()  # length
    BUILD_DICT = auto()  # length
    BUILD_KEYED_DICT = auto()  # length; the keys are a constant tuple
    BUILD_STRING = auto()  # length
    FORMAT = auto()  # (conversion, whether a format spec is on the stack)
    ADD_TO = auto()  # (method name, depth of the container, operand count)
    MERGE_KEYWORDS = auto()  # depth of the dict
    UNPACK = auto()  # (targets before the star, targets after it or None)
    MAKE_FUNCTION = auto()  # the attributes on the stack, deepest first
    CALL = auto()  # (argument count, keyword names)
    CALL_STARRED = auto()  # whether there is a dict of keywords
    ENTER_CONTEXT = auto()  # how many slots the exit function takes
    JUMP = auto()
    JUMP_IF = auto()  # (truth that jumps, whether a jump keeps the operand)
    JUMP_IF_NONE = auto()  # whether None jumps
    FOR_ITER = auto()  # how many slots the iterator takes; the jump drops them all
    RETURN = auto()
    YIELD = auto()  # whether it is the generator's start, which yields nothing
    SEND = auto()  # how many slots the receiver takes; the jump leaves only its result
    RAISE = auto()  # operand count
    RERAISE = auto()
    BEGIN_HANDLING = auto()
    END_HANDLING = auto()
    MATCH_EXCEPTION = auto()
    EXIT_CONTEXT = auto()  # how many slots the exit function takes, under the handler's three
    MATCH_CLASS = auto()  # how many positional patterns
    MATCH_KEYS = auto()
    MATCH_KIND = auto()  # "sequence" or "mapping"
    PUSH_LENGTH = auto()
    LEAVE = auto()  # outside the region that is compiled
    UNKNOWN = auto()  # CPython's name for it


class Handler(NamedTuple):
    """Where an exception goes."""

    target: int  # the index of an instruction
    depth: int  # the stack is cut to this
    pushes_position: bool  # an int, under the exception


@dataclass(frozen=True, slots=True)
class Instruction:
    opcode: Opcode
    arg: Any
    start: int  # where CPython can resume: prefixes such as EXTENDED_ARG are included
    offset: int  # where CPython stands while it runs, which is where to throw
    line: int
    target: int | None = None  # index of the instruction that a jump goes to
    handler: Handler | None = None
    null_after: bool = False  # a NULL is pushed after its result

    @property
    def steps(self) -> tuple[tuple[Opcode, Any], ...]:
        steps: tuple[tuple[Opcode, Any], ...] = self.arg
        return steps if self.opcode is Opcode.SEQUENCE else ((self.opcode, self.arg),)


@dataclass(frozen=True, slots=True)
class Slots:
    """How a frame's local slots are laid out."""

    names: tuple[str, ...]
    cells: tuple[int, ...]  # slots that the prologue wraps in new cells
    first_free: int  # the closure's cells fill the slots from here on
