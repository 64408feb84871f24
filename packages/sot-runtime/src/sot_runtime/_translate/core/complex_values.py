"""A `complex` or a `complex128` that only the run knows is a `Composite` of two Python floats."""

from __future__ import annotations

from typing import Any, TypeGuard

import numpy as np

from .values import Composite, Const, Value

COMPLEX_CLASSES = (complex, np.complex128)


def is_complex(value: Value) -> TypeGuard[Composite]:
    return isinstance(value, Composite) and value.cls in COMPLEX_CLASSES


def in_parts(value: Value) -> Value:
    """A complex constant in that form too. Anything else stays as it is."""
    if not isinstance(value, Const) or type(number := value.value) not in COMPLEX_CLASSES:
        return value
    return Composite(type(number), (Const(float(number.real)), Const(float(number.imag))))


def pack_complex(cls: type, real: float, imag: float) -> Any:
    return cls(complex(real, imag))
