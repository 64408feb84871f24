"""An array of which each rank holds a block, and the views of one."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import as_strided

from sot_infermeta import DistTensor, ProcessMesh, Sharding

from .strides import Ints, Window, c_strides, locate, shape_of, unsplit
from .world import RANK, Array

__sot_hidden__ = True


class Memory(NamedTuple):
    """A whole array in C order, and this rank's block of it, which is empty if it holds none."""

    sharding: Sharding
    block: Array


class Flags:
    """An ndarray's flags, which cannot be set."""

    __slots__ = ("_flags",)

    def __init__(self, array: ShardedArray) -> None:
        byte = np.empty(1, np.uint8)
        self._flags: Any = as_strided(
            byte, array.shape, array.steps, writeable=array._writeable
        ).flags

    def __getattr__(self, name: str) -> Any:
        return getattr(self._flags, name)

    def __getitem__(self, name: str) -> Any:
        return self._flags[name]


def block_shape(sharding: Sharding) -> Ints:
    """A rank that holds nothing has one empty axis more than the array, if that has none."""
    if sharding.is_held_by(RANK):
        return shape_of(sharding.box(RANK))
    return (0,) * max(len(sharding.shape), 1)


def _eager() -> ModuleType:
    from . import eager  # it is written in terms of this module

    return eager


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: ShardedArray, /, *args: Any, **kwargs: Any) -> Any:
        return _eager().call_method(self, name, args, kwargs)

    method.__name__ = name
    return method


class ShardedArray(NDArrayOperatorsMixin, DistTensor):
    """It stands for the whole array, and every rank must do the same with it.

    `shape`, `dtype` and the like are the whole's. `mesh`, `dims_mapping`, `local_shape` and `local`
    tell what this rank holds. Reading any of those takes no communication.
    """

    __slots__ = ("__weakref__", "_found", "_memory", "_window", "_writeable", "base")

    def __init__(
        self,
        memory: Memory,
        window: Window,
        dtype: np.dtype[Any],
        base: ShardedArray | None = None,
        writeable: bool = True,
    ) -> None:
        self._memory, self._window, self.dtype = memory, window, dtype
        self.base, self._writeable = base, writeable
        self._found: tuple[Sharding | None, Array | None] | None = None

    @classmethod
    def _of(cls, sharding: Sharding, block: Array) -> Self:
        """The owner of a fresh block."""
        block, shape, itemsize = np.asarray(block, order="C"), sharding.shape, block.itemsize
        window = Window(0, shape, c_strides(shape, itemsize), itemsize)
        owner = cls(Memory(sharding, block), window, block.dtype)
        owner._found = sharding, block if sharding.is_held_by(RANK) else None
        return owner

    def _view(
        self, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: Any = None
    ) -> ShardedArray:
        """`offset` counts from this array's first element."""
        dtype = self.dtype if dtype is None else dtype
        window = Window(self._window.offset + offset, tuple(shape), tuple(strides), dtype.itemsize)
        return ShardedArray(self._memory, window, dtype, self._owner, self._writeable)

    @property
    def _owner(self) -> ShardedArray:
        return self if self.base is None else self.base

    def _find(self) -> tuple[Sharding | None, Array | None]:
        if self._found is None:
            whole, block = self._memory
            sharding, part = locate(whole, block.itemsize, self._window, RANK)
            local = None
            if part is not None:
                buffer = None if 0 in part.shape else block
                local = np.ndarray(part.shape, self.dtype, buffer, part.offset, part.strides)
            self._found = sharding, local
        return self._found

    @property
    def _is_scattered(self) -> bool:
        """Whether the ranks' parts are not boxes, as after some reshapes. Using it gathers."""
        return self._find()[0] is None

    @property
    def _block(self) -> Array | None:
        return self._find()[1]

    # Where it lies

    @property
    def sharding(self) -> Sharding:  # type: ignore[override]
        return self._find()[0] or unsplit(self.mesh, self.shape)

    @property
    def mesh(self) -> ProcessMesh:
        return self._memory.sharding.mesh

    @property
    def dims_mapping(self) -> Ints:
        return self.sharding.dims_mapping

    @property
    def local_shape(self) -> Ints:
        return block_shape(self.sharding)

    @property
    def local(self) -> Array:
        """A view of this rank's block."""
        if self._is_scattered:
            raise ValueError("no rank holds a whole block of this view: reshard it first")
        view = np.empty(self.local_shape, self.dtype) if self._block is None else self._block.view()
        view.flags.writeable = self._writeable
        return view

    # What an ndarray knows of itself

    @property
    def shape(self) -> Ints:
        return self._window.shape

    @property
    def strides(self) -> Ints:
        return self._window.strides

    @property
    def steps(self) -> Ints:  # type: ignore[override]
        return tuple([stride // self.itemsize for stride in self.strides])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def flags(self) -> Flags:
        return Flags(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"ShardedArray({self.dtype}, shape={self.shape}, {self.sharding})"

    def __deepcopy__(self, memo: dict[int, Any]) -> ShardedArray:
        """Copies of views share memory as the views do."""
        if self.base is None:
            return self._of(self.sharding, self._memory.block.copy())
        base = copy.deepcopy(self.base, memo)
        return ShardedArray(base._memory, self._window, self.dtype, base, self._writeable)

    def __reduce__(self) -> Any:
        raise TypeError("a sharded array cannot be pickled: gather it, or save each rank's .local")

    # What it does outside compiled code

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return _eager().call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _eager().call_function(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an ndarray of a sharded array is always a copy")
        whole = np.asarray(_eager().as_ndarray(self), dtype)
        # `np.asarray` promises the array itself, so a write to what it gives must not be lost.
        whole.flags.writeable = bool(copy) or whole.dtype != self.dtype
        return whole

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__()) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'ShardedArray' object has no attribute {name!r}")
        if callable(getattr(np.ndarray, name)):
            return _forwarded(name).__get__(self)
        return _eager().attribute(self, name)

    real = property(
        lambda self: _eager().attribute(self, "real"),
        lambda self, value: self.real.__setitem__(..., value),
    )
    imag = property(
        lambda self: _eager().attribute(self, "imag"),
        lambda self, value: self.imag.__setitem__(..., value),
    )
    flat = property(
        lambda self: _eager().attribute(self, "flat"),
        lambda self, value: self.flat.__setitem__(slice(None), value),
    )
    __getitem__, __setitem__ = _forwarded("__getitem__"), _forwarded("__setitem__")
    __bool__, __contains__ = _forwarded("__bool__"), _forwarded("__contains__")
    __int__, __float__ = _forwarded("__int__"), _forwarded("__float__")
    __complex__, __copy__ = _forwarded("__complex__"), _forwarded("copy")
    __pow__, __ipow__ = _forwarded("__pow__"), _forwarded("__ipow__")  # NumPy's have short cuts


def is_sharded(value: object) -> bool:
    return type(value) is ShardedArray


def may_overlap(a: Any, b: Any) -> bool:
    if not (is_sharded(a) and is_sharded(b)):
        return not (is_sharded(a) or is_sharded(b)) and np.may_share_memory(a, b)
    (low, high), (start, stop) = a._window.bounds, b._window.bounds
    return bool(a._memory is b._memory and a.size and b.size and low < stop and start < high)


def describe(value: Any, with_value: bool = False) -> str:
    """What the ranks must have in common, in the same words in every process."""
    if is_sharded(value):
        where = hash((value._memory.sharding, value._window)) % 16**12
        return f"a sharded {value.dtype} array of shape {value.shape} (layout {where:012x})"
    if isinstance(value, np.ndarray):
        return f"a {value.dtype} array of shape {value.shape}"
    is_number = isinstance(value, int | float | complex | np.number | np.bool_)
    return repr(value) if is_number and with_value else "a value"
