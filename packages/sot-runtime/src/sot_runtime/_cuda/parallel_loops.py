"""Running an independent scalar loop as one launch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sot_infermeta import Refused
from sot_runtime._queries import is_array, type_of
from sot_runtime._walk.flow import Flow, defined_in
from sot_sir import Loop, Symbol

from .codegen.loops import loop_text, operands_of
from .codegen.text import BLOCK, WARP, Unsupported
from .independence import Independent, independent, shareable_inner
from .launch import may_overlap, snapshot, words_of
from .layout import THREADS
from .memory import Array, address_of, extent
from .routines.picking import device_address
from .session import current

# Fewer trips than these do not pay for a launch, for a loop without inner loops and one with.
_LEAST_TRIPS, _LEAST_OUTER_TRIPS = 1024, 16


class ParallelLoop:
    @classmethod
    def of(cls, flow: Flow, loop: Loop, slots: Mapping[Symbol, int]) -> ParallelLoop | None:
        try:
            return cls(flow, plan, slots) if (plan := independent(flow, loop)) else None
        except Unsupported:
            return None

    def __init__(self, flow: Flow, plan: Independent, slots: Mapping[Symbol, int]) -> None:
        self._plan, self._slots, self._inner = plan, slots, shareable_inner(flow, plan)
        operands = operands_of(flow, plan, defined_in(plan.blocks))
        self._text = loop_text(flow, plan, self._inner, operands)
        self._parameters = (*plan.blocks[0].params, *operands)
        self._arrays = list(filter(is_array, operands))

    def _count_trips(self, values: list[Any]) -> int:
        plan, counter = self._plan, self._plan.counter
        start, stop, step = (
            values[self._slots[s]] for s in (counter.symbol, plan.stop, counter.step)
        )
        step *= counter.sign
        return max(-((start - stop) // step), 0) if step and (step > 0) == plan.rises else 0

    def _words(self, values: list[Any]) -> list[int]:
        words: list[int] = []
        for symbol in self._parameters:
            value = values[self._slots[symbol]]
            if is_array(symbol):
                words += device_address(value), *value.shape, *value.strides, value.flags.writeable
            else:
                words += words_of(type_of(symbol).dtype, value)
        return list(map(int, words))

    def run(self, values: list[Any]) -> bool:
        """Take all the trips and advance the counters, or else change nothing and give False."""
        plan, session, trips = self._plan, current(), self._count_trips(values)
        least = _LEAST_OUTER_TRIPS if plan.loop.children else _LEAST_TRIPS
        if not least <= trips < 2**31:
            return False
        arrays: dict[Symbol, Array] = {each: values[self._slots[each]] for each in self._arrays}
        for target in plan.written:
            others = (array for symbol, array in arrays.items() if symbol != target)
            if any(may_overlap(arrays[target], other) for other in others):
                return False
        session.stack = plan.blocks[0].statements[0].stack
        try:
            words = self._words(values)
        except Unsupported:
            return False
        # A trip that would raise must find what the trips before it wrote, and nothing more.
        backups = [(arrays[each], *snapshot(session, arrays[each])) for each in plan.written]
        width = 1 if self._inner is None else WARP if trips * WARP >= THREADS else BLOCK
        try:
            with session.refusable("that no trip of the loop fails") as flag:
                blocks = -(-trips * width // BLOCK)
                session.queue.launch(self._text, blocks, (flag, trips, width, *words))
                for array, _, _ in backups:
                    session.memory.written(array)
        except Refused:
            for array, _, saved in backups:
                start, end = extent(array)
                lead, live = address_of(array) - start, session.memory.readable(array)
                session.queue.driver.copy(live - lead, saved - lead, end - start)
            return False
        for counter in plan.loop.induction_variables:
            gain = trips * counter.sign * values[self._slots[counter.step]]
            values[self._slots[counter.symbol]] += gain
        return True
