"""`DimExpr` and its polynomial core.

Every expression is kept as `offset + sum(coefficient * term)`. A term is an atom (a symbol, or
an operation that is not a polynomial, such as `Div` or `Max`) or a product of atoms.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, SupportsIndex, TypeAlias

if TYPE_CHECKING:
    from ._range import Range

MAX_DEPTH = 64
MAX_NODES = 2000
MAX_BITS = 1024

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

DimLike: TypeAlias = "DimExpr | SupportsIndex"
Terms: TypeAlias = "Mapping[DimExpr, int]"

_NO_SYMBOLS: frozenset[str] = frozenset()
canonical_order = operator.attrgetter("_key")


class ExpressionLimitError(ValueError):
    """An expression is nested too deeply, has too many nodes or holds too wide an integer."""


class DimExpr:
    """An immutable integer expression in canonical form, compared by structure."""

    __slots__ = ("_depth", "_hash", "_key", "_nodes", "_operands", "_symbols")

    _RANK: ClassVar[int]  # orders the kinds of node, so that sums and products sort one way
    _depth: int
    _hash: int
    _key: tuple[Any, ...]
    _nodes: int
    _operands: tuple[DimExpr, ...]
    _symbols: frozenset[str]

    def __new__(cls, *args: object) -> DimExpr:
        raise TypeError("build a DimExpr with DimExpr.of, DimExpr.symbol or DimExpr.parse")

    @classmethod
    def _node(cls, operands: Iterable[DimExpr]) -> Self:
        """A node over operands that are already in canonical form and order."""
        self = object.__new__(cls)
        self._operands = operands = tuple(operands)
        depth, nodes, symbols = 0, 1, _NO_SYMBOLS
        key: list[Any] = [cls._RANK]
        hashes = [cls._RANK]
        for operand in operands:
            if operand._depth > depth:
                depth = operand._depth
            nodes += operand._nodes
            if not operand._symbols <= symbols:
                symbols = symbols | operand._symbols if symbols else operand._symbols
            key.append(operand._key)
            hashes.append(operand._hash)
        if depth >= MAX_DEPTH:
            raise too_deep()
        if nodes > MAX_NODES:
            raise too_large()
        self._depth, self._nodes, self._symbols = depth + 1, nodes, symbols
        self._key, self._hash = tuple(key), hash(tuple(hashes))
        return self

    @classmethod
    def _leaf(cls, payload: int | str, symbols: frozenset[str]) -> Self:
        self = object.__new__(cls)
        self._operands, self._depth, self._nodes, self._symbols = (), 0, 1, symbols
        self._key, self._hash = (cls._RANK, payload), hash(payload)
        return self

    @staticmethod
    def of(value: DimLike) -> DimExpr:
        """`value` as an expression. NumPy's integers count as integers."""
        return value if isinstance(value, DimExpr) else Integer(value)

    @staticmethod
    def symbol(name: str) -> DimExpr:
        """A symbol, which stands for any integer."""
        return Symbol(name)

    @staticmethod
    def parse(text: str) -> DimExpr:
        """The inverse of `str`."""
        from ._parse import parse  # the parser needs every kind of node, and they need this class

        return parse(text)

    @property
    def operands(self) -> tuple[DimExpr, ...]:
        return self._operands

    @property
    def symbols(self) -> frozenset[str]:
        return self._symbols

    @property
    def constant(self) -> int | None:
        """The value, if this is an integer."""
        return None

    def substitute(self, mapping: Mapping[str, DimLike] | Mapping[DimExpr, DimLike]) -> DimExpr:
        """Replace symbols, given by name or as expressions, all at once."""
        values = {_symbol_name(key): value for key, value in mapping.items()}

        def visit(expr: DimExpr) -> DimExpr:
            if values.keys().isdisjoint(expr._symbols):
                return expr
            if isinstance(expr, Symbol):
                return DimExpr.of(values[expr.name])
            return rebuild(expr, visit)

        return visit(self)

    def evaluate(self, values: Mapping[str, int]) -> int:
        """The exact value, given one for each symbol."""
        return self._compute([operand.evaluate(values) for operand in self._operands])

    def range(self, bounds: Mapping[str, tuple[int | None, int | None]] | None = None) -> Range:
        """Bounds on the value, given inclusive bounds on any of the symbols."""
        from ._range import range_over

        return range_over(self, bounds or {})

    def _compute(self, values: Sequence[int]) -> int:
        raise NotImplementedError

    def _linear(self) -> tuple[Terms, int]:
        return {self: 1}, 0

    def _as_factor(self) -> str:
        """The text, in brackets if it would otherwise not bind as one operand."""
        return str(self)

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self._operands))})"

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return DimExpr.parse, (str(self),)  # a cached hash is valid in one process only

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DimExpr):
            return self is other or (self._hash == other._hash and self._key == other._key)
        if isinstance(other, int):
            return self.constant == other
        return NotImplemented

    def __bool__(self) -> bool:
        """False only for the integer 0, in step with `expr != 0`."""
        return self.constant != 0

    def __pos__(self) -> DimExpr:
        return self

    def __neg__(self) -> DimExpr:
        return Negative(self)

    def __add__(self, other: DimLike) -> DimExpr:
        return _apply(_add, self, other)

    def __radd__(self, other: DimLike) -> DimExpr:
        return _apply(_add, other, self)

    def __sub__(self, other: DimLike) -> DimExpr:
        return _apply(_subtract, self, other)

    def __rsub__(self, other: DimLike) -> DimExpr:
        return _apply(_subtract, other, self)

    def __mul__(self, other: DimLike) -> DimExpr:
        return _apply(_multiply, self, other)

    def __rmul__(self, other: DimLike) -> DimExpr:
        return _apply(_multiply, other, self)

    def __floordiv__(self, other: DimLike) -> DimExpr:
        return _apply(_division.Div, self, other)

    def __rfloordiv__(self, other: DimLike) -> DimExpr:
        return _apply(_division.Div, other, self)

    def __mod__(self, other: DimLike) -> DimExpr:
        return _apply(_division.Mod, self, other)

    def __rmod__(self, other: DimLike) -> DimExpr:
        return _apply(_division.Mod, other, self)


class Integer(DimExpr):
    """An integer. It equals, and hashes as, its `int`."""

    __slots__ = ("_value",)
    _RANK = 9
    _value: int

    def __new__(cls, value: SupportsIndex) -> Integer:
        if type(value) is not int:
            value = int(as_int(value))
        self = _SMALL_INTEGERS.get(value)
        if self is None:
            if value.bit_length() > MAX_BITS:
                raise too_wide()
            self = cls._leaf(value, _NO_SYMBOLS)
            self._value = value
        return self

    @property
    def constant(self) -> int:
        return self._value

    def evaluate(self, values: Mapping[str, int]) -> int:
        return self._value

    def _linear(self) -> tuple[Terms, int]:
        return {}, self._value

    def __index__(self) -> int:
        return self._value

    def __str__(self) -> str:
        return str(self._value)


_SMALL_INTEGERS: dict[int, Integer] = {}
_SMALL_INTEGERS.update({value: Integer(value) for value in range(-16, 257)})


class Symbol(DimExpr):
    """A named unknown."""

    __slots__ = ()
    _RANK = 0

    def __new__(cls, name: str) -> Symbol:
        if not isinstance(name, str):
            raise TypeError(f"a symbol's name is a str, not {type(name).__name__}")
        if not NAME.fullmatch(name):
            raise ValueError(f"a symbol's name must match {NAME.pattern}, but got {name[:40]!r}")
        return cls._leaf(name, frozenset((name,)))

    @property
    def name(self) -> str:
        name: str = self._key[1]
        return name

    def evaluate(self, values: Mapping[str, int]) -> int:
        try:
            return as_int(values[self.name])
        except KeyError:
            raise KeyError(f"no value for the symbol {self.name}") from None

    def __str__(self) -> str:
        return self.name


# Calling an operation's class simplifies, so the result may be of another class: hence the
# `type: ignore[misc]` on each `__new__`.


class Add(DimExpr):
    """A sum, with like terms collected and the integer last."""

    __slots__ = ("_offset", "_terms")
    _RANK = 8
    _offset: int
    _terms: Terms

    def __new__(cls, *operands: DimLike) -> DimExpr:  # type: ignore[misc]
        return weighted_sum((DimExpr.of(operand), 1) for operand in operands)

    def _compute(self, values: Sequence[int]) -> int:
        return sum(values)

    def _linear(self) -> tuple[Terms, int]:
        return self._terms, self._offset

    def _as_factor(self) -> str:
        return f"({self})"

    def __str__(self) -> str:
        added = [_scaled_text(term, k) for term, k in self._terms.items() if k > 0]
        taken = [_scaled_text(term, -k) for term, k in self._terms.items() if k < 0]
        if self._offset:
            (added if self._offset > 0 else taken).append(str(abs(self._offset)))
        first = " + ".join(added) if added else str(self._operands[0])
        return " - ".join([first, *(taken if added else taken[1:])])


class Mul(DimExpr):
    """A product, multiplied out over sums, with the integer first."""

    __slots__ = ("_coefficient", "_term")
    _RANK = 1
    _coefficient: int
    _term: DimExpr | None  # the product without its coefficient; None if that is this node

    def __new__(cls, *operands: DimLike) -> DimExpr:  # type: ignore[misc]
        product: DimExpr = Integer(1)
        for operand in operands:
            product = _multiply(product, DimExpr.of(operand))
        return product

    def _compute(self, values: Sequence[int]) -> int:
        return math.prod(values)

    def _linear(self) -> tuple[Terms, int]:
        return {self if self._term is None else self._term: self._coefficient}, 0

    def _as_factor(self) -> str:
        return f"({self})"

    def __str__(self) -> str:
        return "*".join(operand._as_factor() for operand in self._operands)


class Negative(DimExpr):
    """Minus one term."""

    __slots__ = ()
    _RANK = 7

    def __new__(cls, operand: DimLike) -> DimExpr:  # type: ignore[misc]
        return weighted_sum([(DimExpr.of(operand), -1)])

    def _compute(self, values: Sequence[int]) -> int:
        return -values[0]

    def _linear(self) -> tuple[Terms, int]:
        return {self._operands[0]: -1}, 0

    def __str__(self) -> str:
        return "-" + "*".join(factor._as_factor() for factor in factors(self._operands[0]))


def too_deep() -> ExpressionLimitError:
    return ExpressionLimitError(f"the expression is nested more than {MAX_DEPTH} deep")


def too_large() -> ExpressionLimitError:
    return ExpressionLimitError(f"the expression has more than {MAX_NODES} nodes")


def too_wide() -> ExpressionLimitError:
    return ExpressionLimitError(f"the expression holds an integer of more than {MAX_BITS} bits")


def linear(expr: DimExpr) -> tuple[Terms, int]:
    """Each term's coefficient, in canonical order, and the offset."""
    return expr._linear()


def from_linear(terms: Terms, offset: int = 0) -> DimExpr:
    """The inverse of `linear`. Terms may come in any order, and with coefficient 0."""
    kept = [term for term, coefficient in terms.items() if coefficient]
    if not kept:
        return Integer(offset)
    if len(kept) == 1 and not offset:
        return _scaled(kept[0], terms[kept[0]])
    kept.sort(key=canonical_order)
    ordered = {term: terms[term] for term in kept}
    operands = [_scaled(term, coefficient) for term, coefficient in ordered.items()]
    if offset:
        operands.append(Integer(offset))
    total = Add._node(operands)
    total._terms, total._offset = ordered, offset
    return total


def weighted_sum(parts: Iterable[tuple[DimExpr, int]]) -> DimExpr:
    total: dict[DimExpr, int] = {}
    total_offset = 0
    for expr, weight in parts:
        terms, offset = expr._linear()
        total_offset += weight * offset
        for term, coefficient in terms.items():
            total[term] = total.get(term, 0) + weight * coefficient
    return from_linear(total, total_offset)


def factors(term: DimExpr) -> tuple[DimExpr, ...]:
    return term._operands if isinstance(term, Mul) else (term,)


def from_factors(atoms: Sequence[DimExpr]) -> DimExpr:
    """The inverse of `factors`."""
    if len(atoms) <= 1:
        return atoms[0] if atoms else Integer(1)
    product = Mul._node(sorted(atoms, key=canonical_order))
    product._coefficient, product._term = 1, None
    return product


def rebuild(expr: DimExpr, change: Callable[[DimExpr], DimExpr]) -> DimExpr:
    """The same operation on changed operands."""
    operands = tuple(map(change, expr._operands))
    return expr if operands == expr._operands else type(expr)(*operands)


def _scaled(term: DimExpr, coefficient: int) -> DimExpr:
    if coefficient == 1:
        return term
    if coefficient == -1:
        return Negative._node((term,))
    product = Mul._node((Integer(coefficient), *factors(term)))
    product._coefficient, product._term = coefficient, term
    return product


def _scaled_text(term: DimExpr, coefficient: int) -> str:
    return str(_scaled(term, coefficient))


def _add(a: DimExpr, b: DimExpr) -> DimExpr:
    return weighted_sum(((a, 1), (b, 1)))


def _subtract(a: DimExpr, b: DimExpr) -> DimExpr:
    return weighted_sum(((a, 1), (b, -1)))


def _multiply(a: DimExpr, b: DimExpr) -> DimExpr:
    if isinstance(b, Integer):
        a, b = b, a
    if isinstance(a, Integer):
        return b if a._value == 1 else weighted_sum([(b, a._value)])
    (a_terms, a_offset), (b_terms, b_offset) = a._linear(), b._linear()
    if len(a_terms) * len(b_terms) > MAX_NODES:
        raise too_large()
    total = {term: coefficient * b_offset for term, coefficient in a_terms.items()}
    for b_term, b_coefficient in b_terms.items():
        total[b_term] = total.get(b_term, 0) + b_coefficient * a_offset
        for a_term, a_coefficient in a_terms.items():
            term = from_factors(factors(a_term) + factors(b_term))
            total[term] = total.get(term, 0) + a_coefficient * b_coefficient
    return from_linear(total, a_offset * b_offset)


def _apply(operation: Callable[[DimExpr, DimExpr], DimExpr], a: DimLike, b: DimLike) -> DimExpr:
    """Run a binary operator, leaving a foreign operand its chance at the reflected one."""
    try:
        left, right = DimExpr.of(a), DimExpr.of(b)
    except TypeError:
        return NotImplemented  # type: ignore[no-any-return]
    return operation(left, right)


def as_int(value: SupportsIndex) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"expected an integer, but got {type(value).__name__}") from None


def _symbol_name(key: object) -> str:
    if isinstance(key, Symbol):
        return key.name
    if isinstance(key, str):
        return key
    raise TypeError(f"only a symbol or its name can be replaced, not {key!r}")


from . import _division  # noqa: E402  (it subclasses DimExpr, whose operators call it)
