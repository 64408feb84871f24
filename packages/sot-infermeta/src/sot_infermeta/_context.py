"""The arguments of one call of a rule or a kernel, laid out by slot."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar, overload

from ._attributes import AttrType, attr_type, type_name
from ._errors import SchemaError
from ._meta_tensor import MetaConfig, MetaTensor
from ._place import CPU, Place

T = TypeVar("T")
A = TypeVar("A")
_UNSET: Any = object()
_COMPILE_TIME = MetaConfig(is_runtime=False)


class Out(Generic[T]):
    """A place for one result. A rule or a kernel fills it with `set`."""

    __slots__ = ("_value",)

    def __init__(self) -> None:
        self._value: T = _UNSET

    @property
    def is_set(self) -> bool:
        return self._value is not _UNSET

    def get(self) -> T:
        if self._value is _UNSET:
            raise ValueError(f"{self!r} has not been given a value")
        return self._value

    def set(self, value: T) -> None:
        self._value = value

    def clear(self) -> None:
        self._value = _UNSET

    def __repr__(self) -> str:
        return f"Out({self._value!r})" if self.is_set else "Out()"


def _at(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise IndexError(f"{what} {index} is out of range: the context has {len(items)}")
    return items[index]


def _between(items: list[T], start: int, end: int, what: str) -> list[T]:
    if not 0 <= start <= end <= len(items):
        raise IndexError(f"{what} {start} to {end} are out of range: the context has {len(items)}")
    return items[start:end]


def _append_slot(items: list[Any], ranges: list[tuple[int, int]], added: Sequence[object]) -> None:
    ranges.append((len(items), len(items) + len(added)))
    items.extend(added)


class Context(Generic[T]):
    """Inputs and outputs lie in flat lists, and each slot is a half-open range of its list.

    None stands for an optional input or output that is absent.
    """

    __slots__ = ("_attrs", "_input_ranges", "_inputs", "_output_ranges", "_outputs")

    def __init__(self) -> None:
        self._inputs: list[T | None] = []
        self._attrs: list[object] = []
        self._outputs: list[Out[T] | None] = []
        self._input_ranges: list[tuple[int, int]] = []
        self._output_ranges: list[tuple[int, int]] = []

    def emplace_back_input(self, value: T | None) -> None:
        _append_slot(self._inputs, self._input_ranges, (value,))

    def emplace_back_inputs(self, values: Iterable[T]) -> None:
        _append_slot(self._inputs, self._input_ranges, tuple(values))

    def emplace_back_attr(self, value: object) -> None:
        self._attrs.append(value)

    def emplace_back_attrs(self, values: Iterable[object]) -> None:
        """Add several attributes, each in a slot of its own."""
        self._attrs.extend(values)

    def emplace_back_output(self, out: Out[T] | None) -> None:
        if out is not None and not isinstance(out, Out):
            raise SchemaError(f"an output must be an Out, not {type_name(out)}")
        _append_slot(self._outputs, self._output_ranges, (out,))

    def emplace_back_outputs(self, outs: Iterable[Out[T]]) -> None:
        added = tuple(outs)
        if not all(isinstance(out, Out) for out in added):
            raise SchemaError(f"a list of outputs must be list[Out], not {type_name(added)}")
        _append_slot(self._outputs, self._output_ranges, added)

    @property
    def slot_counts(self) -> tuple[int, int, int]:
        """How many input, attribute and output slots have been added."""
        return len(self._input_ranges), len(self._attrs), len(self._output_ranges)

    def input_range_at(self, slot: int) -> tuple[int, int]:
        return _at(self._input_ranges, slot, "input slot")

    def output_range_at(self, slot: int) -> tuple[int, int]:
        return _at(self._output_ranges, slot, "output slot")

    def input_at(self, index: int) -> T:
        value = _at(self._inputs, index, "input")
        if value is None:
            raise ValueError(f"input {index} is absent")
        return value

    def optional_input_at(self, index: int) -> T | None:
        return _at(self._inputs, index, "input")

    def inputs_between(self, start: int, end: int) -> list[T | None]:
        return _between(self._inputs, start, end, "inputs")

    def optional_inputs_between(self, start: int, end: int) -> list[T | None] | None:
        values = self.inputs_between(start, end)
        return None if len(values) == 1 and values[0] is None else values

    def mutable_output_at(self, index: int) -> Out[T] | None:
        return _at(self._outputs, index, "output")

    def mutable_output_between(self, start: int, end: int) -> list[Out[T] | None]:
        return _between(self._outputs, start, end, "outputs")

    @overload
    def attr_at(self, index: int, expected: type[A]) -> A: ...
    @overload
    def attr_at(self, index: int, expected: object) -> Any: ...
    def attr_at(self, index: int, expected: Any) -> Any:
        """The attribute, which must be of the `expected` type (`int`, `list[str]`...)."""
        value = _at(self._attrs, index, "attribute")
        declared = expected if isinstance(expected, AttrType) else attr_type(expected)
        if not declared.accepts(value):
            raise SchemaError(f"attribute {index}: expected {declared}, got {type_name(value)}")
        return value


class InferMetaContext(Context[MetaTensor]):
    """The arguments of a meta rule: types in, types out."""

    __slots__ = ("config",)

    def __init__(self, config: MetaConfig = _COMPILE_TIME) -> None:
        if not isinstance(config, MetaConfig):
            raise TypeError(f"config must be a MetaConfig, not {type_name(config)}")
        super().__init__()
        self.config = config


class KernelContext(Context[Any]):
    """The arguments of a kernel: values in, values out."""

    __slots__ = ("place",)

    def __init__(self, place: Place = CPU) -> None:
        if not isinstance(place, Place):
            raise TypeError(f"place must be a Place, not {type_name(place)}")
        super().__init__()
        self.place = place
