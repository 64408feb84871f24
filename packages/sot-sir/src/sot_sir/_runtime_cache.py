"""The live values that an IR was traced with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ._values import Reference

MAX_NESTING = 64


class SIRRuntimeCache:
    """Original inputs, outputs and free variables, by IR name.

    Tuples, lists and dicts are copied, and whatever in them can be held weakly is, arrays
    included. Reading a value whose object has died raises `ReferenceError`. To keep an object
    alive on purpose, store a strong `Reference` to it.
    """

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, _Held]] = {}

    def set_origin_inputs(self, name: str, inputs: object) -> None:
        self._set(name, "inputs", inputs)

    def get_origin_inputs(self, name: str) -> Any:
        return self._get(name, "inputs")

    def set_origin_outputs(self, name: str, outputs: object) -> None:
        self._set(name, "outputs", outputs)

    def get_origin_outputs(self, name: str) -> Any:
        return self._get(name, "outputs")

    def set_free_vars(self, name: str, free_vars: object) -> None:
        self._set(name, "free variables", free_vars)

    def get_free_vars(self, name: str) -> Any:
        return self._get(name, "free variables")

    def discard(self, name: str) -> None:
        self._entries.pop(name, None)

    def clear(self) -> None:
        self._entries.clear()

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def _set(self, name: str, role: str, value: object) -> None:
        held = _hold(value, MAX_NESTING)
        self._entries.setdefault(name, {})[role] = held

    def _get(self, name: str, role: str) -> Any:
        try:
            return self._entries[name][role]()
        except KeyError:
            raise KeyError(f"no {role} are recorded for {name!r}") from None
        except ReferenceError:
            raise ReferenceError(f"one of the {role} of {name!r} no longer exists") from None


@dataclass(frozen=True, slots=True)
class _Container:
    kind: Any
    items: tuple[_Held, ...]

    def __call__(self) -> Any:
        make = getattr(self.kind, "_make", self.kind)
        return make([item() for item in self.items])


_Held = Reference[Any] | _Container


def _hold(value: Any, depth_left: int) -> _Held:
    kind = type(value)
    if kind is Reference:
        held: Reference[Any] = value
        return held
    if kind in (tuple, list, dict) or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        if depth_left == 0:
            raise ValueError(f"containers are cyclic or nested more than {MAX_NESTING} deep")
        items = value.items() if kind is dict else value
        return _Container(kind, tuple(_hold(item, depth_left - 1) for item in items))
    try:
        return Reference(value, weak=True)
    except TypeError:
        return Reference(value)
