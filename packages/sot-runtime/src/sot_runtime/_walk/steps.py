"""A statement as a function over a program's values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from sot_infermeta import Kernel, Out, ValueKind
from sot_runtime._lower.kernels import FloatPolicy
from sot_runtime._lower.kernels.float_flags import FLAGS
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Symbol

__sot_hidden__ = True

Step: TypeAlias = Callable[[list[Any]], None]


class Thrown(Exception):
    """What a call raised, which the frames must see at that call."""


def bound(kernel: Kernel, statement: ApiStatement, slots: Mapping[Symbol, int]) -> Step:
    """The kernel on the statement's values. Its arguments are matched up here, once."""
    schema, function, wanted = statement.op.schema, kernel.function, kernel.schema
    given = schema.bind_inputs([slots[symbol] for symbol in statement.inputs])
    settings = schema.bind_attrs(dict(statement.attrs))
    fixed = {p.name: p.type.convert(settings[p.name]) for p in wanted.attributes}
    fixed |= {p.name: None for p in wanted.inputs if given[p.name] is None}
    inputs = [(p.name, given[p.name], p.is_list) for p in wanted.inputs if p.name not in fixed]
    targets = [slots[symbol] for symbol in statement.outputs]
    outputs = schema.bind_outputs(range(len(targets))).items()

    def run(values: list[Any]) -> None:
        arguments, outs = fixed.copy(), [Out[Any]() for _ in targets]
        for name, slot, is_list in inputs:
            arguments[name] = [values[each] for each in slot] if is_list else values[slot]
        for name, index in outputs:
            arguments[name] = outs[index] if type(index) is int else [outs[i] for i in index]
        function(**arguments)
        for target, out in zip(targets, outs, strict=True):
            values[target] = out.get()

    return run


def undefined(symbol: Symbol, slots: Mapping[Symbol, int]) -> Step:
    slot = slots[symbol]
    return lambda values: values.__setitem__(slot, _placeholder(symbol))


def _placeholder(symbol: Symbol) -> object:
    """A value of the symbol's type, for code on the CPU that takes it without reading it."""
    type_ = type_of(symbol)
    if type_.kind is ValueKind.ARRAY:
        return np.empty([size.constant or 0 for size in type_.shape], type_.dtype)
    if type_.kind is ValueKind.OBJECT:
        return None
    zero = type_.dtype.type(0)
    return zero.item() if type_.kind is ValueKind.PYTHON_SCALAR else zero


def error_modes(policy: FloatPolicy) -> dict[str, Any]:
    """For `np.errstate`: raise where the program could be interrupted, and be silent otherwise."""
    raising = policy.watched * policy.interrupts
    return {name: "raise" if raising & bit else "ignore" for name, bit in FLAGS.items()}
