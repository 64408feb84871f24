"""`sum` in Python, to be inlined, with the rounding of the CPython that is running.

From 3.12, a run of Python floats is added with Neumaier's compensation. Like the other polyfills,
this really runs when a side exit is taken inside it.
"""

from collections.abc import Iterable
from math import isfinite
from typing import Any

__sot_hidden__ = True

_COMPENSATES_INTS = sum([1.0, 2**60, -(2.0**60)]) == 1.0
_COMPENSATES_COMPLEX = sum([1j, 1e100j, -1e100j]) == 1j
_LONG = 2**63 - 1


def compensated_sum(iterable: Iterable[Any], total: Any) -> Any:
    """CPython goes through ints, then floats, then anything, and never back to an earlier stage."""
    in_ints = type(total) is int and -_LONG - 1 <= total <= _LONG
    in_floats, error = type(total) is float, 0.0
    iterator = iter(iterable)
    for item in iterator:
        is_int = isinstance(item, int)
        if in_floats and (type(item) is float or (is_int and _COMPENSATES_INTS)):
            addend = float(item)
            rounded = total + addend
            if abs(total) >= abs(addend):
                error += (total - rounded) + addend
            else:
                error += (addend - rounded) + total
            total = rounded
        elif in_floats and is_int and -_LONG - 1 <= item <= _LONG:
            total += float(item)
        else:
            if in_floats and error and isfinite(error):
                total += error
            total = total + item
            if _COMPENSATES_COMPLEX and (in_ints or in_floats) and type(total) is complex:
                return sum(iterator, total)  # which is left to CPython
            in_floats = in_ints and type(total) is float
            in_ints = in_ints and is_int and type(total) is int and -_LONG - 1 <= total <= _LONG
    return total + error if in_floats and error and isfinite(error) else total
