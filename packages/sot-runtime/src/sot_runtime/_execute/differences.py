"""The first place at which two values differ."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from sot_infermeta import DistTensor

_NUMERIC = np.generic | float | complex | DistTensor


def _unequal(plain: Any, compiled: Any, exact: bool) -> Any:
    """A mask over two arrays of one dtype and shape. All NaNs are alike."""
    if plain.dtype.kind == "c":
        return _unequal(plain.real, compiled.real, exact) | _unequal(
            plain.imag, compiled.imag, exact
        )
    if plain.dtype.kind != "f":
        return (plain != compiled) & ((plain == plain) | (compiled == compiled))
    if exact:
        differs = (plain != compiled) | (np.signbit(plain) != np.signbit(compiled))
        return differs & ~(np.isnan(plain) & np.isnan(compiled))
    scale = np.abs(plain).max(where=np.isfinite(plain), initial=0)
    allowed = np.sqrt(np.finfo(plain.dtype).eps) * scale
    return ~np.isclose(compiled, plain, rtol=0, atol=allowed, equal_nan=True)


def _both(path: str, plain: object, compiled: object) -> str:
    return f"{path} is {plain} when plain and {compiled} when compiled"


class _Comparison:
    def __init__(self, exact: bool) -> None:
        self._exact = exact
        self._seen: dict[tuple[int, int], tuple[object, object]] = {}

    def of(self, path: str, plain: Any, compiled: Any) -> Iterator[str]:
        if plain is compiled or (id(plain), id(compiled)) in self._seen:
            return
        self._seen[id(plain), id(compiled)] = plain, compiled
        names = type(plain).__qualname__, type(compiled).__qualname__
        if names[0] != names[1]:
            yield _both(f"the type of {path}", *names)
        elif type(plain) is np.ndarray or isinstance(plain, _NUMERIC):
            yield from self._of_arrays(path, np.asarray(plain), np.asarray(compiled))
        elif isinstance(plain, int | str | bytes | set | frozenset | range):
            if plain != compiled:
                yield _both(path, reprlib.repr(plain), reprlib.repr(compiled))
        elif isinstance(plain, list | tuple | dict):
            yield from self._of_containers(path, plain, compiled)
        elif not isinstance(plain, FunctionType | ModuleType | type):
            yield from self._of_objects(path, plain, compiled)

    def _of_arrays(self, path: str, plain: Any, compiled: Any) -> Iterator[str]:
        for name in ("dtype", "shape"):
            if getattr(plain, name) != getattr(compiled, name):
                yield _both(f"{path}.{name}", getattr(plain, name), getattr(compiled, name))
                return
        if plain.dtype.names:
            for field in plain.dtype.names:
                yield from self.of(f"{path}[{field!r}]", plain[field], compiled[field])
        elif plain.dtype.kind == "O":
            yield from self.of(path, plain.tolist(), compiled.tolist())
        else:
            with np.errstate(all="ignore"):
                mask = np.asarray(_unequal(plain, compiled, self._exact))
            if mask.any():
                index = np.unravel_index(mask.argmax(), mask.shape)
                place = f"[{', '.join(map(str, index))}]" * bool(index)
                count = f" ({mask.sum():,} of {mask.size:,} elements differ)" * bool(index)
                values = repr(plain[index].item()), repr(compiled[index].item())
                yield _both(path + place, *values) + count

    def _of_containers(self, path: str, plain: Any, compiled: Any) -> Iterator[str]:
        if len(plain) != len(compiled):
            yield _both(f"len({path})", len(plain), len(compiled))
        elif isinstance(plain, dict):
            yield from self.of(f"list({path})", list(plain), list(compiled))
            for (key, ours), theirs in zip(plain.items(), compiled.values(), strict=True):
                yield from self.of(f"{path}[{reprlib.repr(key)}]", ours, theirs)
        else:
            for index, pair in enumerate(zip(plain, compiled, strict=True)):
                yield from self.of(f"{path}[{index}]", *pair)

    def _of_objects(self, path: str, plain: Any, compiled: Any) -> Iterator[str]:
        """By what pickle would save. An object that it cannot save has only its type compared."""
        try:
            states = [list(each.__reduce_ex__(4)[1:]) for each in (plain, compiled)]
        except TypeError:
            return
        for ours, theirs in zip(*states, strict=False):
            if isinstance(ours, Iterator) and isinstance(theirs, Iterator):
                yield from self.of(path, list(ours), list(theirs))
            elif type(ours) is type(theirs) is dict and ours.keys() == theirs.keys():
                for name in ours:
                    yield from self.of(f"{path}.{name}", ours[name], theirs[name])
            else:
                yield from self.of(f"the state of {path}", ours, theirs)


def first_difference(path: str, plain: object, compiled: object, *, exact: bool) -> str | None:
    """Unless `exact`, floats may differ in the lower half of the digits of an array's largest."""
    return next(_Comparison(exact).of(path, plain, compiled), None)
