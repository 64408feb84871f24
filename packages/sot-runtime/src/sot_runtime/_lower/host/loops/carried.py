"""The values that a loop carries from trip to trip, and how each is made of the last."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from sot_runtime._queries import type_of
from sot_sir import ApiStatement, Branch, Jump, Symbol

from .body import Body

_LARGEST_STEP = 1 << 20  # of a counter


@dataclass(frozen=True, slots=True)
class Sum:
    """A parameter that each trip only adds to or subtracts from."""

    terms: dict[ApiStatement, Symbol]  # the statements that do so, and what each adds
    is_read: bool  # whether anything else looks at it before the loop's end


def _copies(statement: ApiStatement) -> tuple[Symbol, ...]:
    """The operands of which the result is one."""
    if statement.op.name == "choose":
        return statement.inputs[1:]
    if statement.op.name not in ("cast", "py_cast"):
        return ()
    (source,), (result,) = statement.inputs, statement.outputs
    return (source,) if type_of(source).dtype == type_of(result).dtype else ()


class Flow:
    """Where each value of a trip goes."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self.readers: defaultdict[Symbol, list[ApiStatement]] = defaultdict(list)
        self.tested: set[Symbol] = set()
        # What a parameter, or the result of a copying statement, may be a copy of.
        self.sources: defaultdict[Symbol, list[Symbol]] = defaultdict(list)
        self._copied_to: defaultdict[Symbol, list[Symbol]] = defaultdict(list)
        for statement in body:
            copied = _copies(statement)
            for source in copied:
                self._copy(source, statement.outputs[0])
            for symbol in statement.inputs[: len(statement.inputs) - len(copied)]:
                self.readers[symbol].append(statement)
        for block in body.blocks:
            end = block.terminator
            if isinstance(end, Jump):
                for arg, param in zip(
                    end.args, body.program.ir.block(end.target).params, strict=True
                ):
                    self._copy(arg, param)
            elif isinstance(end, Branch) and block.label not in body.decided:
                self.tested.add(end.condition)

    def _copy(self, source: Symbol, target: Symbol) -> None:
        self.sources[target].append(source)
        self._copied_to[source].append(target)

    def is_unused(self, param: Symbol) -> bool:
        return not (self.readers[param] or self._copied_to[param] or param in self.tested)

    def as_sum(self, param: Symbol) -> Sum | None:
        members, terms, is_read = [param], {}, False
        for member in members:
            onward = list(self._copied_to[member])
            for reader in self.readers[member]:
                name, (first, *others) = reader.op.name, reader.inputs
                adds = name in ("py_add", "add") or (
                    name in ("py_sub", "subtract") and first == member
                )
                if adds:
                    terms[reader] = others[0] if first == member else first
                    onward += reader.outputs
                is_read |= not adds
            is_read |= member in self.tested
            members += [each for each in dict.fromkeys(onward) if each not in members]
        inside = set(members)
        is_closed = all(inside.issuperset(self.sources[member]) for member in members)
        others_kept = inside.intersection(self._body.blocks[0].params) != {param}
        if not terms or not is_closed or others_kept or not inside.isdisjoint(terms.values()):
            return None
        return Sum(terms, is_read)

    def as_counter(self, param: Symbol) -> Sum | None:
        """A sum of small constants, which cannot overflow in any likely time."""
        total = self.as_sum(param) if type_of(param).dtype == "i8" else None
        steps = map(self._body.program.constant, total.terms.values() if total else ())
        is_slow = all(step is not None and abs(int(step)) < _LARGEST_STEP for step in steps)
        return total if is_slow else None

    def is_steady(self, param: Symbol) -> bool:
        """Whether it keeps its value or gets one not made from it, as a running maximum does."""
        origins, ends = [param], []
        for origin in origins:
            for source in self.sources[origin]:
                is_copy = self.sources[source] and source not in self._body.blocks[0].params
                if is_copy and source not in origins:
                    origins.append(source)
                elif not is_copy:
                    ends.append(source)
        if all(map(self._body.is_invariant, ends)):
            return True
        derived = [param]
        for symbol in derived:
            results = [output for reader in self.readers[symbol] for output in reader.outputs]
            copies = [each for each in self._copied_to[symbol] if each != param]
            derived += [each for each in dict.fromkeys(results + copies) if each not in derived]
        return param in ends and set(ends).isdisjoint(derived[1:])
