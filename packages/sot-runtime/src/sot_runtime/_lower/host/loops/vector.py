"""An express loop that takes a vector of trips at a time, with any loops inside them."""

from __future__ import annotations

import functools

import numpy as np

from sot_runtime._lower.llvm import vector_bits
from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Symbol

from ..function import LIKELY
from .body import MAX_TRIPS, Body, indices_of
from .carried import Flow, Sum
from .costs import CALL, DIVISION, cost_of
from .divergence import Divergence
from .entry import Run, Variable
from .independence import Approach, Gap, Hazard, lockstep_hazards
from .lockstep import Lockstep
from .vector_memory import iota, step_in_elements
from .vector_ops import ALL, INT, NONE, VectorOps, has_lanes

_WIDEST = 16
_LEAST_GAIN = 1.4
_TRIPS_OF_AN_INNER_LOOP = 16
_ADDITION_LATENCY = 12  # in simple instructions, which overlap
_FUEL = 1 << 21  # trips of inner loops, as none of them polls
_LARGEST_INT_TERM = 1 << 40


def plan_vectors(body: Body, fastmath: bool) -> VectorPlan | None:
    plan, flow = VectorPlan(body, fastmath), Flow(body)
    if not all(body.cell(statement) for statement in body if statement.op.name == "store"):
        return None
    if not all(plan.can_carry(param, flow) for param in body.carried):
        return None
    return plan if plan.is_safe_and_pays() else None


class VectorPlan:
    """A parameter of the header is a sum, or is never read, or is expected to keep its value."""

    divergence: Divergence
    hazards: list[Hazard]
    gain: float  # a guess at the speed-up

    def __init__(self, body: Body, fastmath: bool) -> None:
        self.body, self._fastmath = body, fastmath
        self.least_trips = 0  # the number of lanes
        self.sums: dict[Symbol, Sum] = {}
        self.steady: list[Symbol] = []

    def is_ordered(self, param: Symbol) -> bool:
        return type_of(param).dtype.kind == "f" and not self._fastmath

    def can_carry(self, param: Symbol, flow: Flow) -> bool:
        if flow.is_unused(param):
            return True
        total, dtype = flow.as_sum(param), type_of(param).dtype
        if total and not total.is_read and (dtype == INT or dtype.kind == "f"):
            self.sums[param] = total
            own = [s for label in self.body.loop.blocks for s in self.body.statements[label]]
            # Lanes start from nothing, which gives the same sum only if each adds just once.
            return not self.is_ordered(param) or [term in own for term in total.terms] == [True]
        self.steady.append(param)
        return flow.is_steady(param)

    def is_safe_and_pays(self) -> bool:
        body = self.body
        self.divergence = Divergence(body, self.sums)
        symbols = [s for statement in body for s in (*statement.outputs, *statement.inputs[1:2])]
        sizes = [type_of(s).dtype.itemsize for s in symbols if self.divergence.varies(s)]
        self._lanes_in_register = vector_bits() // 8 // max(sizes, default=8)
        # An inner loop mostly waits for its own last trip, so a second register costs nothing.
        self.least_trips = min(self._lanes_in_register * (1 + bool(body.loop.children)), _WIDEST)
        if (hazards := lockstep_hazards(body, self.least_trips)) is None:
            return False
        self.hazards = hazards
        for param in self.sums:
            if type_of(param).dtype == INT:
                body.keep_small(param)
        self.gain = self._gain()
        return self.gain >= _LEAST_GAIN and body.most_trips >= self.least_trips

    def _gain(self) -> float:
        scalar = vector = 0.0
        for block in self.body.blocks:
            loops, statements = (
                [*self.divergence.loops_around(block.label)],
                self.body.statements[block.label],
            )
            times = _TRIPS_OF_AN_INNER_LOOP ** len(loops)
            idling = 1.5 ** sum(loop.header in self.divergence.divergent for loop in loops)
            scalar += times * (1 + sum(map(cost_of, statements)))
            vector += (
                times * idling * (2 / self.least_trips + sum(map(self._lane_cost, statements)))
            )
        if ordered := sum(map(self.is_ordered, self.sums)):
            scalar, vector = (
                max(scalar, _ADDITION_LATENCY),
                max(vector + 2 * ordered, _ADDITION_LATENCY),
            )
        return scalar / vector

    def _lane_cost(self, statement: ApiStatement) -> float:
        cost, lanes = cost_of(statement), min(self._lanes_in_register, self.least_trips)
        if (
            statement.op.name != "store"
            and self.divergence.slope_from_operands(statement) is not None
        ):
            return cost / self.least_trips
        if statement.op.name in ("load", "store"):
            slopes = [self.divergence.slope(index) for index in indices_of(statement)]
            if step_in_elements(statement.inputs[0], slopes) in (1, -1):
                return 1.5 / lanes
            return 3 if None in slopes or statement.op.name == "store" else 2
        if not has_lanes(statement, self.body.program, self._fastmath):
            return max(cost, CALL) + 10
        return cost / (min(lanes, 3) if cost >= DIVISION else lanes / 1.5)

    def write(self, run: Run) -> None:
        _Writer(self, run).write()


class _Writer:
    """The last vector ends with the last trip, so it may repeat trips. Those leave no trace."""

    def __init__(self, plan: VectorPlan, run: Run) -> None:
        self._plan, self._run, self._h, self._width = plan, run, run.h, plan.least_trips
        self._ops, self._fuel = (
            VectorOps(run.h, plan.body.program, self._width),
            Variable(run.h, "i64"),
        )
        self._lockstep = Lockstep(run, plan.divergence, self._ops, self._fuel)
        for param, total in plan.sums.items():
            self._lockstep.bounds |= dict.fromkeys(total.terms, self._bound(param))
        self._partial_sums = {
            param: Variable(run.h, self._ops.lanes(type_of(param).dtype).type)
            for param in plan.sums
            if not plan.is_ordered(param)
        }

    def _bound(self, param: Symbol) -> float:
        """On the terms of a sum, so that no order of them overflows."""
        dtype = type_of(param).dtype
        return _LARGEST_INT_TERM if dtype == INT else float(np.finfo(dtype).max) / (4 * MAX_TRIPS)

    def _nothing(self, param: Symbol) -> str:
        x = self._ops.lanes(type_of(param).dtype)
        return NONE if x.dtype == INT else x.number(-0.0)

    def _safe_trips(self, way: Gap | Approach) -> str:
        out, distance = self._h.out, self._run.value(way.distance)
        if isinstance(way, Approach):  # a negative distance is a huge one here
            return out.value(f"udiv i64 {distance}, {way.step}")
        moved = out.value(f"sub i64 {distance}, {way.low}")
        is_clear = out.value(f"icmp ugt i64 {moved}, {way.high - way.low}")
        return out.value(f"sext i1 {is_clear} to i64")

    def write(self) -> None:
        h, out, run, plan, width = self._h, self._h.out, self._run, self._plan, self._width
        for hazard in plan.hazards:
            safe = functools.reduce(
                functools.partial(run.extreme, "umax"), map(self._safe_trips, hazard)
            )
            run.count = run.extreme("umin", run.count, safe)
        h.require(out.value(f"icmp sge i64 {run.count}, {width}"), None)
        last_start = out.value(f"sub i64 {run.count}, {width}")
        self._fuel.set(str(_FUEL))
        for param, partial in self._partial_sums.items():
            partial.set(self._nothing(param))
            self._keep_bounded(param)
        stretch, top, whole, ended, repeating, refused, done = (out.new_label() for _ in range(7))
        position = Variable(h, "i64")
        out.line(f"br label %{stretch}")

        # The last vector gets a stretch of its own, so that addresses rise evenly in each.
        out.start_block(stretch)
        position.set(start := run.extreme("smin", run.taken.get(), last_start))
        repeats = out.value(f"sub i64 {run.taken.get()}, {start}")
        out.line(f"br label %{top}")

        out.start_block(top)
        h.diversion, trip = refused, position.get()
        for param in plan.body.carried:
            if param in plan.sums:
                self._keep_bounded(param)
            self._lockstep.define(
                param, self._nothing(param) if param in plan.sums else run.params[param].get()
            )
        self._lockstep.write(trip)
        self._require_steady()
        is_whole = out.value(f"icmp eq i64 {repeats}, 0")
        out.line(f"br i1 {is_whole}, label %{whole}, label %{repeating}, {LIKELY}")

        out.start_block(whole)
        self._commit(ALL)
        run.taken.set(following := out.value(f"add nuw nsw i64 {trip}, {width}"))
        position.set(following)
        has_fuel = out.value(f"icmp sgt i64 {self._fuel.get()}, {_FUEL // 2}")
        h.unless(has_fuel, done)
        fits = out.value(f"icmp sle i64 {following}, {last_start}")
        out.line(f"br i1 {fits}, label %{top}, label %{ended}")
        out.start_block(ended)
        has_more = out.value(f"icmp slt i64 {following}, {run.count}")
        out.line(f"br i1 {has_more}, label %{stretch}, label %{done}")

        out.start_block(repeating)
        self._commit(self._ops.lanes(INT).compare("ge", iota(width), self._ops.splat(repeats, INT)))
        run.taken.set(run.count)
        out.line(f"br label %{done}")

        out.start_block(refused)
        self._ops.forget_strays()
        run.pause.set(str(width - 1))  # until the lane that was the cause has passed
        out.line(f"br label %{done}")
        out.start_block(done)
        for param, partial in self._partial_sums.items():
            self._add_lanes(param, partial.get(), "reassoc ")
        out.line(f"br label %{run.end}")

    def _keep_bounded(self, param: Symbol) -> None:
        x = self._ops.lanes(type_of(param).dtype)
        if x.dtype != INT:
            self._ops.keep_below(
                x, self._ops.splat(self._run.params[param].get(), x.dtype), self._bound(param)
            )

    def _require_steady(self) -> None:
        for param in self._plan.steady:
            x = self._ops.lanes(type_of(param).dtype)
            old = self._ops.splat(self._run.params[param].get(), x.dtype)
            pair = [old, self._lockstep.following[param].get()]
            if x.dtype.kind == "f":
                pair, x = [x.convert("bitcast", each, x.integers()) for each in pair], x.integers()
            self._ops.refuse(x.compare("ne", *pair))

    def _add_lanes(self, param: Symbol, terms: str, freedom: str = "") -> None:
        out, total, x = self._h.out, self._run.params[param], self._ops.lanes(type_of(param).dtype)
        if x.dtype == INT:
            out.declare(f"declare i64 @llvm.vector.reduce.add.{x.suffix}({x.type})")
            gain = out.value(f"call i64 @llvm.vector.reduce.add.{x.suffix}({x.type} {terms})")
            total.set(out.value(f"add i64 {total.get()}, {gain}"))
            return
        callee = f"{x.element} @llvm.vector.reduce.fadd.{x.suffix}"
        out.declare(f"declare {callee}({x.element}, {x.type})")
        total.set(out.value(f"call {freedom}{callee}({x.element} {total.get()}, {x.type} {terms})"))

    def _commit(self, lanes: str) -> None:
        self._lockstep.memory.commit(lanes)
        for param, following in self._lockstep.following.items():
            x, values = self._ops.lanes(type_of(param).dtype), following.get()
            if param in self._plan.sums:
                terms = x.select(lanes, values, self._nothing(param))
                if partial := self._partial_sums.get(param):
                    partial.set(x.binary("add" if x.dtype == INT else "fadd", partial.get(), terms))
                else:
                    self._add_lanes(param, terms)
            elif param not in self._plan.steady:
                last = self._h.out.value(f"extractelement {x.type} {values}, i64 {self._width - 1}")
                self._run.params[param].set(last)
