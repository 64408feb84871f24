"""Ops that stand for NumPy's own routines: progressions, random draws and linear algebra."""

from typing import Any

import numpy as np

from sot_symbolic import DimExpr

from .._context import Out
from .._errors import Refused
from .._layout import DataLayout
from .._meta_tensor import MetaConfig, MetaTensor, ValueKind
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .operands import (
    ANYWHERE,
    Array,
    array_or_element,
    common_place,
    require_array,
    require_objects,
    require_same_dtype,
    require_scalar,
    wrong_operand,
)
from .shapes import broadcast_shapes, differ, show, size_of

OTHER = OpCategory.OTHER
# How many of the two parameters each method takes. A method of one takes the second.
_PARAMETERS = {
    "random": 0,
    "standard_normal": 0,
    "standard_exponential": 0,
    "exponential": 1,
    "normal": 2,
    "uniform": 2,
    "integers": 2,
}
_OPERAND_COUNTS = {"cholesky": 1, "inv": 1, "det": 1, "slogdet": 1, "solve": 2}


@declare("progression", OTHER, Effect.ALLOCATES)
def progression(
    first: MetaTensor, second: MetaTensor, length: MetaTensor, out: Out[MetaTensor]
) -> None:
    require_scalar(first, "first")
    require_scalar(second, "second")
    require_same_dtype(first, second)
    out.set(MetaTensor(first.dtype, (size_of(length),)))


@progression.kernel()
def _progression(first: Value, second: Value, length: Value, out: Out[Array]) -> None:
    start = np.array([first, second])
    with np.errstate(all="ignore"):
        result = start[0] + np.arange(length).astype(start.dtype) * (start[1] - start[0])
    result[:2] = start[:length]
    out.set(result)


# What it writes is the generator's state.
@declare("draw", OTHER, Effect.WRITES | Effect.EXITS | Effect.ALLOCATES)
def draw(
    generator: MetaTensor,
    a: MetaTensor,
    b: MetaTensor,
    sizes: list[MetaTensor],
    method: str,
    out: Out[MetaTensor],
) -> None:
    require_objects([generator], "generator")
    if method not in _PARAMETERS:
        raise ValueError(f"method must be one of {', '.join(_PARAMETERS)}, not {method!r}")
    dtype = np.dtype(np.int64 if method == "integers" else np.float64)
    for parameter in (a, b):
        require_scalar(parameter, "a parameter")
        if parameter.dtype != dtype:
            raise wrong_operand("a parameter", f"of {dtype}", parameter)
    scalar = ValueKind.NUMPY_SCALAR if method == "integers" else ValueKind.PYTHON_SCALAR
    out.set(MetaTensor(dtype, map(size_of, sizes), kind=ValueKind.ARRAY if sizes else scalar))


@draw.kernel(ANYWHERE)
def _draw(
    generator: Value, a: Value, b: Value, sizes: list[Value], method: str, out: Out[Any]
) -> None:
    parameters = (a, b)[2 - _PARAMETERS[method] :]
    try:
        out.set(getattr(generator, method)(*parameters, size=sizes or None))
    except (ValueError, OverflowError) as error:
        raise Refused(str(error)) from error


@declare("linalg", OTHER, Effect.READS | Effect.WARNS | Effect.EXITS | Effect.ALLOCATES)
def linalg(operands: list[MetaTensor], name: str, config: MetaConfig, out: Out[MetaTensor]) -> None:
    if _OPERAND_COUNTS.get(name) != len(operands):
        raise TypeError(f"linalg has no function {name!r} of {len(operands)} operands")
    for x in operands:
        require_array(x)
        if x.dtype != np.float64 or not x.ndim:
            raise wrong_operand("an operand", "an array of float64 with an axis", x)
    a, b = operands[0], operands[-1]
    rows = b.shape[-min(b.ndim, 2)]
    if a.ndim < 2 or any(differ(size, rows, config) for size in a.shape[-2:]):
        raise ValueError(f"{name} needs square matrices that fit, not {show(a.shape)}")
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]], config)
    shape = batch + {"det": (), "slogdet": (DimExpr.of(2),)}.get(name, b.shape[-2:])
    out.set(array_or_element(a.dtype, shape, DataLayout.C, common_place(operands)))


@linalg.kernel()
def _linalg(operands: list[Array], name: str, out: Out[Any]) -> None:
    try:
        result = getattr(np.linalg, name)(*operands)
    except np.linalg.LinAlgError as error:
        raise Refused(str(error)) from error
    if name == "slogdet":
        result = np.stack(result, axis=-1)
    out.set(np.ascontiguousarray(result) if result.ndim else result)
