"""What stands behind a compiled function until its first miss makes a driver."""

from __future__ import annotations

import functools
import os
import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

from sot_guards import GuardTree
from sot_runtime._errors import GraphBreakError
from sot_runtime._native import _frames
from sot_runtime._options import Options
from sot_runtime._where import Where

from .journal import Journal

if TYPE_CHECKING:
    from .driver import Driver

__sot_hidden__ = True

_IMPORT_DEPTH = 150  # frames
LOAD_ERRORS = RecursionError, ImportError  # the second, while Python shuts down
PORTABLE = "._driver.portable"  # from a compiled function to `Entry.portable`


def _descend(depth: int) -> None:
    if depth:
        _descend(depth - 1)


def load_compiler() -> type[Driver]:
    if f"{__package__}.driver" not in sys.modules:
        _descend(_IMPORT_DEPTH)  # an import that stops half-way cannot be tried again
    from .driver import Driver

    return Driver


def copy_of(function: FunctionType) -> FunctionType:
    """Another function with the same code, globals, cells and defaults."""
    parts = function.__code__, function.__globals__, function.__name__
    twin = FunctionType(*parts, function.__defaults__, function.__closure__)
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin


class Entry:
    def __init__(
        self, function: FunctionType, options: Options, max_versions: int | None = None
    ) -> None:
        """`max_versions` takes the place of the driver's usual limit."""
        self.function, self.options, self._max_versions = function, options, max_versions
        self.cache = _frames.Cache(GuardTree())
        self.journal = Journal(f"{function.__qualname__}()", Where.start_of(function.__code__))

    def miss(self, slots: list[Any]) -> Any:
        """The first miss. The driver's own methods take the later ones, and every exit."""
        try:
            make_driver = load_compiler()
        except LOAD_ERRORS as error:
            if self.options.fullgraph:
                raise GraphBreakError(f"the compiler could not be loaded: {error!r}") from error
            self.journal.fell_back(f"the compiler could not be loaded: {error!r}", "")
            return _frames.RUN_PLAIN
        driver = make_driver(self.options, self.cache, self.journal)
        if self._max_versions is not None:
            driver.max_versions = self._max_versions
        # Of two threads that get this far, both must use one driver.
        driver = vars(self).setdefault("_driver", driver)
        vars(self).update(leave=driver.leave, miss=functools.partial(driver.miss, self.function))
        return driver.miss(self.function, slots)

    def leave(self, outcome: Any) -> Any:
        raise AssertionError("compiled code was left before any was made")

    @functools.cached_property
    def token(self) -> bytes:
        """Travels with every pickled copy, so that another process knows them for one function."""
        return os.urandom(16)

    @functools.cached_property
    def portable(self) -> FunctionType:
        """The function under a name by which pickle finds it: its own finds the compiled one."""
        twin = copy_of(self.function)
        twin.__qualname__ += PORTABLE
        return twin


def entry_for(function: FunctionType, options: Options, max_versions: int | None = None) -> Entry:
    if options.gpu is None:
        return Entry(function, options, max_versions)
    from .gpu_entry import GpuEntry

    return GpuEntry(function, options, max_versions)
