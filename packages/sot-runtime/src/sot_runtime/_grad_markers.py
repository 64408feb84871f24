"""The statements by which the translator asks for a gradient. None outlives the pass."""

from __future__ import annotations

from dataclasses import dataclass

from sot_infermeta import Effect, MetaTensor, Op, Out

ALL_FLAGS = 15  # of floating-point errors, as `enter_error_state` takes them


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    """Names one differentiated call. It is the attribute `request` of that call's markers."""

    line: str  # of the function, for messages
    is_nested: bool  # whether another gradient is taken of this one


def _marker(name: str) -> Op:
    def rule(operands: list[MetaTensor], results: list[Out[MetaTensor]]) -> None:
        raise TypeError(f"the results of {name} are typed by whoever makes it")

    return Op(name, rule, effects=Effect.OPAQUE)


# Its results are its operands again, as the values to differentiate with respect to. The attribute
# `parameters` lists those that belong to layers, whose operands must not be used any more.
WATCH = _marker("watch")
# Gives the gradient of its operand for each watched value. For those listed in the attribute
# `sparse` it gives two results: row numbers, and their rows.
PULL = _marker("pull")
# Between these, what is computed is a constant.
PAUSE, RESUME = _marker("pause"), _marker("resume")
