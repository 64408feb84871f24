"""The context in which one instruction is translated: it emits, reads, decides and boxes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sot_infermeta import Effect, MetaTensor, OpCategory, ValueKind, get_op
from sot_runtime._lower.kernels import FloatPolicy
from sot_sir import (
    ApiStatement,
    Branch,
    Leave,
    MethodStatement,
    Snapshot,
    SourceFrame,
    Statement,
    Symbol,
)

from .complex_values import pack_complex
from .exits import PendingCall, Reason, Then, differentiates, take_snapshot
from .experience import Experience
from .graph import Graph
from .inputs import Inputs
from .kinds import Kind
from .narrowing import narrowed
from .recipes import Recipe, either, pack_list, pack_tuple
from .state import State
from .stops import Break, Unroll
from .suspensions import Suspension
from .values import (
    OBJECT,
    Composite,
    Const,
    Maybe,
    Opaque,
    Record,
    Ref,
    Traced,
    Unread,
    Value,
    is_none,
    is_python,
    python_class,
)

_NEEDS_SNAPSHOT = Effect.EXITS | Effect.ALLOCATES | Effect.WARNS
_TOUCHES_MEMORY = Effect.READS | Effect.WRITES | Effect.ALLOCATES | Effect.OPAQUE
_FUSED = (OpCategory.ELEMENTWISE, OpCategory.REDUCTION)
_HAS_IDENTITY = (ValueKind.ARRAY, ValueKind.OBJECT)
_MOST_SPECIALISED = 8
_PACKERS: dict[Any, str] = {pack_tuple: "tuple", pack_list: "list"}


def is_exceptional(state: State) -> bool:
    """Whether the path is about to raise, or is in a handler."""
    return any(f.pc in f.code.cold or not is_none(f.handling) for f in state.frames)


class Tracer:
    def __init__(
        self, graph: Graph, inputs: Inputs, experience: Experience, policy: FloatPolicy
    ) -> None:
        self.graph, self.inputs, self.experience, self.policy = graph, inputs, experience, policy
        self.shared_reads = 0  # of data that another thread or a signal handler could change
        self.unrollable: list[tuple[int, ...]] = []  # the enclosing loops of few, known trips
        self.in_short_loop = False  # whether the innermost loop is one of those
        self.closes_generators = False  # whether one has ever stood in a `try`
        self.recursive_calls = 0
        self.blended: set[Value] = set()  # merged tuples and the like, whose identity is lost
        self.compared: set[Value] = set()  # tuples whose identity has been relied on
        self.gradients: dict[object, object] = {}  # what each one that was asked for watches
        self.layer_bodies: dict[int, tuple[Statement, Sequence[Statement]]] = {}  # by a call's id
        self.state: State
        self._before: State

    def begin(self, state: State, answers: Sequence[bool] = ()) -> None:
        """Start an instruction. `answers` repeats the decisions of an earlier pass over it."""
        self.state, self._before = state, state.copy()
        self._script, self._answers = answers, list[bool]()
        self._exact: Snapshot | None = None
        # Other paths out of the instruction: to be translated again with these answers, or done.
        self.forks: list[tuple[State, list[bool] | None]] = []
        self.thrown: Ref | None = None  # into the frame that the instruction enters
        self.expected: dict[Symbol, Kind] = {}  # results to be typed once the instruction is done

    def rewind(self) -> None:
        """Go back to before the instruction, which has had no visible effect yet."""
        block, facts = self.state.block, self.state.facts
        self.state = self._before.copy()
        self.state.block, self.state.facts = block, facts

    @property
    def is_differentiating(self) -> bool:
        return bool(self.gradients) and any(map(differentiates, self.state.frames))

    # Snapshots

    def snapshot(
        self, state: State, then: Then, stop: Break | None = None, call: PendingCall | None = None
    ) -> Snapshot:
        reason = None if stop is None else Reason(stop.kind, stop.why)
        if then in (Then.CONTINUE, Then.CALL, Then.GIVE_UP) and is_exceptional(state):
            # No compiled code is entered in the middle of a handler.
            then, reason = Then.RAISE, None
        held = self.inputs.finalised | self.unclosed(state)
        return take_snapshot(state, lambda ref: self.record(ref, state), held, then, reason, call)

    def leave(self, then: Then, stop: Break | None = None, call: PendingCall | None = None) -> None:
        self.graph.end(self.state.block, Leave(self.snapshot(self.state, then, stop, call)))

    def here(self) -> Snapshot:
        if self._exact is None:
            self._exact = self.snapshot(self._before, Then.FINISH)
        return self._exact

    def _checkpoint(self) -> Snapshot:
        """Scalar code shares one snapshot until something visible happens, to keep exits few."""
        if self.is_differentiating:  # an exit is an error there, which must name the right line
            return self.here()
        if self.state.checkpoint is None:
            self.state.checkpoint = self.here()
        return self.state.checkpoint

    def call_stack(self) -> tuple[SourceFrame, ...]:
        return self.graph.call_stack(self._before.call_stack, self._before.frame)

    # Statements

    def emit(
        self,
        name: str,
        /,
        *inputs: Symbol,
        typed: MetaTensor | None = None,
        snapshot: Snapshot | None = None,
        **attrs: Any,
    ) -> Symbol:
        """Add a statement and return its result, which is of type `typed` if that is given.

        A statement with no result returns its first input.
        """
        facts, op = self.state.facts, get_op(name)
        key = (name, inputs, *attrs.values())
        if key in facts:
            known: Symbol = facts[key]
            return known
        types = [symbol.type or OBJECT for symbol in inputs]
        results = op.infer(types, attrs) if typed is None else (typed,)
        outputs = tuple(map(self.graph.new_symbol, results))
        effects = op.effects_for(types)
        fused = op.category in _FUSED and bool(effects & _TOUCHES_MEMORY)
        if Effect.OPAQUE in effects:
            snapshot = self.here()
        elif snapshot is None and (fused or effects & _NEEDS_SNAPSHOT):
            snapshot = self._checkpoint()
        statement = ApiStatement(
            op, inputs, outputs, tuple(attrs.items()), self.call_stack(), snapshot
        )
        self.graph.add(self.state.block, statement)

        result = (*outputs, *inputs, None)[0]
        has_identity = any(type_.kind in _HAS_IDENTITY for type_ in results)
        if fused or effects & (Effect.WRITES | Effect.OPAQUE | Effect.ALLOCATES):
            self.state.checkpoint = None
        elif inputs and not effects & _TOUCHES_MEMORY and not has_identity:
            facts[key] = result
        return result  # type: ignore[return-value]

    def call(self, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Symbol:
        """A call inside the graph, under a frame at the user's line."""
        operands = self.box_all([callee, *args, *kwargs.values()])
        return self.emit("call", *operands, keywords=tuple(kwargs), traced=True)

    def call_method(
        self, receiver: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Symbol:
        operands = tuple(self.box_all([receiver, *args, *kwargs.values()]))
        result = self.graph.new_symbol(OBJECT)
        statement = MethodStatement(
            name, operands, (result,), tuple(kwargs), self.call_stack(), self.here()
        )
        self.graph.add(self.state.block, statement)
        self.state.checkpoint = None
        return result

    def call_quietly(self, function: Any, *args: Symbol) -> Symbol:
        """A call of a builtin that neither warns nor runs other code."""
        callee = self.graph.constant(function, boxed=True)
        return self.emit("call", callee, *args, keywords=(), traced=False)

    def operand(self, value: Value) -> Symbol:
        """The symbol of a number or an array."""
        if isinstance(value, Const):
            return self.graph.constant(value.value)
        assert isinstance(value, Traced)
        return value.symbol

    def box(self, value: Value) -> Symbol:
        return self.box_all([value])[0]

    def box_all(self, values: Sequence[Value]) -> list[Symbol]:
        """Real objects for `values`. Containers made here are written through from now on."""
        recipe = Recipe(self.record)
        wanted = [recipe.add(value) for value in values]
        leaves = {step: symbol for symbol, step in recipe.leaves.items()}
        made: list[Symbol] = []

        def boxed(step: int) -> Symbol:
            if (made[step].type or OBJECT).kind is not ValueKind.OBJECT:
                made[step] = self.emit("box", made[step])
            return made[step]

        for step, (function, operands) in enumerate(recipe.steps):
            if function is None:
                leaf = leaves.get(step)
                made.append(leaf or self.graph.constant(operands, boxed=True))
            elif function is either:
                made.append(self.emit("box_either", *(leaves[operand] for operand in operands)))
            elif function is pack_complex:
                cls, *parts = (leaves.get(each) or recipe.steps[each].operands for each in operands)
                parts = [p if isinstance(p, Symbol) else self.graph.constant(p) for p in parts]
                made.append(self.emit("box_complex", *parts, is_numpy=cls is not complex))
            elif function in _PACKERS:
                made.append(self.emit("pack", *map(boxed, operands), container=_PACKERS[function]))
            else:
                made.append(self.call_quietly(function, *map(boxed, operands)))
        for ref, step in recipe.built.items():
            self.update(ref, symbol=made[step])
        return [boxed(step) for step in wanted]

    # Deciding

    def check(self, condition: Value, snapshot: Snapshot | None = None) -> None:
        """Take a side exit unless `condition`, a Python bool, holds."""
        if not (isinstance(condition, Const) and condition.value):
            self.emit("check", self.operand(condition), snapshot=snapshot)

    def decide(self, condition: Value) -> bool:
        """The truth of a Python bool. If the run decides it, this path takes the true side, and
        the instruction is translated again for the false one."""
        if isinstance(condition, Const):
            return bool(condition.value)
        symbol, state = self.operand(condition), self.state
        if len(self._answers) < len(self._script):
            answer = self._script[len(self._answers)]
        elif symbol in state.facts:
            answer = state.facts[symbol]
        else:
            other = self._before.copy()
            other.facts, other.block = dict(state.facts), self.graph.builder.new_block()
            self.forks.append((other, [*self._answers, False]))
            taken = self.graph.builder.new_block()
            self.graph.end(state.block, Branch(symbol, taken, other.block))
            state.block, answer = taken, True
        state.facts[symbol] = answer
        self._answers.append(answer)
        return answer

    def fork(self, condition: Value) -> State:
        """Branch after an effect, which `decide` would repeat. This path takes the false side. The
        caller finishes the instruction for the true side, which is returned."""
        state, other = self.state, self.state.copy()
        blocks = self.graph.builder.new_block(), self.graph.builder.new_block()
        self.graph.end(state.block, Branch(self.operand(condition), *blocks))
        (other.block, state.block), other.facts = blocks, dict(state.facts)
        self.forks.append((other, None))
        return other

    def untag(self, value: Value) -> Value:
        """Split the path, so that a tagged scalar is of one class on each side."""
        if not isinstance(value, Traced) or value.tag is None:
            return value
        if self.decide(Traced(value.tag)):
            return Traced(value.symbol)
        return Traced(self.emit("py_cast", value.symbol, dtype=value.type.dtype))

    def wish_unrolled(self) -> None:
        """Unroll the innermost loop of few trips, if there is one, to make more things known."""
        if self.unrollable:
            raise Unroll(self.unrollable[-1])

    # Reading

    def read(self, value: Value) -> Value:
        """`value` in a form that shows its class."""
        if isinstance(value, Unread):
            return self.inputs.read(value)
        if isinstance(value, Opaque) and value.cls is None:
            return narrowed(self, value)
        return value

    def class_of(self, value: Value) -> type:
        value = self.untag(self.read(value))
        match value:
            case Const():
                return type(value.value)
            case Traced() if value.type.kind is ValueKind.ARRAY:
                return np.ndarray
            case Traced():
                return python_class(value.type) if is_python(value.type) else value.type.dtype.type
            case Ref():
                return self.record(value).cls
        assert isinstance(value, Composite | Opaque) and value.cls is not None
        return value.cls

    def specialise(self, value: Value) -> Const | None:
        """`value` as a constant, guarded to stay so, or None if it is not known before the run."""
        value = self.read(value)
        if isinstance(value, Const):
            return value
        if isinstance(value, Composite) and value.cls in (tuple, slice, range):
            parts = [self.specialise(part) for part in value.parts]
            known = [part.value for part in parts if part is not None]
            if len(known) < len(parts):
                return None
            return Const(tuple(known) if value.cls is tuple else value.cls(*known))
        if isinstance(value, Traced) and value.type.value is not None:
            if (hint := self.graph.hint(value.type.value)) is None:
                return None
            self.inputs.pin(value.type.value.symbols)
            return Const(hint)
        scalar = isinstance(value, Traced) and value.type.kind is not ValueKind.ARRAY
        text = isinstance(value, Opaque) and value.cls in (str, bytes)
        if (scalar or text) and (symbol := value.symbol) in self.inputs.sources:  # type: ignore[attr-defined]
            return Const(self.inputs.require_value(symbol))
        return None

    def specialise_while_few(self, number: Value) -> Const | None:
        """As `specialise`, until the instruction has met many values, which cost a version each."""
        if isinstance(number := self.read(number), Const):
            return number
        place = self.origin("specialised")
        if self.experience.count_values(place) >= _MOST_SPECIALISED:
            return None
        if known := self.specialise(number):
            self.experience.note(place, hash(known.value))
        return known

    def origin(self, *details: Hashable) -> Hashable:
        """Names the current instruction in every translation."""
        frame = self._before.frame
        return frame.code.original, frame.pc, *details

    # The heap

    def record(self, ref: Ref, state: State | None = None) -> Record:
        return (state or self.state).heap.get(ref.id) or self.inputs.records[ref.id]

    def allocate(self, record: Record) -> Ref:
        ref = self.inputs.new_ref()
        self.state.heap = {**self.state.heap, ref.id: record}
        return ref

    def update(self, ref: Ref, **changes: Any) -> None:
        record = self.record(ref)
        if record.external:
            self.inputs.written.add(record.cls)
        self.state.heap = {**self.state.heap, ref.id: replace(record, **changes)}

    def reachable(self, *extra: Value) -> set[Ref]:
        work = [*extra, *(Ref(key) for key, record in self.state.heap.items() if record.external)]
        for frame in self.state.frames:
            work += (*frame.locals, *frame.stack, frame.handling)
        found = set()
        while work:
            match work.pop():
                case Ref() as ref if ref not in found:
                    found.add(ref)
                    work += (*(self.record(ref).items or ()), *self.record(ref).entries.values())
                case Composite(parts=parts):
                    work += parts
                case Maybe(value=value):
                    work.append(value)
        return found

    def unclosed(self, state: State) -> set[Ref]:
        """The generators that would run a handler if they were dropped."""
        records = state.heap.items() if self.closes_generators else ()
        return {
            Ref(key)
            for key, record in records
            if isinstance(record.static, Suspension)
            and record.static.must_close
            and not record.symbol
        }

    def holds(self, value: Value, cls: type) -> bool:
        """Whether `value`, which has been read, is a mutable object of exactly this class."""
        return isinstance(value, Ref) and self.record(value).cls is cls
