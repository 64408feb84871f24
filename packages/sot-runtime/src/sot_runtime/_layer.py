"""`Layer`: a callable that holds its parameters as plain arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

__sot_hidden__ = True

Array: TypeAlias = np.ndarray[Any, Any]
Path: TypeAlias = tuple[Any, ...]


def _children(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Layer):
        yield from ((name, each) for name, each in vars(value).items() if name[0] != "_")
    elif type(value) is dict:
        yield from value.items()
    elif type(value) in (list, tuple):
        yield from enumerate(value)


def walk(value: Any, path: Path = (), above: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Everything in nested layers, dicts, lists and tuples, with the keys that lead to it."""
    if id(value) in above:
        name = ".".join(map(str, path))
        raise ValueError(f"{name} leads back to what holds it; start its name with an underscore")
    yield path, value
    for key, child in _children(value):
        yield from walk(child, (*path, key), (*above, id(value)))


def is_parameter(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind == "f"


def has_parameters(value: Any) -> bool:
    return any(is_parameter(each) for _, each in walk(value))


def named_parameters(value: Any) -> dict[Path, Array]:
    return {path: each for path, each in walk(value) if is_parameter(each)}


def _tree(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_tree(each) if has_parameters(each) else None for each in value)
    if is_parameter(value):
        return value
    return {key: _tree(each) for key, each in _children(value) if has_parameters(each)}


def enter_layer(layer: Layer) -> object:
    """Shows the translator where a layer's call begins."""


def leave_layer(entered: object) -> None:
    """Shows the translator where it ends."""


class Layer:
    """Subclass it and write `forward`.

    Its parameters are the floating-point arrays among its attributes, also inside other layers,
    lists, tuples and dicts. An attribute whose name starts with an underscore is left out.
    """

    __module__ = "sot_runtime"

    training = True
    sparse_parameters: tuple[str, ...] = ()  # those whose gradients are `SelectedRows`

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        entered = enter_layer(self)
        result = self.forward(*args, **kwargs)
        leave_layer(entered)
        return result

    def parameters(self) -> dict[str, Any]:
        """The arrays themselves, nested as the attributes are. A gradient has this structure."""
        named_parameters(self)  # which refuses a cycle
        tree: dict[str, Any] = _tree(self)
        return tree

    def train(self, mode: bool = True) -> Self:
        """Set `training`, here and in every layer inside."""
        for _, each in list(walk(self)):
            if isinstance(each, Layer):
                vars(each).pop("training", None)  # so that a mode is always the same to a guard
                if each.training != bool(mode):
                    each.training = bool(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def _by_name(self) -> dict[str, Array]:
        found = named_parameters(self)
        named = {".".join(map(str, path)): each for path, each in found.items()}
        if len(named) < len(found):
            raise ValueError("two parameters have the same dotted name")
        return named

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters under dotted names, ready for `np.savez(file, **state)`."""
        return {name: each.copy() for name, each in self._by_name().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy the values into the parameters. If any does not fit, none changes."""
        own = self._by_name()
        if missing := [name for name in own if name not in state]:
            raise KeyError(f"the state dict lacks {', '.join(map(repr, missing))}")
        if unknown := [name for name in state if name not in own]:
            raise KeyError(f"the layer has no parameter {', '.join(map(repr, unknown))}")
        values = {}
        for name, target in own.items():
            value = np.asarray(state[name])
            if value.shape != target.shape:
                raise ValueError(f"{name!r} has the shape {value.shape}, not {target.shape}")
            if value.dtype.kind not in "biuf":
                raise TypeError(f"{name!r} has the dtype {value.dtype}, which is not real")
            if not target.flags.writeable:
                raise ValueError(f"the parameter {name!r} is read-only")
            values[name] = value.astype(target.dtype)
        for name, target in own.items():
            target[...] = values[name]
