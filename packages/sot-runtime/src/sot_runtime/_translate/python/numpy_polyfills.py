"""NumPy's functions that loop in Python or call the user's code, written so that they inline.

As with `polyfills`, these really run when a side exit is taken inside one.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .polyfills import Function, product

__sot_hidden__ = True


def enumerate_elements(array: Any, *ranges: Iterable[int]) -> Iterator[Any]:
    for index in product((), *ranges):
        yield index, array[index]


def _items(vectors: tuple[Any, ...], position: int) -> list[Any]:
    return [vector.item(position) for vector in vectors]


def vectorized(function: Function, dtype: Any, *arrays: Any) -> Any:
    """The arrays are copies in C order, of one shape and not empty."""
    vectors = tuple([array.reshape(-1) for array in arrays])
    if dtype is None:
        first = function(*[vector[0] for vector in vectors])
        if not isinstance(first, (int, float, np.number, np.bool_)):
            outputs = first if isinstance(first, tuple) else (first,)
            codes = "".join([np.asarray(output).dtype.char for output in outputs])
            return np.vectorize(function, codes)(*arrays)
        dtype = np.asarray(first).dtype
    result = np.empty(arrays[0].shape, dtype)
    elements = result.reshape(-1)
    for position in range(len(elements)):
        elements[position] = function(*_items(vectors, position))
    return result


def _after_first(first: Any, function: Function, *arguments: Any) -> Any:
    pending = [first]
    return np.apply_along_axis(
        lambda *given: pending.pop() if pending else function(*given), *arguments
    )


def along_axis(function: Function, axis: int, matrix: Any, *args: Any) -> Any:
    rows = matrix if axis else matrix.T
    first = np.asanyarray(function(rows[0], *args))
    if type(first) is not np.ndarray:
        return _after_first(first, function, axis, matrix, *args)
    result = np.zeros((len(rows), *first.shape), first.dtype)
    result[0] = first
    for position in range(1, len(rows)):
        result[position] = np.asanyarray(function(rows[position], *args))
    return result if axis else np.moveaxis(result, 0, -1)
