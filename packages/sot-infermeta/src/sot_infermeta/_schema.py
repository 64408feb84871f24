"""A function's signature, read as a schema of inputs, attributes and outputs."""

import enum
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

from ._attributes import AttrType, attr_type, split_container, type_name, union_members
from ._context import Out
from ._errors import SchemaError
from ._meta_tensor import MetaConfig, MetaTensor
from ._selected_rows import SelectedRows

T = TypeVar("T")
REQUIRED: Any = inspect.Parameter.empty


class Role(enum.IntEnum):
    """What a parameter is, in the order in which parameters must come."""

    INPUT = 0
    ATTRIBUTE = 1
    OUTPUT = 2
    CONFIG = 3  # may stand anywhere


# Attr[T] makes an attribute of any class T; Value is a kernel's input of any class.
Attr: TypeAlias = Annotated[T, Role.ATTRIBUTE]
Value: TypeAlias = Annotated[Any, Role.INPUT]


@dataclass(frozen=True, slots=True)
class Parameter:
    """One parameter. `classes` is what an input or output may hold; `type` is an attribute's."""

    name: str
    role: Role
    classes: tuple[type, ...] = (object,)
    is_list: bool = False
    optional: bool = False
    type: AttrType = AttrType(object)  # noqa: RUF009 (it is immutable)
    default: object = REQUIRED


class Schema:
    """The parameters of an annotated function: inputs, then attributes, then outputs."""

    __slots__ = ("attributes", "inputs", "name", "outputs", "parameters")

    def __init__(self, function: Callable[..., object], name: str | None = None) -> None:
        if not callable(function):
            raise SchemaError(f"a schema is read from a function, not {type_name(function)}")
        self.name: str = name or str(getattr(function, "__name__", function))
        try:
            signature = inspect.signature(function, eval_str=True)
            self.parameters = tuple(map(_read_parameter, signature.parameters.values()))
            _check_order(self.parameters)
        except (TypeError, NameError, ValueError) as error:
            raise SchemaError(f"{self.name}: {error}") from None
        self.inputs = self._with_role(Role.INPUT)
        self.attributes = self._with_role(Role.ATTRIBUTE)
        self.outputs = self._with_role(Role.OUTPUT)

    def _with_role(self, role: Role) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.role is role)

    def bind_inputs(self, inputs: Sequence[object]) -> dict[str, Any]:
        """Give each input parameter its item, its list of items, or None."""
        return self._bind(self.inputs, inputs, "input")

    def bind_outputs(self, outputs: Sequence[object]) -> dict[str, Any]:
        return self._bind(self.outputs, outputs, "output")

    def _bind(
        self, parameters: tuple[Parameter, ...], items: Sequence[object], what: str
    ) -> dict[str, Any]:
        bound: dict[str, Any] = {}
        count = len(items)
        for position, parameter in enumerate(parameters):
            if parameter.is_list and parameter is parameters[-1] and position <= count:
                rest = list(items[position:])
                bound[parameter.name] = None if parameter.optional and not rest else rest
                return bound
            if position < count:
                bound[parameter.name] = items[position]
            elif parameter.optional:
                bound[parameter.name] = None
            else:
                raise SchemaError(f"{self.name}: {what} {parameter.name!r} is missing")
        if count > len(parameters):
            raise SchemaError(f"{self.name} takes {len(parameters)} {what}s, got {count}")
        return bound

    def bind_attrs(self, attrs: Mapping[str, object]) -> dict[str, object]:
        """Give each attribute its value or its default."""
        bound = {p.name: attrs.get(p.name, p.default) for p in self.attributes}
        for name in attrs:
            if name not in bound:
                raise SchemaError(f"{self.name} has no attribute {name!r}")
        for name, value in bound.items():
            if value is REQUIRED:
                raise SchemaError(f"{self.name}: attribute {name!r} is missing")
        return bound

    def check_covers(self, other: "Schema") -> None:
        """Check that `other`, a rule's or a kernel's, takes only parameters declared here."""
        declared = {parameter.name: parameter for parameter in self.parameters}
        for parameter in (*other.inputs, *other.attributes, *other.outputs):
            own = declared.get(parameter.name)
            if own is None or (own.role, own.is_list) != (parameter.role, parameter.is_list):
                shape = "list " if parameter.is_list else ""
                raise SchemaError(
                    f"{self.name} has no {shape}{parameter.role.name.lower()} {parameter.name!r}"
                )
        if [p.name for p in other.outputs] != [p.name for p in self.outputs]:
            raise SchemaError(f"{self.name}: a rule or kernel must take every output, in order")

    def __repr__(self) -> str:
        def names(parameters: tuple[Parameter, ...]) -> str:
            return ", ".join(p.name + "[]" * p.is_list + "?" * p.optional for p in parameters)

        attributes = ", ".join(f"{p.name}: {p.type}" for p in self.attributes)
        arguments = "; ".join(filter(None, (names(self.inputs), attributes)))
        return f"{self.name}({arguments}) -> ({names(self.outputs)})"


def _check_order(parameters: tuple[Parameter, ...]) -> None:
    previous = None
    for parameter in parameters:
        if parameter.role is Role.CONFIG:
            continue
        if previous is not None and parameter.role < previous.role:
            raise TypeError(
                f"{parameter.role.name.lower()} {parameter.name!r} must come before "
                f"{previous.role.name.lower()} {previous.name!r}"
            )
        previous = parameter


def _read_parameter(source: inspect.Parameter) -> Parameter:
    if source.kind not in (source.POSITIONAL_OR_KEYWORD, source.KEYWORD_ONLY):
        raise TypeError(f"parameter {source.name!r} is {source.kind.description}")
    if source.annotation is source.empty:
        raise TypeError(f"parameter {source.name!r} has no annotation")
    parameter = _classify(source.name, source.annotation)
    if parameter is None:
        raise TypeError(
            f"parameter {source.name!r} is annotated {source.annotation!r}, "
            "which is not an input, attribute or output type"
        )
    if source.default is source.empty:
        return parameter
    return replace(parameter, default=source.default)


def _classify(name: str, annotation: Any) -> Parameter | None:
    if annotation is MetaConfig:
        return Parameter(name, Role.CONFIG)
    if Role.ATTRIBUTE in _marks(annotation):
        return Parameter(name, Role.ATTRIBUTE, type=attr_type(annotation.__origin__))

    members, optional = union_members(annotation)
    container, item = split_container(members[0])
    is_list = container is not None
    if is_list and len(members) == 1:
        members = (item,)
    if len(members) == 1 and _class_of(members[0]) is Out:
        (held,) = typing.get_args(members[0]) or (Any,)
        classes = tuple(map(_class_of, union_members(held)[0]))
        return Parameter(name, Role.OUTPUT, classes, is_list, optional)
    if all(map(_is_input, members)):
        return Parameter(name, Role.INPUT, tuple(map(_class_of, members)), is_list, optional)
    try:
        declared = attr_type(annotation)
    except TypeError:
        return None
    return Parameter(name, Role.ATTRIBUTE, type=declared) if declared.is_standard else None


def _marks(annotation: object) -> list[Role]:
    return [mark for mark in getattr(annotation, "__metadata__", ()) if isinstance(mark, Role)]


def _is_input(annotation: object) -> bool:
    if Role.INPUT in _marks(annotation):
        return True
    return _class_of(annotation) in (MetaTensor, np.ndarray, SelectedRows)


def _class_of(annotation: Any) -> type:
    """The class to test a value against: `NDArray[float64]` gives `ndarray`."""
    if typing.get_origin(annotation) is Annotated:
        annotation = annotation.__origin__
    annotation = getattr(annotation, "__value__", annotation)  # made by a `type` statement
    found = typing.get_origin(annotation) or annotation
    return found if isinstance(found, type) and found is not Any else object
