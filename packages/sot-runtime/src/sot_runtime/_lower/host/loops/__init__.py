"""Express loops: copies of scalar loops that leave out what can be checked once, before them.

An express loop stands at the top of the header of the loop as it was written, the careful loop. It
takes as many whole trips as it safely can, and has no exits: the careful loop takes every trip that
wraps an index, warns, raises, breaks or polls, and then comes back to the header.
"""

from __future__ import annotations

from .body import Body, has_only_scalar_code
from .entry import Plan, write_express_loop
from .program import Program
from .scalar import ScalarPlan

__all__ = ["Program", "plan_express_loops", "write_express_loop"]

_MAX_STATEMENTS = 400


def plan_express_loops(program: Program) -> dict[int, Plan]:
    """A plan for each loop that gains by one, by its header."""
    plans: dict[int, Plan] = {}
    for header, loop in reversed(program.loops.items()):
        if loop.children or not loop.induction_variables:
            continue
        blocks = program.blocks_in(loop)
        size = sum(len(block.statements) for block in blocks)
        if size <= _MAX_STATEMENTS and all(map(has_only_scalar_code, blocks)):
            body = Body(program, loop)
            if body.conditions:
                plans[header] = ScalarPlan(body)
    return plans
