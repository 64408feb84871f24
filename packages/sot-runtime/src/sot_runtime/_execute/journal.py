"""What has happened to one compiled function, for `explain` and the log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from types import BuiltinMethodType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sot_runtime._where import Where

from . import findings, log
from .findings import Finding

if TYPE_CHECKING:
    from sot_runtime._translate import Assumption, ExitPlan

    from .compiler import Compiled
    from .frames import Frames

# While a whole program is being explained, each new journal is detailed and is added to this.
collected: list[Journal] | None = None


@dataclass(slots=True)
class Counters:
    compiles: int = 0
    breaks: int = 0
    side_exits: int = 0
    fallbacks: int = 0


class Version(NamedTuple):
    start: Where
    continues: bool  # whether it starts after an exit
    cause: Finding | None  # why the version before it, at the same start, did not fit
    assumptions: Sequence[Assumption]
    seconds: float
    compiled: Compiled | None  # kept only by a detailed journal


def _holds_objects(value: object) -> bool:
    return type(value) is np.ndarray and value.dtype.hasobject


def _object_array(frames: Frames) -> str | None:
    """The name of an object array that the call at a break is given, if there is one."""
    operands: list[Any] = [*frames.call[1:]]
    if frames.call and type(frames.call[0]) in (BuiltinMethodType, MethodType):
        operands.append(frames.call[0].__self__)
    for array in filter(_holds_objects, operands):
        place, slots = frames.places[-1], frames.slots[-1]
        variables = [*zip(place.code.slots.names, slots, strict=False), *place.globals.items()]
        return next((name for name, value in variables if value is array), "an array here")
    return None


class Journal:
    def __init__(self, name: str, start: Where) -> None:
        self.name, self.start = name, start
        self.detailed = collected is not None
        self.counters = Counters()
        self.versions: list[Version] = []
        self.exits: Counter[ExitPlan] = Counter()
        self.object_arrays: dict[ExitPlan, str | None] = {}
        self.fallbacks: dict[str, Finding] = {}
        self._logged: set[Where] = set()  # each version has its own exit for a break
        # With a GPU: how often, and how many bytes in all, by the line, the direction and the why.
        self.transfers: dict[tuple[Where, str, str], tuple[int, int]] = {}
        # The same with sharded arrays, by the kind of communication. Only `explain` fills it.
        self.communications: dict[tuple[Where, str, str], tuple[int, int]] = {}
        if collected is not None:
            collected.append(self)

    def compiled(self, version: Version, compiled: Compiled, translating: float) -> None:
        self.counters.compiles += 1
        self.versions.append(version)
        if version.cause is not None:
            log.TOPICS["recompiles"].info("%s", version.cause)
        if log.wants("ir"):
            log.TOPICS["ir"].info("%s\n%s", version.start, compiled.text)
        milliseconds = 1e3 * version.seconds, 1e3 * translating
        message = "%s: compiled in %.0f ms, of which translating took %.0f"
        log.TOPICS["timings"].info(message, version.start, *milliseconds)

    def first_break(self, plan: ExitPlan, frames: Frames) -> None:
        self.object_arrays[plan] = name = _object_array(frames)
        if log.wants("breaks") and plan.where not in self._logged:
            self._logged.add(plan.where)
            log.TOPICS["breaks"].info("%s", findings.of_break(plan, object_array=name))

    def fell_back(self, why: str, fix: str, where: Where | None = None) -> None:
        if why not in self.fallbacks:
            self.fallbacks[why] = Finding("left to CPython", where or self.start, why, fix=fix)
            log.TOPICS["breaks"].info("%s", self.fallbacks[why])

    def communicated(self, where: Where, kind: str, size: int, why: str) -> None:
        count, total = self.communications.get((where, kind, why), (0, 0))
        self.communications[where, kind, why] = count + 1, total + size

    def transferred(self, where: Where, kind: str, size: int, why: str) -> None:
        count, total = self.transfers.get((where, kind, why), (0, 0))
        self.transfers[where, kind, why] = count + 1, total + size
        amount = f"{size:,} bytes" if size else "work"
        log.TOPICS["transfers"].info("%s: %s %s, because %s", where, amount, kind, why)
