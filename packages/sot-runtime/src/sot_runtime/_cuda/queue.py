"""The work that one call sends to the GPU, and the device memory that it reuses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .driver import Block, Driver

Command: TypeAlias = tuple[Callable[..., None], tuple[Any, ...]]

_SMALLEST_BLOCK = 512


def _size_class(size: int) -> int:
    """Rounds up by at most a sixteenth, so that arrays of nearly one size share their blocks."""
    step = max(_SMALLEST_BLOCK, 1 << max(size.bit_length() - 5, 0))
    return max(-(-size // step), 1) * step


class Queue:
    """A block may be given back while work on it is pending, since later work runs later."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.launched: dict[str, None] = {}  # the text of each kernel
        self.recording: list[Command] | None = None
        # Counts whatever the commands alone would not repeat: transfers, and work on the host.
        self.interruptions = 0
        self._spare: defaultdict[int, list[Block]] = defaultdict(list)
        self._graphs: dict[tuple[Command, ...], Callable[[], None]] = {}

    def take(self, size: int) -> Block:
        if spare := self._spare[size := _size_class(size)]:
            return spare.pop()
        try:
            return self.driver.allocate(size)
        except MemoryError:
            self.release()
            self.driver.synchronize()
            return self.driver.allocate(size)

    def give_back(self, block: Block) -> None:
        self._spare[block.size].append(block)

    def release(self) -> None:
        """Return the spare blocks to the driver's own pool."""
        self.interruptions += 1
        self._graphs.clear()
        self._spare.clear()

    def issue(self, method: Callable[..., None], *arguments: Any) -> None:
        method(*arguments)
        if self.recording is not None:
            self.recording.append((method, arguments))

    def launch(self, text: str, blocks: int, words: Sequence[int]) -> None:
        self.launched[text] = None
        self.issue(self.driver.launch, text, blocks, tuple(words))

    def graph(self, commands: tuple[Command, ...]) -> Callable[[], None]:
        """A function that repeats the commands by one call of the driver."""

        def issue_all() -> None:
            for method, arguments in commands:
                method(*arguments)

        if commands not in self._graphs:
            self._graphs[commands] = self.driver.capture(issue_all)
        return self._graphs[commands]
