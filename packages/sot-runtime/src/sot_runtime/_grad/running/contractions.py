"""Call rules for `einsum` and the products that are cases of it."""

from __future__ import annotations

import operator
import string
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .shadows import Array, summed_to
from .table import NotCovered, pulls_back


@lru_cache(maxsize=256)
def _explicit(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with letters for the axes of an ellipsis."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = given.split(",")
    spans = [rank - len(x) + 3 if "..." in x else 0 for x, rank in zip(inputs, ranks, strict=True)]
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)[: max(spans)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    filled = [x.replace("...", spare[len(spare) - n :]) for x, n in zip(inputs, spans, strict=True)]
    return filled, output.replace("...", spare)


def _einsum_operand(
    g: Any, inputs: list[str], output: str, operands: Sequence[Any], index: int
) -> Array:
    own, shape = inputs[index], np.shape(operands[index])
    others = [
        (x, np.conj(a)) for i, (x, a) in enumerate(zip(inputs, operands, strict=True)) if i != index
    ]
    labels = [output, *(x for x, _ in others)]
    distinct = "".join(dict.fromkeys(own))
    kept = "".join(c for c in distinct if c in "".join(labels))
    is_large = np.size(g) * np.size(operands[index]) > 1 << 16
    total = np.einsum(f"{','.join(labels)}->{kept}", g, *(a for _, a in others), optimize=is_large)
    total = np.expand_dims(total, [i for i, c in enumerate(distinct) if c not in kept])
    result = np.zeros(shape, total.dtype)
    target = np.einsum(f"{own}->{distinct}", result) if own else result  # a view of the diagonals
    target[...] = summed_to(total, target)
    return result


@pulls_back(np.einsum, is_fresh=False)  # with one operand it may give a view
def _einsum(
    g: Any, y: Any, subscripts: Any, *operands: Any, optimize: Any = False, dtype: Any = None
) -> Sequence[Any]:
    if not isinstance(subscripts, str):
        raise NotCovered
    inputs, output = _explicit(subscripts, tuple(map(np.ndim, operands)))
    each = partial(_einsum_operand, g, inputs, output, operands)
    return [None, *(partial(each, index) for index in range(len(operands)))]


@pulls_back(np.tensordot)
def _tensordot(g: Any, y: Any, a: Any, b: Any, axes: Any = 2) -> Sequence[Any]:
    left, right = (
        list(string.ascii_lowercase[: np.ndim(a)]),
        list(string.ascii_uppercase[: np.ndim(b)]),
    )
    ours, theirs = map(np.atleast_1d, axes) if np.iterable(axes) else (range(-axes, 0), range(axes))
    for i, j in zip(ours, theirs, strict=True):
        right[j] = left[i]
    output = "".join(c for c in (*left, *right) if (c in left) != (c in right))
    return _einsum(g, y, f"{''.join(left)},{''.join(right)}->{output}", a, b)[1:]


@pulls_back(np.dot, "dot")
def _dot(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    return _tensordot(g, y, a, b, (-1, -min(np.ndim(b), 2)) if np.ndim(a) and np.ndim(b) else 0)


@pulls_back(np.inner)
def _inner(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    return _tensordot(g, y, a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


@pulls_back(np.outer)
def _outer(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    return (g @ np.ravel(b).conj()).reshape(np.shape(a)), (np.ravel(a).conj() @ g).reshape(
        np.shape(b)
    )


@pulls_back(np.vdot)
def _vdot(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    return np.conj(g) * np.reshape(b, np.shape(a)), g * np.reshape(a, np.shape(b))


@pulls_back(np.vecdot, np.linalg.vecdot)
def _vecdot(g: Any, y: Any, x1: Any, x2: Any) -> Sequence[Any]:
    return np.conj(g)[..., None] * x2, np.asarray(g)[..., None] * x1


@pulls_back(np.matmul, operator.matmul)
def _matmul(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    left, right = np.ndim(a) > 1, np.ndim(b) > 1
    subscripts = f"{'...i' * left}j,{'...' * right}j{'k' * right}->...{'i' * left}{'k' * right}"
    return _einsum(g, y, subscripts, a, b)[1:]


@pulls_back(np.linalg.multi_dot)
def _multi_dot(g: Any, y: Any, arrays: Any) -> Sequence[Any]:
    labels = [string.ascii_letters[i : i + 2] for i in range(len(arrays))]
    labels[0], labels[-1] = labels[0][-np.ndim(arrays[0]) :], labels[-1][: np.ndim(arrays[-1])]
    return [[each() for each in _einsum(g, y, ",".join(labels), *arrays)[1:]]]


@pulls_back(np.cross, np.linalg.cross)
def _cross(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    if np.shape(a)[-1] != 3 or np.shape(b)[-1] != 3:
        raise NotCovered
    return np.cross(np.conj(b), g), np.cross(g, np.conj(a))


@pulls_back(np.trace, "trace")
def _trace(g: Any, y: Any, a: Any, offset: int = 0) -> Sequence[Any]:
    return [np.multiply.outer(np.eye(len(a), len(a[0]), offset), g)]


@pulls_back(np.kron)
def _kron(g: Any, y: Any, a: Any, b: Any) -> Sequence[Any]:
    if np.ndim(a) != np.ndim(b):
        raise NotCovered
    rank, sizes = np.ndim(a), np.ravel([np.shape(a), np.shape(b)], "F")
    blocks = g.reshape(sizes).transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2))
    return _outer(blocks.reshape(np.size(a), np.size(b)), y, a, b)
