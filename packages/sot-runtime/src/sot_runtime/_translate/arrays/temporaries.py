"""NumPy computes `a * temporary` as `temporary *= a` if the temporary is large.

Its complex product does not round alike both ways round, so the translator must know when.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import numpy as np

from ..core.tracer import Tracer
from ..core.values import Composite, Maybe, Value

REUSED_BYTES = 256 * 1024


@cache
def order_matters() -> bool:
    """Whether this NumPy reuses temporaries, and the bits show it."""
    a = np.exp(1j * np.arange(REUSED_BYTES // 16))
    b = a[::-1] + 0.5
    return bool((a * (b + 0) != a * b).any())


def _among(value: Value, holders: Iterable[Value]) -> bool:
    return any(
        each == value
        or (isinstance(each, Composite) and _among(value, each.parts))
        or (isinstance(each, Maybe) and each.value == value)
        for each in holders
    )


def is_unnamed(t: Tracer, value: Value) -> bool:
    """Whether the program holds no other reference to an operand that is off the stack."""
    frames, records = t.state.frames, t.state.heap.values()
    return not any(_among(value, (*frame.locals, *frame.stack)) for frame in frames) and not any(
        _among(value, (*record.entries.values(), *(record.items or ()))) for record in records
    )
