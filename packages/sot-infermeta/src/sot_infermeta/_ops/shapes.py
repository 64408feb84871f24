"""What rules work out about sizes and layouts."""

import itertools
from collections.abc import Sequence

from sot_symbolic import Broadcast, DimExpr, ExpressionLimitError

from .._layout import DataLayout
from .._meta_tensor import MetaConfig, MetaTensor
from .operands import constant_of, require_ints

Shape = tuple[DimExpr, ...]
ONE = DimExpr.of(1)
_unknown_sizes = itertools.count()


def unknown_size() -> DimExpr:
    return DimExpr.symbol(f"_size{next(_unknown_sizes)}")


def size_of(size: MetaTensor) -> DimExpr:
    """An int operand as a size. One of which nothing is known gets a symbol of its own."""
    require_ints([size], "a size")
    return unknown_size() if size.value is None else size.value


def show(shape: Sequence[DimExpr]) -> str:
    return f"({', '.join(map(str, shape))}{',' if len(shape) == 1 else ''})"


def skip_check(config: MetaConfig, a: DimExpr, b: DimExpr) -> None:
    """Pass over a check that needs unknown sizes, which is only allowed before run time."""
    if config.is_runtime:
        raise ValueError(f"sizes must be known at run time, but {a} cannot be compared with {b}")


def differ(a: DimExpr, b: DimExpr, config: MetaConfig) -> bool:
    """Whether two sizes are certainly unequal."""
    if a == b:
        return False
    try:
        if (a - b).constant is not None:
            return True
    except ExpressionLimitError:
        pass
    skip_check(config, a, b)
    return False


def broadcast_shapes(shapes: Sequence[Shape], config: MetaConfig) -> Shape:
    result = [ONE] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            other = result[axis]
            if size == 1 or size == other:
                continue
            if other == 1:
                result[axis] = size
            elif size.constant is None or other.constant is None:
                skip_check(config, size, other)
                result[axis] = Broadcast(size, other)
            else:
                shown = " ".join(map(show, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {shown}")
    return tuple(result)


def check_index(index: MetaTensor, size: DimExpr, axis: int) -> None:
    """Reject an index that is certainly not in `range(size)`."""
    require_ints([index], "an index")
    position = constant_of(index)
    if position is not None:
        check_position(position, size.constant, axis)


def check_position(position: int, size: int | None, axis: int) -> None:
    if position < 0 or (size is not None and position >= size):
        raise IndexError(f"index {position} is out of range for axis {axis}")


def long_axes(shape: Sequence[DimExpr]) -> int:
    """How many axes are not the constant 1. Only their strides matter to a layout."""
    return sum(size != 1 for size in shape)


def strongest(layout: DataLayout, shape: Sequence[DimExpr]) -> DataLayout:
    """Strengthen a claim by what follows from the shape alone."""
    if layout is DataLayout.C:
        return layout
    count = long_axes(shape)
    if count == 0 or (count == 1 and layout is DataLayout.F):
        return DataLayout.C
    return DataLayout.ORDERED if count == 1 else layout


def is_ordered(x: MetaTensor) -> bool:
    return strongest(x.layout, x.shape).implies(DataLayout.ORDERED)


def result_layout(shape: Sequence[DimExpr], operands: Sequence[MetaTensor]) -> DataLayout:
    """NumPy lays a result out as its operands are, and in C order where they disagree."""
    count = long_axes(shape)
    ordered = [x for x in operands if is_ordered(x)]
    if (
        count <= 1
        or len(ordered) == len(operands)
        or any(long_axes(x.shape) == count for x in ordered)
    ):
        return DataLayout.C
    return DataLayout.ANY
