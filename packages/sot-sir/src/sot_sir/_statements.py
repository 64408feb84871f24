"""The four kinds of statement."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sot_infermeta import Effect, Op, OpCategory

from ._values import Reference, Snapshot, SourceFrame, Symbol, literal_key

Attrs = tuple[tuple[str, Any], ...]

_REQUIRED: Any = object()
_set = object.__setattr__
_LEAVING = (Effect.EXITS | Effect.OPAQUE | Effect.ALLOCATES).value
_KERNEL_CATEGORIES = (OpCategory.ELEMENTWISE, OpCategory.REDUCTION)


class Statement:
    """One step of a program, as frozen data.

    `snapshot` is a state from which the producer can redo everything up to and including this
    statement. `stack` is the source call stack, outermost first. It is not compared, so code that
    moves stays equal.
    """

    __slots__ = ()

    inputs: tuple[Symbol, ...]
    outputs: tuple[Symbol, ...]
    stack: tuple[SourceFrame, ...]
    snapshot: Snapshot | None

    def __post_init__(self) -> None:
        if type(self.inputs) is not tuple:
            _set(self, "inputs", tuple(self.inputs))
        if type(self.outputs) is not tuple:
            _set(self, "outputs", tuple(self.outputs))
        if type(self.stack) is not tuple:
            _set(self, "stack", tuple(self.stack))

    @property
    def effects(self) -> Effect:
        """What running the statement may do. Only an op declares less than anything at all."""
        return Effect.OPAQUE

    @property
    def can_leave(self) -> bool:
        """Whether a back end may leave by the snapshot: to refuse, raise or report no memory."""
        return True

    def rebind(self, inputs: tuple[Symbol, ...], snapshot: Snapshot | None) -> Self:
        """The same statement on other inputs and another snapshot."""
        raise NotImplementedError

    def _target_key(self) -> Hashable:
        """What the statement does, apart from the symbols that it does it to."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Statement)
            and type(other) is type(self)
            and self.outputs == other.outputs
            and self.inputs == other.inputs
            and self.snapshot == other.snapshot
            and self._target_key() == other._target_key()
        )

    def __hash__(self) -> int:
        return hash((self._target_key(), self.inputs, self.outputs))


@dataclass(frozen=True, slots=True, eq=False)
class ApiStatement(Statement):
    """`outputs = op(*inputs, **attrs)` for a declared op."""

    op: Op
    inputs: tuple[Symbol, ...]
    outputs: tuple[Symbol, ...]
    attrs: Attrs = ()
    stack: tuple[SourceFrame, ...] = ()
    snapshot: Snapshot | None = None
    _effects: Effect | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        Statement.__post_init__(self)
        attrs: Any = self.attrs
        if type(attrs) is not tuple:
            _set(self, "attrs", tuple(attrs.items() if isinstance(attrs, Mapping) else attrs))

    @property
    def effects(self) -> Effect:
        """The op's effects on inputs of these types."""
        effects = self._effects
        if effects is None:
            types = [symbol.type for symbol in self.inputs if symbol.type is not None]
            typed = len(types) == len(self.inputs)
            effects = self.op.effects_for(types) if typed else self.op.effects
            _set(self, "_effects", effects)
        return effects

    @property
    def can_leave(self) -> bool:
        return bool(self.effects._value_ & _LEAVING) or self.op.category in _KERNEL_CATEGORIES

    def attr(self, name: str, default: Any = _REQUIRED) -> Any:
        for key, value in self.attrs:
            if key == name:
                return value
        if default is _REQUIRED:
            raise KeyError(f"this {self.op.name} statement has no attribute {name!r}")
        return default

    def rebind(self, inputs: tuple[Symbol, ...], snapshot: Snapshot | None) -> Self:
        new = type(self)(self.op, inputs, self.outputs, self.attrs, self.stack, snapshot)
        if inputs is self.inputs:
            _set(new, "_effects", self._effects)
        return new

    def _target_key(self) -> Hashable:
        name = self.op.name
        if not self.attrs:
            return name
        if name == "object":  # it yields that very object, so an equal one will not do
            return name, id(self.attr("value", None))
        return name, frozenset([(key, literal_key(value)) for key, value in self.attrs])


@dataclass(frozen=True, slots=True, eq=False)
class MethodStatement(Statement):
    """`inputs[0].name(*inputs[1:])` on objects. `keywords` names the last arguments."""

    name: str
    inputs: tuple[Symbol, ...]
    outputs: tuple[Symbol, ...]
    keywords: tuple[str, ...] = ()
    stack: tuple[SourceFrame, ...] = ()
    snapshot: Snapshot | None = None

    def rebind(self, inputs: tuple[Symbol, ...], snapshot: Snapshot | None) -> Self:
        return type(self)(self.name, inputs, self.outputs, self.keywords, self.stack, snapshot)

    def _target_key(self) -> Hashable:
        return self.name, tuple(self.keywords)


@dataclass(frozen=True, slots=True, eq=False)
class LayerStatement(Statement):
    """`layer(*inputs)` for a live callable object. `keywords` names the last arguments."""

    layer: Reference[Any]
    inputs: tuple[Symbol, ...]
    outputs: tuple[Symbol, ...]
    keywords: tuple[str, ...] = ()
    stack: tuple[SourceFrame, ...] = ()
    snapshot: Snapshot | None = None

    def rebind(self, inputs: tuple[Symbol, ...], snapshot: Snapshot | None) -> Self:
        return type(self)(self.layer, inputs, self.outputs, self.keywords, self.stack, snapshot)

    def _target_key(self) -> Hashable:
        return self.layer, tuple(self.keywords)


@dataclass(frozen=True, slots=True, eq=False)
class CallStatement(Statement):
    """A call of the IR that a factory keeps under `name`."""

    name: str
    inputs: tuple[Symbol, ...]
    outputs: tuple[Symbol, ...]
    stack: tuple[SourceFrame, ...] = ()
    snapshot: Snapshot | None = None

    def rebind(self, inputs: tuple[Symbol, ...], snapshot: Snapshot | None) -> Self:
        return type(self)(self.name, inputs, self.outputs, self.stack, snapshot)

    def _target_key(self) -> Hashable:
        return self.name
