"""Keeps Python's cycle collector from running while a function compiles.

Compiling makes many objects and little cyclic garbage, so it would set off collections of the
whole heap that free nothing.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

__sot_hidden__ = True

_is_paused = False


def _resume() -> None:
    global _is_paused
    if _is_paused:
        gc.enable()
        _is_paused = False


os.register_at_fork(after_in_child=_resume)  # the thread that was compiling has not been forked


@contextmanager
def paused() -> Iterator[None]:
    """For one thread at a time. A collector that the program has disabled stays so."""
    global _is_paused
    try:
        _is_paused |= gc.isenabled()
        gc.disable()
        yield
    finally:
        _resume()
