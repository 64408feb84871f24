"""A row-sparse tensor."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray


class SelectedRows:
    """A tensor of `height` rows, all zero except that `value[i]` is added to row `rows[i]`."""

    __slots__ = ("_height", "_index", "_value")

    def __init__(self, rows: Iterable[SupportsIndex], value: ArrayLike, height: int) -> None:
        is_vector = isinstance(rows, np.ndarray) and rows.ndim == 1 and rows.dtype.kind in "iu"
        index = np.asarray(rows) if is_vector else np.array([*map(operator.index, rows)], object)
        self._value = np.asarray(value)
        self._height = operator.index(height)
        if self._height < 0:
            raise ValueError(f"height must not be negative, got {height}")
        if self._value.shape[:1] != index.shape:
            raise ValueError(
                f"{len(index)} rows are named, but value has shape {self._value.shape}"
            )
        for row in index[(index < 0) | (index >= self._height)]:
            raise IndexError(f"row {row} is out of bounds for height {height}")
        self._index = index.astype(np.int64)

    @property
    def rows(self) -> tuple[int, ...]:
        return tuple(self._index.tolist())

    @property
    def index(self) -> NDArray[np.int64]:
        """`rows` as an array."""
        return self._index

    @property
    def value(self) -> NDArray[Any]:
        return self._value

    @property
    def height(self) -> int:
        return self._height

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the dense tensor."""
        return (self._height, *self._value.shape[1:])

    def to_dense(self) -> NDArray[Any]:
        dense = np.zeros(self.shape, self.dtype)
        np.add.at(dense, self._index, self._value)
        return dense

    def merged(self) -> "SelectedRows":
        """The same tensor with its rows sorted and each named once."""
        rows, positions = np.unique(self._index, return_inverse=True)
        sums = SelectedRows(positions, self._value, len(rows)).to_dense()
        return SelectedRows(rows, sums, self._height)

    def __repr__(self) -> str:
        return f"SelectedRows(rows={self.rows}, value={self._value!r}, height={self._height})"
