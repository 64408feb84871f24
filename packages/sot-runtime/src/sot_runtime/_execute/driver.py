"""The slow paths of one compiled function. The user's code never sees these frames."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any, TypeAlias

from sot_guards import GuardTree
from sot_runtime._errors import GraphBreakError
from sot_runtime._lower import llvm
from sot_runtime._native import _frames, _machine
from sot_runtime._options import Options
from sot_runtime._signals import Interruption, allow_interruption
from sot_runtime._translate import (
    Assumption,
    ExitPlan,
    Experience,
    Then,
    Translation,
    first_miss,
    locate,
    translate_call,
    translate_frames,
)
from sot_runtime._where import Where

from . import collector, compiler, findings, gradient_exits
from .frames import Frames
from .journal import Journal, Version

__sot_hidden__ = True

MISS, RUN_PLAIN = _frames.MISS, _frames.RUN_PLAIN
Translator: TypeAlias = Callable[[], Translation]

MAX_VERSIONS = 32  # for the function's start, and for each point at which compiled code resumes
MAX_BYTECODE = 2**19  # bytes. More would take long to decode, and then be too much to translate
_MAX_FAULTS = 3
_OFTEN = 16  # a side exit taken this many times gets compiled code of its own
# Compiled code must run for about this many seconds to pay for leaving and re-entering. Code that
# falls behind by this many round trips is faster in CPython.
_ROUND_TRIP, _PATIENCE = 10e-6, 200
_RETYPING_TRIP = 100e-6  # re-entering only to look at an object has to earn more
_FREE_TRIPS = 2  # in each call, since it may have done its work before them
_RETRY = 1e-3  # seconds in CPython that earn one more round trip, in case the work has changed
_TOO_OFTEN = "compiled code was left here so often that CPython is faster, so it ran the rest"
_MAKE_RARER = "remove the break on this line, or keep one type of value in what it reads"


class Driver:
    max_versions = MAX_VERSIONS

    def __init__(self, options: Options, cache: _frames.Cache, journal: Journal) -> None:
        self.options, self.cache, self.journal = options, cache, journal
        self._experience = Experience(options.gpu is not None, is_fullgraph=options.fullgraph)
        self._continuations: dict[Hashable, _frames.Cache] = {}
        self._latest: dict[_frames.Cache, Sequence[Assumption]] = {}  # of each one's last version
        self._told_of_limit = False
        self._faults = 0
        self._idle = 0.0  # round trips, over any number of calls, that no work has paid for
        self._worked = 0.0  # seconds in the last run of compiled code, without the way in and out

    # Compiling

    def _refuse(self, why: str, fix: str, cause: Exception | None = None) -> str:
        message = f"{self.journal.name} {why}"
        if self.options.fullgraph:
            raise GraphBreakError(message) from cause
        self.journal.fell_back(message, fix)
        return message

    def _note_fault(self, fault: Exception) -> None:
        if compiler.strict:
            raise fault
        self._refuse(f"could not be compiled: {fault!r}", "report this as a bug in SOT", fault)

    def _compile(
        self, cache: _frames.Cache, slots: list[Any], start: Where, translate: Translator
    ) -> None:
        """Add a version, if that can be done. A closed cache still runs those that it has."""
        if cache.tree.chain_count >= (limit := self.max_versions):
            why = f"has {limit} compiled versions, so calls that match none run in CPython"
            message, cache.closed = self._refuse(why, "remove the cause of the recompiles"), True
            if not self._told_of_limit:
                self._told_of_limit = True
                advice = f"sot: {message}; SOT_LOG=recompiles shows why"
                warnings.warn(advice, stacklevel=4 if cache is self.cache else 6)
            return
        if len(start.code.co_code) > MAX_BYTECODE:
            self._refuse(f"has more than {MAX_BYTECODE} bytes of bytecode", "split the function")
            cache.closed = True
            return
        started, compiled, cause = time.perf_counter(), None, None
        try:
            if cache in self._latest:
                cause = findings.of_recompile(first_miss(self._latest[cache], slots), start)
            translation = translate()
            translated = time.perf_counter()
            broken = next(compiler.breaks_in(translation.ir), None)
            # Each level of a recursion would pay for a graph break.
            recurses = self.journal.start.code in self._experience.recursive
            if not (recurses or (self.options.fullgraph and broken)):
                compiled = compiler.install(translation, cache, self.options, self._note_fault)
                self._latest[cache] = assumed = translation.assumptions
                kept = compiled if self.journal.detailed else None
                seconds, continues = time.perf_counter() - started, start != self.journal.start
                version = Version(start, continues, cause, assumed, seconds, kept)
                self.journal.compiled(version, compiled, translated - started)
        except Exception as fault:
            self._note_fault(fault)
            self._faults += 1  # other arguments, or a shallower stack, may still compile
            cache.closed = self._faults >= _MAX_FAULTS
            if compiled is None:
                return
        if compiled is not None:
            if translation.may_be_surprised:
                raise gradient_exits.NeedsRehearsal
        elif self.options.fullgraph and broken:
            raise GraphBreakError(str(findings.of_break(broken)))
        else:
            cache.closed = True
            why = f"{self.journal.name} calls itself, to a depth that is not known or not small"
            self.journal.fell_back(why, findings.BREAK_FIXES["recursion"])

    def _run(
        self,
        cache: _frames.Cache,
        slots: list[Any],
        start: Callable[[], Where],
        translate: Translator,
    ) -> Any:
        """Run the version that fits, compiling it first if need be. RUN_PLAIN if there is none."""
        versions = cache.tree.chain_count
        started = time.perf_counter()
        outcome = cache.run(slots)
        self._worked = time.perf_counter() - started
        if outcome is MISS:
            with llvm.lock, collector.paused():
                if cache.tree.chain_count == versions:
                    self._compile(cache, slots, start(), translate)
                    versions = -1
            if (outcome := cache.run(slots)) is MISS and versions >= 0:  # another thread's version
                return self._run(cache, slots, start, translate)
        return RUN_PLAIN if outcome is MISS else outcome

    # Running

    def miss(self, function: FunctionType, slots: list[Any]) -> Any:
        try:
            outcome = self._run(
                self.cache,
                slots,
                lambda: self.journal.start,
                lambda: translate_call(function, slots, self._experience),
            )
        except Interruption as interruption:
            error = interruption.unwrap()
        else:
            return self.leave(outcome) if type(outcome) is _machine.Exit else outcome
        raise error

    def _continue(self, frames: Frames) -> Any:
        """Hand the frames' values to compiled code. They stay with the frames if there is none."""
        if (cache := self._continuations.get(point := frames.point)) is None:
            # Of two threads that get here, both must use one cache.
            cache = self._continuations.setdefault(point, _frames.Cache(GuardTree()))
        sizes = list(map(len, frames.slots))
        flat = [value for slots in frames.slots for value in slots]
        frames.slots.clear()

        def by_frame() -> list[list[Any]]:
            values = iter(flat)
            return [[next(values) for _ in range(size)] for size in sizes]

        try:
            return self._run(
                cache,
                flat,
                lambda: locate(frames.places),
                lambda: translate_frames(frames.places, by_frame(), self._experience),
            )
        finally:
            if len(flat) == sum(sizes):  # a program would have emptied it
                frames.slots = by_frame()

    def _try_to_continue(self, frames: Frames) -> tuple[Any, BaseException | None]:
        """Ctrl-C on the way back in is thrown into the frames, so that their handlers run."""
        try:
            allow_interruption()
            return self._continue(frames), None
        except Interruption as interruption:
            return RUN_PLAIN, interruption.unwrap()

    def take_over(self, frames: Frames) -> Any:
        """Go on from frames that CPython has run so far."""
        outcome, error = self._try_to_continue(frames)
        return frames.finish(error) if outcome is RUN_PLAIN else self.leave(outcome)

    def _rebuild(self, plan: ExitPlan, values: list[Any]) -> Frames:
        return Frames.rebuild(plan, values)

    def leave(self, outcome: Any) -> Any:
        """Go on from an exit until the call is over, in constant stack depth."""
        journal, retried, trips = self.journal, False, 0
        counters = journal.counters
        while type(outcome) is _machine.Exit:
            plan: ExitPlan = outcome.program.keep.tokens[outcome.index]
            error, outcome.error = outcome.error, None
            known = dict(self._experience.results) if plan.loses_gradient else None
            for call, index in plan.lessons:
                self._experience.learn(call, outcome.values[index])
            frames = self._rebuild(plan, outcome.values)
            if known is not None:
                is_surprised = known != self._experience.results
                self._experience.surprises[0] += is_surprised
                counters.side_exits += not is_surprised
                return gradient_exits.give_up(plan, frames, error, is_surprised)
            journal.exits[plan] = taken = journal.exits[plan] + 1

            goes_on = error is None and plan.then in (Then.CALL, Then.CONTINUE)
            if plan.reason is not None:
                counters.breaks += 1
                if taken == 1:
                    journal.first_break(plan, frames)
            elif not goes_on:
                counters.side_exits += 1
                if error is None and plan.then is Then.FINISH and not retried:
                    goes_on = retried = taken >= _OFTEN and not frames.is_in_handler
            if goes_on and plan.then is Then.CALL:
                try:
                    frames.make_call(plan.keywords)
                except BaseException as raised:
                    error, goes_on = raised, False

            trips += 1
            worthwhile = trips <= _FREE_TRIPS or self._idle < _PATIENCE or self.options.fullgraph
            if goes_on and frames.can_continue and worthwhile:
                outcome, error = self._try_to_continue(frames)
                enough = _ROUND_TRIP if plan.then is Then.CALL else _RETYPING_TRIP
                self._idle = max(0.0, self._idle + (trips > _FREE_TRIPS) - self._worked / enough)
                if outcome is not RUN_PLAIN:
                    continue
            counters.fallbacks += goes_on and error is None
            if goes_on and not worthwhile:
                journal.fell_back(_TOO_OFTEN, _MAKE_RARER, plan.where)
            started = time.perf_counter()
            try:
                return frames.finish(error)
            finally:
                error = None  # or the traceback and this frame would keep each other alive
                self._idle = max(0.0, self._idle - (time.perf_counter() - started) / _RETRY)
        return outcome
