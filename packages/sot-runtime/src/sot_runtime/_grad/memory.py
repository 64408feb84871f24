"""Which arrays and objects of a region may be the same memory, and what overwrites what.

An array is a chain of views on a base. Bases and objects that may meet form a family.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from sot_infermeta import Effect, OpCategory
from sot_runtime._queries import is_array, is_object, op_name
from sot_sir import ApiStatement, Statement, Symbol

from .draft import attribute
from .region import Position, Region

_WRITING_OPS = ("assign", "store", "scatter", "place")
_SHARING_OPS = ("box", "unbox", "pack", "access", "regroup", "contiguous")
READING_ACCESSES = ("length", "tuple_item", "list_item", "dict_item", "dict_get", "dict_has")


def is_view(statement: Statement | None) -> bool:
    return isinstance(statement, ApiStatement) and (
        statement.op.category is OpCategory.VIEW
        or statement.op.name in ("read_only", "reinterpret")
    )


def written_by(statement: Statement) -> Symbol | None:
    return statement.inputs[0] if op_name(statement) in _WRITING_OPS else None


class Memory:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._parents: dict[Symbol, Symbol] = {}
        shared, writes = list(self._shared_bases()), list(self._writes())
        shared += self._copied_references()
        # Filling a new array that nothing else knows yet overwrites nothing of its family's.
        self._fills: defaultdict[Symbol, list[Position]] = defaultdict(list)
        self._overwrites: defaultdict[Symbol, list[Position]] = defaultdict(list)
        first_shared = {base: position for position, base in sorted(shared, key=self._late_first)}
        for position, base in writes:
            if self._is_new(base, position, first_shared.get(base)):
                self._fills[base].append(position)
            else:
                self._overwrites[self.family(base)].append(position)

        self._holds_objects = {self.family(x) for x in self._parents if is_object(x)}
        given = [x for x in self._parents if is_object(x) and x not in region.homes]
        self._from_outside = set(map(self.family, given))
        shared += [(Position(region.start, 0), x) for x in given]
        self._entangled = {
            self.family(base) for position, base in shared if self.may_change(base, position)
        }

    # Families

    def views(self, array: Symbol) -> list[ApiStatement]:
        """The statements that lead from its base to the array."""
        chain = []
        while is_view(maker := self._region.makers.get(array)):
            assert isinstance(maker, ApiStatement)
            chain.append(maker)
            array = maker.inputs[0]
        return chain[::-1]

    def base(self, symbol: Symbol) -> Symbol:
        return next((view.inputs[0] for view in self.views(symbol)), symbol)

    def family(self, symbol: Symbol) -> Symbol:
        symbol, trail = self.base(symbol), []
        while (parent := self._parents.get(symbol, symbol)) != symbol:
            trail.append(symbol)
            symbol = parent
        self._parents.update(dict.fromkeys(trail, symbol))
        return symbol

    def _references(self, symbols: Iterable[Symbol]) -> list[Symbol]:
        """The bases of the arrays, and the objects that can hold one or a float."""
        found = []
        for symbol in symbols:
            maker = self._region.makers.get(symbol)
            is_count = op_name(maker) == "box" and maker and not _may_matter(maker.inputs[0])
            is_reference = is_array(symbol) or is_object(symbol)
            if is_reference and not is_count and symbol not in self._region.draft.known:
                found.append(self.base(symbol))
        return found

    def _join(self, symbols: Iterable[Symbol]) -> list[Symbol]:
        bases = self._references(symbols)
        for base in bases:
            self._parents[self.family(base)] = self._parents.setdefault(
                self.family(bases[0]), self.family(bases[0])
            )
        return bases

    def _shared_bases(self) -> Iterator[tuple[Position, Symbol]]:
        """Joins families, and tells where a base gets a second name by a statement."""
        for position, statement in self._region.statements():
            call = self._region.call_of(statement)
            if op_name(statement) in _SHARING_OPS or (call and not call.is_fresh):
                for base in self._join([*statement.inputs, *statement.outputs]):
                    yield position, base
        for label in self._region.order:
            for pair in self._region.passed(label):
                self._join(pair)

    def _copied_references(self) -> Iterator[tuple[Position, Symbol]]:
        """Where a jump gives a base a second name. If the first name dies there, it only moves."""
        region, live = self._region, self._live_bases()
        for label in region.order:
            passed = Counter(self.base(arg) for arg, _ in region.passed(label) if is_array(arg))
            for base, count in passed.items():
                if count > 1 or base in live[region.successors(label)[0]]:
                    yield Position(label, len(region[label].statements)), base

    def _live_bases(self) -> dict[int, set[Symbol]]:
        region = self._region
        made, live = {}, {}
        for label in region.order:
            statements = region[label].statements
            made[label] = {*region[label].params, *(x for s in statements for x in s.outputs)}
            used = [*(x for s in statements for x in s.inputs), *dict(region.passed(label))]
            live[label] = {self.base(x) for x in used if is_array(x)} - made[label]
        changed = True
        while changed:
            changed = False
            for label in reversed(region.order):
                later = set().union(*(live[x] for x in region.successors(label))) - made[label]
                changed |= not later <= live[label]
                live[label] |= later
        return live

    # Writes

    def _writes(self) -> Iterator[tuple[Position, Symbol]]:
        for position, statement in self._region.statements():
            if (target := written_by(statement)) is not None:
                yield position, self.base(target)
            elif (call := self._region.call_of(statement)) and call.written:
                yield from ((position, base) for base in self._references(call.written))

    def _late_first(self, sharing: tuple[Position, Symbol]) -> tuple[bool, int]:
        position, base = sharing
        home = self._region.homes.get(base)
        return home is not None and home.block == position.block, -position.index

    def _is_new(self, base: Symbol, write: Position, shared: Position | None) -> bool:
        maker = self._region.makers.get(base)
        if maker is None or Effect.ALLOCATES not in maker.effects or not is_array(base):
            return False
        is_shared = shared is not None and shared.block == write.block and shared < write
        return self._region.homes[base].block == write.block and not is_shared

    def may_change(self, symbol: Symbol, position: Position) -> bool:
        """Whether what an array or object holds at `position` may be overwritten from there on."""
        fills = self._fills.get(self.base(symbol), ())
        if any(fill.block == position.block and fill >= position for fill in fills):
            return True
        writes = self._overwrites.get(self.family(symbol), ())
        return any(self._region.may_follow(position, write) for write in writes)

    def changing_families(self, position: Position) -> set[Symbol]:
        return {family for family in self._overwrites if self.may_change(family, position)}

    def is_overwritten(self, symbol: Symbol) -> bool:
        return self.family(symbol) in self._overwrites

    def is_entangled(self, symbol: Symbol) -> bool:
        """Whether a write through one name may be read through another that is no view of it."""
        return self.family(symbol) in self._entangled and self.is_overwritten(symbol)

    def meets_objects(self, symbol: Symbol) -> bool:
        return self.family(symbol) in self._holds_objects

    def comes_from_outside(self, symbol: Symbol) -> bool:
        """Whether it may have been held by an object from before the region."""
        return self.family(symbol) in self._from_outside

    def edited_families(self) -> set[Symbol]:
        """Those with an object that may change while the region runs."""
        edited = set()
        for _, statement in self._region.statements():
            is_access = op_name(statement) == "access"
            if is_access and attribute(statement, "name") not in READING_ACCESSES:
                edited.add(self.family(statement.inputs[0]))
            elif (call := self._region.call_of(statement)) and not call.is_fresh:
                edited.update(map(self.family, self._references(statement.inputs)))
        return edited


def _may_matter(boxed: Symbol) -> bool:
    assert boxed.type is not None
    return is_array(boxed) or boxed.type.dtype.kind in "fc"
