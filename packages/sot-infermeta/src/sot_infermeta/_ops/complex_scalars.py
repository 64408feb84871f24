"""Between a complex number and its two parts, which are Python floats."""

from typing import Any

import numpy as np

from .._context import Out
from .._meta_tensor import FLOAT, OBJECT, MetaTensor, ValueKind
from .._op import OpCategory, declare
from .._schema import Value
from .operands import ANYWHERE, python_type, wrong_operand

_COMPLEX = MetaTensor.of(np.complex128())


def _require_floats(*parts: MetaTensor) -> None:
    for part in parts:
        if python_type(part) is not float:
            raise wrong_operand("a part of a complex number", "a Python float", part)


@declare("complex_of", OpCategory.SCALAR)
def complex_of(real: MetaTensor, imag: MetaTensor, out: Out[MetaTensor]) -> None:
    _require_floats(real, imag)
    out.set(_COMPLEX)


@complex_of.kernel()
def _complex_of(real: Value, imag: Value, out: Out[Any]) -> None:
    out.set(np.complex128(complex(real, imag)))


@declare("box_complex", OpCategory.OTHER)
def box_complex(real: MetaTensor, imag: MetaTensor, is_numpy: bool, out: Out[MetaTensor]) -> None:
    _require_floats(real, imag)
    out.set(OBJECT)


@box_complex.kernel()
def _box_complex(real: Value, imag: Value, is_numpy: bool, out: Out[Any]) -> None:
    out.set((np.complex128 if is_numpy else complex)(complex(real, imag)))


@declare("complex_part", OpCategory.SCALAR)
def complex_part(z: MetaTensor, imag: bool, out: Out[MetaTensor]) -> None:
    if z != _COMPLEX and z.kind is not ValueKind.OBJECT:
        raise wrong_operand("z", "a complex128 or an OBJECT", z)
    out.set(FLOAT)


@complex_part.kernel(ANYWHERE)
def _complex_part(z: Value, imag: bool, out: Out[float]) -> None:
    out.set(float(z.imag if imag else z.real))


@declare("modulus", OpCategory.SCALAR)
def modulus(parts: list[MetaTensor], out: Out[MetaTensor]) -> None:
    _require_floats(*parts)
    if len(parts) not in (2, 3):
        raise TypeError(f"modulus takes two parts and perhaps a bound, not {len(parts)} operands")
    out.set(FLOAT)


@modulus.kernel()
def _modulus(parts: list[Value], out: Out[float]) -> None:
    with np.errstate(all="ignore"):
        out.set(float(np.hypot(parts[0], parts[1])))
