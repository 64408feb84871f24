"""Express loops: copies of loops that leave out what can be checked once, before them.

An express loop stands at the top of the header of the loop as it was written, the careful loop. It
takes as many whole trips as it safely can, and has no exits: the careful loop takes every trip that
wraps an index, warns, raises, breaks or polls, and then comes back to the header.
"""

from __future__ import annotations

from collections.abc import Container, Iterator

from sot_runtime._native import _machine
from sot_runtime._options import Options

from .array_work import ArrayBody, is_array_loop
from .body import Body, is_scalar_loop
from .entry import Plan, write_express_loop
from .program import Program
from .scalar import ScalarPlan
from .threads import plan_array_threads, plan_threads
from .vector import VectorPlan, plan_vectors

__all__ = ["Program", "plan_express_loops", "write_express_loop"]

_TOO_FEW_TRIPS = 4
_TOO_FEW_ARRAY_TRIPS = 16  # an inner loop is then the better one to share
_MOST_COPIED = 1000  # statements in all, since LLVM takes as long over a copy


def plan_express_loops(
    program: Program, options: Options, chained: Container[int]
) -> dict[int, list[Plan]]:
    """For each loop that gains by them, by its header, the express loops to try in turn.

    `chained` holds the ids of the statements that are steps of chains.
    """
    bodies = {
        header: body
        for header, loop in program.loops.items()
        if is_scalar_loop(program, loop)
        and (body := Body(program, loop)).conditions
        and body.most_trips > _TOO_FEW_TRIPS
    }
    alone = _plan_for_one_thread(program, bodies, options)
    wanted = list(alone.values())
    if _machine.get_threads() > 1:
        wanted += _share_scalar_loops(program, bodies, alone)
        wanted += _share_array_loops(program, chained, alone)
    plans: dict[int, list[Plan]] = {}
    copied = 0
    for plan in wanted:
        if (copied := copied + plan.body.size) <= _MOST_COPIED:
            plans.setdefault(plan.body.loop.header, []).insert(0, plan)
    return plans


def _share_scalar_loops(
    program: Program, bodies: dict[int, Body], alone: dict[int, Plan]
) -> Iterator[Plan]:
    shared: set[int] = set()
    for header, body in bodies.items():
        if header not in shared and (plan := plan_threads(Body(program, body.loop), alone)):
            shared |= body.labels
            yield plan


def _share_array_loops(
    program: Program, chained: Container[int], alone: dict[int, Plan]
) -> Iterator[Plan]:
    shared: set[int] = set()
    for header, loop in program.loops.items():
        if header in shared or is_scalar_loop(program, loop):
            continue
        body = ArrayBody(program, loop) if is_array_loop(program, loop, chained) else None
        is_long = body and header in body.decided and body.most_trips > _TOO_FEW_ARRAY_TRIPS
        if body and is_long and (plan := plan_array_threads(body, alone)):
            shared |= body.labels
            yield plan


def _plan_for_one_thread(
    program: Program, bodies: dict[int, Body], options: Options
) -> dict[int, Plan]:
    """Of the loops in a nest, the one that gains most gets the vectors."""
    best: dict[int, list[VectorPlan]] = {}  # in or below each loop
    for header, loop in reversed(program.loops.items()):
        best[header] = [plan for child in loop.children for plan in best.pop(child)]
        plan = plan_vectors(bodies[header], options.fastmath) if header in bodies else None
        if plan and all(plan.gain > inner.gain for inner in best[header]):
            best[header] = [plan]
    plans: dict[int, Plan] = {p.body.loop.header: p for each in best.values() for p in each}
    covered = set().union(*(plan.body.labels for plan in plans.values()))
    for header, body in bodies.items():
        if header not in covered and not body.loop.children:
            plans[header] = ScalarPlan(Body(program, body.loop))  # without the demands of vectors
    return plans
