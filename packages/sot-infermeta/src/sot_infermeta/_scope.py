"""Named variables, and the mapping from a program's values to them."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ._context import Out
from ._errors import MissingNameError
from ._meta_fn import check_name
from ._op import Op

FETCH_LIST = "@fetch"


class Variable(Out[Any]):
    """A named cell that holds a value, a `TensorList`, or a `MetaTensor`."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def __repr__(self) -> str:
        return f"Variable({self.name!r})"


class TensorList(list[Any]):
    """Tensors held by one variable, which fill a list slot. A plain list is just an object."""


class Scope:
    """Variables by name. A child scope sees its ancestors' variables, and may shadow them."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        if not isinstance(parent, Scope | None):
            raise TypeError(f"parent must be a Scope, not {type(parent).__name__}")
        self._parent = parent
        self._variables: dict[str, Variable] = {}

    @property
    def parent(self) -> "Scope | None":
        return self._parent

    def new_scope(self) -> "Scope":
        """A child. Its parent does not keep it, so dropping it frees its values."""
        return Scope(self)

    def var(self, name: str) -> Variable:
        """This scope's own variable of that name, made if need be."""
        variable = self._variables.get(name)
        if variable is None:
            check_name(name)
            variable = self._variables[name] = Variable(name)
        return variable

    def find_local_var(self, name: str) -> Variable | None:
        return self._variables.get(name)

    def find_var(self, name: str) -> Variable | None:
        scope: Scope | None = self
        while scope is not None:
            variable = scope._variables.get(name)
            if variable is not None:
                return variable
            scope = scope._parent
        return None

    def local_var_names(self) -> list[str]:
        return list(self._variables)

    def erase(self, name: str) -> None:
        if self._variables.pop(name, None) is None:
            raise MissingNameError(f"this scope has no variable {name!r} of its own")

    @property
    def fetch_list(self) -> list[Any]:
        """What `fetch` ops have written, by column. A column not yet written holds None."""
        variable = self.find_var(FETCH_LIST)
        return [] if variable is None else list(variable.get())

    def __contains__(self, name: str) -> bool:
        return self.find_var(name) is not None

    def __getitem__(self, name: str) -> Any:
        variable = self.find_var(name)
        if variable is None:
            raise MissingNameError(f"no variable is named {name!r}")
        return variable.get()

    def __setitem__(self, name: str, value: object) -> None:
        self.var(name).set(value)


class StatementLike(Protocol):
    """Anything that reads and makes values.

    A value is hashable, and is a string or has a `name`. None is an absent optional, and a list
    or a tuple of values fills one list slot.
    """

    @property
    def inputs(self) -> Sequence[Any]: ...
    @property
    def outputs(self) -> Sequence[Any]: ...


class OperationLike(StatementLike, Protocol):
    """One use of an op."""

    @property
    def op(self) -> Op: ...
    @property
    def attrs(self) -> Mapping[str, object] | Iterable[tuple[str, object]]: ...


class BlockLike(Protocol):
    @property
    def params(self) -> Sequence[Any]: ...
    @property
    def statements(self) -> Sequence[StatementLike]: ...


@dataclass(frozen=True, slots=True)
class FromTensor:
    """A `Scalar` or `IntArray` attribute that is held by a value, or by a list of values."""

    source: Any


@dataclass(slots=True)
class ScopeMap:
    """The name of each value's variable, the id of each name, and the variables by id."""

    names: dict[Hashable, str] = field(default_factory=dict)
    ids: dict[str, int] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)

    def name_of(self, value: Hashable) -> str:
        try:
            return self.names[value]
        except KeyError:
            raise MissingNameError(f"{value!r} has no variable: build_scope never saw it") from None

    def __getitem__(self, value: Hashable) -> Variable:
        return self.variables[self.ids[self.name_of(value)]]


def is_group(item: object) -> bool:
    # A named tuple may well be someone's value class.
    return type(item) is list or type(item) is tuple


def flatten(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if is_group(item):
            yield from (member for member in item if member is not None)
        elif item is not None:
            yield item


def own_name(value: object) -> str | None:
    name = value if isinstance(value, str) else getattr(value, "name", None)
    return name if isinstance(name, str) and name else None


def find_variable(name: str, scope: Scope, local_scope: Scope | None) -> Variable | None:
    found = None if local_scope is None else local_scope.find_var(name)
    return scope.find_var(name) if found is None else found


def build_scope(
    block: BlockLike,
    scope: Scope,
    names: ScopeMap | None = None,
    *,
    local_scope: Scope | None = None,
) -> ScopeMap:
    """Give each value of `block` a variable. Pass `names` again to add more blocks to one map.

    What the block makes is created in `local_scope`, if given. Its parameters and free values
    use a visible variable of their name if there is one.
    """
    names = ScopeMap() if names is None else names
    home = scope if local_scope is None else local_scope

    def add(values: Iterable[Any], *, made_here: bool) -> None:
        for value in flatten(values):
            if value in names.names:
                continue
            name = own_name(value)
            while name is None or name in names.ids:
                name = f"{name or 'value'}@{len(names.variables)}"
            visible = None if made_here else find_variable(name, scope, local_scope)
            names.names[value] = name
            names.ids[name] = len(names.variables)
            names.variables.append(home.var(name) if visible is None else visible)

    add(block.params, made_here=False)
    for statement in block.statements:
        add(statement.inputs, made_here=False)
        for attr in dict(getattr(statement, "attrs", ())).values():
            if isinstance(attr, FromTensor):
                add([attr.source], made_here=False)
        add(statement.outputs, made_here=True)
    return names
