"""Places among a kernel's arguments: of a tensor, and of a size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._expr import as_int


def _check_position(name: str, value: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if value < 0:
        raise ValueError(f"{name} must not be negative, but is {value}")


def _check_kind(name: str, value: object, base: type[object]) -> None:
    if not isinstance(value, base) or type(value) is base:
        kinds = " or ".join(kind.__name__ for kind in base.__subclasses__())
        raise TypeError(f"{name} must be a {kinds}, not {type(value).__name__}")


@dataclass(frozen=True)
class TensorSource:
    """A tensor's place in a list of arguments."""

    index: int

    def __post_init__(self) -> None:
        _check_position("index", self.index)

    def read(self, arguments: Sequence[Any]) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class NativeIrValueSource(TensorSource):
    """The argument at `index`."""

    def read(self, arguments: Sequence[Any]) -> Any:
        return arguments[self.index]


@dataclass(frozen=True)
class PackedIrValueSource(TensorSource):
    """One member of the list of tensors at `index`."""

    member: int

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_position("member", self.member)

    def read(self, arguments: Sequence[Any]) -> Any:
        return arguments[self.index][self.member]


@dataclass(frozen=True)
class InOutTensorSource:
    """A tensor's place among the inputs or among the outputs."""

    source: TensorSource

    def __post_init__(self) -> None:
        _check_kind("source", self.source, TensorSource)

    def read(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class InTensorSource(InOutTensorSource):
    def read(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> Any:
        return self.source.read(inputs)


@dataclass(frozen=True)
class OutTensorSource(InOutTensorSource):
    def read(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> Any:
        return self.source.read(outputs)


@dataclass(frozen=True)
class DimSource:
    """Where a size can be read."""

    tensor: InOutTensorSource
    axis: int

    def __post_init__(self) -> None:
        _check_kind("tensor", self.tensor, InOutTensorSource)
        _check_position("axis", self.axis)

    def read(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> int:
        raise NotImplementedError


@dataclass(frozen=True)
class ShapeDimSource(DimSource):
    """`tensor.shape[axis]`."""

    def read(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> int:
        return as_int(self.tensor.read(inputs, outputs).shape[self.axis])


@dataclass(frozen=True)
class DataDimSource(DimSource):
    """`tensor[axis]`: a size held in a vector's contents. A scalar holds one, at axis 0."""

    def read(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> int:
        tensor = self.tensor.read(inputs, outputs)
        is_scalar = isinstance(tensor, int) or getattr(tensor, "shape", None) == ()
        return as_int(((tensor,) if is_scalar else tensor)[self.axis])
