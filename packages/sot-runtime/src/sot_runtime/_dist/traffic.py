"""Tells `explain` and the log of each communication, by the line that needs it."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from sot_runtime._errors import GatherLimitError
from sot_runtime._native import _frames
from sot_runtime._where import Where, users_own
from sot_sir import SourceFrame

__sot_hidden__ = True

Listener: TypeAlias = Callable[[Where, str, int, str], None]  # the place, kind, bytes and reason

DEFAULT_GATHER_LIMIT = 256 << 20
LEFT_TO_CPYTHON = "left to CPython"
_log = logging.getLogger("sot_runtime.transfers")
_listeners: list[Listener] = []


class _Cursor:
    """Where compiled code is. Its stack is empty while CPython runs the program."""

    stack: tuple[SourceFrame, ...] = ()


cursor = _Cursor()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _here() -> Where:
    sites = [(frame.site, frame.line) for frame in cursor.stack]
    stack = [Where(site.code, line) for site, line in sites if isinstance(site, _frames.Site)]
    frame = None if stack else sys._getframe()
    while frame is not None:
        stack.insert(0, Where(frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return users_own(stack)


def note(kind: str, size: int, why: str) -> None:
    """`size` is the number of bytes that all the ranks receive, taken together."""
    if _listeners or _log.isEnabledFor(logging.INFO):
        where = _here()
        _log.info("%s: %s of %s bytes, because %s", where, kind, f"{size:,}", why)
        for listener in _listeners:
            listener(where, kind, size, why)


def gather_limit() -> int:
    text = os.environ.get("SOT_GATHER_LIMIT", "").strip()
    if text and not (text.isascii() and text.isdigit()):
        raise ValueError(f"SOT_GATHER_LIMIT must be a whole number of bytes, not {text!r}")
    return int(text) if text else DEFAULT_GATHER_LIMIT


def allow_gather(size: int, why: str) -> None:
    if size > (limit := gather_limit()):
        raise GatherLimitError(
            f"{_here()}: every rank would have to gather an array of {size:,} bytes, because "
            f"{why}. The limit is {limit:,} bytes. Reshard the array, gather it yourself with "
            "sot.dist.gather, or raise SOT_GATHER_LIMIT"
        )
