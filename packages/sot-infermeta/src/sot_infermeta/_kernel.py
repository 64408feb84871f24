"""Kernels, and dispatch among the kernels of one family."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ._attributes import type_name
from ._binding import BoundFunction
from ._context import KernelContext
from ._errors import DuplicateNameError, MissingNameError, SchemaError
from ._layout import DataLayout
from ._meta_fn import check_name
from ._meta_tensor import MetaTensor, ValueKind
from ._place import Backend
from ._schema import Role
from ._selected_rows import SelectedRows

F = TypeVar("F", bound=Callable[..., None])
_LAYOUT_RANK = {DataLayout.ANY: 0, DataLayout.ORDERED: 1, DataLayout.F: 2, DataLayout.C: 3}


@dataclass(frozen=True, slots=True)
class KernelKey:
    """What a kernel accepts, or what a call offers. A kernel's None accepts anything."""

    backend: Backend | None = Backend.CPU
    dtype: np.dtype[Any] | None = None
    layout: DataLayout = DataLayout.ANY
    selected_rows: bool | None = False

    def __post_init__(self) -> None:
        if not isinstance(self.backend, Backend | None):
            raise TypeError(f"backend must be a Backend or None, not {type_name(self.backend)}")
        if not isinstance(self.layout, DataLayout):
            raise TypeError(f"layout must be a DataLayout, not {type_name(self.layout)}")
        if self.dtype is not None:
            object.__setattr__(self, "dtype", np.dtype(self.dtype))

    @staticmethod
    def of(inputs: Iterable[object]) -> "KernelKey":
        """The key of a call, from its values or their types.

        The dtype is the first tensor's, and the layout is true of them all. One tensor on a
        device, or one `SelectedRows`, decides for the call.
        """
        backend, dtype, layout, sparse = Backend.CPU, None, None, False
        for item in inputs:
            if isinstance(item, np.ndarray):
                own = DataLayout.of(item)
            elif isinstance(item, SelectedRows):
                own, sparse = DataLayout.of(item.value), True
            elif isinstance(item, MetaTensor) and item.kind in _TENSOR_KINDS:
                own, sparse = item.layout, sparse or item.kind is ValueKind.SELECTED_ROWS
                if backend is Backend.CPU:
                    backend = item.place.backend
            else:
                continue
            if layout is None:
                dtype, layout = item.dtype, own
            elif not own.implies(layout):
                layout = own if layout.implies(own) else DataLayout.ANY
        return KernelKey(backend, dtype, layout or DataLayout.ANY, sparse)

    def accepts(self, call: "KernelKey") -> bool:
        return (
            self.backend in (None, call.backend)
            and self.selected_rows in (None, call.selected_rows)
            # NumPy reads a None compared with a dtype as float64.
            and (self.dtype is None or (call.dtype is not None and self.dtype == call.dtype))
            and call.layout.implies(self.layout)
        )

    def __str__(self) -> str:
        backend = "any back end" if self.backend is None else self.backend.name
        dtype = "any dtype" if self.dtype is None else self.dtype
        storage = {None: "any storage", False: "dense", True: "SelectedRows"}[self.selected_rows]
        return f"({backend}, {dtype}, layout {self.layout.name}, {storage})"


_TENSOR_KINDS = (ValueKind.ARRAY, ValueKind.SELECTED_ROWS)
DENSE_CPU = KernelKey()


class Kernel(BoundFunction):
    """One implementation of an op, callable with a `KernelContext`."""

    __slots__ = ("key",)

    def __init__(
        self, function: Callable[..., None], name: str | None = None, key: KernelKey = DENSE_CPU
    ) -> None:
        super().__init__(function, name)
        if not isinstance(key, KernelKey):
            raise TypeError(f"key must be a KernelKey, not {type_name(key)}")
        for parameter in self.schema.parameters:
            if parameter.role is Role.CONFIG or MetaTensor in parameter.classes:
                raise SchemaError(f"{self._label(parameter)} belongs in a rule, not a kernel")
        self.key = key

    def __call__(self, context: KernelContext) -> None:
        if not isinstance(context, KernelContext):
            raise TypeError(f"a kernel needs a KernelContext, not {type_name(context)}")
        self._call(context, {})


def _specificity(kernel: Kernel) -> tuple[int, ...]:
    key = kernel.key
    return (
        key.backend is not None,
        key.selected_rows is not None,
        key.dtype is not None,
        _LAYOUT_RANK[key.layout],
    )


class KernelFactory:
    """Families of kernels, each under the prefix that also names its meta rule."""

    def __init__(self) -> None:
        self._families: dict[str, list[Kernel]] = {}

    def contains(self, prefix: str) -> bool:
        return prefix in self._families

    __contains__ = contains

    def insert(self, prefix: str, kernel: Kernel) -> None:
        check_name(prefix)
        if not isinstance(kernel, Kernel):
            raise TypeError(f"expected a Kernel, got {type_name(kernel)}")
        family = self._families.get(prefix, [])
        if any(other.key.accepts(kernel.key) and kernel.key.accepts(other.key) for other in family):
            raise DuplicateNameError(f"{prefix!r} already has a kernel for {kernel.key}")
        self._families[prefix] = sorted([*family, kernel], key=_specificity, reverse=True)

    def register(self, prefix: str, key: KernelKey = DENSE_CPU) -> Callable[[F], F]:
        """`insert` as a decorator, which leaves the function as it is."""
        check_name(prefix)

        def decorate(function: F) -> F:
            self.insert(prefix, Kernel(function, prefix, key))
            return function

        return decorate

    def select(self, prefix: str, key: KernelKey) -> Kernel:
        """The most specific kernel of the family that accepts `key`."""
        family = self._families.get(prefix, ())
        for kernel in family:
            if kernel.key.accepts(key):
                return kernel
        offered = ", ".join(str(kernel.key) for kernel in family) or "none"
        raise MissingNameError(f"{prefix!r} has no kernel for {key}; it has {offered}")
