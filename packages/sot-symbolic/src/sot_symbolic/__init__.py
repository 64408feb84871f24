"""Symbolic integer sizes: their algebra, constraints on them, and where a kernel finds them."""

from ._arg_source import ArgSourceCtx, DimRecipe, Packed
from ._choice import Broadcast, Max, Min
from ._constraints import Answer, Constraints, ContradictionError
from ._division import Div, Mod
from ._expr import Add, DimExpr, ExpressionLimitError, Integer, Mul, Negative, Symbol
from ._range import Range
from ._sources import (
    DataDimSource,
    DimSource,
    InOutTensorSource,
    InTensorSource,
    NativeIrValueSource,
    OutTensorSource,
    PackedIrValueSource,
    ShapeDimSource,
    TensorSource,
)

__all__ = [
    "Add",
    "Answer",
    "ArgSourceCtx",
    "Broadcast",
    "Constraints",
    "ContradictionError",
    "DataDimSource",
    "DimExpr",
    "DimRecipe",
    "DimSource",
    "Div",
    "ExpressionLimitError",
    "InOutTensorSource",
    "InTensorSource",
    "Integer",
    "Max",
    "Min",
    "Mod",
    "Mul",
    "NativeIrValueSource",
    "Negative",
    "OutTensorSource",
    "Packed",
    "PackedIrValueSource",
    "Range",
    "ShapeDimSource",
    "Symbol",
    "TensorSource",
]
