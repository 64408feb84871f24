"""All that the back end asks of a GPU. `nvidia.py` has the real thing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from sot_runtime._lower.kernels.ops import DType


class Block(NamedTuple):
    """Device memory, which lasts as long as `owner`."""

    address: int
    size: int
    owner: object


class Strided(NamedTuple):
    """An array in device memory, with strides in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    writeable: bool
    owner: object


class Matrix(NamedTuple):
    """An operand of BLAS, by columns. Both strides count elements."""

    address: int
    transposed: bool
    leading: int
    batch_stride: int


class Product(NamedTuple):
    """`c = a @ b` for each of `batch` matrices, where `a` is m by k and `b` is k by n."""

    dtype: DType
    m: int
    n: int
    k: int
    batch: int
    a: Matrix
    b: Matrix
    c: Matrix


class Driver(Protocol):
    """Work happens in the order in which it is asked for, but perhaps later."""

    def activate(self) -> None:
        """Make this the calling thread's device."""

    def visit(self) -> AbstractContextManager[None]:
        """Likewise, but on leaving the thread gets back the device that it had."""

    def allocate(self, size: int) -> Block:
        """Memory aligned to at least 16 bytes, or a `MemoryError`."""

    def upload(self, target: int, source: int, size: int) -> None:
        """The host's memory may change as soon as this returns."""

    def download(self, target: int, source: int, size: int) -> None:
        """The host's memory is filled when this returns."""

    def copy(self, target: int, source: int, size: int) -> None: ...

    def zero(self, target: int, size: int) -> None: ...

    def launch(self, text: str, blocks: int, words: Sequence[int]) -> None:
        """Run the kernel that has this LLVM text. Each word is an `int` of 64 signed bits."""

    def multiply(self, product: Product) -> None: ...

    def capture(self, issue: Callable[[], None]) -> Callable[[], None]:
        """Note the work that `issue` asks for, and give a function that has it done.

        `issue` may only copy, zero, launch and multiply.
        """

    def synchronize(self) -> None: ...

    def borrow(self, array: object) -> Strided:
        """Another library's array. Later work waits for that library's work on it."""

    def lend(self, array: Strided) -> object:
        """An object that offers the array through DLPack."""
