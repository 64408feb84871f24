"""Merging values of unlike classes, as one object that is told apart wherever it is read.

That is slower than a version of the code for each class, so it is the way out when there are too
many versions.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from .contents import stored_kind
from .kinds import alternatives_of, classes_in, either
from .tracer import Tracer
from .values import Const, Opaque, Value, is_none, scalar_type


class Boxing(Enum):
    NEVER = auto()
    # An int that becomes a float mostly stays one. A float that becomes an int will change again.
    IF_UNSETTLED = auto()
    ALWAYS = auto()


def is_undecided(value: Value) -> bool:
    return isinstance(value, Opaque) and bool(value.alternatives)


def _is_simple(value: Value) -> bool:
    is_text = isinstance(value, Opaque) and value.cls is str
    is_text |= isinstance(value, Const) and type(value.value) is str
    return is_text or is_none(value) or scalar_type(value) is not None


def _is_unsettled(values: Sequence[Value]) -> bool:
    """The first value is the one on entering a loop."""
    first, *later = (type_.dtype.kind if (type_ := scalar_type(v)) else None for v in values)
    return is_undecided(values[0]) or (first == "f" and set(later) != {"f"})


def common_form(t: Tracer, values: Sequence[Value], boxing: Boxing) -> Opaque | None:
    """What a parameter for `values` is like, but for its symbol. None if it is not of this form."""
    undecided = [value for value in values if isinstance(value, Opaque) and value.alternatives]
    if len(undecided) < len(values):
        if not all(is_undecided(value) or _is_simple(value) for value in values):
            return None
        if boxing is Boxing.NEVER or (boxing is Boxing.IF_UNSETTLED and not _is_unsettled(values)):
            return None
        forms = {(type_.dtype if (type_ := scalar_type(v)) else is_none(v)) for v in values}
        if not undecided and len(forms) == 1:
            return None
    origins = frozenset().union(*(value.origins for value in undecided))
    kinds = alternatives_of(either(*(stored_kind(t, value) for value in values)))
    return Opaque(t.graph.constant(None, boxed=True), None, origins, kinds)


def admits(t: Tracer, parameter: Opaque, value: Value, boxing: Boxing) -> bool:
    """Whether a parameter of this form need not be widened to take `value`."""
    wider = common_form(t, [parameter, value], boxing)
    if wider is None or wider.origins != parameter.origins:
        return False
    return classes_in(either(*wider.alternatives)) == classes_in(either(*parameter.alternatives))
