"""One pair of rules for all the ufuncs and operators, for operands that the usual rules decline."""

from __future__ import annotations

import operator
from functools import partial

from ..core import numbers
from ..core.registry import translates
from . import arithmetic, elementwise
from .formulas import Rule


def register_arithmetic(ufunc_rule: Rule, operator_rule: Rule) -> None:
    """The first rule is given the ufunc. The second gets the operator's name and whether it is
    in place."""
    for each in elementwise.declared_ufuncs():
        if each.signature is None:
            translates(each, fallback=True)(partial(ufunc_rule, each))
    for name, ufunc in arithmetic.UFUNCS.items():
        plain = getattr(operator, name if ufunc.nin == 1 else f"__{name}__")
        translates(plain, fallback=True)(partial(operator_rule, name, False))
        if ufunc.nin == 2 and name not in numbers.COMPARISONS:
            in_place = getattr(operator, f"i{name}")
            translates(in_place, fallback=True)(partial(operator_rule, name, True))
    translates(abs, fallback=True)(partial(operator_rule, "abs", False))
