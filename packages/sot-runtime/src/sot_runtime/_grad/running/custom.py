"""Calls of a function that has its own derivative, from `custom_vjp`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from .notes import Site, copied, leaves, mapped
from .shadows import Shadows, is_inexact
from .table import pulls_back

__sot_hidden__ = True


def _made_anew(value: Any) -> Any:
    """A result may be an argument, whose adjoint is another."""
    return (
        copied(value)
        if isinstance(value, np.ndarray)
        else value * 1
        if is_inexact(value)
        else value
    )


def apply_custom(custom: Any, *args: Any) -> Any:
    return mapped(_made_anew, custom.__wrapped__(*args))


@pulls_back(apply_custom)
def _declared(g: Any, y: Any, *operands: Any) -> Sequence[Any]:
    raise AssertionError("a CustomNote stands for such a call")


class CustomNote:
    def __init__(self, site: Site, custom: Any, *args: Any) -> None:
        if custom._forward is None:
            raise site.refusal(f"{custom.__name__}() has no derivative yet; call its defvjp()")
        if site.wanted[0]:
            raise site.refusal(f"{custom.__name__}() closes over a differentiated value; pass it")
        self._site, self._custom, self._args = site, custom, _frozen(args)
        pair = custom._forward(*(copy.deepcopy(args) if site.copies else args))
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(
                f"the forward rule of {custom.__name__}() must return (result, residuals)"
            )
        self.result, self._residuals = mapped(_made_anew, pair[0]), pair[1]
        self._returned = _frozen(self.result)

    def pull(self, shadows: Shadows) -> None:
        name, args = self._custom.__name__, self._args
        if not any(map(shadows.has, leaves(self._returned))):
            return
        g = mapped(lambda each: shadows.take(each) if is_inexact(each) else None, self._returned)
        found = self._custom._backward(self._residuals, g)
        if not isinstance(found, tuple) or len(found) != len(args):
            raise TypeError(
                f"the backward rule of {name}() must return a tuple of {len(args)} gradients"
            )
        for index, (arg, gradient) in enumerate(zip(args, found, strict=True)):
            if self._site.wanted[index + 1]:
                _add(shadows, arg, gradient, f"argument {index} of {name}()")


def _frozen(value: Any) -> Any:
    return mapped(
        lambda x: {k: _frozen(v) for k, v in x.items()} if isinstance(x, dict) else x, value
    )


def _add(shadows: Shadows, value: Any, gradient: Any, what: str) -> None:
    if gradient is None:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            _add(shadows, item, gradient[key], what)
    elif isinstance(value, list | tuple):
        for item, part in zip(value, gradient, strict=True):
            _add(shadows, item, part, what)
    elif np.shape(gradient) != np.shape(value):
        shapes = f"{np.shape(gradient)}, but it has {np.shape(value)}"
        raise ValueError(f"the backward rule gave {what} a gradient of shape {shapes}")
    else:
        shadows.add(value, gradient)
