"""The type of a value: everything about it but its contents."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sot_symbolic import DimExpr

from ._layout import DataLayout
from ._place import CPU, Place
from ._selected_rows import SelectedRows
from ._sharding import DistTensor, Sharding

MAX_RANK = 64  # NumPy's own limit
INT64_RANGE = range(-(2**63), 2**63)
PYTHON_DTYPES: dict[type, np.dtype[Any]] = {
    bool: np.dtype(np.bool_),
    int: np.dtype(np.int64),
    float: np.dtype(np.float64),
}


class ValueKind(enum.Enum):
    ARRAY = "array"
    NUMPY_SCALAR = "numpy_scalar"
    PYTHON_SCALAR = "python_scalar"  # a bool, int or float, which NumPy types weakly
    OBJECT = "object"
    SELECTED_ROWS = "selected_rows"


@dataclass(frozen=True, slots=True)
class MetaConfig:
    """While `is_runtime` is false, a rule may skip the checks that need an unknown size."""

    is_runtime: bool = False


@dataclass(frozen=True, slots=True, init=False, eq=False, repr=False)
class MetaTensor:
    """An immutable type, compared by value. `value` is what is known of a Python int.

    An array with a `sharding` is spread over processes. Its shape and layout are the whole's.
    """

    dtype: np.dtype[Any]
    shape: tuple[DimExpr, ...]
    layout: DataLayout
    place: Place
    kind: ValueKind
    value: DimExpr | None
    sharding: Sharding | None

    def __init__(
        self,
        dtype: DTypeLike,
        shape: Iterable[int | DimExpr] = (),
        layout: DataLayout = DataLayout.C,
        place: Place = CPU,
        kind: ValueKind = ValueKind.ARRAY,
        value: int | DimExpr | None = None,
        sharding: Sharding | None = None,
    ) -> None:
        initialize = object.__setattr__
        initialize(self, "dtype", np.dtype(dtype))
        initialize(self, "shape", tuple(map(DimExpr.of, shape)))
        initialize(self, "layout", layout)
        initialize(self, "place", place)
        initialize(self, "kind", kind)
        initialize(self, "value", None if value is None else DimExpr.of(value))
        initialize(self, "sharding", sharding)
        self._validate()

    def _validate(self) -> None:
        for field, expected in (
            (self.layout, DataLayout),
            (self.place, Place),
            (self.kind, ValueKind),
        ):
            if not isinstance(field, expected):
                raise TypeError(f"expected a {expected.__name__}, got {type(field).__name__}")
        if self.shape:
            if self.kind is not ValueKind.ARRAY and self.kind is not ValueKind.SELECTED_ROWS:
                raise ValueError(f"a value of kind {self.kind.name} has no axes")
            if len(self.shape) > MAX_RANK:
                raise ValueError(f"at most {MAX_RANK} axes are supported, got {len(self.shape)}")
            for size in self.shape:
                if (size.constant or 0) < 0:
                    raise ValueError(f"negative dimensions are not allowed, got {size}")
        is_python = self.kind is ValueKind.PYTHON_SCALAR
        if is_python and self.dtype not in PYTHON_DTYPES.values():
            raise ValueError(f"a Python scalar is bool, int64 or float64, not {self.dtype}")
        if self.kind is ValueKind.OBJECT and self.dtype.kind != "O":
            raise ValueError(f"an OBJECT has dtype object, not {self.dtype}")
        if self.value is not None and not (is_python and self.dtype.kind == "i"):
            raise ValueError("only a Python int has a value")
        if self.sharding is not None and (
            self.kind is not ValueKind.ARRAY or len(self.sharding.shape) != len(self.shape)
        ):
            raise ValueError("only an array has a sharding, with an entry for each of its axes")

    @staticmethod
    def of(value: object) -> "MetaTensor":
        """The exact type of a real value. Subclasses and ints past 64 bits are OBJECTs."""
        if type(value) is np.ndarray:
            return MetaTensor(value.dtype, value.shape, DataLayout.of(value))
        if type(value) is int:
            return python_int(value) if value in INT64_RANGE else OBJECT
        if type(value) is float:
            return FLOAT
        if type(value) is bool:
            return BOOL
        if isinstance(value, np.generic) and type(value) is value.dtype.type:
            return MetaTensor(value.dtype, kind=ValueKind.NUMPY_SCALAR)
        if isinstance(value, SelectedRows):
            layout = DataLayout.of(value.value)
            return MetaTensor(value.dtype, value.shape, layout, kind=ValueKind.SELECTED_ROWS)
        if isinstance(value, DistTensor):
            return MetaTensor(value.dtype, value.shape, value.layout, sharding=value.sharding)
        return OBJECT

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def replace(self, **changes: Any) -> "MetaTensor":
        fields: dict[str, Any] = {
            "dtype": self.dtype,
            "shape": self.shape,
            "layout": self.layout,
            "place": self.place,
            "kind": self.kind,
            "value": self.value,
            "sharding": self.sharding,
        }
        return MetaTensor(**(fields | changes))

    def describes(self, value: object) -> bool:
        """Whether `value` has this exact kind, dtype and rank, layout claim and constant sizes.

        A type with no sharding describes an array wherever its elements lie.
        """
        if self.kind is ValueKind.OBJECT:
            return True
        actual = MetaTensor.of(value)
        if (actual.kind, actual.place, actual.ndim) != (self.kind, self.place, self.ndim):
            return False
        if actual.dtype != self.dtype or actual.dtype.char != self.dtype.char:
            return False
        for declared, size in zip(self.shape, actual.shape, strict=True):
            if declared.constant is not None and declared != size:
                return False
        if self.sharding not in (None, actual.sharding):
            return False
        if isinstance(value, DistTensor):
            return value.has_layout(self.layout)
        stored = value.value if isinstance(value, SelectedRows) else value
        return not isinstance(stored, np.ndarray) or self.layout.holds_for(stored)

    def _key(self) -> tuple[object, ...]:
        # NumPy calls `long` and `long long` equal, yet their scalars are of different classes.
        dtype, where = self.dtype, (self.place, self.sharding)
        return (dtype.char, dtype, self.shape, self.layout, where, self.kind, self.value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MetaTensor):
            return NotImplemented
        return self is other or self._key() == other._key()

    def __hash__(self) -> int:
        return hash((self.dtype, self.shape, self.value))

    def __repr__(self) -> str:
        parts = [str(self.dtype)]
        if self.kind in (ValueKind.ARRAY, ValueKind.SELECTED_ROWS):
            parts += [f"[{', '.join(map(str, self.shape))}]", self.layout.name]
        if self.kind is not ValueKind.ARRAY:
            parts.append(self.kind.name)
        if self.place != CPU:
            parts.append(str(self.place))
        if self.value is not None:
            parts.append(f"value={self.value}")
        if self.sharding is not None:
            parts.append(str(self.sharding))
        return f"MetaTensor({', '.join(parts)})"


BOOL = MetaTensor(np.bool_, kind=ValueKind.PYTHON_SCALAR)
INT = MetaTensor(np.int64, kind=ValueKind.PYTHON_SCALAR)
FLOAT = MetaTensor(np.float64, kind=ValueKind.PYTHON_SCALAR)
OBJECT = MetaTensor(object, kind=ValueKind.OBJECT)


def python_int(value: int | DimExpr | None) -> MetaTensor:
    if value is None:
        return INT
    return MetaTensor(INT.dtype, kind=ValueKind.PYTHON_SCALAR, value=value)
