"""Writes docs/numpy.md, the table of how each public callable of NumPy is compiled.

Run it after adding a rule: python ci/coverage_table.py
"""

import inspect
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

from sot_runtime._translate.core import library
from sot_runtime._translate.core.registry import FUNCTIONS, METHODS

PAGE = Path(__file__).parent.parent / "docs" / "numpy.md"
VERSION = f"NumPy {'.'.join(np.__version__.split('.')[:2])}"
NATIVE, IN_GRAPH = "Native", "In the graph"
MODULES = {
    "numpy": np,
    "numpy.linalg": np.linalg,
    "numpy.fft": np.fft,
    "numpy.random": np.random,
    "numpy.lib.stride_tricks": np.lib.stride_tricks,
}
CLASSES = {"numpy.ndarray": np.ndarray, "numpy.random.Generator": np.random.Generator}

INTRODUCTION = f"""\
# NumPy coverage

Each public callable of {VERSION} is compiled in one of three ways.

- **{NATIVE}.** The compiler has a rule for it. The call becomes generated code, or a direct call of
  a native routine, of one of NumPy's inner loops or of one of its random samplers. Arguments that
  the rule does not handle (an unusual keyword, dtype or layout) move the call one tier down.
- **{IN_GRAPH}.** Compiled code calls NumPy's own function and goes on. This costs what the call
  costs in Python, and nothing fuses across it, but it is not a graph break.
- **Graph break.** CPython makes the call, for the reason given, and compiled code resumes after it.

Operators and subscripts are not listed: slices, integer arrays and masks are all native.

This page is written by `ci/coverage_table.py` from the compiler's own tables.
"""


def function_tier(name: str, function: object) -> str | None:
    """A tier, or the reason for a break. None if the function is not accounted for."""
    if id(function) in FUNCTIONS:
        return NATIVE
    return IN_GRAPH if library.is_pure(function) else library.FUNCTION_REASONS.get(name)


def method_tier(cls: type, name: str) -> str | None:
    if (cls, name) in METHODS:
        return NATIVE
    return IN_GRAPH if library.is_pure_method(name) else library.METHOD_REASONS.get(name)


def _public(owner: object) -> list[str]:
    names = getattr(owner, "__all__", None) or dir(owner)
    return sorted({name for name in names if not name.startswith("_")})


def tiers() -> dict[str, dict[str, str | None]]:
    """For each module and class, the tier of each of its public callables."""
    found = {}
    for title, module in MODULES.items():
        members = {name: getattr(module, name) for name in _public(module)}
        found[title] = {n: function_tier(n, each) for n, each in members.items() if callable(each)}
    for title, cls in CLASSES.items():
        names = [name for name in _public(cls) if callable(inspect.getattr_static(cls, name))]
        found[title] = {name: method_tier(cls, name) for name in names}
    return found


def _wrapped(label: str, names: list[str]) -> str:
    text = f"- **{label}:** " + ", ".join(f"`{name}`" for name in names)
    return textwrap.fill(text, 100, subsequent_indent="  ") + "\n"


def render() -> str:
    parts = [INTRODUCTION]
    for title, members in tiers().items():
        groups: dict[str | None, list[str]] = defaultdict(list, {NATIVE: [], IN_GRAPH: []})
        for name, tier in members.items():
            # A shuffle's rule only keeps NumPy's call from being a break.
            groups[IN_GRAPH if name == "shuffle" else tier].append(name)
        parts.append(f"\n## `{title}`\n\n")
        for tier, names in groups.items():
            label = tier if tier in (NATIVE, IN_GRAPH) else f"Graph break ({tier})"
            parts += [_wrapped(label, names)] if names else []
    return "".join(parts)


if __name__ == "__main__":
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(render())
