"""The slow paths of one compiled function. The user's code never sees these frames."""

from __future__ import annotations

import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from sot_guards import GuardTree
from sot_runtime._native import _frames, _machine
from sot_runtime._options import Options
from sot_runtime._translate import (
    ExitPlan,
    Experience,
    Then,
    Translation,
    translate_call,
    translate_frames,
)

from . import compiler
from .errors import GraphBreakError, describe
from .frames import Frames

__sot_hidden__ = True

MISS, RUN_PLAIN = _frames.MISS, _frames.RUN_PLAIN

MAX_VERSIONS = 32  # for the function's start, and for each point at which compiled code resumes
_MAX_FAULTS = 3
_OFTEN = 16  # a side exit taken this many times gets compiled code of its own
# Leaving and re-entering costs about this many seconds. Code that does so this many times in a row
# with less work in between is faster in CPython.
_ROUND_TRIP, _PATIENCE = 10e-6, 200
_RETYPING_TRIP = 100e-6  # re-entering only to look at an object has to earn more
_FREE_TRIPS = 2  # in each call, since it may have done its work before them
_LONG_FINISH = 1e-3  # seconds in CPython after which compiled code deserves another try

_compiling = threading.RLock()


@dataclass(slots=True)
class Counters:
    compiles: int = 0
    breaks: int = 0
    side_exits: int = 0
    fallbacks: int = 0


class Driver:
    def __init__(self, function: FunctionType, options: Options) -> None:
        self._function, self.options = function, options
        self._experience = Experience()
        self._continuations: dict[Hashable, _frames.Cache] = {}
        self._exits_taken: Counter[ExitPlan] = Counter()
        self._told_of_limit = False
        self._faults = 0
        self._idle = 0  # round trips in a row, over any number of calls, that did little work
        self.cache = _frames.Cache(GuardTree())
        self.counters = Counters()

    # Compiling

    def _refuse(self, why: str, cause: Exception | None = None) -> str:
        message = f"{self._function.__qualname__}() {why}"
        if self.options.fullgraph:
            raise GraphBreakError(message) from cause
        return message

    def _compile(self, cache: _frames.Cache, translate: Callable[[], Translation]) -> None:
        """Add a version, if that can be done. A closed cache still runs those that it has."""
        if cache.tree.chain_count >= MAX_VERSIONS:
            why = f"has {MAX_VERSIONS} compiled versions, so calls that match none run in CPython"
            message, cache.closed = self._refuse(why), True
            if not self._told_of_limit:
                self._told_of_limit = True
                warnings.warn(f"sot: {message}", stacklevel=4 if cache is self.cache else 6)
            return
        try:
            translation = translate()
            reason = next(compiler.breaks_in(translation.ir), None)
            if self.options.fullgraph and reason is not None:
                refusal = GraphBreakError(describe(reason))
            elif self._function.__code__ in self._experience.recursive:
                cache.closed = True  # each level of the recursion would pay for a graph break
                return
            else:
                compiler.install(translation, cache, self.options)
                self.counters.compiles += 1
                return
        except Exception as fault:
            if compiler.strict:
                raise
            self._refuse(f"could not be compiled: {fault!r}", fault)
            self._faults += 1  # other arguments, or a shallower stack, may still compile
            cache.closed = self._faults >= _MAX_FAULTS
            return
        raise refusal

    def _run(
        self, cache: _frames.Cache, slots: list[Any], translate: Callable[[], Translation]
    ) -> Any:
        """Run the version that fits, compiling it first if need be. RUN_PLAIN if there is none."""
        versions = cache.tree.chain_count
        if (outcome := cache.run(slots)) is MISS:
            with _compiling:
                if cache.tree.chain_count == versions:
                    self._compile(cache, translate)
                    versions = -1
            if (outcome := cache.run(slots)) is MISS and versions >= 0:  # another thread's version
                return self._run(cache, slots, translate)
        return RUN_PLAIN if outcome is MISS else outcome

    # Running

    def miss(self, slots: list[Any]) -> Any:
        function, experience = self._function, self._experience
        outcome = self._run(self.cache, slots, lambda: translate_call(function, slots, experience))
        return self.leave(outcome) if type(outcome) is _machine.Exit else outcome

    def _continue(self, frames: Frames) -> Any:
        """Hand the frames' values to compiled code. They stay with the frames if there is none."""
        if (cache := self._continuations.get(point := frames.point)) is None:
            cache = self._continuations[point] = _frames.Cache(GuardTree())
        sizes = list(map(len, frames.slots))
        flat = [value for slots in frames.slots for value in slots]
        frames.slots.clear()

        def by_frame() -> list[list[Any]]:
            values = iter(flat)
            return [[next(values) for _ in range(size)] for size in sizes]

        outcome = self._run(
            cache, flat, lambda: translate_frames(frames.places, by_frame(), self._experience)
        )
        if outcome is RUN_PLAIN:
            frames.slots = by_frame()
        return outcome

    def leave(self, outcome: Any) -> Any:
        """Go on from an exit until the call is over, in constant stack depth."""
        counters, retried, trips = self.counters, False, 0
        while type(outcome) is _machine.Exit:
            plan: ExitPlan = outcome.program.keep.tokens[outcome.index]
            error, outcome.error = outcome.error, None
            for call, index in plan.lessons:
                self._experience.learn(call, outcome.values[index])
            frames = Frames.rebuild(plan, outcome.values)

            goes_on = error is None and plan.then in (Then.CALL, Then.CONTINUE)
            if plan.reason is not None:
                counters.breaks += 1
            elif not goes_on:
                counters.side_exits += 1
                if error is None and plan.then is Then.FINISH and not retried:
                    self._exits_taken[plan] += 1
                    goes_on = retried = self._exits_taken[plan] >= _OFTEN
            if goes_on and plan.then is Then.CALL:
                try:
                    frames.make_call(plan.keywords)
                except BaseException as raised:
                    error, goes_on = raised, False

            trips += 1
            worthwhile = trips <= _FREE_TRIPS or self._idle < _PATIENCE or self.options.fullgraph
            started = time.perf_counter()
            if goes_on and frames.can_continue and worthwhile:
                outcome = self._continue(frames)
                enough = _ROUND_TRIP if plan.then is Then.CALL else _RETYPING_TRIP
                if time.perf_counter() - started >= enough:
                    self._idle = 0
                elif trips > _FREE_TRIPS:
                    self._idle += 1
                if outcome is not RUN_PLAIN:
                    continue
            counters.fallbacks += goes_on
            try:
                return frames.finish(error)
            finally:
                error = None  # or the traceback and this frame would keep each other alive
                if time.perf_counter() - started >= _LONG_FINISH:
                    self._idle = 0
        return outcome
