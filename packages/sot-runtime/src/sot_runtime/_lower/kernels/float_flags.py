"""The processor's float flags, numbered as NumPy numbers them, and what becomes of each."""

from __future__ import annotations

from dataclasses import dataclass

DIVIDE, OVER, UNDER, INVALID = 1, 2, 4, 8
FLAGS = {"divide": DIVIDE, "over": OVER, "under": UNDER, "invalid": INVALID}


@dataclass(frozen=True, slots=True)
class FloatPolicy:
    """What `numpy.errstate` and the warning filters make of float flags."""

    watched: int  # those not ignored
    interrupts: bool  # whether one could raise an exception or call back
