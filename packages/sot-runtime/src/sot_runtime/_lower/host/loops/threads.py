"""An express loop whose trips are shared among threads, by native/machine/trips.cpp."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from sot_runtime._lower.kernels.ops import literal
from sot_runtime._queries import op_name, type_of
from sot_sir import Symbol

from ..function import value_type
from ..lanes import address
from .array_work import ArrayBody
from .body import Body
from .carried import Flow
from .chunk import Chunk, typed
from .costs import cost_of
from .entry import Plan, Run
from .independence import Slab, private_slabs

EAGERNESS = 1.0  # the factor by which work is overrated. Tests raise it to share small loops.
_LEAST_COST = 24  # of a trip with no loop in it. A cheaper one mostly waits for memory.
_NEEDS_THE_GIL = re.compile(r"@_?Py|%constants|@sot_(array_(view|box|unbox|wrap)|scalar_)")
_PAUSE_FIELD = 12


def plan_threads(body: Body, plans: Mapping[int, Plan]) -> ThreadPlan | None:
    if not body.loop.children and sum(map(cost_of, body)) < _LEAST_COST:
        return None
    if (slabs := private_slabs(body)) is None:
        return None
    plan, flow = ThreadPlan(body, slabs, plans), Flow(body)
    for param in body.carried:
        if flow.is_unused(param):
            plan.overwritten.append(param)
        elif (counter := flow.as_counter(param)) and not counter.is_read:
            plan.counters.append(param)
            body.keep_small(param)
        elif type_of(param).dtype.kind != "b":  # a flag is expected to keep its value
            return None
    return plan


def plan_array_threads(body: ArrayBody, plans: Mapping[int, Plan]) -> ThreadPlan | None:
    if (slabs := body.private_slabs()) is None:
        return None
    plan = ThreadPlan(body, slabs, plans)
    plan.least_trips = 4
    plan.overwritten = [param for param in body.carried if not body.uses(param)]
    flags = (param for param in body.carried if param not in plan.overwritten)
    return plan if all(type_of(flag).dtype.kind == "b" for flag in flags) else None


class ThreadPlan:
    def __init__(self, body: Body, slabs: list[Slab], plans: Mapping[int, Plan]) -> None:
        self.body, self._slabs = body, slabs
        self.plans = {label: plans[label] for label in body.labels if label in plans}
        own = self.plans.get(body.loop.header)
        self._granule = own.least_trips if own else 1
        self.least_trips = 4 * self._granule if body.loop.children else 256
        self.counters: list[Symbol] = []
        self.overwritten: list[Symbol] = []

    def write(self, run: Run) -> None:
        h, out, results = run.h, run.h.out, [*self.counters, *self.overwritten]
        chunk = Chunk(run, self.plans, self.counters, self.overwritten)
        name = f"@trips.{self.body.loop.header}"
        if _NEEDS_THE_GIL.search(text := chunk.write(name)):
            out.line(f"br label %{run.end}")
            return
        out.declarations |= {text, *chunk.h.out.declarations}
        variables = h.words([typed(param, run.params[param].get()) for param in results])
        slabs = h.words([word for slab in self._slabs for word in _describe(run, slab)])
        loop = h.words(
            [
                *(f"ptr {each}" for each in (name, h.words(chunk.inputs))),
                f"ptr {h.call('ptr', 'sot_attention')}",
                *(f"i64 {each}" for each in (run.count, self._granule)),
                f"ptr {variables}",
                *(f"i64 {len(each)}" for each in (results, self.counters)),
                f"ptr {slabs}",
                f"i64 {len(self._slabs)}",
                f"double {literal(EAGERNESS, np.dtype(float))}",
                f"i64 {int(self._may_call_blas())}",
                "i64 0",
            ]
        )
        run.taken.set(h.call("i64", "sot_share_trips", f"ptr {loop}"))
        pause = h.word(loop, 8 * _PAUSE_FIELD)
        # A pause is counted at the header, to which the loop's own express form seldom comes.
        run.pause.set(out.value(f"lshr i64 {pause}, {8 * (self.body.loop.header in self.plans)}"))
        for place, param in enumerate(results):
            run.params[param].set(h.word(variables, 8 * place, value_type(type_of(param))))
        out.line(f"br label %{run.end}")

    def _may_call_blas(self) -> bool:
        names = (op_name(each) for block in self.body.blocks for each in block.statements)
        return not {"matmul", "correlate"}.isdisjoint(names)


def _describe(run: Run, slab: Slab) -> list[str]:
    h, array = run.h, run.h.arrays[slab.array]
    shape, strides = list(array.shape), list(array.strides)
    del shape[slab.axis]
    step = h.multiply(run.value(slab.index.slope), strides.pop(slab.axis))
    first = address(h, array, [*["0"] * slab.axis, run.value(slab.index.start)])
    tables = (h.words([f"i64 {n}" for n in each]) for each in (("0", *shape), (step, *strides)))
    sizes = type_of(slab.array).dtype.itemsize, len(array.shape)
    pointers = (f"ptr {each}" for each in (*tables, array.handle))
    return [f"ptr {first}", *(f"i64 {n}" for n in sizes), *pointers]
