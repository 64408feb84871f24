import enum
from collections.abc import Callable, Container, Generator, Sequence
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, Final, Protocol, Self, TypeAlias, final, overload

from sot_guards import ExprNodeBase, GuardNodeBase, GuardTree
from sot_runtime._native._machine import Exit

class Sentinel(enum.Enum):
    NULL = 1
    RUN_PLAIN = 2
    MISS = 3

NULL: Final = Sentinel.NULL
RUN_PLAIN: Final = Sentinel.RUN_PLAIN
MISS: Final = Sentinel.MISS

SUPPORTED: Final[bool]
SYMBOLS: Final[dict[str, int]]

# code, globals, slots (the locals, then the stack), offset, next_offset, discard
_Frame: TypeAlias = tuple[CodeType, dict[str, Any], list[Any], int, int, int]

def resume(
    frames: Sequence[_Frame],
    error: BaseException | None = None,
    handled: BaseException | None = None,
) -> Any:
    """Finish `frames` (outermost first) in CPython, and empty their slot lists.

    The innermost starts at its offset, or has `error` thrown there. Each caller then gets its
    callee's result (`discard` is 0 to push it, 1 to drop it, 2 to push it and a NULL) and starts
    at `next_offset`, or has the exception thrown at its offset. `handled` is the exception that
    the frames are handling. A malformed frame is a ValueError, and then nothing has changed.
    """

def call_under(
    frames: Sequence[_Frame],
    callee: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    /,
    handled: BaseException | None = None,
) -> Any:
    """Make one call with `frames` as its callers. Locals that it rebinds are written back."""

def call_uncompiled(
    callee: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], /
) -> Any:
    """Make a call during which every compiled function runs plain, on this thread."""

def call_uninterrupted(callee: Callable[..., Any], /, *args: Any) -> Any:
    """Make a call with signals held, as they are for a driver's methods and for `watch`'s `take`.

    Their handlers wait for the user's code, or for `handle_signals`.
    """

def handle_signals() -> None: ...
def set_ticks(microseconds: int, /) -> None:
    """Raise SIGURG for each such period of this thread's work outside compiled functions.

    Install a handler with `signal.signal` first. 0 stops it.
    """

def peek(frame: FrameType, /) -> tuple[FunctionType, list[Any]]:
    """The function and the local slots of a running frame, which `f_locals` would disturb."""

def watch(
    frame: FrameType,
    offsets: Container[int],
    take: Callable[[FrameType, list[Any], int], tuple[list[Any], int, Any, Any]],
    /,
) -> None:
    """When `frame` next starts a line at one of `offsets`, call `take` with its slots and offset.

    The frame is off the stack meanwhile. `take` gives the slots and the offset to go on with, an
    exception to throw or None, and the exception being handled or None. The throw goes to the
    handler of the first offset. Under a debugger, nothing is watched.
    """

def unwatch() -> None: ...
def new_generator(code: CodeType, globals: dict[str, Any], /) -> Generator[Any, Any, Any]:
    """A real generator, for `suspend` or `run_generator` to fill. It is safe to drop unfilled."""

def suspend(
    generator: Generator[Any, Any, Any],
    slots: list[Any],
    offset: int,
    handled: BaseException | None = None,
) -> None:
    """Fill a new generator as suspended at the yield at `offset`, and empty `slots`.

    The stack leaves out the yielded value. At an offset in the prologue it has yet to start.
    """

def run_generator(
    generator: Generator[Any, Any, Any],
    slots: list[Any],
    offset: int,
    error: BaseException | None = None,
    handled: BaseException | None = None,
) -> Any:
    """Fill a new generator, empty `slots`, and act as `send` from `offset` (or throw there)."""

@final
class Site:
    """A position in the user's code, from which calls can seem to come."""

    def __new__(cls, code: CodeType, globals: dict[str, Any], offset: int) -> Self: ...
    @property
    def code(self) -> CodeType: ...
    @property
    def globals(self) -> dict[str, Any]: ...
    @property
    def offset(self) -> int: ...
    def call(self, callee: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any: ...

@final
class Cache:
    """The programs that the chains of a guard tree select."""

    closed: bool
    def __new__(cls, tree: GuardTree) -> Self: ...
    @property
    def tree(self) -> GuardTree: ...
    def add(
        self,
        program: Callable[..., Any] | None,
        chain: list[GuardNodeBase],
        inputs: list[ExprNodeBase],
    ) -> None:
        """Add a chain to the tree, and the program that it selects, in one step."""

    def run(self, slots: list[Any], /) -> Any:
        """Give MISS, RUN_PLAIN, or the result of the program; only the last empties `slots`."""

class _Driver(Protocol):
    def miss(self, slots: list[Any], /) -> Any: ...
    def leave(self, exit: Exit, /) -> Any: ...

@final
class JitFunction:
    """Stands in for a function, whose name, docstring and signature it takes."""

    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., Any]
    _calls: int
    _fallbacks: int
    _plain: bool
    _insists: bool
    def __new__(cls, function: Callable[..., Any], cache: Cache, driver: _Driver) -> Self: ...
    @property
    def _function(self) -> Callable[..., Any]: ...
    @property
    def _driver(self) -> Any: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    @overload
    def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None, /) -> MethodType: ...
