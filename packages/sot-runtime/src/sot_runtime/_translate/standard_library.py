"""What the translator assumes of Python's standard library."""

import math
import operator
import sys
from typing import Any

_PURE_BUILTINS = (
    *(abs, all, any, ascii, bin, bool, chr, complex, divmod, float, format, hex, int, len, list),
    *(max, min, oct, ord, pow, range, repr, round, slice, sorted, str, sum, tuple),
)
_OPERATOR_HELPERS = frozenset({"attrgetter", "itemgetter", "methodcaller", "call"})
PURE_IDS = frozenset(
    map(
        id,
        [
            *_PURE_BUILTINS,
            *filter(callable, vars(math).values()),
            *(getattr(operator, name) for name in set(operator.__all__) - _OPERATOR_HELPERS),
        ],
    )
)


def is_worth_inlining(namespace: dict[str, Any]) -> bool:
    """NumPy's and the standard library's Python code is full of calls that would each break."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package == "numpy":
        return False
    installed = str(namespace.get("__file__", "")).startswith(sys.base_prefix)
    return not (installed and package in sys.stdlib_module_names)
