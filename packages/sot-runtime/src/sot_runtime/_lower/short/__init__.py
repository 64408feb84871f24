"""Fusion groups over few elements of run-time shape, for which a launch costs more than the work.

A short kernel stands in front of a kernel and takes the same arguments. It is compiled when it is
first needed, for the way in which its operands then lie (`form`), as plain loops (`writer`).
"""

from __future__ import annotations

from sot_runtime._lower.kernels import Kernel
from sot_runtime._lower.late import CompiledLate
from sot_runtime._lower.llvm import Module, compile_module
from sot_runtime._native import _machine

from .form import Arguments, find_form, most_elements, suits
from .writer import NAME, write_short_module

__all__ = ["ShortKernel", "suits"]

_PATIENCE = 200  # short launches outside any loop, before it is compiled


class ShortKernel(CompiledLate):
    """Pass `address` to `sot_launch_short`, and keep this object meanwhile."""

    def __init__(self, kernel: Kernel, in_loop: bool) -> None:
        super().__init__()
        self._kernel, self._arguments = kernel, Arguments(kernel.nest)
        self._native = _machine.ShortKernel(
            plan_address=kernel.plan_address,
            compiler=self,
            argument_count=self._arguments.count,
            most_elements=most_elements(kernel),
            patience=0 if in_loop else _PATIENCE,
        )

    @property
    def address(self) -> int:
        return self._native.address

    def _compile(self, description: bytes) -> Module | None:
        form = find_form(self._kernel, self._arguments, memoryview(description).cast("q"))
        if form is None:
            return None
        text = write_short_module(self._kernel, self._arguments, form)
        return compile_module(text, [NAME], optimize=False)
