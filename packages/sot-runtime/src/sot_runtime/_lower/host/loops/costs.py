"""Rough costs of scalar statements, in simple instructions."""

from __future__ import annotations

from sot_sir import ApiStatement

from .vector_ops import calls_numpy

CALL = 60
DIVISION = 12
_DIVIDING = ("divide", "py_truediv", "sqrt", "reciprocal")
_LONG_DIVIDING = ("floor_divide", "remainder", "fmod", "py_floordiv", "py_mod")


def cost_of(statement: ApiStatement) -> int:
    name = statement.attr("name") if statement.op.name == "py_math" else statement.op.name
    if name in ("cast", "py_cast"):
        return 0
    if name in (*_DIVIDING, *_LONG_DIVIDING, "py_pow"):
        return DIVISION
    if statement.op.name == "py_math" or calls_numpy(statement):
        return CALL
    return 1
