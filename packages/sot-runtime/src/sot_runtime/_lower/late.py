"""What kernels share that are compiled when they are first launched in a form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from sot_runtime._native import _frames

from .llvm import Module

__sot_hidden__ = True

MAX_FAULTS = 3


def _reraise(fault: Exception) -> None:
    raise fault


class CompiledLate(ABC):
    """Native code calls this with a description of the operands, for the address of some code.

    If that is 0, it takes a more general way, or leaves the work to NumPy.
    """

    def __init__(self) -> None:
        self.modules: list[Module] = []  # of each form so far
        self.on_fault: Callable[[Exception], None] = _reraise
        self._faults = 0

    @abstractmethod
    def _compile(self, description: bytes) -> Module | None: ...

    def _try_to_compile(self, description: bytes) -> int:
        try:
            module = self._compile(description) if self._faults < MAX_FAULTS else None
        except (RecursionError, MemoryError):  # a later launch may have more room
            return 0
        except Exception as fault:
            self._faults += 1
            self.on_fault(fault)
            return 0
        if module is None:
            return 0
        self.modules.append(module)
        (address,) = module.addresses.values()
        return address

    def __call__(self, description: bytes) -> int:
        return int(_frames.call_uninterrupted(self._try_to_compile, description))
