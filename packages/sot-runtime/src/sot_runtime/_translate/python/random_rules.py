"""The two sources of Python's `random`. The rest of that module is Python, which is inlined."""

from __future__ import annotations

import random

from ..core import numbers
from ..core.registry import method, translates
from ..core.tracer import Tracer
from ..core.values import FLOAT, INT, Const, Traced, Value

_MAX_BITS = 63


@translates(random.Random.random)
@method(random.Random, "random")
def _random(t: Tracer, generator: Value, /) -> Value:
    return Traced(
        t.emit("unbox", t.call_quietly(random.Random.random, t.box(generator)), like=FLOAT)
    )


@translates(random.Random.getrandbits)
@method(random.Random, "getrandbits")
def _random_bits(t: Tracer, generator: Value, count: Value, /) -> Value | None:
    if (bits := numbers.as_index(t, count)) is None or t.class_of(count) is not int:
        return None
    if isinstance(bits, Const) and bits.value > _MAX_BITS:
        return None
    t.check(numbers.compute(t, "le", bits, _MAX_BITS))  # after the draw, it would be too late
    drawn = t.call_quietly(random.Random.getrandbits, *t.box_all([generator, bits]))
    return Traced(t.emit("unbox", drawn, like=INT))
