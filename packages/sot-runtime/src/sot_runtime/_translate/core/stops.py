"""The ways in which the translation of one instruction can stop short."""

from .values import Value


class Break(Exception):
    """The operation must be made by CPython. Compiled code goes on after it."""

    def __init__(self, kind: str, why: str) -> None:
        super().__init__(why)
        self.kind, self.why = kind, why


class Unsupported(Break):
    """CPython must run the rest of the call."""


class Raises(Exception):
    """The program raises here. That is left to CPython, unless the class and arguments are given
    and a handler is in sight."""

    def __init__(self, cls: type[Exception] | None = None, *operands: Value) -> None:
        self.cls, self.operands = cls, operands


class NeedsValue(Exception):
    """Translation goes on from this instruction once a run has produced its operands."""


class Unroll(Exception):
    """The loop at `position` is to be translated again, one trip at a time."""

    def __init__(self, position: tuple[int, ...]) -> None:
        self.position = position


class MeetsShards(Exception):
    """An input is a sharded array, so translation starts again from what all ranks have seen."""


class Restart(Exception):
    """Something was learnt that changes code already translated."""
