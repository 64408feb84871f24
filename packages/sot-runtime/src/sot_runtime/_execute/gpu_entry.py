"""`device="cuda"`: each call runs inside a session on the GPU."""

from __future__ import annotations

import warnings
from types import FunctionType
from typing import TYPE_CHECKING, Any

from sot_guards import GuardTree
from sot_runtime._native import _frames
from sot_runtime._options import Options
from sot_runtime._where import Where, users_own

from .entry import Entry
from .verifier import arguments_of

if TYPE_CHECKING:
    from sot_runtime._cuda import Transfer

__sot_hidden__ = True


class GpuEntry(Entry):
    """Its cache stays empty, so that every call is a miss."""

    def __init__(self, function: FunctionType, options: Options, max_versions: int | None) -> None:
        self._compiled = Entry(function, options, max_versions)
        self.function, self.options, self.journal = function, options, self._compiled.journal
        self.cache = _frames.Cache(GuardTree())

    def _note(self, transfer: Transfer) -> None:
        sites = [(frame.site, frame.line) for frame in transfer.stack]
        stack = [Where(site.code, line) for site, line in sites if isinstance(site, _frames.Site)]
        where = users_own(stack) if stack else self.journal.start
        self.journal.transferred(where, transfer.kind, transfer.size, transfer.why)

    def _call_plain(self, slots: list[Any]) -> Any:
        self.journal.counters.fallbacks += 1
        why = next(reversed(self.journal.fallbacks), f"{self.journal.name} could not be compiled")
        warnings.warn(f"sot: this call runs on the CPU, not on CUDA: {why}", stacklevel=3)
        code = self.function.__code__
        given = dict(zip(code.co_varnames, slots, strict=False))
        return _frames.call_uncompiled(self.function, *arguments_of(code, given))

    def miss(self, slots: list[Any]) -> Any:
        from sot_runtime._cuda import Exchange, open_gpu, session_on

        with session_on(open_gpu(self.options.gpu or 0), self._note) as session:
            exchange, results = Exchange(session), []
            slots = exchange.take_in(slots)
            try:
                results.append(self._compiled.miss(slots))
                if results[0] is _frames.RUN_PLAIN:
                    with session.gpu.lock:
                        session.memory.give_all_to_host("the function is not compiled")
                    results[0] = self._call_plain(slots)
            finally:
                slots.clear()
                session.stack = ()
                exchange.give_back(results)
            return results[0]
