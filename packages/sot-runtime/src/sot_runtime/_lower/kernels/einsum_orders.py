"""Finding the order in which the installed NumPy's `einsum` sums a few terms.

It is read off the results for inputs made to show it, and is believed only if it then gives NumPy's
bits on other inputs, both short and longer than a buffer.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from .ops import DType
from .sum_trees import SWAMPING, Array, Tree, grown_tree, noise

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_SUBSCRIPTS = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")
_UNNAMED = "01234567"  # labels for the axes of an ellipsis
_LONG = 20_000  # terms in all, which fill NumPy's buffer more than twice
_MAX_UNKNOWN_SIZES = 3
_COMPARED = 64  # results at least


class Contraction(NamedTuple):
    subscripts: str
    inputs: tuple[str, ...]  # each operand's labels
    output: str
    sizes: tuple[tuple[str, int | None], ...]  # of each label; None is any size from 2
    orders: str  # each operand's memory order
    dtype: DType

    @property
    def summed(self) -> str:
        """The terms are numbered in C order over these labels."""
        return "".join(label for label, _ in self.sizes if label not in self.output)


def read_subscripts(text: str, ranks: Sequence[int]) -> tuple[tuple[str, ...], str] | None:
    """The labels of the operands and the result, if they are valid and take no diagonal."""
    if not (match := _SUBSCRIPTS.fullmatch(text.replace(" ", ""))):
        return None
    terms, output = match[1].split(","), match[2]
    if len(terms) != len(ranks):
        return None
    spans = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    unnamed = _UNNAMED[: max(*spans, 0)]
    inputs = [
        term.replace("...", unnamed[len(unnamed) - span :])
        for term, span in zip(terms, spans, strict=True)
    ]
    labels = "".join(inputs)
    if output is None:
        output = "..." + "".join(sorted(x for x in labels if x.isalpha() and labels.count(x) == 1))
    output = output.replace("...", unnamed)
    is_valid = list(map(len, inputs)) == list(ranks) and set(unnamed) <= set(output) <= set(labels)
    repeats = any(len(set(each)) < len(each) for each in (*inputs, output))
    return (tuple(inputs), output) if is_valid and not repeats else None


def _lined_up(array: Array, labels: str, wanted: str) -> Array:
    moved = array.transpose([labels.index(label) for label in wanted if label in labels])
    return moved[tuple(slice(None) if label in labels else None for label in wanted)]


def _laid_out(contraction: Contraction, operands: Sequence[Array]) -> list[Array]:
    orders: Any = contraction.orders
    return [x.astype(contraction.dtype, order) for x, order in zip(operands, orders, strict=True)]


def _shape_of_sum(contraction: Contraction, sizes: Mapping[str, int]) -> Tree | None:
    """Among ones, a huge term and its negative swallow the whole sum in which they meet."""
    inputs, summed = contraction.inputs, contraction.summed
    shape = [sizes[label] for label in summed]
    count = math.prod(shape)
    carrier = next((i for i, labels in enumerate(inputs) if set(summed) <= set(labels)), None)
    if carrier is None:
        return None
    operands = _laid_out(contraction, [np.ones([sizes[x] for x in labels]) for labels in inputs])
    spans = {}
    for pair in itertools.combinations(range(count), 2):
        terms = np.ones(count)
        terms[list(pair)] = SWAMPING, -SWAMPING
        operands[carrier][...] = _lined_up(terms.reshape(shape), summed, inputs[carrier])
        spans[pair] = count - int(np.einsum(contraction.subscripts, *operands).flat[0])
    return grown_tree(range(count), spans)


def _reproduces(contraction: Contraction, tree: Tree, sizes: Mapping[str, int], seed: int) -> bool:
    inputs, summed, output = contraction.inputs, contraction.summed, contraction.output
    values = [noise(seed + i, *(sizes[x] for x in labels)) for i, labels in enumerate(inputs)]
    operands = _laid_out(contraction, values)
    expected = np.einsum(contraction.subscripts, *operands)
    factors = map(_lined_up, operands, inputs, itertools.repeat(summed + output))
    terms = reduce(np.multiply, factors).reshape(-1, *expected.shape)

    def total(tree: Tree) -> Any:
        return terms[tree] if isinstance(tree, int) else total(tree.left) + total(tree.right)

    return bool(expected.flags.c_contiguous and np.array_equal(total(tree), expected))


@lru_cache(maxsize=256)
def find_tree(contraction: Contraction) -> Tree | None:
    """How each element's unfused terms are added, if that is so and the result is in C order."""
    known = {label: size for label, size in contraction.sizes if size is not None}
    unknown = [label for label, size in contraction.sizes if size is None]
    if len(unknown) > _MAX_UNKNOWN_SIZES or math.prod(known.values()) > _LONG:
        return None
    tree = _shape_of_sum(contraction, known | dict.fromkeys(unknown, 2))
    if tree is None:
        return None
    for are_long in itertools.product((False, True), repeat=len(unknown)):
        long = math.ceil((_LONG / math.prod(known.values())) ** (1 / max(sum(are_long), 1))) + 2
        sizes = known | {x: long if each else 2 for x, each in zip(unknown, are_long, strict=True)}
        rounds = -(-_COMPARED // math.prod(sizes[label] for label in contraction.output))
        step = len(contraction.inputs)
        if not all(_reproduces(contraction, tree, sizes, step * i) for i in range(rounds)):
            return None
    return tree
