"""Operations whose value is that of one of their operands: `Max`, `Min` and `Broadcast`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

from ._expr import (
    MAX_NODES,
    DimExpr,
    DimLike,
    Integer,
    canonical_order,
    linear,
    too_large,
    weighted_sum,
)

_MAX_SPREAD = 16  # a sum of several extrema is multiplied out only into this many arms


class Extremum(DimExpr):
    __slots__ = ()
    SIGN: ClassVar[int]  # 1 picks the greatest arm, -1 the least

    def __new__(cls, *operands: DimLike) -> DimExpr:  # type: ignore[misc]
        if not operands:
            raise TypeError(f"{cls.__name__} needs at least one operand")
        # Of arms that differ by an integer, only one can ever be picked.
        best: dict[tuple[tuple[DimExpr, int], ...], DimExpr] = {}
        for arm in _flatten(map(DimExpr.of, operands), cls.SIGN):
            terms, offset = linear(arm)
            key = tuple(terms.items())
            if key not in best or cls.SIGN * (offset - linear(best[key])[1]) > 0:
                best[key] = arm
        arms = sorted(best.values(), key=canonical_order)
        return arms[0] if len(arms) == 1 else cls._node(arms)


class Max(Extremum):
    """The greatest operand."""

    __slots__ = ()
    _RANK = 4
    SIGN = 1

    def _compute(self, values: Sequence[int]) -> int:
        return max(values)


class Min(Extremum):
    """The least operand."""

    __slots__ = ()
    _RANK = 5
    SIGN = -1

    def _compute(self, values: Sequence[int]) -> int:
        return min(values)


class Broadcast(DimExpr):
    """The size that the operands broadcast to: the one that is not 1, so 0 against 1 gives 0."""

    __slots__ = ()
    _RANK = 6

    def __new__(cls, *operands: DimLike) -> DimExpr:  # type: ignore[misc]
        sizes: set[DimExpr] = set()
        for operand in map(DimExpr.of, operands):
            sizes.update(operand.operands if isinstance(operand, Broadcast) else (operand,))
        known = _broadcast(size.constant for size in sizes if isinstance(size, Integer))
        unknown = sorted((size for size in sizes if size.constant is None), key=canonical_order)
        if known != 1 or not unknown:
            return Integer(known)
        return unknown[0] if len(unknown) == 1 else cls._node(unknown)

    def _compute(self, values: Sequence[int]) -> int:
        return _broadcast(values)


def _broadcast(sizes: Iterable[int]) -> int:
    stretched = sorted(set(sizes) - {1})
    if len(stretched) > 1:
        raise ValueError(f"sizes {stretched[0]} and {stretched[1]} cannot be broadcast together")
    return stretched[0] if stretched else 1


def _flatten(operands: Iterable[DimExpr], sign: int) -> list[DimExpr]:
    """Open nested extrema: `Max(a, b) + c` has the arms `a + c` and `b + c`."""
    pending = list(operands)
    arms = []
    opened = 0
    while pending:
        arm = pending.pop()
        nested = [
            (term, coefficient)
            for term, coefficient in linear(arm)[0].items()
            if isinstance(term, Extremum) and term.SIGN * coefficient * sign > 0
        ]
        spread = math.prod(len(term.operands) for term, _ in nested)
        if not nested or (len(nested) > 1 and spread > _MAX_SPREAD):
            arms.append(arm)
            continue
        term, coefficient = nested[0]
        opened += len(term.operands)
        if opened > MAX_NODES:
            raise too_large()
        for inner in term.operands:
            pending.append(weighted_sum([(arm, 1), (term, -coefficient), (inner, coefficient)]))
    return arms
