"""Exception instances that are made, and so far held, only by compiled code."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.recipes import builtin_base
from ..core.tracer import Tracer
from ..core.values import FALSE, NONE, Record, Ref, Value, tuple_of

FIELDS = ("args", "__traceback__", "__cause__", "__context__", "__suppress_context__")
# These keep more than their arguments.
_STRUCTURED = (
    *(AttributeError, BaseExceptionGroup, ImportError, NameError, OSError),
    *(SyntaxError, SystemExit, UnicodeError),
)


def is_simple_exception(cls: type) -> bool:
    if not issubclass(cls, BaseException) or issubclass(cls, _STRUCTURED):
        return False
    if issubclass(cls, StopIteration) and cls.__init__ is not StopIteration.__init__:
        return False  # only that sets its `value`
    if any(getattr(cls, name) is not getattr(BaseException, name) for name in FIELDS):
        return False
    return cls.__new__ is builtin_base(cls).__new__


def new_exception(t: Tracer, cls: type, args: Sequence[Value]) -> Ref:
    fields = tuple_of(*args), NONE, NONE, NONE, FALSE
    return t.allocate(Record(cls, dict(zip(FIELDS, fields, strict=True))))


def is_virtual_exception(t: Tracer, ref: Ref) -> bool:
    record = t.record(ref)
    return issubclass(record.cls, BaseException) and record.symbol is None


def set_field(t: Tracer, ref: Ref, name: str, value: Value) -> None:
    t.update(ref, entries={**t.record(ref).entries, name: value})
