"""Ops that choose, check, pause, or hand a result to the caller."""

from typing import Any

import numpy as np

from .._context import Out
from .._errors import Refused
from .._meta_tensor import MetaTensor
from .._op import Effect, OpCategory, declare
from .._schema import Value
from .._selected_rows import SelectedRows
from .operands import ANYWHERE, Array, require_array, require_bool, require_scalar

OTHER = OpCategory.OTHER


@declare("choose", OpCategory.SCALAR)
def choose(cond: MetaTensor, a: MetaTensor, b: MetaTensor, out: Out[MetaTensor]) -> None:
    require_bool(cond, "cond")
    require_scalar(a, "a")
    if a.kind is not b.kind or a.dtype != b.dtype:
        raise TypeError(f"choose needs two scalars of one type, not {a} and {b}")
    out.set(a if a.value == b.value else a.replace(value=None))


@choose.kernel()
def _choose(cond: Value, a: Value, b: Value, out: Out[Any]) -> None:
    out.set(a if cond else b)


@declare("check", OTHER, Effect.EXITS)
def check(cond: MetaTensor) -> None:
    require_bool(cond, "cond")


@check.kernel()
def _check(cond: Value) -> None:
    if not cond:
        raise Refused("a check failed")


@declare("check_disjoint", OTHER, Effect.EXITS)
def check_disjoint(a: MetaTensor, b: MetaTensor) -> None:
    require_array(a, "a")
    require_array(b, "b")


@check_disjoint.kernel()
def _check_disjoint(a: Array, b: Array) -> None:
    if np.may_share_memory(a, b):
        raise Refused("the arrays may share memory")


@declare("poll", OTHER, Effect.EXITS)
def poll(revalidate: bool = False) -> None:
    """A point at which native code lets signal handlers and other threads run."""


@poll.kernel()
def _poll() -> None:
    """A kernel written in Python is interrupted without being asked."""


@declare("enter_error_state", OTHER, Effect.OPAQUE)
def enter_error_state(ignored: int, watched: int, interrupts: bool) -> None:
    """Marks where an `np.errstate` block has been entered. The masks are the flags that it sets."""


@declare("exit_error_state", OTHER, Effect.OPAQUE)
def exit_error_state() -> None:
    """Marks where the innermost such block has been left."""


@enter_error_state.kernel()
@exit_error_state.kernel()
def _error_state() -> None:
    """A kernel written with NumPy follows the real state."""


@declare("fetch", OTHER, Effect.OPAQUE)
def fetch(x: MetaTensor, col: int, out: Out[MetaTensor]) -> None:
    """`build_phi_context` points `out` at column `col` of the scope's fetch list."""
    if col < 0:
        raise ValueError(f"fetch: col must not be negative, got {col}")
    out.set(x)


@fetch.kernel(ANYWHERE)
def _fetch(x: Value, out: Out[Any]) -> None:
    # A copy, so that a later write in place does not change what was fetched.
    if isinstance(x, SelectedRows):
        out.set(SelectedRows(x.rows, x.value.copy("K"), x.height))
    else:
        out.set(x.copy("K") if isinstance(x, np.ndarray) else x)
