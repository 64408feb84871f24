"""Leaving compiled code in the middle of a gradient, which CPython cannot finish."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sot_runtime._differentiated import latest_exit
from sot_runtime._errors import GraphBreakError

if TYPE_CHECKING:
    from sot_runtime._translate import ExitPlan

    from .frames import Frames

__sot_hidden__ = True

_SIDE_EXIT = (
    "compiled code was left here, so there is no gradient. That happens where an exception is "
    "caught, an int passes 64 bits, or a value has a type or a size that was not expected"
)
_SURPRISE = "this gave a value of a new type. The function has run up to here; call it again"
_WAY_ROUND = "Move it out of the differentiated function, or give it a rule with sot.custom_vjp"


class NeedsRehearsal(BaseException):
    """The version just compiled has not run, and is to run where its effects can be undone."""


class Surprised(GraphBreakError):
    """The run has shown a type, with which a new version can get further."""


def give_up(plan: ExitPlan, frames: Frames, error: BaseException | None, is_surprised: bool) -> Any:
    """After a side exit CPython goes on, so that the function's own exception comes first."""
    why = plan.refusal or f"{plan.where}: {_SURPRISE if is_surprised else _SIDE_EXIT}"
    if plan.reason is not None:
        kind, cause = plan.reason.kind, plan.reason.why
        usual = f"{plan.where}: graph break [{kind}] under grad: {cause}. {_WAY_ROUND}"
        why = cause if kind == "gradient" else usual  # that one is of the call, and of no line
    latest_exit.why = why
    if error is None and (is_surprised or plan.refusal or plan.reason):
        error = (Surprised if is_surprised else GraphBreakError)(why)
    try:
        return frames.finish(error)
    finally:
        error = None  # or the traceback and this frame would keep each other alive
