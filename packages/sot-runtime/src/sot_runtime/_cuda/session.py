"""The state of one call on the GPU, which lasts across its graph breaks."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from sot_infermeta import Refused
from sot_sir import SourceFrame

from .devices import Gpu
from .memory import Array, Memory
from .queue import Queue

ON_CPU = "on the CPU"


class Transfer(NamedTuple):
    """A copy to or from the GPU, or work that stayed on the CPU."""

    kind: str
    size: int  # in bytes
    why: str
    stack: tuple[SourceFrame, ...]


class Session:
    def __init__(self, gpu: Gpu, observer: Callable[[Transfer], None]) -> None:
        self.gpu, self._observer = gpu, observer
        self.queue = Queue(gpu.driver)
        self.memory = Memory(self.queue, self.report)
        self.stack: tuple[SourceFrame, ...] = ()  # of the statement that is running
        self.validated = time.monotonic()  # when guards last looked at the program's variables
        self._flag: Array | None = None

    def report(self, kind: str, size: int, why: str) -> None:
        self._observer(Transfer(kind, size, why, self.stack))

    def read(self, array: Array, why: str) -> Array:
        """The array, with its data on the host."""
        with self.memory.on_host([array], [], why):
            return array

    @contextmanager
    def refusable(self, why: str) -> Iterator[int]:
        """Gives the address of a flag, and raises `Refused` if the kernels then raise it."""
        flag, self._flag = self._flag, None
        if flag is None:
            flag = self.memory.zeros([1], np.int64)
        yield self.memory.readable(flag)
        self.memory.written(flag)
        if self.read(flag, f"to check {why}")[0]:
            raise Refused(f"a kernel failed its check {why}")
        self._flag = flag


class _Sessions(threading.local):
    def __init__(self) -> None:
        self.stack: list[Session] = []


_sessions = _Sessions()


def current() -> Session:
    return _sessions.stack[-1]


@contextmanager
def session_on(gpu: Gpu, observer: Callable[[Transfer], None]) -> Iterator[Session]:
    session = Session(gpu, observer)
    with gpu.driver.visit():
        _sessions.stack.append(session)
        try:
            yield session
        finally:
            _sessions.stack.pop()
            session.memory.close()
