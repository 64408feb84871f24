"""A rank's own part of a rule, and what happens if that raises."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sot_guards import numpy_error_state
from sot_infermeta import Refused, get_op

from . import world

__sot_hidden__ = True

T = TypeVar("T")


def run(op: str, /, *inputs: Any, **attrs: Any) -> Any:
    """An op's reference kernel, on blocks."""
    return next(iter(get_op(op).run(inputs, attrs)), None)


def checked(work: Callable[[], T]) -> T:
    """Work that some rank's elements could make fail, before it writes. Then all ranks refuse."""
    try:
        return world.together(work)
    except (ArithmeticError, IndexError, ValueError, Warning) as error:
        raise Refused(str(error)) from error


def arithmetic(work: Callable[[], T]) -> T:
    """Work that fails only if the program has made floating-point errors raise."""
    return checked(work) if numpy_error_state()[1] else work()


def on_any_rank(is_so: Any) -> bool:
    votes = np.array([bool(is_so)], np.int64)
    world.ALL.all_reduce(votes, "MAX")
    return bool(votes[0])
