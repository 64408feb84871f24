"""Keeps the warnings of the translator's own trial calls from the program.

`warnings.catch_warnings` will not do. It changes what other threads' warnings do, and makes the
process forget which warnings it has shown.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np


class _OneThread:
    """Stands for a filter's pattern, and matches every message that one thread issues."""

    pattern = "(?!)"  # for code that copies the filters to another process

    def __init__(self, raises: bool) -> None:
        self.thread: int | None = threading.get_ident()
        self._raises = raises

    def match(self, message: str) -> bool:
        is_ours = threading.get_ident() == self.thread
        if is_ours and self._raises:
            raise Warning(message)
        return is_ours


@contextmanager
def muted(errors: Literal["raise", "ignore"]) -> Iterator[None]:
    """What this thread would warn of is raised or dropped."""
    # From 3.14, the filters may belong to a context.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    matcher = _OneThread(errors == "raise")
    filters.insert(0, entry := ("ignore", matcher, Warning, None, 0))
    try:
        with np.errstate(all=errors):
            yield
    finally:
        matcher.thread = None  # another thread may have copied the list, or emptied it
        with suppress(ValueError):
            filters.remove(entry)
