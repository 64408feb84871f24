"""What rules ask of their operands' kinds and places."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sot_symbolic import DimExpr

from .._kernel import KernelKey
from .._layout import DataLayout
from .._meta_tensor import OBJECT, MetaTensor, ValueKind
from .._place import CPU, Place

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

# For kernels that only pass their operands around, whatever those are.
ANYWHERE = KernelKey(backend=None, selected_rows=None)
_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float}


def is_scalar(x: MetaTensor) -> bool:
    return x.kind is ValueKind.NUMPY_SCALAR or x.kind is ValueKind.PYTHON_SCALAR


def python_type(x: MetaTensor) -> type | None:
    return _PYTHON_TYPES[x.dtype.kind] if x.kind is ValueKind.PYTHON_SCALAR else None


def constant_of(x: MetaTensor) -> int | None:
    return None if x.value is None else x.value.constant


def wrong_operand(name: str, wanted: str, x: MetaTensor) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {x}")


def require_array(x: MetaTensor, name: str = "x") -> None:
    if x.kind is not ValueKind.ARRAY:
        raise wrong_operand(name, "an array", x)


def require_scalar(x: MetaTensor, name: str = "x") -> None:
    if not is_scalar(x):
        raise wrong_operand(name, "a scalar", x)


def require_dense(operands: Iterable[MetaTensor]) -> None:
    for x in operands:
        if x.kind is not ValueKind.ARRAY and not is_scalar(x):
            raise wrong_operand("an operand", "an array or a scalar", x)


def require_ints(operands: Iterable[MetaTensor], name: str) -> None:
    for x in operands:
        if python_type(x) is not int:
            raise wrong_operand(name, "a Python int", x)


def require_bool(x: MetaTensor, name: str) -> None:
    if not is_scalar(x) or x.dtype.kind != "b":
        raise wrong_operand(name, "a bool scalar", x)


def require_objects(operands: Iterable[MetaTensor], name: str) -> None:
    for x in operands:
        if x.kind is not ValueKind.OBJECT:
            raise wrong_operand(name, "an OBJECT", x)


def require_same_dtype(a: MetaTensor, b: MetaTensor) -> None:
    if a.dtype != b.dtype:
        raise TypeError(f"the operands must have one dtype, not {a.dtype} and {b.dtype}")


def common_place(operands: Sequence[MetaTensor]) -> Place:
    """The place of the arrays among `operands`. Scalars go wherever they are needed."""
    place = None
    for x in operands:
        if x.kind is ValueKind.ARRAY:
            if place is not None and x.place != place:
                raise ValueError(f"the operands are in different places: {place} and {x.place}")
            place = x.place
    return place or CPU


def element_of(dtype: DType) -> MetaTensor:
    """The type of one element, as NumPy hands it out."""
    return OBJECT if dtype.kind == "O" else MetaTensor(dtype, kind=ValueKind.NUMPY_SCALAR)


def array_or_element(
    dtype: DType, shape: Sequence[DimExpr], layout: DataLayout, place: Place
) -> MetaTensor:
    """The result of a ufunc, which is never an array of no axes."""
    return MetaTensor(dtype, shape, layout, place) if shape else element_of(dtype)
