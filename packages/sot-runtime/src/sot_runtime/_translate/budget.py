"""The limits on the work of one translation. They count instructions, so no clock decides."""

from __future__ import annotations

from typing import Self

from sot_runtime._signals import allow_interruption

from .core.stops import Restart

MAX_INSTRUCTIONS = 60_000
MAX_IN_ALL_ATTEMPTS = 600_000
_BETWEEN_SIGNALS = 128


class Budget:
    """Once it is spent the translation starts again, and leaves everything to CPython.

    Compiling the part that fitted would take longer than translating it did.
    """

    def __init__(self) -> None:
        self._in_all = self._in_attempt = 0
        self._excess: str | None = None

    def renewed(self) -> Self:
        self._in_attempt = 0
        return self

    def spend(self) -> str | None:
        """Count an instruction. Gives the reason if it must not be translated."""
        if self._excess:
            return self._excess
        self._in_all += 1
        self._in_attempt += 1
        if self._in_all % _BETWEEN_SIGNALS == 0:
            allow_interruption()
        if self._in_attempt > MAX_INSTRUCTIONS:
            self._excess = f"more than {MAX_INSTRUCTIONS} instructions, once inlined and unrolled"
        elif self._in_all > MAX_IN_ALL_ATTEMPTS:
            self._excess = f"types that had not settled after {MAX_IN_ALL_ATTEMPTS} instructions"
        else:
            return None
        raise Restart
