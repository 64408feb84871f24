"""Reading a code object with the tables of one CPython version."""

from __future__ import annotations

import dis
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from .instructions import Handler, Instruction, Opcode, Slots

_PROLOGUE = frozenset({"MAKE_CELL", "COPY_FREE_VARS", "RESUME"})
# Handlers that the compiler adds to generators. The translator does their work itself.
_IMPLICIT_HANDLERS = frozenset({"CLEANUP_THROW", "INTRINSIC_STOPITERATION_ERROR"})


class Raw(NamedTuple):
    """One of CPython's instructions. An intrinsic function goes by its own name."""

    name: str
    number: int
    value: Any
    text: str
    start: int
    offset: int
    line: int
    target: int | None  # an offset


class Meaning(NamedTuple):
    opcode: Opcode
    arg: Any = None
    null_after: bool = False
    span: int = 1  # how many of CPython's instructions it stands for
    acting: int = 0  # which of them can raise
    skips: int = 0  # its jump passes over this many instructions at the target


# A rule sees the instruction to decode, and then those that are always run after it.
Rule: TypeAlias = Callable[[Sequence[Raw]], Meaning]
Table: TypeAlias = Mapping[str, Meaning | Rule]


@dataclass(frozen=True, slots=True)
class Dialect:
    table: Table
    # Whether the prologue of this code calls iter() on its argument.
    takes_iterable: Callable[[CodeType], bool] = lambda code: False


def sequence(*steps: tuple[Opcode, Any]) -> Meaning:
    return Meaning(Opcode.SEQUENCE, steps)


def unknown(raws: Sequence[Raw]) -> Meaning:
    return Meaning(Opcode.UNKNOWN, raws[0].name)


def begins_with(raws: Sequence[Raw], *names: str) -> bool:
    return tuple(raw.name for raw in raws[: len(names)]) == names


def _read(bytecode: dis.Bytecode) -> list[Raw]:
    raws: list[Raw] = []
    start: int | None = None
    line = bytecode.codeobj.co_firstlineno
    for each in bytecode:
        start = each.offset if start is None else start
        line = (each.positions and each.positions.lineno) or line
        name, number = each.opname, each.arg or 0
        if name == "EXTENDED_ARG":
            continue
        if name.startswith("CALL_INTRINSIC"):
            name = each.argrepr
        value = bytecode.codeobj.co_consts[number] if name == "KW_NAMES" else each.argval
        target = each.argval if each.opcode in dis.hasjrel else None
        raws.append(Raw(name, number, value, each.argrepr, start, each.offset, line, target))
        start = None
    return raws


def _without_prologue(raws: list[Raw]) -> list[Raw]:
    names = [raw.name for raw in raws]
    if "RETURN_GENERATOR" in names:
        return raws[names.index("RETURN_GENERATOR") :]
    return raws[next(index for index, name in enumerate(names) if name not in _PROLOGUE) :]


def _straight_runs(raws: list[Raw], entered: set[int | None]) -> list[list[Raw]]:
    runs: list[list[Raw]] = []
    for raw in raws:
        if not runs or raw.start in entered:
            runs.append([])
        runs[-1].append(raw)
    return runs


def decode_instructions(code: CodeType, dialect: Dialect) -> tuple[Instruction, ...]:
    """Decode the body. The prologue is left out: `Slots` says what it does."""
    bytecode = dis.Bytecode(code)
    raws, entries = _without_prologue(_read(bytecode)), vars(bytecode)["exception_entries"]
    entered = {raw.target for raw in raws} | {entry.target for entry in entries}

    found: list[tuple[Raw, Raw, Meaning]] = []
    for run in _straight_runs(raws, entered):
        at = 0
        while at < len(run):
            rule = dialect.table.get(run[at].name, unknown)
            meaning = rule if isinstance(rule, Meaning) else rule(run[at : at + 8])
            found.append((run[at], run[at + meaning.acting], meaning))
            at += meaning.span
    if dialect.takes_iterable(code):
        # The translator starts every generator with an empty stack, and `_frames` knows that.
        first, acting, _ = found[2]
        found[2] = first, acting, sequence((Opcode.LOAD_LOCAL, 0), (Opcode.PUSH_NULL, None))

    index_at = {first.start: index for index, (first, _, _) in enumerate(found)}
    entry_at = {offset: entry for entry in entries for offset in range(entry.start, entry.end, 2)}

    def handler_at(offset: int) -> Handler | None:
        if (entry := entry_at.get(offset)) is None:
            return None
        first = found[index_at[entry.target]][0]
        if first.name in _IMPLICIT_HANDLERS:
            return handler_at(first.offset)
        return Handler(index_at[entry.target], entry.depth, entry.lasti)

    return tuple(
        Instruction(
            meaning.opcode,
            meaning.arg,
            first.start,
            acting.offset,
            acting.line,
            None if acting.target is None else index_at[acting.target] + meaning.skips,
            handler_at(acting.offset),
            meaning.null_after,
        )
        for first, acting, meaning in found
    )


def decode_slots(code: CodeType) -> Slots:
    own = code.co_varnames + tuple(n for n in code.co_cellvars if n not in code.co_varnames)
    cells = tuple(slot for slot, name in enumerate(own) if name in code.co_cellvars)
    return Slots(own + code.co_freevars, cells, len(own))
