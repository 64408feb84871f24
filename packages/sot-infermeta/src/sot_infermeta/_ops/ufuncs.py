"""One op for each elementwise ufunc of NumPy that has one output."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .._context import Out
from .._errors import Refused
from .._meta_tensor import MetaConfig, MetaTensor, ValueKind
from .._op import Effect, OpCategory, declare
from .._schema import Attr, Value
from .operands import (
    DType,
    array_or_element,
    common_place,
    constant_of,
    is_scalar,
    python_type,
    require_dense,
)
from .shapes import broadcast_shapes, result_layout

ALL_EFFECTS = Effect.READS | Effect.ALLOCATES | Effect.WARNS | Effect.EXITS

_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
_LOGICAL = {np.logical_and, np.logical_or, np.logical_xor, np.logical_not}
# These set no floating-point flag on real numbers, whatever the values.
_QUIET = {
    *_COMPARISONS,
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift),
    *(np.maximum, np.minimum, np.isnan, np.isinf, np.isfinite, np.signbit, np.positive),
}
# NumPy reports integer overflow from these operators on scalars, but never from the ufuncs.
_OVERFLOWING: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.negative: operator.neg,
    np.absolute: operator.abs,
}


def _loop_dtypes(ufunc: np.ufunc, operands: Sequence[MetaTensor]) -> tuple[DType, ...]:
    """The dtypes of the loop that NumPy picks: the operands', then the result's."""
    given = []
    for x in operands:
        weak = python_type(x)
        # A lone Python number has nothing to defer to, so NumPy gives it its default dtype.
        is_weak = weak in (int, float) and len(operands) > 1
        given.append((weak if is_weak else x.dtype, x.dtype.char))
    return _resolve(ufunc, tuple(given))


@lru_cache(maxsize=4096)
def _resolve(ufunc: np.ufunc, given: tuple[tuple[Any, str], ...]) -> tuple[DType, ...]:
    # The characters are in the key because `long` and `long long` compare equal.
    return ufunc.resolve_dtypes((*(dtype for dtype, _ in given), None))


def _check_python_ints(
    ufunc: np.ufunc, operands: Sequence[MetaTensor], loop: tuple[DType, ...]
) -> None:
    """Raise what NumPy does for a known Python int that the loop cannot hold."""
    if ufunc in _COMPARISONS and all(x.dtype.kind in "iu" for x in operands):
        return
    for x, dtype in zip(operands, loop, strict=False):
        value = constant_of(x)
        if value is not None and dtype.kind in "iu":
            limits = np.iinfo(dtype)
            if not limits.min <= value <= limits.max:
                raise OverflowError(f"Python integer {value} out of bounds for {dtype}")


def _infer(ufunc: np.ufunc, operands: Sequence[MetaTensor], config: MetaConfig) -> MetaTensor:
    require_dense(operands)
    loop = _loop_dtypes(ufunc, operands)
    on_scalars = all(map(is_scalar, operands))
    if not on_scalars:
        _check_python_ints(ufunc, operands, loop)
    shape = broadcast_shapes([x.shape for x in operands], config)
    if ufunc is np.power and loop[-1].kind == "i" and not on_scalars:
        is_filled = all(size.constant for size in shape)
        if is_filled and (constant_of(operands[1]) or 0) < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
    layout = result_layout(shape, operands)
    return array_or_element(loop[-1], shape, layout, common_place(operands))


def _is_quiet(ufunc: np.ufunc, operands: Sequence[MetaTensor]) -> bool:
    if ufunc in _LOGICAL:
        # Testing a signalling NaN for truth sets the invalid flag.
        return all(x.dtype.kind in "biu" for x in operands)
    if any(x.dtype.kind not in "biuf" for x in operands):
        return False
    loop = _loop_dtypes(ufunc, operands)
    for x, dtype in zip(operands, loop, strict=False):
        may_narrow = x.kind is ValueKind.PYTHON_SCALAR and not np.can_cast(x.dtype, dtype)
        if may_narrow or (x.dtype.kind == "f" and x.dtype != dtype):
            return False
    if ufunc in _OVERFLOWING:
        if loop[-1].kind == "f":
            return ufunc.nin == 1
        return loop[-1].kind == "b" or not all(map(is_scalar, operands))
    return ufunc in _QUIET


def _effects(ufunc: np.ufunc, operands: Sequence[MetaTensor]) -> Effect:
    quiet = _is_quiet(ufunc, operands)
    if all(map(is_scalar, operands)):
        return Effect.NONE if quiet else Effect.EXITS
    return Effect.READS | Effect.ALLOCATES | (Effect.NONE if quiet else Effect.WARNS)


def _compute(ufunc: np.ufunc, *operands: Any) -> Any:
    if any(isinstance(x, np.ndarray) for x in operands):
        return ufunc(*operands)
    try:
        with np.errstate(all="raise"):
            result = ufunc(*operands)
            if ufunc in _OVERFLOWING and isinstance(result, np.integer):
                _OVERFLOWING[ufunc](*map(type(result), operands))
    except (ArithmeticError, ValueError) as error:
        raise Refused(f"{ufunc.__name__}: {error}") from error
    return result


def _declare(ufunc: np.ufunc) -> None:
    def unary_rule(x: MetaTensor, config: MetaConfig, out: Out[MetaTensor]) -> None:
        out.set(_infer(ufunc, (x,), config))

    def binary_rule(a: MetaTensor, b: MetaTensor, config: MetaConfig, out: Out[MetaTensor]) -> None:
        out.set(_infer(ufunc, (a, b), config))

    def unary_kernel(x: Value, out: Out[Any]) -> None:
        out.set(_compute(ufunc, x))

    def binary_kernel(a: Value, b: Value, out: Out[Any]) -> None:
        out.set(_compute(ufunc, a, b))

    declare_op = declare(
        ufunc.__name__,
        OpCategory.ELEMENTWISE,
        ALL_EFFECTS,
        ufunc=ufunc,
        narrow_effects=partial(_effects, ufunc),
    )
    if ufunc.nin == 1:
        declare_op(unary_rule).kernel()(unary_kernel)
    else:
        declare_op(binary_rule).kernel()(binary_kernel)


def _foreign_effects(operands: Sequence[MetaTensor]) -> Effect:
    return Effect.EXITS if all(map(is_scalar, operands)) else ALL_EFFECTS & ~Effect.EXITS


@declare("ufunc", OpCategory.ELEMENTWISE, ALL_EFFECTS, narrow_effects=_foreign_effects)
def foreign(
    operands: list[MetaTensor], function: Attr[np.ufunc], config: MetaConfig, out: Out[MetaTensor]
) -> None:
    if function.signature is not None or (function.nin, function.nout) != (len(operands), 1):
        raise TypeError(f"{function.__name__} is not elementwise on {len(operands)} operands")
    out.set(_infer(function, operands, config))


@foreign.kernel()
def _foreign(operands: list[Value], function: Attr[np.ufunc], out: Out[Any]) -> None:
    out.set(_compute(function, *operands))


UFUNCS = {
    ufunc.__name__: ufunc
    for ufunc in vars(np).values()
    if isinstance(ufunc, np.ufunc) and ufunc.signature is None and ufunc.nout == 1
}
for _ufunc in UFUNCS.values():
    _declare(_ufunc)
