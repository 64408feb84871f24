"""The peak memory of each program's process under SOT and under NumPy. It needs Linux."""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from _contenders import CONTENDERS, NUMPY
from _harness import (
    Failure,
    add_program_choice,
    chosen_programs,
    in_new_process,
    load,
    positive,
    print_table,
)

POOL_CAP_MIB = 256
CALLS = 2  # the second starts with what the first left in the pool


def peak_mib(contender, path, scale):
    args = load(path).inputs(np.random.default_rng(0), scale)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of making the inputs
    runner = contender.runner(path, fullgraph=False)
    for _ in range(CALLS):
        runner.function(*runner.fresh_arguments(args))
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) / 1024


def both_peaks(path, scale):
    with tempfile.TemporaryDirectory() as cache:
        settings = {"limit": 300, "environment": {"SOT_CACHE_DIR": cache}}
        try:
            return [
                in_new_process(peak_mib, contender, path, scale, **settings)
                for contender in (NUMPY, CONTENDERS["sot"])
            ]
        except Failure as failure:
            sys.exit(f"{path.stem} at scale {scale:g}: {failure.args[1]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_program_choice(parser)
    parser.add_argument("--scales", type=positive(float), nargs="+", default=[1.0, 10.0])
    options = parser.parse_args()
    cases = [(path, s) for path in chosen_programs(parser, options.names) for s in options.scales]
    with ThreadPoolExecutor(2) as pool:  # nothing is timed
        peaks = dict(zip(cases, pool.map(both_peaks, *zip(*cases, strict=True)), strict=True))
    rows = {}
    for (path, _), pair in peaks.items():
        rows.setdefault(path, [f"`{path.stem}`"]).extend(f"{peak:.0f}" for peak in pair)
    titles = [f"{side} at {s:g}, MiB" for s in options.scales for side in ("NumPy", "SOT")]
    print_table(["Program", *titles], list(rows.values()))
    excess, path, scale = max((ours - plain, *case) for case, (plain, ours) in peaks.items())
    print(
        f"SOT's peak, with its compiler, is at most {excess:.0f} MiB above NumPy's "
        f"(`{path.stem}` at scale {scale:g}). The pool's cap is {POOL_CAP_MIB} MiB."
    )
    return excess > POOL_CAP_MIB


if __name__ == "__main__":
    sys.exit(main())
