"""Code for complex numbers, which the host function keeps as two doubles."""

from __future__ import annotations

import numpy as np

from sot_runtime._lower.kernels.ops import Lanes, libm
from sot_runtime._lower.kernels.ops.complex_numbers import from_parts, split
from sot_runtime._lower.kernels.ops.lanes import DOUBLE
from sot_runtime._queries import is_object
from sot_sir import ApiStatement

from .function import HostFunction, lowers

_COMPLEX = np.dtype(complex)
_PARTS = (object.__basicsize__, object.__basicsize__ + 8)  # in Python's object and in NumPy's


@lowers("complex_of")
def _complex_of(h: HostFunction, stmt: ApiStatement) -> str:
    real, imag = (h.values[symbol] for symbol in stmt.inputs)
    return from_parts(Lanes(h.out, _COMPLEX, 1, strict=False), real, imag)


@lowers("complex_part")
def _complex_part(h: HostFunction, stmt: ApiStatement) -> str:
    (number,), is_imag = stmt.inputs, bool(stmt.attr("imag"))
    if is_object(number):
        return h.word(h.values[number], _PARTS[is_imag], "double")
    _, real, imag = split(Lanes(h.out, _COMPLEX, 1, strict=False), h.values[number])
    return imag if is_imag else real


@lowers("box_complex")
def _box_complex(h: HostFunction, stmt: ApiStatement) -> None:
    cls = h.object_constant(np.complex128 if stmt.attr("is_numpy") else complex)
    boxed = h.non_null(h.call("ptr", "PyType_GenericAlloc", f"ptr {cls}", "i64 0"))
    h.store_words(h.offset(boxed, _PARTS[0]), [h.stored(part) for part in stmt.inputs])
    h.own(stmt.outputs[0], boxed)


@lowers("modulus")
def _modulus(h: HostFunction, stmt: ApiStatement) -> str:
    return libm.modulus(Lanes(h.out, DOUBLE, 1, False), *(h.values[s] for s in stmt.inputs))
