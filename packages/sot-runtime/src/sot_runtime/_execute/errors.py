"""Telling the user why a function does not compile whole."""

import linecache

from sot_runtime._translate import Reason


class GraphBreakError(RuntimeError):
    """A function compiled with `fullgraph=True` would have left compiled code."""

    __module__ = "sot_runtime"


def describe(reason: Reason) -> str:
    heading = f"{reason.filename}:{reason.line} in {reason.function}(): graph break [{reason.kind}]"
    source = linecache.getline(reason.filename, reason.line).strip()
    return "\n".join(
        [heading, *[f"    {source}"] * bool(source), f"  Why: {reason.why} (line {reason.line})."]
    )
