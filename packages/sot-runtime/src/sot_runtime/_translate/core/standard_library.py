"""What the translator assumes of Python's standard library."""

import bisect
import cmath
import itertools
import math
import operator
import sys
import threading
from collections import Counter, OrderedDict, deque
from typing import Any

import numpy as np

_PURE_BUILTINS = (
    *(abs, all, any, ascii, bin, bool, chr, complex, divmod, float, format, hex, int, len, list),
    *(max, min, oct, ord, pow, range, repr, round, slice, sorted, str, sum, tuple),
)
# `iconcat` edits a list. So do `iadd` and the like, but their rules keep track of that.
_IMPURE_OPERATORS = frozenset({"attrgetter", "itemgetter", "methodcaller", "call", "iconcat"})
PURE_IDS = frozenset(
    map(
        id,
        [
            *_PURE_BUILTINS,
            *(bisect.bisect_left, bisect.bisect_right, frozenset, hash, set),
            *filter(callable, vars(math).values()),
            *(each for name, each in vars(cmath).items() if callable(each) and name[0] != "_"),
            *(getattr(operator, name) for name in set(operator.__all__) - _IMPURE_OPERATORS),
        ],
    )
)


FACTORIES = (int, float, list, set, bool, str)  # for which a defaultdict runs no other code
CONTAINERS = frozenset({set, frozenset, deque, OrderedDict, Counter})
_TABLES: tuple[dict[Any, Any], ...] = ({}, OrderedDict())
_VIEWS = [view for table in _TABLES for view in (table.keys(), table.values(), table.items())]
_ITERABLES: list[Any] = [*_VIEWS, set(), deque(), [], (), range(0)]
VIEWS: frozenset[type] = frozenset(map(type, _VIEWS))
ITERATORS: frozenset[type] = frozenset(
    {
        *(type(iter(empty)) for empty in _ITERABLES),
        itertools.combinations,
        itertools.combinations_with_replacement,
        itertools.permutations,
        itertools.product,
        np.flatiter,
    }
)
# Compiled code works on these only through calls, and notes nothing of what they hold.
OPAQUE_CLASSES = CONTAINERS | ITERATORS | VIEWS | {threading.local}

_INLINED_MODULES = frozenset({"colorsys", "contextlib", "random"})
_INLINED_NUMPY = ("numpy.polynomial", "numpy.lib._", "numpy.linalg._", "numpy.fft._")
# Their arrays and tables are wrappers, many calls deep, around code that cannot be seen.
_NEVER_INLINED = frozenset({"astropy", "dask", "pandas", "pint", "polars", "xarray"})


# Inlined, their code would see a sharded array as the whole ndarray that it stands for.
_ON_SHARDS = ("sot_runtime.dist", "sot_runtime._dist")


def is_worth_inlining(namespace: dict[str, Any]) -> bool:
    """Most of NumPy's and the standard library's Python code would break at every other call."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package == "numpy":
        return str(namespace["__name__"]).startswith(_INLINED_NUMPY)
    if package in _NEVER_INLINED or str(namespace.get("__name__")).startswith(_ON_SHARDS):
        return False
    installed = str(namespace.get("__file__", "")).startswith(sys.base_prefix)
    return not (installed and package in sys.stdlib_module_names - _INLINED_MODULES)
