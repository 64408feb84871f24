from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np

SYMBOLS: dict[str, int]
POOL_LIMIT: int

def set_threads(count: int) -> None: ...
def get_threads() -> int: ...
def processor_quota(membership: str, mount: str, /) -> int: ...
def borrowed_jobs() -> int: ...
def always_borrow() -> bool:
    """Borrow BLAS's threads even when they sleep, as tests must. False if it has none."""

def add_products(totals: Any, a: Any, b: Any, /) -> None: ...
def gather_plan(itemsize: int, n_indices: int, ndim: int, /) -> Plan: ...
def pooled_bytes() -> int: ...
def huge_pooled_bytes() -> int: ...
def find_loop(ufunc: np.ufunc, typenums: Sequence[int]) -> tuple[int, int] | None: ...
def array_of_numbers(items: list[object], typenum: int, /) -> object: ...
def joined_arrays(
    items: list[object], typenum: int, ndim: int, axis: int, stacks: bool, /
) -> object: ...

class ReductionPlan:
    def __init__(
        self,
        *,
        loop: tuple[int, int],
        slot: int,
        typenum: int,
        slot_typenum: int,
        first_axis: int,
        end_axis: int,
        keepdims: bool,
        gives_array: bool,
        identity: int | None,
        ufunc: str,
        decisive: int | None,
        batch: int,
    ) -> None: ...

class Plan:
    def __init__(
        self,
        *,
        computes: bool,
        ndim: int,
        width: int,
        cost: float,
        foreign: bool,
        rolled: Sequence[int],
        n_stores: int,
        n_scalars: int,
        itemsizes: Sequence[int],
        result_types: Sequence[int],
        order_steps: Sequence[tuple[Sequence[int], int, bool]],
        calls: Sequence[tuple[tuple[int, int], Sequence[int], int]],
        reduction: ReductionPlan | None,
        watched: int,
        interrupts: bool,
        replayer: object,
        compiler: Callable[[bytes], int],
    ) -> None: ...
    @property
    def address(self) -> int: ...

@final
class ShortKernel:
    def __init__(
        self,
        *,
        plan_address: int,
        compiler: Callable[[bytes], int],
        argument_count: int,
        most_elements: int,
        patience: int,
    ) -> None: ...
    @property
    def address(self) -> int: ...

@final
class SmallLinalg:
    def __init__(self, name: str, order: int, fuses: bool, library: tuple[int, int], /) -> None: ...
    def run(self, *operands: object) -> None: ...
    @property
    def loop(self) -> tuple[int, int]: ...

@final
class Program:
    def __init__(
        self,
        address: int,
        constants: Sequence[object],
        n_slots: tuple[int, int],
        n_words: int,
        exits: Sequence[Sequence[tuple[str | int, ...]]],
        keep: object,
    ) -> None: ...
    def __call__(self, *inputs: object) -> Any: ...
    @property
    def keep(self) -> Any: ...

@final
class Exit:
    @property
    def program(self) -> Program: ...
    @property
    def index(self) -> int: ...
    @property
    def values(self) -> list[Any]: ...
    @property
    def error(self) -> BaseException | None: ...
    @error.setter
    def error(self, error: BaseException | None) -> None: ...
