"""Keeps Python's cycle collector from running while a function compiles.

Compiling makes many objects and little cyclic garbage, so it would set off collections of the
whole heap that free nothing.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

__sot_hidden__ = True


@contextmanager
def paused() -> Iterator[None]:
    """For one thread at a time. A collector that the program has disabled stays so."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
