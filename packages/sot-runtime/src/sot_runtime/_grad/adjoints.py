"""The adjoints at one point of the backward code.

Only scalars and bases have one, and none means zero. A view's is that view of its base's. An
adjoint may be thin: a scalar, or an array with axes of size 1, that stands for its broadcast.
The adjoint of a complex number z is dL/dx + i dL/dy.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sot_infermeta import DataLayout, MetaTensor, ValueKind
from sot_runtime._queries import is_array, type_of
from sot_sir import ApiStatement, Symbol

from .draft import DraftBlock
from .memory import Memory
from .running import Shadows
from .tape import Tape, Visit, take_view
from .terms import Size, Term, Writer, is_wide

_REPEATING_VIEWS = ("broadcast", "stretch", "windows")
_PARTIAL_VIEWS = ("slice", "select", "diagonal", "reinterpret")


class Adjoint(NamedTuple):
    symbol: Symbol
    is_owned: bool  # it is whole, laid out for the base's views, and may be written


def adjoint_type(symbol: Symbol) -> MetaTensor:
    type_ = type_of(symbol)
    if is_array(symbol):
        layout = DataLayout.F if type_.layout is DataLayout.F else DataLayout.C
        return MetaTensor(type_.dtype, type_.shape, layout)
    if is_wide(type_.dtype):
        return MetaTensor(type_.dtype, (1,))
    return MetaTensor(type_.dtype, kind=ValueKind.NUMPY_SCALAR)


def with_rank(g: Term, rank: int) -> Term:
    if not g.is_array:
        g = g.writer.emit("cell", g, dtype=g.dtype)
    while g.ndim > rank:
        g = g.selected(0, 0)
    return g.expanded(*range(rank - g.ndim))


@dataclass(slots=True)
class Adjoints:
    w: Writer
    visit: Visit
    tape: Tape
    memory: Memory
    known: dict[Symbol, Adjoint] = field(default_factory=dict)

    def moved_to(self, block: DraftBlock) -> Adjoints:
        w = Writer(self.w.draft, block, self.w.snapshot, self.w.stack)
        return replace(self, w=w, known=dict(self.known))

    @property
    def shadows(self) -> Term:
        return self.w.term(self.tape.shadows)

    def reference(self, symbol: Symbol) -> Term:
        return self.tape.reference(self.w, self.visit, symbol)

    def sizes(self, array: Symbol) -> list[Size]:
        return self.tape.sizes(self.w, self.visit, array)

    def zeros(self, symbol: Symbol) -> Term:
        if not is_array(symbol):
            return self.w.number(0, type_of(symbol).dtype)
        return self.w.allocate("zeros", type_of(symbol), self.sizes(symbol))

    def whole(self, g: Term, like: Symbol, axes: Sequence[int] | None = None) -> Term:
        """A thin adjoint broadcast to the shape of `like`, along all axes or along these."""
        shape = type_of(like).shape
        if not shape:
            return g.astype(g.dtype)
        g = with_rank(g, len(shape))
        along = range(len(shape)) if axes is None else axes
        grown = [axis for axis in along if g.shape[axis] == 1 and shape[axis] != 1]
        if not grown:
            return g
        sizes = self.sizes(like)
        wanted = [sizes[axis] if axis in grown else g.size(axis) for axis in range(g.ndim)]
        new = [shape[axis] if axis in grown else g.shape[axis] for axis in range(g.ndim)]
        layout = DataLayout.ORDERED if sum(size != 1 for size in new) == 1 else DataLayout.ANY
        return self.w.emit("broadcast", g, *wanted, typed=MetaTensor(g.dtype, new, layout))

    def summed(self, g: Term, result: Symbol, operand: Symbol) -> Term:
        """The adjoint of a result, summed over the axes along which an operand was repeated."""
        shape, own = type_of(result).shape, type_of(operand).shape
        extra = len(shape) - len(own)
        axes = [i for i, n in enumerate(shape) if n != 1 and (i < extra or own[i - extra] == 1)]
        if axes and not own:
            return self.whole(g, result).reduced(range(len(shape)))
        if axes:
            g = self.whole(g, result, axes).reduced(axes, keepdims=True)
        if g.ndim and not own and not is_wide(g.dtype):
            return self.w.emit("load", g, *[0] * g.ndim)
        return with_rank(g, max(len(own), 1)) if g.ndim > len(own) else g

    # Reading

    def is_in_shadows(self, symbol: Symbol) -> bool:
        return is_array(symbol) and self.memory.is_entangled(symbol)

    def may_be_nonzero(self, symbol: Symbol) -> bool:
        return self.is_in_shadows(symbol) or self.memory.base(symbol) in self.known

    def take(self, base: Symbol) -> Term | None:
        """Its adjoint, which is zero from here back."""
        if self.is_in_shadows(base):
            return self.owned(base)
        return self.w.term(self.known.pop(base).symbol) if base in self.known else None

    def owned(self, base: Symbol) -> Term:
        """A whole adjoint that nothing else shares."""
        w, type_ = self.w, adjoint_type(base)
        if self.is_in_shadows(base):
            return w.call(Shadows.of, self.shadows, self.reference(base), like=type_of(base))
        given = self.known.get(base)
        made = self.zeros(base) if given is None else w.term(given.symbol)
        if not is_array(base):
            made = made.astype(type_.dtype)
        elif given is not None and not given.is_owned:
            if _fits(made.type.replace(layout=type_.layout), type_):
                made = w.copy(made, type_.layout)
            else:
                made = w.assign(w.allocate("empty", type_, self.sizes(base)), made)
        self.known[base] = Adjoint(made.symbol, True)
        return made

    def _viewed(self, view: ApiStatement, parent: Term) -> Term:
        return take_view(self.w, view, parent, list(map(self.reference, view.inputs[1:])))

    def buffer(self, array: Symbol) -> Term:
        """The array's adjoint, as memory that can be written."""
        viewed = self.owned(self.memory.base(array))
        for view in self.memory.views(array):
            if view.op.name != "read_only":
                viewed = self._viewed(view, viewed)
        return viewed

    # Adding

    @contextmanager
    def accumulating(self, array: Symbol) -> Iterator[Term]:
        """Memory with the array's shape, whose elements are distinct, to add contributions to."""
        if not any(view.op.name in _REPEATING_VIEWS for view in self.memory.views(array)):
            yield self.buffer(array)
            return
        yield (separate := self.zeros(array))
        self.add(array, separate, is_fresh=True)

    def add(self, symbol: Symbol, g: Term, is_fresh: bool = False) -> None:
        """`is_fresh` says that nothing else has `g`."""
        w, views = self.w, self.memory.views(symbol)
        if g.dtype != type_of(symbol).dtype or not g.ndim:
            g, is_fresh = g.astype(type_of(symbol).dtype), False
        while views and views[-1].op.name not in _PARTIAL_VIEWS:
            view = views.pop()
            g, symbol = self._through(view, g), view.inputs[0]
        if any(view.op.name in _REPEATING_VIEWS for view in views):
            with self.accumulating(views[-1].inputs[0]) as parent:
                w.assign(self._viewed(views[-1], parent), g)
        elif views or self.is_in_shadows(symbol):
            target = self.buffer(symbol)
            w.assign(target, target + g)
        else:
            if symbol in self.known:
                g, is_fresh = w.term(self.known[symbol].symbol) + g, True
            self.known[symbol] = Adjoint(g.symbol, is_fresh and _fits(g.type, adjoint_type(symbol)))

    def _through(self, view: ApiStatement, g: Term) -> Term:
        """From the adjoint of a view that has all of an array's elements, to the array's."""
        name, (parent, *operands), (result,) = view.op.name, view.inputs, view.outputs
        axis, rank = view.attr("axis", None), type_of(result).ndim
        if name == "broadcast":
            return self.summed(g, result, parent)
        if name in _REPEATING_VIEWS:
            g, sizes = self.whole(g, result), self.sizes(parent)
            if name == "windows":
                return self._overlapped(g, parent, axis, self.reference(operands[0]))
            w = self.w  # the axis was either repeated or left as it was
            repeats = w.emit("choose", w.emit("py_eq", sizes[axis], 1), g.size(axis), 1)
            return g.reshaped([*sizes[:axis], repeats, *sizes[axis:]]).reduced([axis])
        if not g.is_array or name in ("alias", "read_only"):
            return g
        if name == "reshape":
            return self.whole(g, result).reshaped(self.sizes(parent), type_of(parent).shape)
        if name == "expand":
            return with_rank(g, rank).selected(axis, 0)
        order = view.attr("axes")
        return with_rank(g, rank).transposed(sorted(range(rank), key=order.__getitem__))

    def _overlapped(self, g: Term, array: Symbol, axis: int, width: Term) -> Term:
        """Each place in the windows is first given a row of its own, skewed to where it lies."""
        w, sizes, last = self.w, self.sizes(array), g.ndim - 1
        others = [each for each in range(last) if each != axis]
        length, kept = sizes[axis], [sizes[each] for each in others]
        padded = w.emit("zeros", *kept, width, w.emit("py_add", length, 1), dtype=g.dtype)
        w.assign(padded.sliced(-1, 0, g.size(axis)), g.transposed([*others, last, axis]))
        flat = padded.reshaped([*kept, w.emit("py_mul", width, padded.size(-1))])
        skewed = flat.sliced(-1, 0, w.emit("py_mul", width, length)).reshaped(
            [*kept, width, length]
        )
        total = skewed.reduced([last - 1])
        return total.transposed(sorted(range(last), key=[*others, axis].__getitem__))


def _fits(given: MetaTensor, wanted: MetaTensor) -> bool:
    is_thin = any(a == 1 and b != 1 for a, b in zip(given.shape, wanted.shape, strict=False))
    is_alike = (given.kind, given.ndim, given.layout) == (wanted.kind, wanted.ndim, wanted.layout)
    return is_alike and not is_thin
