"""Finding the order in which the installed NumPy sums the terms of a small matrix product.

That order belongs to the BLAS kernel that was chosen for this processor, and varies with the sizes,
the strides and the place in the result. It is read off the results for inputs made to show it, and
is believed only if it then gives the library's bits on random inputs too.
"""

from __future__ import annotations

import enum
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from sot_runtime._lower.kernels.ops import DType
from sot_runtime._lower.kernels.sum_trees import SWAMPING, Array, Sum, Tree, grown_tree, noise
from sot_runtime._native import _machine

_T = TypeVar("_T")

_TRIALS = 24  # of each kind


class Product(NamedTuple):
    """`(m, n) @ (n, p)`, with the operands' strides in elements."""

    dtype: DType
    sizes: tuple[int, int, int]
    a_steps: tuple[int, int]
    b_steps: tuple[int, int]

    @property
    def may_mirror(self) -> bool:
        """Whether `b` is `a.T` if they begin at one address, which takes another BLAS routine."""
        return self.sizes[0] == self.sizes[2] > 1 and self.a_steps == self.b_steps[::-1]

    @property
    def differs_as_dot(self) -> bool:
        """Whether `np.dot` would copy an operand or only scale it, as `np.matmul` does not."""
        m, n, p = self.sizes

        def is_taken(rows: int, columns: int, steps: tuple[int, int]) -> bool:
            return max(steps) > 0 if 1 in (rows, columns) else steps in ((columns, 1), (1, rows))

        return n == 1 or not (is_taken(m, n, self.a_steps) and is_taken(n, p, self.b_steps))


class Zero(enum.Enum):
    """Where a zero enters a sum, which decides the sign of a result that is zero."""

    LAST = enum.auto()
    BEFORE_LAST_TERM = enum.auto()
    STARTS_CHAINS = enum.auto()
    NOWHERE = enum.auto()


class Order(NamedTuple):
    trees: tuple[tuple[Tree, tuple[int, ...]], ...]  # each with its places in the flat result
    zero: Zero = Zero.NOWHERE
    widens: bool = False  # float32 terms are summed in float64
    holds_if_mirrored: bool = True


class Arithmetic(Protocol[_T]):
    """What a tree is evaluated with: arrays here, and instructions in generated code."""

    def zero(self) -> _T: ...
    def term(self, index: int) -> _T: ...
    def add(self, a: _T, b: _T) -> _T: ...
    def add_term(self, total: _T, index: int) -> _T: ...


def evaluate_tree(tree: Tree, order: Order, arithmetic: Arithmetic[_T]) -> _T:
    def value(tree: Tree, begins_chain: bool) -> _T:
        if isinstance(tree, Sum) and tree.fused:
            assert isinstance(tree.right, int)
            return arithmetic.add_term(value(tree.left, True), tree.right)
        if isinstance(tree, Sum):
            return arithmetic.add(value(tree.left, False), value(tree.right, False))
        if begins_chain and order.zero is Zero.STARTS_CHAINS:
            return arithmetic.add_term(arithmetic.zero(), tree)
        return arithmetic.term(tree)

    if order.zero is Zero.BEFORE_LAST_TERM and isinstance(tree, Sum) and tree.fused:
        assert isinstance(tree.right, int)
        earlier = arithmetic.add(value(tree.left, True), arithmetic.zero())
        return arithmetic.add_term(earlier, tree.right)
    total = value(tree, True)
    return arithmetic.add(total, arithmetic.zero()) if order.zero is Zero.LAST else total


class _OnArrays:
    def __init__(self, a: Array, b: Array, widens: bool) -> None:
        """The first axis of each runs over the terms."""
        self._a, self._b = np.ascontiguousarray(a), np.ascontiguousarray(b)
        self._dtype = np.dtype(np.float64) if widens else a.dtype

    def zero(self) -> Array:
        return np.zeros(self._a.shape[1:], self._dtype)

    def term(self, index: int) -> Array:
        rounded: Array = self._a[index] * self._b[index]
        return rounded.astype(self._dtype)

    def add(self, a: Array, b: Array) -> Array:
        total: Array = a + b
        return total

    def add_term(self, total: Array, index: int) -> Array:
        _machine.add_products(total, self._a[index], self._b[index])
        return total


def _laid_out(values: Array, steps: tuple[int, int]) -> Array:
    """A batch of matrices with these strides, each at another alignment."""
    count, *shape = values.shape
    span = sum((size - 1) * step for size, step in zip(shape, steps, strict=True)) + 1 | 1
    strides = [step * values.itemsize for step in (span, *steps)]
    memory = np.zeros(count * span, values.dtype)
    batch: Array = np.ndarray(values.shape, values.dtype, memory, 0, strides)
    batch[...] = values
    return batch


def _sums(product: Product, a_rows: Array, b_columns: Array) -> Array:
    """The flat result of each probe, in which all rows of `a` and all columns of `b` are alike."""
    (m, n, p), count = product.sizes, len(a_rows)
    a = _laid_out(np.broadcast_to(a_rows[:, None, :], (count, m, n)), product.a_steps)
    b = _laid_out(np.broadcast_to(b_columns[:, :, None], (count, n, p)), product.b_steps)
    results: Array = np.matmul(a, b).reshape(count, m * p)
    return results


def _shapes(product: Product) -> list[Tree | None]:
    """Among ones, a huge term and its negative swallow the whole sum in which they meet."""
    n = product.sizes[1]
    pairs = list(itertools.combinations(range(n), 2))
    ones = np.ones((len(pairs), n), product.dtype)
    rows = ones.copy()
    for row, pair in zip(rows, pairs, strict=True):
        row[list(pair)] = SWAMPING, -SWAMPING
    spans = list(map(tuple, (n - _sums(product, rows, ones)).T.tolist()))
    trees = {each: grown_tree(range(n), dict(zip(pairs, each, strict=True))) for each in set(spans)}
    return [trees[each] for each in spans]


def _fusions(product: Product) -> Array:
    """At `[k, other]`, whether term k keeps its low bits when it meets the other, in each place."""
    n, nudge = product.sizes[1], 2.0 ** -(np.finfo(product.dtype).nmant // 2 + 2)
    a, b = np.zeros((2, n, n, n), product.dtype)
    k, other = np.indices((n, n))
    a[k, other, other], b[k, other, other] = -1 - 2 * nudge, 1
    a[k, other, k] = b[k, other, k] = 1 + nudge
    kept: Array = _sums(product, a.reshape(-1, n), b.reshape(-1, n)).reshape(n, n, -1) != 0
    return kept


def _any_term(tree: Tree) -> int:
    return tree if isinstance(tree, int) else _any_term(tree.left)


def _with_fusions(tree: Tree, is_fused: Callable[[int, int], bool]) -> Tree:
    if isinstance(tree, int):
        return tree
    left, right = _with_fusions(tree.left, is_fused), _with_fusions(tree.right, is_fused)
    for total, term in ((left, right), (right, left)):
        if isinstance(term, int) and is_fused(term, _any_term(total)):
            return Sum(total, term, fused=True)
    return Sum(left, right)


def _trials(product: Product) -> tuple[Array, Array]:
    """Random operands: ordinary ones, and others whose products are zeros of either sign."""
    (m, n, p), seeds = product.sizes, itertools.count()
    tiny = float(np.finfo(product.dtype).tiny)

    def operand(shape: tuple[int, int], sign: int) -> Array:
        ordinary, flips, sizes = (noise(next(seeds), _TRIALS, *shape) for _ in range(3))
        # Only a sum whose terms are nearly all negative can be a negative zero.
        signs = np.where(abs(flips) < 1 / n, -sign, sign)
        vanishing = signs * np.where(sizes < -0.5, 0.0, tiny)
        extremes = np.multiply.outer([sign * 0.0, sign * tiny], np.ones(shape))
        return np.concatenate([ordinary, vanishing, extremes]).astype(product.dtype)

    a, b = operand((m, n), -1), operand((n, p), 1)
    return _laid_out(a, product.a_steps), _laid_out(b, product.b_steps)


def _reproduces(order: Order, a: Array, b: Array) -> bool:
    expected = np.matmul(a, b).reshape(len(a), -1)
    for tree, places in order.trees:
        rows, columns = np.divmod(places, b.shape[-1])
        factors = a[:, rows].transpose(2, 0, 1), b[:, :, columns].transpose(1, 0, 2)
        found = evaluate_tree(tree, order, _OnArrays(*factors, order.widens))
        if found.astype(a.dtype).tobytes() != expected[:, places].tobytes():
            return False
    return True


def _candidates(product: Product) -> Iterator[Order]:
    shapes, fusions = _shapes(product), _fusions(product)
    places: defaultdict[Tree, list[int]] = defaultdict(list)
    for place, shape in enumerate(shapes):
        if shape is None:
            return
        places[_with_fusions(shape, fusions[:, :, place].item)].append(place)
    trees = tuple((tree, tuple(each)) for tree, each in places.items())
    yield from (Order(trees, zero) for zero in Zero)
    if product.dtype == np.float32 and not fusions[~np.eye(len(fusions), dtype=bool)].any():
        yield Order(trees, Zero.LAST, widens=True)


@lru_cache(maxsize=256)
def find_order(product: Product) -> Order | None:
    """The order that gives NumPy's bits wherever the result is finite, if one is found."""
    (m, n, p), steps = product.sizes, (*product.a_steps, *product.b_steps)
    if product.dtype.kind != "f":  # integers wrap, so any order serves
        chain: Tree = 0
        for term in range(1, n):
            chain = Sum(chain, term)
        return Order(((chain, tuple(range(m * p))),))
    if min(steps) < 0:
        return None
    with np.errstate(all="ignore"):
        a, b = _trials(product)
        for order in _candidates(product):
            if _reproduces(order, a, b):
                holds = not product.may_mirror or _reproduces(order, a, a.transpose(0, 2, 1))
                return order._replace(holds_if_mirrored=holds)
    return None
