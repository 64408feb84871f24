"""Writes the end of docs/numpy.md: the table of how each public callable of NumPy is compiled.

Run it after adding a rule: python ci/coverage_table.py
"""

import inspect
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

from sot_runtime._lower.kernels.ops import has_vector_code
from sot_runtime._translate.arrays.elementwise import declared_ufuncs
from sot_runtime._translate.core import library
from sot_runtime._translate.core.registry import FUNCTIONS, METHODS

PAGE = Path(__file__).parent.parent / "docs" / "numpy.md"
VERSION = ".".join(np.__version__.split(".")[:2])
HEADING = "## Every callable of NumPy"
TIERS = GENERATED, LOOP, IN_GRAPH = "Generated", "NumPy's loop", "In the graph"
MODULES = {
    "numpy": np,
    "numpy.linalg": np.linalg,
    "numpy.fft": np.fft,
    "numpy.random": np.random,
    "numpy.lib.stride_tricks": np.lib.stride_tricks,
}
CLASSES = {"numpy.ndarray": np.ndarray, "numpy.random.Generator": np.random.Generator}

# Apart from ufuncs, the rules whose work is done by NumPy's own code.
_OWNERS_OF_LOOPS = ("numpy.linalg", "numpy.fft", "numpy.random", "numpy.random.Generator")
_PRODUCTS = ("convolve", "correlate", "dot", "inner", "matmul", "tensordot", "vdot")
_PLAIN_LINALG = ("cross", "matrix_norm", "matrix_transpose", "norm", "outer", "vector_norm")


def is_generated(ufunc: np.ufunc, code: str) -> bool:
    """Whether kernels have their own code for the ufunc on operands of this dtype."""
    operands = (code, "l") if ufunc is np.ldexp else (code,) * ufunc.nin
    *dtypes, result = ufunc.resolve_dtypes((*map(np.dtype, operands), None))
    return has_vector_code(ufunc.__name__, dtypes, result)


def _rule_tier(owner: str, name: str, function: object) -> str:
    if name == "shuffle":  # its rule only keeps NumPy's call from being a break
        return IN_GRAPH
    if name in _PRODUCTS or (owner in _OWNERS_OF_LOOPS and name not in _PLAIN_LINALG):
        return LOOP
    if not isinstance(function, np.ufunc) or function not in declared_ufuncs():
        return GENERATED
    codes = [code for code in "dl" if any(types[0] == code for types in function.types)]
    if not codes:
        return IN_GRAPH
    return GENERATED if is_generated(function, codes[0]) else LOOP


def function_tier(owner: str, name: str, function: object) -> str | None:
    """A tier, or the reason for a break. None if the function is not accounted for."""
    if id(function) in FUNCTIONS:
        return _rule_tier(owner, name, function)
    return IN_GRAPH if library.is_pure(function) else library.FUNCTION_REASONS.get(name)


def method_tier(owner: str, name: str) -> str | None:
    if (CLASSES[owner], name) in METHODS:
        return _rule_tier(owner, name, None)
    return IN_GRAPH if library.is_pure_method(name) else library.METHOD_REASONS.get(name)


def _public(owner: object) -> list[str]:
    names = getattr(owner, "__all__", None) or dir(owner)
    return sorted({name for name in names if not name.startswith("_")})


def tiers() -> dict[str, dict[str, str | None]]:
    """For each module and class, the tier of each of its public callables."""
    found = {}
    for title, module in MODULES.items():
        members = {name: getattr(module, name) for name in _public(module)}
        found[title] = {
            n: function_tier(title, n, each) for n, each in members.items() if callable(each)
        }
    for title, cls in CLASSES.items():
        names = [name for name in _public(cls) if callable(inspect.getattr_static(cls, name))]
        found[title] = {name: method_tier(title, name) for name in names}
    return found


def _wrapped(label: str, names: list[str]) -> str:
    text = f"- **{label}:** " + ", ".join(f"`{name}`" for name in names)
    return textwrap.fill(text, 100, subsequent_indent="  ") + "\n"


def render() -> str:
    """The page, with all that follows the heading written anew."""
    parts = [PAGE.read_text().partition(HEADING)[0], f"{HEADING} {VERSION}\n"]
    for title, members in tiers().items():
        groups: dict[str | None, list[str]] = defaultdict(list, {tier: [] for tier in TIERS})
        for name, tier in members.items():
            groups[tier].append(name)
        parts.append(f"\n### `{title}`\n\n")
        for tier, names in groups.items():
            label = tier if tier in TIERS else f"Graph break ({tier})"
            parts += [_wrapped(label, names)] if names else []
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render())
