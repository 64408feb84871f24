"""Meta rules and their registry."""

from collections.abc import Callable
from typing import TypeVar

from ._attributes import type_name
from ._binding import BoundFunction
from ._context import InferMetaContext
from ._errors import DuplicateNameError, MissingNameError, SchemaError
from ._meta_tensor import MetaTensor
from ._schema import Role

F = TypeVar("F", bound=Callable[..., None])


class MetaFn(BoundFunction):
    """A meta rule, callable with an `InferMetaContext`."""

    __slots__ = ("_config_names",)

    def __init__(self, function: Callable[..., None], name: str | None = None) -> None:
        super().__init__(function, name)
        for parameter in (*self.schema.inputs, *self.schema.outputs):
            if parameter.classes != (MetaTensor,):
                raise SchemaError(f"{self._label(parameter)} of a rule must hold a MetaTensor")
        self._config_names = [p.name for p in self.schema.parameters if p.role is Role.CONFIG]

    def __call__(self, context: InferMetaContext) -> None:
        if not isinstance(context, InferMetaContext):
            raise TypeError(f"a rule needs an InferMetaContext, not {type_name(context)}")
        self._call(context, dict.fromkeys(self._config_names, context.config))


class MetaFnFactory:
    """Meta rules by kernel name prefix: the name that a family of kernels shares."""

    def __init__(self) -> None:
        self._rules: dict[str, MetaFn] = {}

    @staticmethod
    def instance() -> "MetaFnFactory":
        """The factory that holds the rules of the built-in ops."""
        return _BUILT_IN

    def contains(self, prefix: str) -> bool:
        return prefix in self._rules

    __contains__ = contains

    def insert(self, prefix: str, rule: MetaFn | Callable[..., None]) -> MetaFn:
        check_name(prefix)
        if prefix in self._rules:
            raise DuplicateNameError(f"a meta rule for {prefix!r} is already registered")
        bound = self._rules[prefix] = rule if isinstance(rule, MetaFn) else MetaFn(rule, prefix)
        return bound

    def get(self, prefix: str) -> MetaFn:
        if prefix not in self._rules:
            raise MissingNameError(f"no meta rule is registered for {prefix!r}")
        return self._rules[prefix]

    def register(self, prefix: str) -> Callable[[F], F]:
        """`insert` as a decorator, which leaves the function as it is."""
        check_name(prefix)

        def decorate(function: F) -> F:
            self.insert(prefix, function)
            return function

        return decorate


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type_name(name)}")
    if not name:
        raise ValueError("a name must not be empty")


_BUILT_IN = MetaFnFactory()
