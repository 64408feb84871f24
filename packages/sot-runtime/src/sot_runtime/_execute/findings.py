"""Breaks and recompiles in the user's terms: where, why, what it costs and what to try."""

from __future__ import annotations

import linecache
import textwrap
from typing import TYPE_CHECKING, NamedTuple

from sot_runtime._where import Where

if TYPE_CHECKING:
    from sot_runtime._translate import ExitPlan, Miss

_TO_A_NUMERIC_DTYPE = (
    "give the array a numeric dtype where it is made, or convert it once with .astype(float); "
    "write np.nan for None"
)
BREAK_FIXES = {
    "call-depth": "decorate a function further in",
    "context-manager": "put the `with` around the call of the compiled function",
    "coroutine": "decorate the synchronous functions that it calls",
    "dict-resized": "iterate over list(d)",
    "finaliser": "drop the object outside the compiled function",
    "generator": "exhaust the generator, or move its clean-up to the caller",
    "gradient": "nothing: the gradient is compiled on its own",
    "import": "import at the top of the file",
    "large-dict": "pass only the entries that are needed",
    "namespace": "define the function in a module",
    "object-array": _TO_A_NUMERIC_DTYPE,
    "opaque-attribute": "read the attribute once, before the loop",
    "opaque-call": (
        "move the call out of the loop: collect the values in an array or a list, and use them "
        "afterwards. Or make the call rarely, as in one trip of a thousand"
    ),
    "opaque-iterator": "loop over an array, a list or a range, or make the generator inside",
    "opaque-operand": "convert the operand to a numeric array first: np.asarray(x, dtype=float)",
    "opaque-truth": "pass a bool",
    "pattern": "use `if` in place of `match`",
    "recursion": "write a loop in place of the recursion",
    "run-time-key": "use an array, or do this outside the compiled function",
    "too-large": "loop over arrays or ranges, not over lists or dicts of unlike things",
    "too-many-types": "give each variable one type on all branches",
    "unpacking": "pass a tuple or a dict",
    "unstable-loop": "give each variable its final dtype and rank before the loop",
    "unsupported-code": "move that statement out of the compiled function",
}
DRAW_FROM_NUMPY = "draw from rng = np.random.default_rng(), whose methods are compiled"
_MOVE_OUT = "move this out of the compiled function"

# For each aspect of a value that a guard can check: how to name it, and what to try.
_ASPECTS = {
    "class": ("the type of {}", "give {} one type on every call, as by float(x) or np.asarray(x)"),
    "code": ("the function {}", "call one function, and pass what varies as its arguments"),
    "dtype": ("the dtype of {}", "convert {} to one dtype before the call, with .astype()"),
    "keys": ("the keys of {}", "give {} the same keys on every call, or pass arrays"),
    "grad-mode": ("whether gradients are enabled", "nothing: there are only two modes"),
    "layer": ("the layer {}, or its mode,", "nothing: each mode compiles once"),
    "layout": ("the memory layout of {}", "apply np.ascontiguousarray to {} before the call"),
    "length": ("the length of {}", "pass an array in place of {}: its length is free to change"),
    "shape": ("the shape of {}", "keep one rank for {}; a size that has changed once is then free"),
    "sharding": ("the sharding of {}", "reshard {} to one mesh and mapping before the call"),
    "sharing": ("whether {} are one object", "pass the same objects, or separate ones, each time"),
    "value": (
        "{}",
        "keep {} the same, or look up what it selects outside the function and pass that in",
    ),
}
_ANY_ASPECT = "{}", "keep {} the same from call to call, or pass what it holds as an array"


def printable(text: str) -> str:
    """Control characters in the user's source or values must not reach a terminal."""
    return "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in text)


def source_line(filename: str, line: int) -> str:
    return linecache.getline(filename, line).rstrip()


class Finding(NamedTuple):
    title: str
    where: Where
    why: str
    cost: str = ""
    fix: str = ""

    @property
    def quote(self) -> list[str]:
        """The line, and under it carets if only a part of it is meant."""
        line = source_line(self.where.code.co_filename, self.where.line)
        shown = line.lstrip()
        lines = [printable(shown.replace("\t", " "))] * bool(shown)
        if shown and (columns := self.where.columns):
            start, stop = (len(line.encode()[:at].decode(errors="ignore")) for at in columns)
            if 0 < stop - start < len(shown):
                lines.append(" " * (start - len(line) + len(shown)) + "^" * (stop - start))
        return lines

    @property
    def paragraphs(self) -> list[tuple[str, str]]:
        labelled = {"Why": self.why, "Cost": self.cost, "Try": self.fix}
        return [(label, f"{printable(text)}.") for label, text in labelled.items() if text]

    def __str__(self) -> str:
        lines = [printable(f"{self.where}: {self.title}"), *(f"    {each}" for each in self.quote)]
        for label, text in self.paragraphs:
            start = f"  {label + ':':<6}"
            lines += textwrap.wrap(text, 100, initial_indent=start, subsequent_indent=" " * 8)
        return "\n".join(lines)


def of_break(plan: ExitPlan, cost: str = "", object_array: str | None = None) -> Finding:
    """`object_array` names an operand that a run found to be one."""
    assert plan.reason is not None
    kind, why, where = plan.reason.kind, plan.reason.why, plan.where
    if object_array:
        kind = "object-array"
        why = f"{object_array} has dtype=object, so its elements are Python objects"
    fix = BREAK_FIXES.get(kind, _MOVE_OUT)
    if kind == "opaque-call" and "Random." in why:
        fix = DRAW_FROM_NUMPY
    elif kind == "opaque-call" and plan.loop is None:
        fix = "nothing, unless the function is called very often; then make this call outside it"
    return Finding(f"graph break [{kind}]", where, why, cost, fix)


def of_recompile(miss: Miss | None, start: Where, cost: str = "") -> Finding:
    """With no miss, it was the last guard that failed: the one on how float errors are handled."""
    if miss is None:
        why = "np.errstate, or a warnings filter on RuntimeWarning, has changed"
        return Finding("recompile", start, why, cost, "set them once, before the first call")
    subject, fix = (text.format(miss.subject) for text in _ASPECTS.get(miss.aspect, _ANY_ASPECT))
    change = f"was {miss.was} and is now {miss.now}" if miss.was != miss.now else "has changed"
    return Finding(
        f"recompile [{miss.aspect}]", miss.where or start, f"{subject} {change}", cost, fix
    )
