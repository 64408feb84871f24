"""The table of derivative rules, by op."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from sot_runtime._queries import op_name
from sot_sir import Statement

from ..step import Step

Rule: TypeAlias = Callable[[Step], None]
RULES: dict[str, Rule] = {}

# Their results are whole numbers or truths, have no float operand to follow, or are flat wherever
# they are smooth.
CONSTANT_OPS = frozenset(
    """arg_reduce arranged bitwise_and bitwise_count bitwise_or bitwise_xor ceil check
    check_disjoint constant count_true dim empty enter_error_state equal exit_error_state floor
    floor_divide gcd greater greater_equal has_class histogram index invert isfinite isinf isnan
    isnat lcm left_shift less less_equal logical_and logical_not logical_or logical_xor nonzero
    not_equal object poll py_and py_eq py_floordiv py_ge py_gt py_invert py_le py_lshift py_lt py_ne
    py_not py_or py_rshift py_xor right_shift rint same searchsorted signbit spacing trunc undefined
    writeable zeros""".split()  # noqa: SIM905
)


def derivative(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def is_constant(statement: Statement) -> bool:
    return op_name(statement) in CONSTANT_OPS
