"""Time each program in workloads/ plain and compiled, and print a Markdown table.

A workload has `KIND`, `inputs(rng, scale)` and `run(*args)`. Each is measured in a new process, so
that its first call pays for everything. The two sides are timed in turn on equal, fresh inputs.
"""

import argparse
import copy
import dataclasses
import importlib.util
import math
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import sot_runtime as sot

WORKLOADS = {path.stem: path for path in sorted(Path(__file__).parent.glob("workloads/*.py"))}


@dataclasses.dataclass
class Row:
    kind: str
    plain: float
    compiled: float
    first_call: float
    breaks: int
    fallbacks: int
    difference: float


def load(name):
    spec = importlib.util.spec_from_file_location(name, WORKLOADS[name])
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def difference(want, got):
    """The largest error relative to its array, or infinity if more than rounding differs."""
    if type(want).__name__ != type(got).__name__:
        return math.inf
    if isinstance(want, dict):
        return difference(list(want.items()), list(got.items()))
    if isinstance(want, list | tuple):
        return max(map(difference, want, got), default=0.0) if len(want) == len(got) else math.inf
    if isinstance(want, np.random.Generator):
        return difference(want.bit_generator.state, got.bit_generator.state)
    if hasattr(want, "__dict__"):
        return difference(vars(want), vars(got))
    a, b = np.asarray(want), np.asarray(got)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return math.inf
    inexact = a.dtype.kind in "fc"
    if np.array_equal(a, b, equal_nan=inexact):
        return 0.0
    if not (inexact and np.isfinite(a).all() and np.isfinite(b).all() and a.any()):
        return math.inf
    return float(np.abs(a - b).max() / np.abs(a).max())


def timed(function, args):
    args = copy.deepcopy(args)
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, (result, args)


def measure(name, scale, runs, fullgraph):
    module = load(name)
    compiled = sot.jit(module.run, fullgraph=fullgraph)
    args, other_args = (module.inputs(np.random.default_rng(seed), scale) for seed in (0, 1))
    first_call, _ = timed(compiled, args)
    worst = difference(timed(module.run, other_args)[1], timed(compiled, other_args)[1])
    plain_times, compiled_times = [], []
    for _ in range(runs):
        before = sot.stats(compiled)
        (plain, want), (fast, got) = timed(module.run, args), timed(compiled, args)
        plain_times.append(plain)
        compiled_times.append(fast)
        worst = max(worst, difference(want, got))
    after = sot.stats(compiled)
    counts = after.breaks - before.breaks, after.fallbacks - before.fallbacks
    return Row(module.KIND, min(plain_times), min(compiled_times), first_call, *counts, worst)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help="by default, all of them")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the amount of work")
    parser.add_argument("--runs", type=int, default=7, help="each time is the least of this many")
    parser.add_argument("--fullgraph", action="store_true", help="a graph break is a failure")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in WORKLOADS]:
        parser.error(f"no program is named {unknown[0]!r}; there are {', '.join(WORKLOADS)}")
    if options.runs < 1 or not options.scale > 0:
        parser.error("--runs and --scale must be positive")
    return options


def main():
    options = parse_options()
    names, ratios, first_calls = options.names or list(WORKLOADS), [], []
    print(
        "| Program | Kind | Plain, ms | Compiled, ms | Ratio | First call, s "
        "| Breaks | Fallbacks | Results |\n|---|---|--:|--:|--:|--:|--:|--:|---|"
    )
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            job = process.submit(measure, name, options.scale, options.runs, options.fullgraph)
            if error := job.exception():
                print(f"| `{name}` |{' |' * 7} FAILED: {type(error).__name__} |", flush=True)
                print(error, file=sys.stderr)
                continue
        row = job.result()
        verdict = f"DIFFER by {row.difference:.0e}" if row.difference else "equal"
        print(
            f"| `{name}` | {row.kind} | {row.plain * 1e3:.1f} | {row.compiled * 1e3:.2f} "
            f"| {row.plain / row.compiled:.1f}x | {row.first_call:.2f} "
            f"| {row.breaks} | {row.fallbacks} | {verdict} |",
            flush=True,
        )
        if not row.difference:
            ratios.append(row.plain / row.compiled)
            first_calls.append(row.first_call)
    print(f"\n{len(ratios)} of {len(names)} programs give equal results.")
    if ratios:
        print(
            f"Among them, the geometric mean ratio is {statistics.geometric_mean(ratios):.1f}x, "
            f"the lowest is {min(ratios):.1f}x, "
            f"and the median first call takes {statistics.median(first_calls):.2f} s."
        )
    return len(ratios) < len(names)


if __name__ == "__main__":
    sys.exit(main())
