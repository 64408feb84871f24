"""Adding a second rule for the calls that a function's or a method's first rule declines."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from ..core import numbers
from ..core.registry import FUNCTIONS, METHODS, Result, Rule
from ..core.tracer import Tracer
from ..core.values import Value
from . import arithmetic, elementwise, formulas


def _either(first: Rule | None, rule: formulas.Rule) -> Rule:
    second = Rule(rule, lazy=False)

    def either(t: Tracer, /, *args: Value, **kwargs: Value) -> Result | None:
        found = None if first is None else first(t, args, kwargs)
        return second(t, args, kwargs) if found is None else found

    return Rule(either, lazy=True)


def extend_function(function: object, rule: formulas.Rule) -> None:
    FUNCTIONS[id(function)] = _either(FUNCTIONS.get(id(function)), rule)


def extend_method(name: str, rule: formulas.Rule) -> None:
    METHODS[np.ndarray, name] = _either(METHODS.get((np.ndarray, name)), rule)


def extend_arithmetic(
    ufunc_rule: Callable[..., Value | None], operator_rule: Callable[..., Value | None]
) -> None:
    """The first rule is given the ufunc. The second gets the operator's name and whether it is
    in place."""
    for each in elementwise.declared_ufuncs():
        if each.signature is None:
            extend_function(each, partial(ufunc_rule, each))
    for name, ufunc in arithmetic.UFUNCS.items():
        plain = getattr(operator, name if ufunc.nin == 1 else f"__{name}__")
        extend_function(plain, partial(operator_rule, name, False))
        if ufunc.nin == 2 and name not in numbers.COMPARISONS:
            extend_function(getattr(operator, f"i{name}"), partial(operator_rule, name, True))
    extend_function(abs, partial(operator_rule, "abs", False))
