"""A driver for code that nobody asked to have compiled: it is silent, and quick to give up."""

from __future__ import annotations

from collections.abc import Callable

from sot_guards import GuardTree
from sot_runtime._execute.driver import Driver
from sot_runtime._execute.journal import Journal
from sot_runtime._native import _frames
from sot_runtime._options import Options
from sot_runtime._where import Where


class _Journal(Journal):
    give_up: Callable[[], None]

    def fell_back(self, why: str, fix: str, where: Where | None = None) -> None:
        super().fell_back(why, fix, where)
        self.give_up()


class UnaskedDriver(Driver):
    max_versions = 8

    def __init__(self, name: str, start: Where, give_up: Callable[[], None]) -> None:
        journal = _Journal(name, start)
        journal.give_up = give_up
        super().__init__(Options(), _frames.Cache(GuardTree()), journal)
        self._told_of_limit = True
        self._experience.inlines_libraries = False
