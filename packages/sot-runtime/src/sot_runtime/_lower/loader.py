"""Loads object files into this process, and unloads them. The caller holds `llvm.lock`."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

# LLVM keeps something of every library until its whole engine goes, so engines take turns.
_LIBRARIES_PER_ENGINE = 64


class Loaded(NamedTuple):
    addresses: dict[str, int]
    keeper: object  # the code stays while this lives


class Loader:
    def __init__(self) -> None:
        self._engine: Any = None
        self._count = 0
        self._libraries: dict[int, tuple[Any, Any, weakref.ref[Any]]] = {}
        # Unloading waits for the next load, as a keeper may die where no lock can be taken.
        self._dropped: list[weakref.ref[Any]] = []

    def load(self, code: bytes, imports: Mapping[str, int], names: Sequence[str]) -> Loaded:
        while self._dropped:
            library, _engine, _ = self._libraries.pop(id(self._dropped.pop()))
            library.close()  # before its engine can go
        if self._count % _LIBRARIES_PER_ENGINE == 0:
            self._engine = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        self._count += 1
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in names:
            builder.export_symbol(name)
        library = builder.link(self._engine, f"sot{self._count}")
        # The cycle collector does not track an array. It would clear the weak references to any
        # other keeper before it ran the finalisers that could still call the code.
        keeper = np.empty(0, np.uint8)
        watch = weakref.ref(keeper, self._dropped.append)
        self._libraries[id(watch)] = library, self._engine, watch
        return Loaded({name: library[name] for name in names}, keeper)
