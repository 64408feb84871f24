"""The errors that SOT itself raises."""


class GraphBreakError(RuntimeError):
    """A function compiled with `fullgraph=True` would have left compiled code."""

    __module__ = "sot_runtime"


class VerificationError(AssertionError):
    """A function compiled with `verify=True` did not do what the plain one does."""


class GatherLimitError(RuntimeError):
    """An operation needs the whole of a sharded array on every rank, and it is too large."""

    __module__ = "sot_runtime.dist"
