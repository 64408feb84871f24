"""An op: one schema, one meta rule, its effects and a family of kernels."""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ._attributes import type_name
from ._binding import BoundFunction
from ._context import Context, InferMetaContext, KernelContext, Out
from ._errors import MissingNameError
from ._kernel import DENSE_CPU, Kernel, KernelFactory, KernelKey
from ._meta_fn import MetaFn, MetaFnFactory, check_name
from ._meta_tensor import MetaConfig, MetaTensor
from ._schema import Schema

F = TypeVar("F", bound=Callable[..., None])


class Effect(enum.Flag):
    """What an op may do besides giving its results."""

    NONE = 0
    READS = enum.auto()  # array memory
    WRITES = enum.auto()  # its first input's memory
    WARNS = enum.auto()  # raises a floating-point flag
    EXITS = enum.auto()  # its kernel raises `Refused`
    OPAQUE = enum.auto()  # anything at all
    ALLOCATES = enum.auto()  # a fresh array or list, so two uses are never one


class OpCategory(enum.Enum):
    ELEMENTWISE = "elementwise"
    REDUCTION = "reduction"
    VIEW = "view"
    SCALAR = "scalar"
    OTHER = "other"


class Op:
    """An operation, compared by identity.

    Its schema is its rule's signature, unless `schema` declares more than the rule needs.
    `effects` covers every use; `narrow_effects` gives those of a use with known input types.
    """

    def __init__(
        self,
        name: str,
        rule: MetaFn | Callable[..., None],
        *,
        effects: Effect = Effect.NONE,
        category: OpCategory = OpCategory.OTHER,
        ufunc: np.ufunc | None = None,
        schema: Schema | None = None,
        kernels: KernelFactory | None = None,
        narrow_effects: Callable[[Sequence[MetaTensor]], Effect] | None = None,
    ) -> None:
        check_name(name)
        self.name = name
        self.rule = rule if isinstance(rule, MetaFn) else MetaFn(rule, name)
        self.effects = effects
        self.category = category
        self.ufunc = ufunc
        self.schema = self.rule.schema if schema is None else schema
        self.kernels = KernelFactory() if kernels is None else kernels
        self._narrow_effects = narrow_effects
        if schema is not None:
            schema.check_covers(self.rule.schema)

    def effects_for(self, inputs: Sequence[MetaTensor]) -> Effect:
        """The effects of a use with these input types: an array `add` never exits, say."""
        if self._narrow_effects is None:
            return self.effects
        return self._narrow_effects(inputs) & self.effects

    def kernel(self, key: KernelKey = DENSE_CPU) -> Callable[[F], F]:
        """A decorator that adds a kernel, which takes the parameters it needs by name."""
        if not isinstance(key, KernelKey):
            raise TypeError(f"key must be a KernelKey, not {type_name(key)}")

        def decorate(function: F) -> F:
            kernel = Kernel(function, self.name, key)
            self.schema.check_covers(kernel.schema)
            self.kernels.insert(self.name, kernel)
            return function

        return decorate

    def select_kernel(self, inputs: Iterable[object]) -> Kernel:
        """Dispatch on the input values, or on their types."""
        return self.kernels.select(self.name, KernelKey.of(inputs))

    def infer(
        self,
        inputs: Sequence[MetaTensor | None],
        attrs: Mapping[str, object] | None = None,
        *,
        config: MetaConfig | None = None,
        n_outputs: int | None = None,
    ) -> tuple[MetaTensor, ...]:
        """The result types. Only an op whose last output is a list needs `n_outputs`."""
        context = InferMetaContext() if config is None else InferMetaContext(config)
        return self._apply(self.rule, context, inputs, attrs, n_outputs)

    def run(
        self,
        inputs: Sequence[object],
        attrs: Mapping[str, object] | None = None,
        *,
        n_outputs: int | None = None,
    ) -> tuple[Any, ...]:
        """The results of the kernel that dispatch picks."""
        tensors = list(inputs)
        for position, parameter in enumerate(self.schema.inputs[:-1]):
            if parameter.is_list and position < len(inputs):
                tensors[position:position] = as_list(inputs[position] or [])
        return self._apply(self.select_kernel(tensors), KernelContext(), inputs, attrs, n_outputs)

    def _apply(
        self,
        function: Any,
        context: Context[Any],
        inputs: Sequence[object],
        attrs: Mapping[str, object] | None,
        n_outputs: int | None,
    ) -> tuple[Any, ...]:
        schema = self.schema
        if n_outputs is None:
            if schema.outputs and schema.outputs[-1].is_list:
                raise TypeError(f"{self.name} has a list of outputs, so it needs n_outputs")
            n_outputs = len(schema.outputs)
        outs: list[Out[Any]] = [Out() for _ in range(n_outputs)]
        fill_context(
            context,
            function,
            schema.bind_inputs(inputs),
            schema.bind_attrs(attrs or {}),
            schema.bind_outputs(outs),
        )
        function(context)
        return tuple([out.get() for out in outs])

    def __repr__(self) -> str:
        return f"<Op {self.name}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A built-in op stays itself when the IR that names it is copied or pickled.
        if _TABLE.get(self.name) is self:
            return get_op, (self.name,)
        return super().__reduce_ex__(protocol)


def as_list(item: object) -> list[Any]:
    return list(item) if isinstance(item, list | tuple) else [item]


def fill_context(
    context: Context[Any],
    function: BoundFunction,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, object],
    outputs: Mapping[str, Any],
) -> None:
    """Add the arguments that `function` names, in its order."""
    schema = function.schema
    for parameter in schema.inputs:
        item = inputs[parameter.name]
        if parameter.is_list and item is not None:
            context.emplace_back_inputs(as_list(item))
        else:
            context.emplace_back_input(item)
    for parameter in schema.attributes:
        context.emplace_back_attr(parameter.type.convert(attrs[parameter.name]))
    for parameter in schema.outputs:
        item = outputs[parameter.name]
        if parameter.is_list and item is not None:
            context.emplace_back_outputs(as_list(item))
        else:
            context.emplace_back_output(item)


_TABLE: dict[str, Op] = {}
_KERNELS = KernelFactory()


def declare(
    name: str,
    category: OpCategory,
    effects: Effect = Effect.NONE,
    *,
    ufunc: np.ufunc | None = None,
    narrow_effects: Callable[[Sequence[MetaTensor]], Effect] | None = None,
) -> Callable[[Callable[..., None]], Op]:
    """A decorator that turns a meta rule into an op of the built-in table."""

    def decorate(rule: Callable[..., None]) -> Op:
        op = _TABLE[name] = Op(
            name,
            MetaFnFactory.instance().insert(name, rule),
            effects=effects,
            category=category,
            ufunc=ufunc,
            kernels=_KERNELS,
            narrow_effects=narrow_effects,
        )
        return op

    return decorate


def get_op(name: str) -> Op:
    """The built-in op of this name."""
    try:
        return _TABLE[name]
    except KeyError:
        raise MissingNameError(f"there is no op named {name!r}") from None


def all_ops() -> tuple[Op, ...]:
    """Every built-in op, sorted by name."""
    return tuple(_TABLE[name] for name in sorted(_TABLE))
