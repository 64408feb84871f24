"""Finds what is hot by looking at the main thread's stack now and then, and has it compiled."""

from __future__ import annotations

import atexit
import bisect
import functools
import inspect
import operator
import os
import signal
import sys
import time
from collections import Counter
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from sot_runtime._decode import Code, Opcode, decode, suspends
from sot_runtime._native import _frames
from sot_runtime._where import Where, is_library

from .prospects import Prospect, assess

if TYPE_CHECKING:
    from .loops import LoopDriver

__sot_hidden__ = True

TICK = 0.005  # seconds of processor time
_IDLE, _IDLE_STRIDE = 20, 5  # after so many ticks with nothing to compile, look at every fifth
_HOT = 8  # ticks in one function
_LONG_CALL = 5  # ticks in one frame
_MANY_ENTRIES = 10  # into one loop, after which its caller is the better one to compile
_MAX_FAILURES = 8  # entries in a row that left the loop at once
_MAX_CLOSURES = 4  # diverted functions with one code object
# Seconds that loading the compiler takes. It waits until as many have been spent on code that it
# could speed up, or until a loop is seen to have twice as many ahead of it.
_LOADING = 0.4
_COMPILER = "sot_runtime._execute.driver"


class _Age:
    """The ticks that a frame has seen. It is kept as its `f_trace`, so as to die with it."""

    def __init__(self) -> None:
        self.ticks = 0
        self.progress: dict[int, tuple[float, int]] = {}  # by loop: a time, and the trips left then

    def __call__(self, *event: object) -> None:
        """For a debugger that starts later."""


def _ticks_of(frame: FrameType) -> int:
    return frame.f_trace.ticks if isinstance(frame.f_trace, _Age) else 0


def _users_frames(top: FrameType | None) -> list[FrameType]:
    """Innermost first, up to the first that a library called. Empty if a library is at work."""
    while top and str(top.f_globals.get("__name__")).startswith("numpy."):
        top = top.f_back
    frames = []
    while top and not is_library(top.f_code.co_filename):
        frames.append(top)
        top = top.f_back
    return frames


def _position(frame: FrameType) -> tuple[Code, list[int]]:
    """The frame's code, and the headers of the loops that it is in, outermost first."""
    code = decode(frame.f_code)
    after = bisect.bisect_right(code.instructions, frame.f_lasti, key=lambda each: each.start)
    return code, code.loops_around(after - 1)


def _can_be_lent(frame: FrameType) -> bool:
    code = frame.f_code
    is_function = code.co_flags & inspect.CO_OPTIMIZED
    return not suspends(code) if is_function else frame.f_locals is frame.f_globals


class _Loop:
    """An outermost loop that has been found hot."""

    def __init__(self, code: Code, header: int, namespace: dict[str, Any]) -> None:
        self.code, self.header, self.namespace = code, header, namespace
        self.entries = self.waited = 0
        self.given_up = False
        self._failures = 0
        self._driver: LoopDriver | None = None

    @functools.cached_property
    def _ways_in(self) -> dict[int, tuple[int, int]]:
        """For each offset at which a trip starts, its loop's header and how deep that lies."""
        code, found = self.code, {}
        handler = code.instructions[self.header].handler
        for index in code.body_of(self.header):
            instruction = code.instructions[index]
            header = instruction.target if instruction.opcode is Opcode.JUMP else index
            if header in code.loops and code.instructions[header].handler == handler:
                way = header, len(code.loops_around(header))
                found[instruction.start] = found[instruction.offset] = way
        return found

    def watch(self, frame: FrameType, is_urgent: bool) -> None:
        """The outermost header makes the least code. Inner ones do if it is long in coming."""
        self.waited += 1
        offsets = {at for at, (_, depth) in self._ways_in.items() if depth <= self.waited}
        _frames.watch(frame, offsets, functools.partial(self._take, is_urgent))

    def _has_long_to_go(self, frame: FrameType, slots: list[Any]) -> bool:
        stack = slots[len(self.code.slots.names) :]
        ranges = [each for each in stack if type(each) is type(iter(range(0)))]
        is_counted = self.code.instructions[self.header].opcode is Opcode.FOR_ITER and ranges
        if not (is_counted and isinstance(age := frame.f_trace, _Age)):
            return False
        now, left = time.thread_time(), operator.length_hint(ranges[0])
        then, earlier = age.progress.setdefault(self.header, (now, left))
        return (now - then) * left > 2 * _LOADING * max(earlier - left, 1)

    def _give_up(self) -> None:
        self.given_up = True

    def _take(self, is_urgent: bool, frame: FrameType, slots: list[Any], offset: int) -> Any:
        if not (is_urgent or self._has_long_to_go(frame, slots)):
            return slots, offset, None, None
        if self._driver is None:
            try:
                from .loops import LoopDriver

                self._driver = LoopDriver(self.code, self.header, self.namespace, self._give_up)
            except BaseException as error:  # the frame must get its variables back
                self.given_up = True
                return slots, offset, None if isinstance(error, Exception) else error, None
        self.entries, self.waited, started = self.entries + 1, 0, time.perf_counter()
        outcome = self._driver.run(frame, slots, self._ways_in[offset][0])
        failed = not self._driver.finished and time.perf_counter() - started < TICK
        self._failures = self._failures + 1 if failed else 0
        self.given_up |= self._failures >= _MAX_FAILURES
        return outcome


class Sampler:
    def __init__(self) -> None:
        self._ticks: Counter[tuple[str, int]] = Counter()  # by file and first line
        self._prospects: dict[tuple[Code, int | None], Prospect] = {}
        self._loops: dict[tuple[Code, int, int], _Loop] = {}
        self._diverted: dict[CodeType, list[object]] = {}
        self._promising_ticks = self._idle_ticks = 0
        self._stride = 1  # the ticks that one signal stands for
        self._is_busy = False
        self.passed_over: Counter[tuple[Where, str]] = Counter()  # ticks, by place and reason

    def start(self) -> None:
        signal.signal(signal.SIGURG, self._on_tick)
        self._resume()
        os.register_at_fork(after_in_child=self._resume)
        atexit.register(self.stop)

    def _resume(self) -> None:
        if signal.getsignal(signal.SIGURG) == self._on_tick:
            _frames.set_ticks(round(self._stride * TICK * 1e6))

    def stop(self) -> None:
        _frames.set_ticks(0)
        _frames.unwatch()

    def _on_tick(self, number: int, top: FrameType | None) -> None:
        if self._is_busy:
            return
        self._is_busy = True
        try:
            _frames.unwatch()
            self._idle_ticks += 1
            if sys.gettrace() is None and (frames := _users_frames(top)):
                self._sample(frames)
            if self._stride != (stride := _IDLE_STRIDE if self._idle_ticks > _IDLE else 1):
                self._stride = stride
                self._resume()
        except RecursionError:
            pass
        except Exception as fault:  # it must not reach the program, which did nothing to cause it
            self.stop()
            print(f"sot: nothing more will be compiled, after {fault!r}", file=sys.stderr)
        finally:
            self._is_busy = False

    def _prospect(self, frame: FrameType, code: Code, header: int | None) -> Prospect:
        if (code, header) not in self._prospects:
            slots = _frames.peek(frame)[1]
            self._prospects[code, header] = assess(code, header, frame.f_globals, slots)
        return self._prospects[code, header]

    def _sample(self, frames: list[FrameType]) -> None:
        innermost = frames[0]
        key = innermost.f_code.co_filename, innermost.f_code.co_firstlineno
        self._ticks[key] += self._stride
        if self._ticks[key] < _HOT:
            return
        code, headers = _position(innermost)
        header = headers[-1] if headers else None
        if not (prospect := self._prospect(innermost, code, header)).is_good:
            assert prospect.where and prospect.obstacle
            self.passed_over[prospect.where, prospect.obstacle] += self._stride
            return
        self._promising_ticks, self._idle_ticks = self._promising_ticks + 1, 0
        for frame in frames:
            if not isinstance(age := frame.f_trace, _Age):
                frame.f_trace = age = _Age()
            age.ticks += 1
        self._choose(frames)

    def _choose(self, frames: list[FrameType]) -> None:
        """Take the innermost loop that goes on for long, or else the calls that it is made of."""
        is_urgent = self._promising_ticks * TICK >= _LOADING or _COMPILER in sys.modules
        callee, fallback = None, None
        for frame in frames:
            code, headers = _position(frame)
            is_short = _ticks_of(frame) < _LONG_CALL
            if headers and _can_be_lent(frame):
                key = code, headers[0], id(frame.f_globals)
                loop = self._loops.get(key) or _Loop(code, headers[0], frame.f_globals)
                fits = frame is frames[0] or self._prospect(frame, code, headers[0]).is_good
                if fits and not loop.given_up and (loop.entries or not is_short):
                    fallback, is_short = (loop, frame), loop.entries >= _MANY_ENTRIES
                    self._loops[key] = loop
                    if not is_short:
                        return loop.watch(frame, is_urgent)
            if not is_short:
                break
            if self._can_divert(frame, code):
                callee = frame
        if callee and is_urgent and self._promising_ticks >= _HOT + _LONG_CALL:
            self._divert(callee)
        elif fallback:
            fallback[0].watch(fallback[1], is_urgent)

    def _can_divert(self, frame: FrameType, code: Code) -> bool:
        original = frame.f_code
        is_ordinary = original.co_flags & inspect.CO_OPTIMIZED and not suspends(original)
        # Numba would read the swapped code.
        if not is_ordinary or ".0" in original.co_varnames or "numba" in sys.modules:
            return False
        earlier = self._diverted.get(original, [])
        if len(earlier) >= _MAX_CLOSURES or _frames.peek(frame)[0] in earlier:
            return False
        prospect = self._prospect(frame, code, None)
        return prospect.has_arrays or (prospect.is_good and bool(code.loops))

    def _divert(self, frame: FrameType) -> None:
        from .calls import Diversion

        function = _frames.peek(frame)[0]
        self._diverted.setdefault(frame.f_code, []).append(function)
        if function.__code__ is frame.f_code:
            Diversion(function)
