"""Run a program in plain Python, as native code and on the reference interpreter, and compare.

The only differences that pass are those that docs/limits.md lists.
"""

import gc
import re
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from observation import Numbers, observe
from two_back_ends import BackEnds

import sot_runtime as sot
from sot_runtime._execute import compiler
from sot_runtime._lower.host.loops import threads
from sot_runtime._translate.arrays.temporaries import REUSED_BYTES

_PRELUDE = compile(
    Path(__file__).with_name("program_prelude.py").read_text(), "<random prelude>", "exec"
)
_CHOOSES_A_ZERO = re.compile(r"max|min|ptp|clip")
_POWER_INTO_AN_ARRAY = re.compile(r"power\(.*out=|\*\*=")
_SHORT_CUT_OF_POWER = re.compile(r" in (sqrt|square|reciprocal)$")
_IS_3_11 = sys.version_info < (3, 12)
_MOST_LINES_INTERPRETED = 500  # longer calls would take more time than all else together


class Verdict(NamedTuple):
    difference: str | None
    calls: int = 0
    raised: int = 0  # of those calls, in plain Python
    side_exits: int = 0  # of those calls, as native code
    compiles: int = 0
    interpreted: int = 0  # of those calls
    is_whole: bool = False  # compiled, with no graph break and no fallback


class _LineCounter:
    """Calls a function, and counts the lines of the program that it runs."""

    def __init__(self, function):
        self._function, self.lines = function, 0

    def _count(self, frame, event, argument):
        self.lines += 1
        return self._count if frame.f_code.co_filename.startswith("<random") else None

    def __call__(self, *args):
        before = sys.gettrace()
        sys.settrace(self._count)
        try:
            return self._function(*args)
        finally:
            sys.settrace(before)


def _same_warnings(want, got, source):
    """One from a NumPy function that is written in Python may name the caller's line, and one from
    a builtin that loops may name our version of it. One from `**` may name `power`."""

    def says_the_same(theirs, ours):
        renamed = _SHORT_CUT_OF_POWER.sub(" in power", theirs[1]) if "**" in source else theirs[1]
        return ours[0] == theirs[0] and ours[1] in (theirs[1], renamed)

    def may_move(theirs, ours):
        return not theirs[2].startswith("<random") or ours[2].endswith("polyfills.py")

    return len(want) == len(got) and all(
        says_the_same(theirs, ours) and (ours[2:] == theirs[2:] or may_move(theirs, ours))
        for theirs, ours in zip(want, got, strict=True)
    )


def _kinds_of_warning(warned):
    """The interpreter warns from its own lines, in the names of its own operations."""
    return {(category, text.partition(" encountered")[0]) for category, text, *_ in warned}


def _without_warnings_of_steps(warned, wanted):
    """Those of a cast or a product, which may be a step of a function that does not warn."""
    kinds, steps = _kinds_of_warning(wanted), (" in cast", " in matmul")
    return [w for w in warned if not w[1].endswith(steps) or _kinds_of_warning([w]) <= kinds]


def _agrees(key, want, got, source, interprets):
    if key == "warned":
        if "byteswap" in source:  # which makes signalling NaNs
            want, got = ([w for w in each if "invalid value" not in w[1]] for each in (want, got))
        same_kinds = _kinds_of_warning(want) == _kinds_of_warning(got)
        return same_kinds if interprets else _same_warnings(want, got, source)
    if key.endswith(" base") and want == "hidden":
        return True
    if isinstance(want, Numbers) and isinstance(got, Numbers) and _CHOOSES_A_ZERO.search(source):
        return want == got or np.array_equal(want.array, got.array, equal_nan=True)
    return want == got


def _may_be_a_reused_temporary(facts, path):
    """NumPy then keeps the temporary's order, which tells only if that is not C's."""
    values, strides = facts.get(f"{path} values"), facts.get(f"{path} strides") or []
    is_large = isinstance(values, Numbers) and values.array.nbytes >= REUSED_BYTES
    return is_large and facts[f"{path} base"] is False and strides != sorted(strides, reverse=True)


def _are_close(want, got):
    if not (isinstance(want, Numbers) and isinstance(got, Numbers)):
        return False
    a, b = want.array, got.array
    is_alike = a.dtype.kind == "f" and (a.dtype, a.shape) == (b.dtype, b.shape)
    return is_alike and np.allclose(a, b, rtol=4 * np.finfo(a.dtype).eps, atol=0, equal_nan=True)


def _difference(want, got, source, interprets):
    has_empty = any(key.endswith(" strides") and fact is None for key, fact in want.items())
    # NumPy then copies a buffer that it has not filled.
    writes_junk = "negative integer powers" in str(want["raised"])
    for key in want | got:
        if writes_junk and key.endswith(" values") and _POWER_INTO_AN_ARRAY.search(source):
            continue
        if key == "raised at" and _IS_3_11 and str(want["raised"]).startswith("UnboundLocalError"):
            continue
        if want["has one element, reversed"] and _are_close(want.get(key), got.get(key)):
            continue
        is_layout = key.startswith("result") and key.endswith(" strides")
        if is_layout and (has_empty or _may_be_a_reused_temporary(want, key.rpartition(" ")[0])):
            continue
        if not _agrees(key, want.get(key), got.get(key), source, interprets):
            side = "interpreted" if interprets else "native"
            return f"{key}:\nplain       {want.get(key)!s:.600}\n{side:11} {got.get(key)!s:.600}"
    return None


def _leaked(arrays):
    if any(array() is not None for array in arrays.values()):
        gc.collect()
    leaked = [path for path, array in arrays.items() if array() is not None]
    return f"native code leaked {', '.join(leaked)}" if leaked else None


def compare(source):
    namespace = {"__name__": "program"}
    exec(_PRELUDE, namespace)
    exec(compile(source, "<random program>", "exec"), namespace)
    calls = len(re.findall(r"^def call_", source, re.MULTILINE))
    difference, raised, side_exits, interpreted = None, 0, 0, 0
    with (
        BackEnds().installed() as back_ends,
        mock.patch.object(compiler, "strict", True),
        mock.patch.object(threads, "EAGERNESS", 1e4),
    ):
        compiled = sot.jit(namespace["f"])
        for call in range(calls):
            plain = _LineCounter(namespace["f"])
            want, _ = observe(plain, namespace, call)
            raised += want["raised"] is not None

            back_ends.interprets, before = False, sot.stats(compiled).side_exits
            got, arrays = observe(compiled, namespace, call)
            has_left = sot.stats(compiled).side_exits > before
            side_exits += has_left
            difference = _difference(want, got, source, False) or _leaked(arrays)

            if not difference and plain.lines <= _MOST_LINES_INTERPRETED:
                back_ends.interprets, before = True, sot.stats(compiled).side_exits
                runs = back_ends.interpreted
                got, _ = observe(compiled, namespace, call)
                # Native code also leaves where only NumPy knows the warnings or the rounding.
                if not has_left or sot.stats(compiled).side_exits > before:
                    interpreted += back_ends.interpreted > runs
                    if has_left:  # perhaps sooner, at a step that the interpreter warns of
                        got["warned"] = _without_warnings_of_steps(got["warned"], want["warned"])
                    difference = _difference(want, got, source, True)
            if difference:
                difference = f"call {call}, {difference}"
                break
    stats = sot.stats(compiled)
    is_whole = stats.compiles > 0 and stats.breaks == stats.fallbacks == 0
    counts = calls, raised, side_exits, stats.compiles, interpreted
    return Verdict(difference, *counts, is_whole)
